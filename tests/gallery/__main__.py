"""Count whether the gallery's verdicts are right: `cd tests; python -m gallery [RUNS [DEVICE]]`."""

import sys
from collections import Counter

from gallery.backends import BACKENDS, failed_checks
from gallery.kernels import KERNELS, kinds

runs = int(sys.argv[1]) if len(sys.argv) > 1 else 20
devices = sys.argv[2:] or ["cpu", "npu", "xpu"]
wrong = Counter()
for run in range(runs):
    device = devices[run % len(devices)]
    for name, exhibit in KERNELS.items():
        options = exhibit.options_on(device)
        wrong[f"missed {name}"] += exhibit.kind not in kinds(exhibit.broken(), **options)
        wrong[f"accused the twin of {name}"] += bool(kinds(exhibit.twin(), **options))
    for name, (device_class, check) in BACKENDS.items():
        wrong[f"missed {name}"] += check not in failed_checks(device_class)
    wrong["accused the simulated device"] += bool(failed_checks())
    print(f"run {run + 1}: {wrong.total()} wrong verdicts so far", flush=True)
print(f"{len(KERNELS)} kernels, {len(BACKENDS)} backends:", dict(+wrong) or "all right")
sys.exit(bool(wrong.total()))
