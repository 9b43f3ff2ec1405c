"""Running a C kernel so that a stray access faults at once, and saying what the fault was."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass

from opsdk._native import ffi, lib
from opsdk.debug.guarded_run import CData, GuardedRun
from opsdk.debug.pages import Edge
from opsdk.errors import OpError, SanitizerError, about
from opsdk.runtime.backend import Call
from opsdk.runtime.c_function import CFunction, address_of

_CAUSES = {
    signal.SIGFPE: "an arithmetic fault, such as an integer division by zero",
    signal.SIGABRT: "an abort, or a failed assertion",
    signal.SIGILL: "an illegal instruction",
    signal.SIGTRAP: "a trap instruction",
}


@dataclass(frozen=True, eq=False)
class Guarded:
    """Runs a `CFunction` once for each edge. The outputs of the last run are those that count."""

    function: CFunction
    edges: Sequence[Edge] = ("end", "start")
    poison: int = 0xFF
    """What the kernel finds in memory that it allocates."""
    slots: Sequence[str] = ()
    """The names of the inputs and outputs, if they have any."""

    def __call__(self, call: Call) -> None:
        raised: list[BaseException] = []

        def kernel(record: CData) -> int:
            try:
                return self._launch(call, record)
            except BaseException as error:  # It cannot pass through C.
                raised.append(error)
                return int(lib.OPSDK_FATAL)

        callback = ffi.callback("opsdk_kernel", kernel)
        try:
            CFunction(address_of(callback), self.function.attr_kinds)(call)
        except OpError:
            if not raised:
                raise
        if raised:
            raise raised.pop()

    def _launch(self, call: Call, record: CData) -> int:
        for edge in self.edges:
            with self._run(call.name, record, edge) as run:
                outcome = run.start()
                if outcome.signal:
                    break
                if outcome.status:
                    return int(outcome.status)
                if edge == self.edges[-1]:
                    run.commit()
                    return 0
        raise about(call.name, self._diagnosis(run, outcome, record, edge))

    def _run(
        self, name: str, record: CData, edge: Edge, guards_readable: bool = False
    ) -> GuardedRun:
        kernel = ffi.cast("opsdk_kernel", self.function.address)
        return GuardedRun(kernel, name, self.slots, record, edge, self.poison, guards_readable)

    def _diagnosis(
        self, run: GuardedRun, outcome: CData, record: CData, edge: Edge
    ) -> SanitizerError:
        fault = outcome.address
        if outcome.signal in _CAUSES:
            cause = f"{signal.Signals(outcome.signal).name}: {_CAUSES[outcome.signal]}"
            return SanitizerError(f"the kernel crashed with {cause}")
        if run.stale is not None:
            return SanitizerError(
                f"the kernel used {run.stale.label} after it was freed, at byte "
                f"{fault - run.stale.address}; no pointer outlasts its call",
                "use_after_free",
            )
        if run.struck is None:
            return SanitizerError(
                f"the kernel crashed with {signal.Signals(outcome.signal).name} at the "
                f"address {fault:#x}, which is near none of its tensors"
            )

        struck, offset = run.struck, fault - run.struck.pages.address
        label, itemsize = struck.pages.label, struck.layout.itemsize
        element = (fault - struck.data) // itemsize
        if 0 <= offset < struck.pages.nbytes:
            return SanitizerError(
                f"the kernel wrote element {element} of {label}; "
                "leave it alone, or declare it with SetInplaceMap",
                "input_modified",
                struck.slot,
                element,
            )
        # Not every machine says which it was. Only a write faults again once guards can be read.
        with self._run(run.name, record, edge, guards_readable=True) as again:
            repeated = again.start().address
        wrote = (
            again.struck is not None
            and again.struck.pages.label == label
            and repeated - again.struck.pages.address == offset
        )
        unit = "byte" if itemsize == 1 and struck.slot is None else "element"
        return SanitizerError(
            f"the kernel {'wrote' if wrote else 'read'} {unit} {element} of {label}, "
            f"{'before its start' if offset < 0 else 'past its end'} "
            f"(it spans {struck.pages.nbytes // itemsize})",
            "out_of_bounds",
            struck.slot,
            element,
        )
