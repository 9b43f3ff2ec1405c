import pickle
import pickletools
import threading
from pathlib import Path

import numpy as np
import pytest

import opsdk
from opsdk import Grad, LoD, Optional, Vec, ops
from support import declare, make_op, run_python, values

ADD = """
#include <opsdk/kernel.h>
#include <step.h>
OPSDK_KERNEL(add) {
  *(double *)call->outputs[0].tensors->data = *(double *)call->inputs[0].tensors->data + STEP;
  return OPSDK_OK;
}
"""


def reopened(op):
    return pickle.loads(pickle.dumps(op))


@pytest.fixture
def from_files(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "add.c").write_text(ADD)
    (tmp_path / "include" / "step.h").write_text('#include "../value.h"\n#define STEP VALUE\n')
    (tmp_path / "value.h").write_text("#define VALUE 5\n")
    return make_op(opsdk.c_source(tmp_path / "add.c", "add", include_dirs=tmp_path / "include"))


def test_the_whole_declaration_survives():
    grad = make_op(lambda g: 2 * g, [Grad("Out")], [Grad("X")], name="whole_grad")
    op = (
        declare(
            inputs=[Vec("Ys"), "X", LoD("X"), Optional("RunningMean")],
            outputs=["Out", Optional("MeanOut")],
            attrs=["k: float = -inf", "axes: std::vector<int> = {1, 2}", 'mode: str = "it\'s"'],
        )
        .SetKernelFn(opsdk.dispatch_floating_types(lambda ys, x, lod, mean, **attrs: x + ys[0]))
        .SetKernelFn(opsdk.c_kernel("*out = 7;"), "npu", layout="strided")
        .SetDispatchInput("X")
        .SetInferShapeFn(lambda ys, x, lod, mean, axes: x)
        .SetInferDtypeFn(lambda ys, x, lod, mean: x)
        .SetInplaceMap({"RunningMean": "MeanOut"})
        .SetShareLoD({"X": "Out"})
        .SetGradOp(grad)
        .SetReferenceFn(lambda: "reference")
        .SetExamplesFn(lambda: "examples")
        .Build()
    )
    copy = reopened(op)
    assert copy is not op
    assert (copy.schema, copy.grad_op.schema) == (op.schema, grad.schema)
    assert [(each.device, each.layout, each.dtypes.names) for each in copy.kernels] == [
        (each.device, each.layout, each.dtypes.names) for each in op.kernels
    ]
    assert (copy.declaration.reference(), copy.declaration.examples()) == ("reference", "examples")
    assert values(copy([[1.0]], [2.0], [0, 1])) == [[3], None]
    assert values(copy([], opsdk.to_tensor([2.0], "npu", lod=[[0, 1]]))) == [[7], None]


def test_rules_for_dtypes_and_gradients_survive():
    op = (
        declare(lambda a, b, n: (a + b, a * n), ["A", "B", "N"], ["Out", "Extra"])
        .SetInputDtypes({"N": np.int8})
        .PromoteInputs()
        .SetNonDifferentiable(["Extra"])
        .Build()
    )
    copy = reopened(op)
    assert copy.schema == op.schema
    assert values(copy([1], [0.5], 3)) == [[1.5], [3]]


def test_a_published_op_goes_by_name():
    assert reopened(ops.sum) is ops.sum
    assert len(pickle.dumps(ops.sum)) < 100
    own = declare(inputs=[Vec("Xs")]).SetGradOp(ops.sum_grad).Build()
    assert reopened(own).grad_op is ops.sum_grad
    with pytest.raises(opsdk.errors.NotFoundError, match="'mus', which no plugin publishes"):
        pickle.loads(pickle.dumps(ops.sum).replace(b"sum", b"mus"))


def test_an_op_that_only_shares_a_published_name_goes_by_value():
    assert values(reopened(make_op(lambda x: -x, name="tile"))([1])) == [-1]


def test_a_kernel_may_call_its_own_op():
    factorial = make_op(lambda n: n * factorial(n - 1) if n else n + 1)
    assert reopened(factorial)(5) == 120


def test_no_internal_class_is_named():
    kernel = opsdk.dispatch_floating_types(opsdk.elementwise("out = x;"))
    _, (payload,) = make_op(kernel, attrs=["k: int = 1"]).__reduce__()
    texts = {text for _, text, _ in pickletools.genops(payload) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("opsdk")} == {"opsdk.frameworks.pickling"}


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("#error changed")])
def test_source_files_and_their_headers_travel(from_files, tmp_path, change):
    stored = pickle.dumps(from_files)
    for path in list(tmp_path.rglob("*.[ch]")):
        change(path)
    assert reopened(pickle.loads(stored))(1.0) == 6


def test_a_source_file_that_has_gone_is_named(from_files, tmp_path):
    (tmp_path / "add.c").unlink()
    with pytest.raises(opsdk.errors.NotFoundError, match=r"cannot pickle the op 'op': .*add\.c"):
        pickle.dumps(from_files)


def test_what_a_kernel_holds_must_pickle_too():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot pickle '_thread\.lock'"):
        pickle.dumps(make_op(lambda x: lock and x))


@pytest.mark.once
def test_an_op_from_main_opens_in_another_process(tmp_path):
    run_python(
        """
        import pickle, numpy as np, opsdk

        OFFSET = 10

        @opsdk.dispatch_floating_types
        def kernel(x):
            return np.sqrt(x) + OFFSET

        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()
        open("op.pickle", "wb").write(pickle.dumps(op))
        """,
        cwd=tmp_path,
    )
    assert pickle.loads((tmp_path / "op.pickle").read_bytes())(4.0) == 12


def test_a_pickle_of_version_1_opens():
    """Never write this file again: it stands for those that users have stored."""
    stored = pickle.loads(Path(__file__).with_name("ops_v1.pickle").read_bytes())
    assert stored["published"] is ops.tile
    assert stored["c_source"](1.0) == 6
    assert values(stored["python"]([1, -2])) == [-1, 2]
    leaky, x = stored["elementwise"], np.array([-2.0, 3])
    assert values([leaky(x), leaky.grad_op(x, x, 0.25)]) == [[-1, 3], [-0.5, 3]]
    with pytest.raises(NotImplementedError):
        leaky([1])
    assert stored["c_kernel"](x, [np.ones(2), np.ones(2)]) is x
    assert values(x) == [0, 5]


def test_a_pickle_holds_the_source_that_was_loaded_and_not_a_later_edit(tmp_path):
    text = """#include <opsdk/kernel.h>
        OPSDK_KERNEL(k) { *(char *)call->outputs[0].tensors->data = %d; return 0; }"""
    (source := tmp_path / "k.c").write_text(text % 2)
    op = make_op(opsdk.c_source(source, "k"))
    assert op(np.int8(0)) == 2
    source.write_text(text % 9)
    assert (op(np.uint8(0)), pickle.loads(pickle.dumps(op))(np.int8(0))) == (2, 2)
