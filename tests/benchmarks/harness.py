"""Timing rivals side by side, and holding the ratios against targets."""

import statistics
import sys
import time
import timeit

from rich import box
from rich.console import Console
from rich.table import Table


def wanted(case):
    """Whether the command line asks for this case."""
    return all(word in case for word in sys.argv[1:])


def race(contenders, *, rounds=15, burst=0.02, pause=0.0, namespace=None):
    """The median seconds per call of each contender: a function, or a statement in `namespace`.

    They take turns, in bursts of about `burst` seconds, so that a noisy moment hits them all.
    `pause` lets the spinning threads of one go to sleep before the next starts.
    """
    timers = {name: timeit.Timer(each, globals=namespace) for name, each in contenders.items()}
    counts = {}
    for name, timer in timers.items():
        timer.timeit(2)
        trial = max(1, int(burst / 10 / timer.timeit(1)))
        counts[name] = max(1, int(burst * trial / timer.timeit(trial)))
    samples = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            if pause:
                time.sleep(pause)
                timer.timeit(1)
            samples[name].append(timer.timeit(counts[name]) / counts[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def readable(seconds):
    for unit, scale in ("s", 1), ("ms", 1e-3), ("us", 1e-6):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def print_table(headings, rows):
    table = Table(*headings, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=200, markup=False, highlight=False).print(table)


class Scorecard:
    """Ratios beside their targets. A miss is reported; only a wrong result fails a benchmark."""

    def __init__(self):
        self._rows = []

    def cost(self, what, ours, peer, theirs, *, at_most=None):
        ratio = ours / theirs
        target = "" if at_most is None else f"<= {at_most:.3g}x: {_verdict(ratio <= at_most)}"
        self._rows.append((what, readable(ours), peer, readable(theirs), f"{ratio:.3g}x", target))

    def print(self):
        print_table(["Case", "opsdk", "Peer", "Peer's time", "Cost ratio", "Target"], self._rows)


def _verdict(held):
    return "met" if held else "MISSED"
