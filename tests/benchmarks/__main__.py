"""Run each bench_GROUP.py in a process of its own: `python tests/benchmarks [GROUP [CASE]]`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

THREADS = "2"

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
        environment = os.environ | settings | {"OPSDK_CACHE_DIR": cache}
        failed |= subprocess.run([sys.executable, groups[name], *cases], env=environment).returncode
sys.exit(failed)
