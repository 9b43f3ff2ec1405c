"""What a call costs, on 8 elements."""

import itertools
import tempfile

import numpy as np
import tvm_ffi.cpp
from harness import Scorecard, race

import opsdk

LOOP = "for (int64_t i = 0; i < x_numel; ++i) out[i] = x[i] > 0 ? x[i] : alpha * x[i];"
IN_TVM_FFI = f"""
void leaky_relu(tvm::ffi::TensorView input, tvm::ffi::TensorView output, double alpha) {{
  const float *x = static_cast<float *>(input.data_ptr());
  float *out = static_cast<float *>(output.data_ptr());
  int64_t x_numel = input.numel();
  {LOOP}
}}
"""


def unary(kernel, *attrs):
    builder = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).Attrs(attrs)
    return builder.SetKernelFn(kernel).Build()


c_op = unary(opsdk.c_kernel(LOOP), "alpha: float")
elementwise_op = unary(opsdk.elementwise("out = x > 0 ? x : alpha * x;"), "alpha: float")
add = opsdk.build_op("add").Inputs(["X", "Y"]).Outputs(["Out"])
add = add.SetKernelFn(opsdk.elementwise("out = x + y;")).Build()
row_op = unary(
    opsdk.rowwise(
        "(n)->(n)",
        """acc_t squares = 0;
        for (int i = 0; i < n; ++i) squares += x[i] * x[i];
        for (int i = 0; i < n; ++i) out[i] = x[i] / sqrt(squares / n + alpha);""",
    ),
    "alpha: float",
)
python_op = unary(lambda x: np.negative(x))
with tempfile.TemporaryDirectory() as folder:
    tvm_op = tvm_ffi.cpp.load_inline(
        "leaky_relu", cpp_sources=IN_TVM_FFI, functions="leaky_relu", build_directory=folder
    ).leaky_relu

x = np.linspace(-1, 1, 8, dtype=np.float32)
on_npu, on_xpu = opsdk.to_tensor(x, "npu"), opsdk.to_tensor(x, "xpu")
negative, np_add, empty_like, less_than = np.negative, np.add, np.empty_like, opsdk.ops.less_than
wait = on_npu.device.synchronize
alphas = itertools.cycle(np.linspace(0.1, 0.9, 1009).tolist())

tvm_op(x, tvm_out := empty_like(x), 0.5)
for result in c_op(x, 0.5), elementwise_op(x, 0.5), c_op(on_npu, 0.5).numpy(), tvm_out:
    assert np.array_equal(result, np.where(x > 0, x, 0.5 * x))
assert np.allclose(row_op(x, 0.5), x / np.sqrt(np.mean(x * x) + 0.5))
assert np.array_equal(python_op(x), -x)
assert np.array_equal(add(x, 0.5), x + 0.5)
assert not less_than(on_npu, on_npu).numpy().any()

# A device's queue is bounded, so in the long run each call that is queued is also run.
times = race(
    {
        "np.negative": "negative(x)",
        "c_kernel": "c_op(x, next(alphas))",
        "elementwise": "elementwise_op(x, next(alphas))",
        "rowwise": "row_op(x, next(alphas))",
        "tvm-ffi": "tvm_op(x, empty_like(x), next(alphas))",
        "python": "python_op(x)",
        "number": "add(x, next(alphas))",
        "np.add": "np_add(x, next(alphas))",
        "device": "c_op(on_npu, next(alphas))",
        "device, waited for": "c_op(on_npu, next(alphas)); wait()",
        "npu": "less_than(on_npu, on_npu)",
        "xpu": "less_than(on_xpu, on_xpu)",
    },
    rounds=41,
    namespace=globals(),
)
card = Scorecard()
for what, ours, peer, limit in [
    ("c_kernel on an ndarray", "c_kernel", "np.negative", 1.2),
    ("c_kernel on an ndarray", "c_kernel", "tvm-ffi", 0.5),
    ("elementwise on an ndarray", "elementwise", "np.negative", 1.2),
    ("elementwise on an ndarray", "elementwise", "tvm-ffi", 0.5),
    ("rowwise on one row, normalising it", "rowwise", "np.negative", 1.5),
    ("Python kernel that calls np.negative", "python", "np.negative", 3),
    ("elementwise on an ndarray and a Python number", "number", "np.add", 1.5),
    ("c_kernel on the NPU, queued and run", "device", "np.negative", 30),
    ("The same, with a wait after each call", "device, waited for", "np.negative", 30),
    ("less_than on the NPU, queued and run", "npu", "np.negative", 30),
    ("less_than on the XPU, queued and run", "xpu", "np.negative", 30),
]:
    card.cost(what, times[ours], peer, times[peer], at_most=limit)
card.print()
