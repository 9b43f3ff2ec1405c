import numpy as np
import pytest

import opsdk
from gallery.kernels import kinds
from opsdk.errors import ShadowError
from support import declare, values


def scale(on_npu):
    builder = declare(lambda x, by: x * by, attrs=["by: float"], name="scale")
    return builder.SetKernelFn(opsdk.elementwise(on_npu), "npu").Build()


def test_the_first_wrong_kernel_is_named_with_its_arguments():
    wrong, x = scale("out = x < 5 ? x * by : x;"), opsdk.to_tensor([1.0, 2.0, 3.0], "npu")
    with opsdk.shadow("cpu") as shadow:
        doubled = wrong(x, 2)
        with pytest.raises(ShadowError, match=r"out\[2\] is 6.0, but cpu gives 18.0") as caught:
            wrong(opsdk.ops.tile(doubled, [1]), 3)
    error = caught.value
    assert (error.op, values(error.args), error.kwargs) == (wrong, [[2, 4, 6]], {"by": 3})
    assert __file__ in str(error)
    assert shadow.compared == {"scale": 2, "tile": 1}
    assert kinds(error.op, args=error.args, kwargs=error.kwargs) == {"mismatch"}


def test_an_in_place_op_is_repeated_on_the_values_from_before(simulated):
    op = declare(opsdk.elementwise("out = x + 1;")).SetInplaceMap({"X": "Out"}).Build()
    x = opsdk.to_tensor([1.0], simulated)
    with opsdk.shadow() as shadow:
        op(x)
    assert (values(x), shadow.compared) == ([2], {"op": 1})


def test_a_sum_that_cancels_may_round_otherwise():
    loop = opsdk.c_kernel("*out = 0; for (int64_t i = 0; i < x_numel; ++i) *out += x[i];")
    op = declare(np.sum).SetKernelFn(loop, "npu").SetInferShapeFn(lambda x: ()).Build()
    half = np.random.default_rng(0).standard_normal(50_000, np.float32)
    with opsdk.shadow() as shadow:
        op(opsdk.to_tensor(np.concatenate([half, -half]), "npu"))
    assert shadow.compared == {"op": 1}


def test_an_op_with_no_cpu_kernel_is_counted_as_skipped():
    op = declare().SetKernelFn(opsdk.elementwise("out = x;"), "npu").Build()
    with opsdk.shadow("cpu") as shadow:
        assert values(op(opsdk.to_tensor([1.0], "npu"))) == [1]
    assert (shadow.compared, shadow.skipped) == ({}, {"op": 1})
