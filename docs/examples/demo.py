"""Build an op from C, run it and the standard ops on every device, and compare with NumPy."""

import sys

import numpy as np

import opsdk
from opsdk import ops

leaky_relu = (
    opsdk.build_op("leaky_relu")
    .Inputs(["X"])
    .Outputs(["Out"])
    .Attrs(["alpha: float = 0.01"])
    .SetKernelFn(opsdk.dispatch_floating_types(opsdk.elementwise("out = x > 0 ? x : alpha * x;")))
    .Build()
)

x = np.array([-2, 0.5, 3], np.float32)
y = np.array([1, 0.5, -4], np.float32)

# Each call, as a function of the two tensors, and NumPy's answer.
CALLS = {
    "leaky_relu(x, 0.25)": (lambda a, b: leaky_relu(a, 0.25), np.where(x > 0, x, 0.25 * x)),
    "size(x)": (lambda a, b: ops.size(a), np.array(x.size)),
    "sum([x, y, x])": (lambda a, b: ops.sum([a, b, a]), x + y + x),
    "tile(x, [2])": (lambda a, b: ops.tile(a, [2]), np.tile(x, 2)),
    "equal(x, y)": (ops.equal, x == y),
    "not_equal(x, y)": (ops.not_equal, x != y),
    "less_than(x, y)": (ops.less_than, x < y),
    "less_equal(x, y)": (ops.less_equal, x <= y),
    "greater_than(x, y)": (ops.greater_than, x > y),
    "greater_equal(x, y)": (ops.greater_equal, x >= y),
}
DEVICES = ["cpu", "npu", "xpu"]


def main():
    print(f"x = {x.tolist()}, y = {y.tolist()}. The NPU and XPU are simulated.\n")
    print(f"{'call':22}{'result':36}" + "".join(f"{name:10}" for name in DEVICES))
    wrong = 0
    for text, (call, expected) in CALLS.items():
        results = [call(opsdk.to_tensor(x, on), opsdk.to_tensor(y, on)).numpy() for on in DEVICES]
        agree = [
            each.dtype == expected.dtype and np.array_equal(each, expected) for each in results
        ]
        verdicts = "".join(f"{'= NumPy' if same else 'WRONG':10}" for same in agree)
        print(f"{text:22}{results[-1].tolist()!s:36}{verdicts}")
        wrong += agree.count(False)
    total = len(CALLS) * len(DEVICES)
    print(f"\n{total - wrong} of {total} results match NumPy's.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
