"""Adapters for frameworks that record or trace calls, and so need each to be a pure function."""

from abc import abstractmethod

from opsdk.call.adapter import Adapter
from opsdk.call.binding import convert_inputs, flatten_inputs
from opsdk.call.op import Op
from opsdk.call.plugins import leaves
from opsdk.declare.attrs import Attr, AttrValue
from opsdk.dtypes import HostArray
from opsdk.errors import InvalidTypeError, named_errors
from opsdk.frameworks.backward import FrameworkTensor
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.conversion import as_array
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import is_number


class FunctionalAdapter(Adapter):
    @abstractmethod
    def apply(self, call: PureCall, tensors: list[FrameworkTensor]) -> Flat[FrameworkTensor]:
        """Return the call's outputs, made so that the framework can differentiate them."""

    def coerce(self, attr: Attr, value: object) -> AttrValue:
        return attr.coerce(value)

    def constant(self, array: HostArray) -> FrameworkTensor:
        """Copy, or else the caller could change what has been saved for the backward pass."""
        return self.from_numpy(array.copy())

    def split(
        self, op: Op, inputs: list[object], attrs: list[object]
    ) -> tuple[PureCall, list[FrameworkTensor]]:
        """Return a caller's arguments as a pure call, and the framework's own tensors."""
        schema = op.schema
        with named_errors(op.name):
            coerced = [self.coerce(*pair) for pair in zip(schema.attrs, attrs, strict=True)]
            operands = convert_inputs(schema, flatten_inputs(schema, inputs), self._operand)
        return PureCall.split(op, operands, coerced)

    def _operand(self, value: object) -> object:
        if is_number(value) or self.accepts(value):
            return value
        if any(map(self.accepts, leaves(value))):
            raise InvalidTypeError("expected one tensor, received a list of them; stack them")
        return self.constant(as_array(value))
