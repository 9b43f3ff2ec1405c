"""How long the checker and the conformance suite take, and how much memory a large check needs.

With OPSDK_RELEASE set to a built checkout of an earlier release, that is measured beside this one.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from harness import print_table, readable, wanted

import opsdk
from opsdk import Grad

MIB = 1 << 20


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
    times = []
    for _ in range(3):
        start = time.perf_counter()
        opsdk.testing.check_op(op)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_for_a_large_input():
    """In MiB, of the larger of this process and the child that runs the checks."""
    x = np.random.default_rng(0).standard_normal(27 * MIB // 4, np.float32)
    options = {"reference": lambda x, alpha: np.maximum(x, alpha * x), "timeout": 600}
    opsdk.testing.check_op(leaky_relu(), (x,), **options)
    processes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return max(resource.getrusage(each).ru_maxrss for each in processes) / 1024


def check_npu():
    start = time.perf_counter()
    command = [sys.executable, "-m", "opsdk", "conformance", "npu"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def in_new_process(measure, checkout=None):
    folders = [checkout, *Path(checkout).glob("plugins/*")] if checkout else []
    path = [*folders, Path(__file__).parent, os.environ.get("PYTHONPATH", "")]
    code = f"import bench_checks; print(bench_checks.{measure.__name__}())"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return float(subprocess.check_output([sys.executable, "-Pc", code], env=environment))


def verdict(target, is_met):
    return f"{target}: {'met' if is_met else 'MISSED'}"


def main():
    release, rows = os.environ.get("OPSDK_RELEASE"), []
    if wanted(name := "check_op(leaky_relu)"):
        ours = in_new_process(check_leaky_relu)
        theirs = release and in_new_process(check_leaky_relu, release)
        target = verdict("<= 3x", ours <= 3 * theirs) if theirs else verdict("< 5 s", ours < 5)
        rows.append((name, readable(ours), readable(theirs) if theirs else "", target))
    if wanted(name := "peak memory, one input of 27 MiB"):
        ours = in_new_process(peak_for_a_large_input)
        theirs = f"{in_new_process(peak_for_a_large_input, release):.0f} MiB" if release else ""
        rows.append((name, f"{ours:.0f} MiB", theirs, verdict("< 500 MiB", ours < 500)))
    if wanted(name := "opsdk conformance npu"):
        ours = check_npu()
        rows.append((name, readable(ours), "", verdict("< 30 s", ours < 30)))
    print_table(["Case", "opsdk", "The release", "Target"], rows)


if __name__ == "__main__":
    main()
