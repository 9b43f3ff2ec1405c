"""A call as a framework sees it: a pure function of a list of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.call.arguments import Arguments, adapt, is_number
from opsdk.call.op import Op
from opsdk.call.plan import Plan, spec_of
from opsdk.call.targets import matches
from opsdk.call.views import as_outputs
from opsdk.declare.inference import Inference
from opsdk.declare.slots import Slot
from opsdk.dtypes import traits
from opsdk.errors import InferenceError, InvalidArgumentError, named_errors
from opsdk.frameworks.form import TENSOR, Form, join, owners, split
from opsdk.runtime import lookup
from opsdk.runtime.call import Spec, map_slot, members


@dataclass(frozen=True, eq=False, repr=False)
class FlatCall:
    """All of a call but its tensors. Methods take those flat, and return one entry an output."""

    op: Op
    form: Form
    attrs: Sequence[Any]

    @cached_property
    def _key(self) -> tuple[Op, Form, str]:
        return self.op, self.form, repr(self.attrs)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlatCall) and self._key == other._key

    def __repr__(self) -> str:
        return f"{self.op.name}{list(self.attrs) or ''}"

    @property
    def maps_elements(self) -> bool:
        """Whether one call on a batch does the work of a call on each of its examples."""
        schema, inference = self.op.schema, self.op.declaration.inference
        is_special = schema.has_inplace or any(slot.lod for slot in schema.inputs)
        return inference.broadcasts and inference.shape_fn is None and not is_special

    def run(self, arrays: Sequence[NDArray[Any]]) -> list[Any]:
        """The outputs. One that the op would leave in an input is left in a copy."""
        inplace = self.op.schema.inplace
        if self.op.schema.has_inplace:
            pairs = zip(arrays, owners(self.form), strict=True)
            arrays = [array.copy() if slot in inplace else array for array, slot in pairs]
        return as_outputs(self.op, self.op(*join(self.form, arrays), *self.attrs))

    def run_as_inferred(self, arrays: Sequence[NDArray[Any]], inferred: Sequence[Any]) -> list[Any]:
        """The outputs, flat, for a compiler that has been promised `inferred`."""
        flat: list[Any] = []
        for slot, output, specs in zip(
            self.op.schema.outputs, self.run(arrays), inferred, strict=True
        ):
            if output is None and slot.grad_order:
                output = map_slot(lambda spec: np.zeros(spec.shape, spec.dtype), specs)
            actual = map_slot(spec_of, output)
            if not _agree(members(actual), members(specs)):
                raise InferenceError(
                    f"{self.op.name}: in compiled code, output '{slot.name}' must be as inferred, "
                    f"{specs}, but the kernel returned {actual}"
                )
            flat += members(output)
        return flat

    def infer(self, specs: Sequence[Spec], inference: Inference | None = None) -> list[Any]:
        """The outputs' `Spec`s."""
        with named_errors(self.op.name):
            inputs, lead = self._input_specs(specs)
            return (inference or self.op.declaration.inference)(inputs, self.attrs, lead)

    def output_form(self, infer: Callable[[], Sequence[Any]]) -> Form:
        """The form of the outputs. Only a Vec or an Optional makes it worth calling `infer`."""
        slots = self.op.schema.outputs
        if any(slot.vec or slot.optional for slot in slots):
            return split(infer())[0]
        return (TENSOR,) * len(slots)

    def plan(self, specs: Sequence[Spec]) -> tuple[Plan, list[Any]]:
        """The plan on the host, and the `Spec`s of the inputs that reach its kernel."""
        with named_errors(self.op.name):
            inputs, lead = self._input_specs(specs)
            arguments = Arguments(lookup.host(), inputs, lead, has_tensors=False)
            return self.op._plan(arguments.device, arguments, self.attrs), inputs

    def _input_specs(self, specs: Sequence[Spec]) -> tuple[list[Any], int | None]:
        """The core's rules, applied to stand-ins that have a dtype, but no sizes and no values."""
        schema = self.op.schema
        given = self.op._kernel_inputs(join(self.form, specs))

        def stand_in(value: Any) -> Any:
            return value if is_number(value) else np.empty(0, value.dtype)

        for slot, value in zip(schema.inputs, given, strict=True):
            if slot.lod and value is not None:
                _check_offsets(slot, value)
        stand_ins = [
            [0] if slot.lod and value is not None else map_slot(stand_in, value)
            for slot, value in zip(schema.inputs, given, strict=True)
        ]
        arguments = adapt(schema, stand_ins, None)

        def spec(value: Any, array: Any) -> Any:
            if type(value) is list:
                return list(map(spec, value, array))
            if array is None:
                return None
            return Spec(array.dtype, () if is_number(value) else value.shape)

        return list(map(spec, given, arguments.inputs)), arguments.lead


def _check_offsets(slot: Slot, value: Any) -> None:
    if is_number(value) or len(value.shape) != 1 or traits(value.dtype).kind != "int":
        raise InvalidArgumentError(
            f"input '{slot.name}': expected 1-d integer offsets, received {value}"
        )


def _agree(actual: Sequence[Spec], inferred: Sequence[Spec]) -> bool:
    return len(actual) == len(inferred) and all(
        one.dtype == other.dtype and matches(one.shape, other.shape)
        for one, other in zip(actual, inferred, strict=True)
    )
