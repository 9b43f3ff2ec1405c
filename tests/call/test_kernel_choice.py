import warnings

import numpy as np
import pytest

import opsdk
from opsdk import LoD, c_kernel, to_tensor
from opsdk.errors import FallbackWarning
from support import declare, make_op, values

FLOATING = ["float32", "float64"]
INTEGRAL = ["int8", "int16", "int32", "int64", "uint8"]
COMPLEX = ["complex64", "complex128"]


@pytest.mark.parametrize(
    ("decorator", "names"),
    [
        (opsdk.dispatch_floating_types, FLOATING),
        (opsdk.dispatch_integral_types, INTEGRAL),
        (opsdk.dispatch_complex_types, COMPLEX),
        (opsdk.dispatch_floating_and_half_types, ["float16", "bfloat16", *FLOATING]),
        (opsdk.dispatch_floating_and_integral_types, INTEGRAL + FLOATING),
        (opsdk.dispatch_floating_and_complex_types, FLOATING + COMPLEX),
        (opsdk.dispatch_floating_and_integral_and_complex_types, INTEGRAL + FLOATING + COMPLEX),
        (opsdk.dispatch_types("bool", np.float32, np.dtype(">i2")), ["bool", "int16", "float32"]),
    ],
)
def test_a_decorator_records_its_dtypes(decorator, names):
    for kernel in decorator(np.copy), decorator(c_kernel("")):
        assert [dtype.name for dtype in kernel.dtypes] == names


def test_decorators_add_up_and_leave_the_function_callable():
    kernel = opsdk.dispatch_complex_types(opsdk.dispatch_floating_types(abs))
    assert list(kernel.dtypes.names) == FLOATING + COMPLEX
    assert kernel(-2) == 2


@pytest.mark.parametrize("dtype", ["float128", "str", None, "nonsense"])
def test_an_unknown_dtype_is_refused(dtype):
    with pytest.raises(TypeError):
        opsdk.dispatch_types(dtype)


def test_a_named_device_beats_a_default_and_c_beats_python():
    op = (
        declare(lambda x: 1)
        .SetKernelFn(opsdk.dispatch_floating_types(c_kernel("*out = 2;")))
        .SetKernelFn(lambda x: 3, "xpu")
        .SetKernelFn(opsdk.dispatch_types("int8")(c_kernel("*out = 4;")), "xpu")
        .Build()
    )
    calls = [("cpu", int), ("cpu", float), ("npu", float), ("xpu", float), ("xpu", "int8")]
    assert [values(op(to_tensor(0, on, dtype=dtype))) for on, dtype in calls] == [1, 2, 2, 3, 4]


def test_the_dispatch_input_gives_the_dtype_and_the_shape():
    def kernel(index, table, data_t):
        return np.full(table.shape, data_t.itemsize, data_t)

    op = declare(opsdk.dispatch_floating_types(kernel), ["Index", "Table"])
    assert values(op.SetDispatchInput("Table").Build()([0], np.ones(2, np.float32))) == [4, 4]


def test_a_missing_kernel_lists_those_that_exist():
    op = make_op(opsdk.dispatch_floating_types(lambda x: -x))
    with pytest.raises(
        NotImplementedError,
        match=r"op: no kernel for int64 on cpu\. It has float32, float64 on cpu$",
    ):
        op([1])
    with pytest.raises(NotImplementedError, match=r'float64 on npu:0.*opsdk.fallback\("cpu"\)'):
        op(to_tensor([1.0], "npu"))


def test_a_kernel_for_a_misspelt_device_is_pointed_out():
    with pytest.raises(NotImplementedError, match=r"on nup \(which has no device\)"):
        declare().SetKernelFn(abs, "nup").Build()(to_tensor([1], "npu"))


def test_fallback_warns_once_and_answers_on_the_device(simulated):
    op = declare(lambda x, x_lod: x + x_lod[1], ["X", LoD("X")]).SetShareLoD({"X": "Out"}).Build()
    x = to_tensor([1, 2, 3], simulated, lod=[[0, 2, 3]])
    with warnings.catch_warnings(record=True) as caught, opsdk.fallback("cpu"):
        warnings.simplefilter("always")
        results = [op(x), op(x)]
    assert [(each.category, each.filename) for each in caught] == [(FallbackWarning, __file__)]
    assert [(r.device, r.lod, values(r)) for r in results] == [(simulated, x.lod, [3, 4, 5])] * 2
    with pytest.raises(NotImplementedError):
        op(x)


@pytest.mark.filterwarnings("ignore::opsdk.errors.FallbackWarning")
def test_fallback_writes_targets_on_the_device(simulated):
    def kernel(x):
        x += 1
        return x * 10

    op = declare(kernel, outputs=["XOut", "Y"]).SetInplaceMap({"X": "XOut"}).Build()
    x, y = to_tensor([1], simulated), to_tensor([0], simulated)
    with opsdk.fallback("cpu"):
        assert op(x, out=(None, y)) == (x, y)
    assert values([x, y]) == [[2], [20]]


def test_fallback_does_not_hide_a_dtype_that_nobody_has(simulated):
    op = make_op(opsdk.dispatch_floating_types(lambda x: -x))
    with opsdk.fallback("cpu"), pytest.raises(NotImplementedError, match="int64"):
        op(to_tensor([1], simulated))
