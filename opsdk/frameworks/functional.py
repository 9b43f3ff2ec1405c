"""Adapters for frameworks that record or trace calls, and so need each to be a pure function."""

from abc import abstractmethod
from typing import Any

from numpy.typing import NDArray

from opsdk.call.arguments import is_number
from opsdk.call.links import Adapter
from opsdk.call.op import Op
from opsdk.declare.attrs import Attr
from opsdk.declare.slots import Slot
from opsdk.errors import InvalidTypeError, named_errors
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import split
from opsdk.runtime.conversion import as_array


class FunctionalAdapter(Adapter):
    @abstractmethod
    def apply(self, call: FlatCall, tensors: list[Any]) -> list[Any]:
        """The call's outputs, made so that the framework can differentiate them."""

    def coerce(self, attr: Attr, value: Any) -> Any:
        return attr.coerce(value)

    def constant(self, array: NDArray[Any]) -> Any:
        """A copy, or else the caller could change what has been saved for the backward pass."""
        return self.from_numpy(array.copy())

    def flatten(self, op: Op, inputs: list[Any], attrs: list[Any]) -> tuple[FlatCall, list[Any]]:
        """A caller's arguments as a flat call, and the framework's own tensors."""
        schema = op.schema
        with named_errors(op.name):
            attrs = [self.coerce(*pair) for pair in zip(schema.attrs, attrs, strict=True)]
            form, tensors = split(map(self._slot, schema.inputs, inputs))
        return FlatCall(op, form, attrs), tensors

    def _slot(self, slot: Slot, value: Any) -> Any:
        if value is None and (slot.optional or slot.lod):
            return None
        with named_errors(f"input '{slot.name}'"):
            if not slot.vec:
                return self._tensor(value)
            if not isinstance(value, list | tuple):
                kind = type(value).__name__
                raise InvalidTypeError(f"expected a list of tensors, received a {kind}")
            return list(map(self._tensor, value))

    def _tensor(self, value: Any) -> Any:
        if is_number(value) or self.accepts(value):
            return value
        if self._holds_tensor(value):
            raise InvalidTypeError("expected one tensor, received a list of them; stack them")
        return self.constant(as_array(value))

    def _holds_tensor(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self._holds_tensor, value))
        return self.accepts(value)
