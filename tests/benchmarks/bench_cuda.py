"""CUDA on the simulated gpu: barriers, checks, builds, and Numba's simulator as a peer."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Scorecard, race, wanted

import opsdk

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

from numba import cuda, float32, int32

from gpu.classics import CLASSICS

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
LARGE = {
    "reduction": [(1 << 20,)],
    "transpose": [(1024, 1024)],
    "matmul": [(192, 192), (192, 192)],
    "scan": [(64, 2048)],
    "histogram": [(1 << 20,)],
    "softmax": [(2048, 256)],
}
# Numba takes seconds for these. Its simulator has no shuffles, and so no warp softmax.
SMALL = {
    "reduction": [(1 << 14,)],
    "transpose": [(256, 256)],
    "matmul": [(64, 64), (64, 64)],
    "scan": [(16, 512)],
    "histogram": [(1 << 16,)],
}
BARRIERS = """
#include <opsdk/kernel.h>
__global__ void wait(int count) {
  for (int k = 0; k < count; ++k) __syncthreads();
}
OPSDK_KERNEL(barriers) {
  wait<<<1, call->attrs[0].value.i>>>(call->attrs[1].value.i);
  return OPSDK_OK;
}
"""
FIRST_CALL = """
import sys, time, opsdk
x = opsdk.to_tensor([-1.0, 2.0], sys.argv[1])
start = time.perf_counter()
opsdk.load("custom", sys.argv[2:]).custom_square(x).numpy()
print(time.perf_counter() - start)
"""


@cuda.jit
def reduction(x, total):
    partial = cuda.shared.array(256, float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    partial[t] = x[i] if i < x.size else 0
    cuda.syncthreads()
    for stride in 128, 64, 32, 16, 8, 4, 2, 1:
        if t < stride:
            partial[t] += partial[t + stride]
        cuda.syncthreads()
        if stride == 32 and t >= 32:
            return
    if t == 0:
        cuda.atomic.add(total, 0, partial[0])


@cuda.jit
def transpose(x, out):
    tile = cuda.shared.array((32, 33), float32)
    tx, rows, cols = cuda.threadIdx.x, 32 * cuda.blockIdx.y, 32 * cuda.blockIdx.x
    for k in range(cuda.threadIdx.y, 32, 8):
        tile[k, tx] = x[rows + k, cols + tx]
    cuda.syncthreads()
    for k in range(cuda.threadIdx.y, 32, 8):
        out[cols + k, rows + tx] = tile[tx, k]


@cuda.jit
def matmul(a, b, out):
    left = cuda.shared.array((16, 16), float32)
    right = cuda.shared.array((16, 16), float32)
    tx, ty, (col, row), total = cuda.threadIdx.x, cuda.threadIdx.y, cuda.grid(2), 0
    for base in range(0, a.shape[1], 16):
        left[ty, tx], right[ty, tx] = a[row, base + tx], b[base + ty, col]
        cuda.syncthreads()
        for j in range(16):
            total += left[ty, j] * right[j, tx]
        cuda.syncthreads()
    out[row, col] = total


@cuda.jit
def scan(x, out):
    sums = cuda.shared.array(128, float32)
    t, row, carry = cuda.threadIdx.x, cuda.blockIdx.x, 0
    for base in range(0, x.shape[1], 128):
        sums[t] = x[row, base + t]
        cuda.syncthreads()
        for offset in 1, 2, 4, 8, 16, 32, 64:
            earlier = sums[t - offset] if t >= offset else 0
            cuda.syncthreads()
            sums[t] += earlier
            cuda.syncthreads()
        out[row, base + t] = carry + sums[t]
        carry += sums[127]
        cuda.syncthreads()


@cuda.jit
def histogram(x, counts):
    local = cuda.shared.array(64, int32)
    t = cuda.threadIdx.x
    if t < 64:
        local[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(local, x[i] & 63, 1)
    cuda.syncthreads()
    if t < 64:
        cuda.atomic.add(counts, t, local[t])


NUMBA = {
    "reduction": reduction[64, 256],
    "transpose": transpose[(8, 8), (32, 8)],
    "matmul": matmul[(4, 4), (16, 16)],
    "scan": scan[16, 128],
    "histogram": histogram[128, 128],
}


def caller(classic, shapes):
    op, inputs = classic.op(), classic.inputs(shapes)
    tensors = [opsdk.to_tensor(each, "gpu") for each in inputs]
    np.testing.assert_allclose(op(*tensors).numpy(), classic.reference(*inputs), rtol=1e-3)
    return lambda: (op(*tensors), tensors[0].device.synchronize())


def barriers(card):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "barriers.cu").write_text(BARRIERS)
        builder = opsdk.build_op("barriers").Inputs(["X"]).Outputs(["Out"])
        kernel = opsdk.c_source(Path(folder, "barriers.cu"), "barriers")
        op = builder.Attrs(["threads: int", "count: int"]).SetKernelFn(kernel).Build()
        x = opsdk.to_tensor([0], "gpu")
        for threads in 256, 1024:
            seconds = race({"ours": lambda threads=threads: op(x, threads, 1000).numpy()})["ours"]
            each = seconds / threads / 1000
            card.cost(f"A barrier of {threads} threads, each", each, "The target", 40e-9, at_most=1)


def checks(card, classic):
    plain = caller(classic, LARGE[classic.name])

    def checked():
        with opsdk.sanitize():
            plain()

    for threads in 1, 2:  # The checks use one thread, however many a plain run has.
        opsdk.set_num_threads(threads)
        times = race({"plain": plain, "checked": checked}, rounds=7)
        what, peer = f"{classic.name} under sanitize()", f"A plain run, {threads=}"
        card.cost(what, times["checked"], peer, times["plain"], at_most=12)


def against_numba(card, classic):
    inputs = classic.inputs(SMALL[classic.name])
    expected = np.atleast_1d(classic.reference(*inputs))
    out, start = np.zeros_like(expected), time.perf_counter()
    NUMBA[classic.name](*inputs, out)
    theirs = time.perf_counter() - start
    np.testing.assert_allclose(out, expected, rtol=1e-3)
    ours = race({"ours": caller(classic, SMALL[classic.name])})["ours"]
    what = f"{classic.name} of {math.prod(inputs[0].shape)} elements"
    card.cost(what, ours, "Numba's simulator", theirs, at_most=0.001)


def first_call(device, *files):
    command = [sys.executable, "-c", FIRST_CALL, device, *files]
    with tempfile.TemporaryDirectory() as empty:
        return float(subprocess.check_output(command, env=os.environ | {"OPSDK_CACHE_DIR": empty}))


def builds(card):
    cc, cu = EXAMPLES / "paddle_square.cc", EXAMPLES / "paddle_square.cu"
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, "whole.cu")
        whole.write_text(cu.read_text() + cc.read_text())
        cases = ("cpu", cc), ("gpu", whole), ("gpu", cc, cu)
        rounds = [[first_call(*case) for case in cases] for _ in range(3)]
    on_cpu, one_file, two_files = map(statistics.median, zip(*rounds, strict=True))
    for what, ours in ("one .cu", one_file), ("a .cc and a .cu, so two libraries", two_files):
        card.cost(f"Cold load and call on gpu: {what}", ours, "The .cc on cpu", on_cpu, at_most=2)


card = Scorecard()
if wanted("barriers"):
    barriers(card)
for classic in CLASSICS:
    if wanted(f"checks {classic.name}"):
        checks(card, classic)
for classic in CLASSICS:
    if classic.name in NUMBA and wanted(f"numba {classic.name}"):
        against_numba(card, classic)
if wanted("builds"):
    builds(card)
card.print()
