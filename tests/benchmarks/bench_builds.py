"""The edit-run loop: building, loading and importing, each in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Scorecard

ROUNDS = 15

LOOP = """
    double total = 0;
    for (int64_t i = 0; i < x_numel; ++i) {
        float value = x[i];
        if (value < 0)
            value *= alpha;
        out[i] = value;
        total += value;
    }
    if (total != total)
        out[0] = 0;
"""
BARE = f"""
#include <stdint.h>
void leaky_relu(const float *x, float *out, int64_t x_numel, double alpha) {{ {LOOP} }}
"""
KERNELS = {"c_kernel": LOOP, "elementwise": "out = x > 0 ? x : alpha * x;"}

# All that follows the imports is timed: declaring the op, finding the plugins, building or loading.
FIRST_CALL = """
import sys, time, numpy as np, opsdk
x = np.array([-2, 4], np.float32)
start = time.perf_counter()
builder = opsdk.build_op("leaky_relu").Inputs(["X"]).Outputs(["Out"]).Attrs(["alpha: float"])
result = builder.SetKernelFn(getattr(opsdk, sys.argv[1])(sys.argv[2])).Build()(x, 0.5)
print(time.perf_counter() - start)
assert result.tolist() == [-1, 4]
"""
# A layer's first forward and backward pass. Building the op is timed, and importing is not.
FIRST_STEP = """
import sys, time, torch, torch._dynamo, opsdk
x, weight = torch.randn(64, 1024, requires_grad=True), torch.randn(1024, requires_grad=True)
start = time.perf_counter()
if sys.argv[1] == "opsdk":
    from opsdk_layers.rms_norm import rms_norm
else:
    rms_norm = torch.compile(lambda x, w: torch.nn.functional.rms_norm(x, w.shape, w, 1e-6))
rms_norm(x, weight).backward(x.detach())
print(time.perf_counter() - start)
"""
LAYERS = Path(__file__).parents[2] / "plugins" / "layers"
IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def reported(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return float(subprocess.check_output(command, env=os.environ | environment))


def one_round(folder):
    (folder / "bare.c").write_text(BARE)
    start = time.perf_counter()
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", "bare.c"], cwd=folder, check=True)
    yield "cc -O3 -shared", time.perf_counter() - start
    for kind, text in KERNELS.items():
        for state in "cold", "warm":
            yield f"{state} {kind}", reported(FIRST_CALL, kind, text, OPSDK_CACHE_DIR=str(folder))
    for module in "numpy", "opsdk":
        yield f"import {module}", reported(IMPORT.format(module))


rounds = []
for _ in range(ROUNDS):
    with tempfile.TemporaryDirectory() as name:
        rounds.append(dict(one_round(Path(name))))
times = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
for name in "opsdk", "torch.compile":
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(["OPSDK_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], empty)
        times[name] = reported(FIRST_STEP, name, PYTHONPATH=str(LAYERS), **caches)

card = Scorecard()
for what, ours, peer, limit in [
    ("Cold build and first call, c_kernel", "cold c_kernel", "cc -O3 -shared", 4),
    ("Cold build and first call, elementwise", "cold elementwise", "cc -O3 -shared", 8),
    ("Cold build of rms_norm, forward and backward", "opsdk", "torch.compile", 0.1),
    ("Warm load and first call, c_kernel", "warm c_kernel", "cc -O3 -shared", None),
    ("Warm load and first call, elementwise", "warm elementwise", "cc -O3 -shared", None),
    ("import opsdk, NumPy included", "import opsdk", "import numpy", 2),
]:
    card.cost(what, times[ours], peer, times[peer], at_most=limit)
card.print()
