"""What 0.1.0 pickled or exported still opens, and computes what it did."""

import pickle
import pkgutil
import sys

import numpy as np
import pytest

import opsdk
from opsdk import errors
from promises.released import RELEASED, entries

same_python = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11),
    reason="a function stored by value opens only in the Python that stored it, which was 3.11",
)


def opened(name):
    return pickle.loads((RELEASED / f"pickles/{name}.pickle").read_bytes())


@pytest.mark.once
@pytest.mark.parametrize("entry", entries("pickled_names.txt"), ids=lambda entry: entry.split()[0])
def test_a_pickled_name_leads_to_todays_object(entry):
    public, module, name = entry.split()
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is pkgutil.resolve_name(public)


def test_a_published_op_opens_as_itself():
    assert opened("published") is opsdk.ops.tile


def test_a_device_opens_as_itself():
    assert opened("device") is opsdk.device("xpu:1")


def test_a_tensor_keeps_its_device_dtype_and_lod():
    tensor = opened("tensor")
    assert (tensor.device, tensor.dtype.name) == (opsdk.device("npu:1"), "bfloat16")
    assert tensor.lod == ((0, 2), (0, 1, 3))
    assert tensor.numpy().tolist() == [[1], [2], [3]]


def test_an_op_keeps_its_python_kernel_and_shares_its_lod():
    out = opened("python")(opsdk.to_tensor([1, -2], lod=[[0, 1, 2]]))
    assert (out.numpy().tolist(), out.lod) == ([-1, 2], ((0, 1, 2),))


def test_an_elementwise_op_keeps_its_default_its_dtypes_and_its_grad_op():
    leaky, x = opened("elementwise"), np.array([-2.0, 3])
    assert leaky(x).tolist() == [-1, 3]
    assert leaky.grad_op(x, x, alpha=0.25).tolist() == [-0.5, 3]
    with pytest.raises(errors.UnimplementedError):
        leaky([1])


def test_a_c_kernel_op_keeps_its_slots_its_device_and_its_inplace_map():
    accumulate = opened("c_kernel")
    ys = [opsdk.to_tensor([n], "npu", dtype="int8") for n in (2, 3)]
    x = opsdk.to_tensor([1.0, 0, 0], "npu", lod=[[0, 2, 3]])
    assert accumulate(ys, x) is x
    assert x.numpy().tolist() == [51, 2, 0]
    with pytest.raises(errors.UnimplementedError):
        accumulate([], opsdk.to_tensor([1.0, 0], "xpu", lod=[[0, 2]]))


def test_a_c_source_op_brings_its_files_and_its_flags():
    assert opened("c_source")([1, 2]).tolist() == [11, 12]


@pytest.mark.once
def test_a_loaded_op_its_grad_op_and_its_strict_form_keep_their_rules():
    """The source infers one element, whatever its kernel returns."""
    stored, x = opened("loaded"), np.array([1.0, 2])
    assert stored["op"](x).tolist() == stored["grad_op"](x).tolist() == [2, 4]
    assert stored["grad_op"].name == stored["op"].grad_op.name == "twice_grad"
    assert stored["strict"](x[:1]).tolist() == [2]
    with pytest.raises(errors.InferenceError):
        stored["strict"](x)


@same_python
def test_a_kernel_stored_by_value_finds_the_public_names_that_it_uses():
    op = opened("by_value_names")
    assert op([1.0, 2]).tolist() == [2, 4]
    with pytest.raises(errors.OutOfRangeError, match="x is negative"):
        op([-1.0])


@same_python
@pytest.mark.parametrize(
    ("held", "x", "expected"),
    [
        ("python_kernel", 1.0, 4),
        ("elementwise", 1.0, 3),
        ("c_kernel", 1, 4),
        ("slot", 1.0, -1),
        ("dispatch", 1.0, -1),
        ("dtype_set", np.int8(2), 6),
        ("dtype_set", np.int16(2), 2),
    ],
)
def test_a_kernel_stored_by_value_can_use_the_objects_that_it_holds(held, x, expected):
    assert opened(f"by_value_{held}")(np.array([x])).tolist() == [expected]


@same_python
@pytest.mark.parametrize("held", ["python_kernel", "dispatch"])
def test_an_object_held_by_a_kernel_keeps_its_dtypes(held):
    with pytest.raises(errors.UnimplementedError):
        opened(f"by_value_{held}")([1])


@pytest.mark.once
def test_an_exported_program_runs_both_overloads():
    import torch

    from opsdk.frameworks.torch import register

    shift = (
        opsdk.build_op("promised_shift")
        .Inputs(["X", "Y", opsdk.Optional("Bias")])
        .Outputs(["Out"])
        .Attrs(["k: int"])
        .SetKernelFn(lambda x, y, bias, k: x * y + k + (0 if bias is None else bias))
        .Build()
    )
    for op in opsdk.ops.tile, opsdk.ops.sum, shift:
        register(op)
    results = torch.export.load(RELEASED / "exported.pt2").module()(torch.tensor([1.0, 2]))
    torch.testing.assert_close(results, (torch.tensor([2.0, 3, 2, 3]), torch.tensor([6.0, 10])))
