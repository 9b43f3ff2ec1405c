"""How long the checker and the conformance suite take."""

import subprocess
import sys
import time

import numpy as np
from harness import print_table, readable, wanted

import opsdk
from opsdk import Grad


def leaky_relu():
    floating = opsdk.dispatch_floating_types
    backward = floating(lambda x, out_grad, alpha: np.where(x > 0, out_grad, alpha * out_grad))
    grad = opsdk.build_op("leaky_relu_grad").Inputs(["X", Grad("Out")]).Outputs([Grad("X")])
    grad.Attrs(["alpha: float"]).SetKernelFn(backward)
    op = opsdk.build_op("leaky_relu").Inputs(["X"]).Outputs(["Out"]).Attrs(["alpha: float = 0.01"])
    op.SetKernelFn(floating(opsdk.elementwise("out = x > 0 ? x : alpha * x;")))
    return op.SetGradOp(grad.Build()).Build()


def check_leaky_relu():
    opsdk.testing.check_op(op := leaky_relu())  # Builds its kernels.
    start = time.perf_counter()
    opsdk.testing.check_op(op)
    return time.perf_counter() - start


def check_npu():
    start = time.perf_counter()
    command = [sys.executable, "-m", "opsdk", "conformance", "npu"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    cases = ("check_op(leaky_relu)", check_leaky_relu, 5), ("opsdk conformance npu", check_npu, 30)
    rows = []
    for name, measure, limit in cases:
        if wanted(name):
            seconds = measure()
            verdict = "met" if seconds < limit else "MISSED"
            rows.append((name, readable(seconds), f"< {limit} s: {verdict}"))
    print_table(["Case", "Time", "Target"], rows)


if __name__ == "__main__":
    main()
