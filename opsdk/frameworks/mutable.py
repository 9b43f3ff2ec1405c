"""Adapters for frameworks whose tensors can be written to, and can be shared through a bridge."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from opsdk import _call
from opsdk.call.adapter import written
from opsdk.call.op import Op, outputs_of
from opsdk.call.plugins import leaves
from opsdk.call.targets import check_fit, given_targets
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import HostArray
from opsdk.errors import InvalidArgumentError, named_errors
from opsdk.frameworks.backward import Apply, FrameworkTensor
from opsdk.frameworks.functional import FunctionalAdapter
from opsdk.frameworks.pure import PureCall
from opsdk.runtime import arrays
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.shapes import Spec

Record: TypeAlias = Callable[
    [Apply, PureCall, list[FrameworkTensor], Flat[FrameworkTensor]], Flat[FrameworkTensor]
]
"""Gives outputs that have been computed their place in autograd's graph."""


class MutableAdapter(FunctionalAdapter):
    """A call that nothing follows runs on views. Any other is pure, and is then assigned."""

    def __init__(
        self,
        types: tuple[type, ...],
        classify: Callable[..., bool | None],
        is_conjugated: Callable[..., bool],
        room: Callable[..., int],
        record: Record,
    ) -> None:
        """The fast path takes tensors of exactly these types. See `Bridge` for the functions."""
        self.bridge = _call.Bridge(
            types, classify, is_conjugated, room, self._record_result, self.mark_changed
        )
        self.record = partial(record, self.apply)

    @abstractmethod
    def is_followed(self, tensor: FrameworkTensor) -> bool:
        """Whether the framework has to see what is done to the tensor."""

    @abstractmethod
    def has_memory(self, tensor: FrameworkTensor) -> bool:
        """Whether `to_numpy` would give a view."""

    @abstractmethod
    def assign(self, target: FrameworkTensor, value: FrameworkTensor) -> None:
        """Overwrite a tensor, in a way that autograd follows."""

    @abstractmethod
    def mark_changed(self, tensor: FrameworkTensor) -> None:
        """Tell autograd that a tensor has been written to behind its back."""

    def snapshot(self, tensor: FrameworkTensor) -> FrameworkTensor:
        """Copy an input that a followed call is about to overwrite."""
        return tensor.clone()

    def spec(self, tensor: FrameworkTensor) -> Spec:
        return Spec(self.dtype(tensor), tuple(tensor.shape))

    def view(self, tensor: FrameworkTensor) -> HostArray:
        try:
            return self.bridge.view(tensor)
        except (BufferError, RuntimeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InvalidArgumentError(f"cannot read the {self.name} tensor: {reason}") from error

    def from_numpy(self, array: HostArray) -> FrameworkTensor:
        if not (arrays.is_contiguous(array) and array.flags.writeable):
            array = arrays.native_copy(array)
        return self.bridge.wrap(array)

    def run(self, call: PureCall, tensors: Sequence[FrameworkTensor]) -> Flat[FrameworkTensor]:
        """Return the call's outputs, of which autograd knows nothing."""
        with named_errors(call.op.name):
            views = list(map(self.to_numpy, tensors))
        return call.run(views).map(self.from_numpy)

    def _record_result(
        self, op: Op, slots: Slots, operands: list[object], attrs: list[AttrValue], result: object
    ) -> object:
        call, tensors = PureCall.split(op, Flat(slots, operands), attrs)
        return self.record(call, tensors, outputs_of(op, result)).result()

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        if any(map(self.is_followed, filter(self.accepts, leaves([inputs, out])))):
            return self._call_followed(op, inputs, attrs, out)
        result = super().call(op, inputs, attrs, out)
        for target in filter(self.accepts, written(op, inputs, out)):
            self.mark_changed(target)
        return result

    def _call_followed(
        self, op: Op, inputs: list[object], attrs: list[object], out: object
    ) -> object:
        call, tensors = self.split(op, inputs, attrs)
        if out is None and not op.schema.has_inplace:
            return self.apply(call, tensors).result()

        with named_errors(op.name):
            targets = given_targets(op.schema, inputs, out)
            self._check_targets(op, inputs, targets.tensors)
            # The backward pass needs the values that are about to be overwritten.
            tensors = [
                self.snapshot(it) if self._may_share(it, targets.tensors) else it for it in tensors
            ]
        outputs = self.apply(call, tensors)
        with named_errors(op.name):
            check_fit(op.schema, targets.map(self.spec), outputs.map(self.spec))
            for index in range(len(op.schema.outputs)):
                for target, output in zip(targets.slot(index), outputs.slot(index), strict=False):
                    self.assign(target, output)
        return targets.over(outputs).result()

    def _check_targets(self, op: Op, inputs: list[object], targets: Sequence[object]) -> None:
        for target in targets:
            if not self.accepts(target):
                raise InvalidArgumentError(
                    f"{self.name} follows this call, so it can write only to {self.name}'s "
                    f"tensors, and received a {type(target).__name__}"
                )
        given = list(filter(self.accepts, leaves(inputs)))
        for index, slot in enumerate(op.schema.inputs):
            for updated in leaves(inputs[index] if index in op.schema.inplace else None):
                if sum(self._may_share(updated, [other]) for other in given) > 1:
                    raise InvalidArgumentError(
                        f"the in-place input '{slot.name}' overlaps another argument; pass a copy"
                    )

    def _may_share(self, tensor: FrameworkTensor, others: Sequence[FrameworkTensor]) -> bool:
        """It views them all, and so refuses one that the framework would crash on in a copy."""
        views = [self.to_numpy(it) for it in others if it is not tensor and self.has_memory(it)]
        view = self.to_numpy(tensor) if self.has_memory(tensor) else None
        return any(it is tensor for it in others) or (
            view is not None and any(arrays.overlaps(view, it) for it in views)
        )
