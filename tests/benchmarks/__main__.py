"""Run each bench_GROUP.py in a process of its own: `python tests/benchmarks [GROUP [CASE]]`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

THREADS = "2"
# OPSDK_ISA stands for an older processor, on which the peers would have no newer instructions.
PEERS_HELD_TO = {
    "avx2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    },
    "baseline": {
        "ATEN_CPU_CAPABILITY": "default",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX",  # Held to less, it cannot add float16.
    },
}

groups = {
    path.stem.removeprefix("bench_"): path
    for path in sorted(Path(__file__).parent.glob("bench_*.py"))
}
wanted, *cases = sys.argv[1:] or [""]
chosen = [name for name in groups if wanted in name]
if not chosen:
    sys.exit(f"no group matches {wanted!r}; there are {', '.join(groups)}")

failed = False
for name in chosen:
    print(f"\n== {name} ==", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        threads = ["OPSDK", "OMP", "NUMBA", "NUMEXPR"]
        settings = {f"{library}_NUM_THREADS": THREADS for library in threads}
        settings |= PEERS_HELD_TO.get(os.environ.get("OPSDK_ISA"), {})
        environment = os.environ | settings | {"OPSDK_CACHE_DIR": cache}
        failed |= subprocess.run([sys.executable, groups[name], *cases], env=environment).returncode
sys.exit(failed)
