"""Whether a kernel is a function of its inputs and attrs alone."""

import time
from collections.abc import Iterator
from functools import lru_cache

from opsdk.debug.snapshot import changed
from opsdk.debug.tolerance import Difference
from opsdk.declare.kernel import Kernel
from opsdk.dtypes import HostArray
from opsdk.runtime.flat import Flat
from opsdk.testing.op.cases import THREADED_SIZE
from opsdk.testing.op.constants import Constants
from opsdk.testing.op.optest import Flaw, OpTest

UNDER_JIT = (
    "Under jit and torch.compile, a compiler may merge equal calls, drop one, or repeat it for the "
    "backward pass, so pass any seed or state as an input."
)
_CLOCKS = frozenset({"time", "time_ns", "clock", "clock_gettime", "gettimeofday", "monotonic"})
_GENERATORS = frozenset({"rand", "random", "drand48", "lrand48", "randn", "urandom"})
_OWN_GENERATORS = frozenset({"default_rng", "Generator", "RandomState", "Random"})
_OUTSIDE = _CLOCKS | _GENERATORS | {"getenv", "environ", "getpid"}


@lru_cache(maxsize=64)
def _mentions(kernel: Kernel) -> Constants:
    return Constants.of_kernel(kernel)


def _source(test: OpTest) -> Constants:
    return _mentions(test.registration.kernel) if test.registration else Constants()


def _adds_atomically(test: OpTest) -> bool:
    return any("atomic" in name.lower() for name in _source(test).names)


def _outside_state(test: OpTest) -> list[str]:
    source = _source(test)
    names = source.names & (_OUTSIDE - _GENERATORS if source.names & _OWN_GENERATORS else _OUTSIDE)
    uses = [f"uses `{name}`" for name in sorted(names)]
    return uses + [f"assigns to the global `{name}`" for name in sorted(source.assigned)]


def suspicions(test: OpTest) -> Iterator[str]:
    """What the source suggests, though its results were the same each time."""
    if uses := _outside_state(test):
        yield f"the kernel {' and '.join(uses)}, so it may not be a pure function. {UNDER_JIT}"
    if _adds_atomically(test) and test.dtype.kind not in "biu":
        yield "the kernel adds atomically, so the last bits of its results may vary between calls"


def _impure(test: OpTest, found: Difference) -> Flaw:
    uses = "".join(f", and {each}" for each in _outside_state(test))
    message = f"{found.text}\nThe kernel is not a pure function of its inputs{uses}. {UNDER_JIT}"
    return Flaw("nondeterministic", message, found.slot, found.element)


def _require_same(test: OpTest, earlier: Flat[HostArray], source: str) -> None:
    outputs = test.run(test.case.inputs)
    if _adds_atomically(test):
        if found := test.difference(outputs, earlier, source):
            raise _impure(test, found)
        return
    before = test.by_name(earlier)
    for slot, array in test.by_name(outputs).items():
        other = before.get(slot, array[None])
        if array.shape != other.shape:
            raise _impure(test, Difference(f"the shape of '{slot}' changes between calls", slot))
        if (positions := changed(array, other)).size:
            raise _impure(test, Difference.first(slot, positions, array, other, source))


def check_repeatability(test: OpTest) -> None:
    first = test.run(test.case.inputs)
    for _ in range(3 if test.case.size >= THREADED_SIZE else 1):
        _require_same(test, first, "the call before gave")
    # The sanitizer cuts parallel loops in other places, so rounding may differ.
    if found := test.difference(first, test.outputs, "under the sanitizer it was"):
        raise _impure(test, found)


class Memory:
    """One early call, which must give the same after all the others, and at a later time."""

    def __init__(self, test: OpTest) -> None:
        self.test, self._outputs, self._when = test, test.run(test.case.inputs), time.monotonic()

    def check(self) -> None:
        if _source(self.test).names & _CLOCKS:  # C's `time` counts whole seconds.
            time.sleep(max(0, self._when + 1.1 - time.monotonic()))
        _require_same(self.test, self._outputs, "before the other cases, the same call gave")
