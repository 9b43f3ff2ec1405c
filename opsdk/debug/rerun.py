"""Making one call again, on any device, and comparing the outputs of two such runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from opsdk.call.op import Op, outputs_of
from opsdk.debug.conditioning import Conditioning
from opsdk.debug.sanitizer import sanitize
from opsdk.debug.snapshot import host_copy, named
from opsdk.debug.tolerance import Difference
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import HostArray
from opsdk.runtime.arrays import Array, placed
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.hooks import quietly

T = TypeVar("T")


@dataclass(frozen=True)
class HostCall:
    """The arguments of one call, on the host."""

    inputs: Flat[HostArray]
    attrs: Sequence[AttrValue]


@dataclass(frozen=True, eq=False)
class Rerun:
    op: Op
    device: Device
    case: HostCall

    def by_name(self, outputs: Flat[T]) -> dict[str, T]:
        return named(self.op.schema.outputs, outputs)

    def placed(
        self, inputs: Flat[HostArray], place: Callable[[HostArray], Array] | None = None
    ) -> Flat[Array]:
        """Return copies on the device, or what `place` makes. A LoD stays on the host."""

        def copy(array: HostArray, index: int) -> Array:
            if index in self.op.schema.lod_owners:
                return array
            if place:
                return place(array)
            return array.copy() if self.device.is_host else placed(array, self.device)

        return Flat(inputs.slots, list(map(copy, inputs.tensors, inputs.owners())))

    def call(self, inputs: Flat[Array], **keywords: object) -> Flat[Array]:
        """Return the op's own outputs, once they are ready."""
        result = self.op(*inputs.nested(), *self.case.attrs, **keywords)
        self.device.current_stream().synchronize()
        return outputs_of(self.op, result)

    def run(
        self,
        inputs: Flat[HostArray],
        place: Callable[[HostArray], Array] | None = None,
        *,
        sanitized: bool = False,
    ) -> Flat[HostArray]:
        """Return host copies of the outputs."""
        if not sanitized:
            return self.call(self.placed(inputs, place)).map(host_copy)
        with quietly(False), sanitize():
            return self.run(inputs, place)

    def difference(
        self, actual: Flat[HostArray], expected: Flat[HostArray], source: str
    ) -> Difference | None:
        """Compare the outputs of two runs of this call. `source` is such as "cpu gives"."""
        ours, theirs = self.by_name(actual), self.by_name(expected)
        if ours.keys() != theirs.keys():
            slot = min(ours.keys() ^ theirs.keys())
            return Difference(f"the outputs are {list(ours)}, but {source} {list(theirs)}", slot)
        for slot, array in ours.items():
            other = theirs[slot]
            if array.shape != other.shape:
                return Difference(
                    f"'{slot}' has shape {array.shape}, but {source} {other.shape}", slot
                )
            oracle = partial(self.output_for, slot)
            wrong = Conditioning(oracle, self.case.inputs, self.case.attrs, array).wrong(other)
            if wrong.size:
                return Difference.first(slot, wrong, array, other, source)
        return None

    def output_for(
        self, slot: str, inputs: Flat[HostArray], attrs: Sequence[AttrValue]
    ) -> HostArray:
        """Return one output of a call that is like this one."""
        other = Rerun(self.op, self.device, HostCall(inputs, attrs))
        return self.by_name(other.run(inputs, sanitized=True))[slot]
