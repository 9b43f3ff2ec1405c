"""Count the mutants of the examples and layers that `check_op` catches.

    cd tests; python -m mutation [--most N] [OP...]

Each op's mutants are compiled together, and checked in float64 on the CPU. An op that has no
reference gets its unchanged self as one. Mutants that only take a call which the op refuses, or
that only read memory to no effect, do not count as changing behaviour.
"""

import argparse
import copy
import os
import random
import resource
import sys
from collections import Counter

from mutation.mutants import SWITCH, Mutant, holding, mutants_of
from mutation.subjects import changes_behaviour, recorded_calls, subjects
from opsdk.testing import CheckError, check_op

TARGET = 0.95


def is_caught(op, reference):
    try:
        check_op(op, reference=reference, devices=["cpu"], dtypes=["float64"], timeout=20)
    except CheckError:
        return True
    return False


def measure(op, call, most):
    kernel = op.declaration.kernels[0].kernel
    everything = list(mutants_of(kernel))
    mutants = random.Random(0).sample(everything, min(most, len(everything)))
    holder = holding(op, [Mutant("none", "body", kernel.body.text, ""), *mutants])
    reference = op.declaration.reference or (lambda *inputs, **attrs: op(*inputs, **attrs))
    calls, counts = recorded_calls(op, call), Counter(possible=len(everything), tried=len(mutants))

    os.environ[SWITCH] = "0"
    holder(*copy.deepcopy(calls[0][0]))  # Each child then finds it built.
    if changes_behaviour(holder, calls) or is_caught(holder, reference):
        sys.exit(f"{op.name} is blamed with no change at all")
    for number, mutant in enumerate(mutants, 1):
        os.environ[SWITCH] = str(number)
        if changes_behaviour(holder, calls):
            caught = is_caught(holder, reference)
            counts.update(changed=1, caught=caught)
            if not caught:
                print(f"  survivor in {op.name}: {mutant.change}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--most", type=int, default=1000, help="a seeded sample of each op's")
    options, total = parser.parse_args(), Counter()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for op, call in subjects():
        if op.name in options.ops or not options.ops:
            counts = measure(op, call, options.most)
            print(op.name, dict(counts), flush=True)
            total += counts
    share = total["caught"] / total["changed"]
    print(f"In all: {dict(total)}, which is {share:.1%} of those that change behaviour")
    sys.exit(share < TARGET)


main()
