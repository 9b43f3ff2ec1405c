"""Adapters for frameworks whose tensors can be written to, and can be shared through a bridge."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk import _replay
from opsdk.call.arguments import out_values
from opsdk.call.op import Op
from opsdk.call.targets import check_fit, given_targets
from opsdk.call.views import targets_among
from opsdk.call.wrapping import as_result
from opsdk.dtypes import as_dtype
from opsdk.errors import InvalidArgumentError, named_errors
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.functional import FunctionalAdapter
from opsdk.runtime import arrays
from opsdk.runtime.call import Spec, flatten, map_slot, members


class MutableAdapter(FunctionalAdapter):
    """A call that nothing follows runs on views. Any other is pure, and is then assigned."""

    bridge: _replay.Bridge

    @abstractmethod
    def is_followed(self, tensor: Any) -> bool:
        """Whether the framework has to see what is done to the tensor."""

    @abstractmethod
    def has_memory(self, tensor: Any) -> bool:
        """Whether `to_numpy` would give a view."""

    @abstractmethod
    def assign(self, target: Any, value: Any) -> None:
        """Overwrite a tensor, in a way that autograd follows."""

    @abstractmethod
    def mark_changed(self, tensor: Any) -> None:
        """Tell autograd that a tensor has been written to behind its back."""

    def spec(self, tensor: Any) -> Spec:
        return Spec(self.dtype(tensor), tuple(tensor.shape))

    def view(self, tensor: Any) -> NDArray[Any]:
        try:
            return self.bridge.view(tensor)
        except (BufferError, RuntimeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InvalidArgumentError(f"cannot read the {self.name} tensor: {reason}") from error

    def from_numpy(self, array: NDArray[Any]) -> Any:
        if not (arrays.is_contiguous(array) and array.flags.writeable):
            array = np.array(array, as_dtype(array.dtype), order="C")
        return self.bridge.wrap(array)

    def run(self, call: FlatCall, tensors: Sequence[Any]) -> list[Any]:
        """The call's outputs, of which autograd knows nothing."""
        with named_errors(call.op.name):
            views = list(map(self.to_numpy, tensors))
        return [map_slot(self.from_numpy, output) for output in call.run(views)]

    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        if any(map(self.is_followed, filter(self.accepts, out_values([inputs, out])))):
            return self._call_followed(op, inputs, attrs, out)
        result = super().call(op, inputs, attrs, out)
        for target in filter(self.accepts, targets_among(op, inputs, out)):
            self.mark_changed(target)
        return result

    def _call_followed(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        call, tensors = self.flatten(op, inputs, attrs)
        if out is None and not op.schema.has_inplace:
            return as_result(self.apply(call, tensors))

        with named_errors(op.name):
            targets = given_targets(op.schema, inputs, out)
            self._check_targets(op, inputs, flatten(targets))
        # The backward pass needs the values that are about to be overwritten.
        doomed = flatten(targets)
        tensors = [each.clone() if self._may_share(each, doomed) else each for each in tensors]
        outputs = self.apply(call, tensors)
        pairs = list(zip(targets, outputs, strict=True))
        with named_errors(op.name):
            for slot, (target, output) in zip(op.schema.outputs, pairs, strict=True):
                if target is not None:
                    check_fit(slot.name, map_slot(self.spec, target), map_slot(self.spec, output))
        for target, output in pairs:
            for each, value in zip(members(target), members(output), strict=False):
                self.assign(each, value)
        return as_result([output if target is None else target for target, output in pairs])

    def _check_targets(self, op: Op, inputs: list[Any], targets: list[Any]) -> None:
        for target in targets:
            if not self.accepts(target):
                raise InvalidArgumentError(
                    f"{self.name} follows this call, so it can write only to {self.name}'s "
                    f"tensors, and received a {type(target).__name__}"
                )
        given = list(filter(self.accepts, out_values(inputs)))
        for index, slot in enumerate(op.schema.inputs):
            for updated in out_values(inputs[index] if index in op.schema.inplace else None):
                if sum(self._may_share(updated, [other]) for other in given) > 1:
                    raise InvalidArgumentError(
                        f"the in-place input '{slot.name}' overlaps another argument; pass a copy"
                    )

    def _may_share(self, tensor: Any, others: Sequence[Any]) -> bool:
        return any(
            tensor is other
            or (
                self.has_memory(tensor)
                and self.has_memory(other)
                and arrays.overlaps(self.to_numpy(tensor), self.to_numpy(other))
            )
            for other in others
        )
