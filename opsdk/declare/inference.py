"""The shapes and dtypes of an op's outputs, from those of its inputs."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from opsdk.declare.function import Function, SlotFunction, name_of, signature_of
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema, find_slot
from opsdk.declare.slots import Slot
from opsdk.dtypes import as_dtype
from opsdk.errors import (
    InferenceError,
    InvalidArgumentError,
    InvalidTypeError,
    OpError,
    named_errors,
)
from opsdk.runtime.flat import Flat, Nested
from opsdk.runtime.shapes import Spec, broadcast_shapes, checked_nbytes

_UNSAID = object()  # An output that the author's function did not speak of.


def infer_fn(function: Function, schema: Schema, method: str) -> SlotFunction:
    """Check the shape or dtype function that an author gave to the builder's `method`."""
    if not callable(function):
        raise InvalidTypeError(f"{method} needs a function, received {function!r}")
    try:
        return SlotFunction.matching(function, schema)
    except TypeError as error:
        expected = ", ".join(slot.name for slot in schema.inputs)
        raise InvalidArgumentError(
            f"the parameters of {name_of(function)}{signature_of(function)}, given to {method}, do "
            f"not match ({error}); it takes ({expected}), and then any attrs by name"
        ) from None


@dataclass(frozen=True)
class Inference:
    schema: Schema
    shape_fn: SlotFunction | None
    dtype_fn: SlotFunction | None
    broadcasts: bool
    """Whether the default shape is that of the inputs, broadcast."""
    rows: RowSignature | None = None
    gradients_of: tuple[int, ...] | None = None
    """For each output of a derived op, the input whose gradient it is."""

    @cached_property
    def attrs(self) -> frozenset[str]:
        """The names of the attrs that the outputs depend on."""
        return frozenset(name for fn in (self.shape_fn, self.dtype_fn) if fn for name in fn.attrs)

    @cached_property
    def _models(self) -> tuple[int | None, ...]:
        """For each output, the input that it is like by default, if not the dispatch input."""
        inputs = self.schema.inputs
        return self.gradients_of or tuple(
            find_slot(inputs, slot.primal) if slot.grad_order and source is None else source
            for slot, source in zip(self.schema.outputs, self.schema.inplace, strict=True)
        )

    @cached_property
    def has_default_dtypes(self) -> bool:
        """Whether no function gives the outputs' dtypes, and none is that of a gradient's input."""
        pairs = zip(self.schema.outputs, self._models, strict=True)
        return not (self.dtype_fn or any(it.grad_order and at is not None for it, at in pairs))

    def check(self) -> None:
        """Refuse a declaration whose outputs have no default to follow."""
        inputs = self.schema.inputs
        if not inputs and not (self.shape_fn and self.dtype_fn):
            raise InvalidArgumentError(
                "an op with no inputs needs SetInferShapeFn and SetInferDtypeFn"
            )
        if self.rows and self.rows.free_names and not self.shape_fn:
            raise InvalidArgumentError(
                f"no input has the size {self.rows.free_names[0]}; add SetInferShapeFn to give it"
            )
        for slot, model in zip(self.schema.outputs, self._models, strict=True):
            candidates = inputs if model is None else [inputs[model]]
            if slot.vec and not self.shape_fn and not any(each.vec for each in candidates):
                raise InvalidArgumentError(
                    f"nothing tells how many tensors the output {slot} has; "
                    "add SetInferShapeFn, and return a list of shapes for it"
                )

    def __call__(
        self, inputs: Flat[Spec], attrs: Mapping[str, object], lead: int | None, symbolic: bool
    ) -> Flat[Spec]:
        """Infer the outputs. `lead` is the index of the dispatch input.

        Sizes that may be `symbolic` are left unchecked, until the compiled code makes the call.
        """
        of_rows = self.rows and self.rows.shapes(self.schema, inputs)
        shapes = self._ask(self.shape_fn, "shape", inputs, attrs)
        if of_rows and not (self.shape_fn or self.gradients_of):
            shapes = list(of_rows)
        dtypes = self._ask(self.dtype_fn, "dtype", inputs, attrs)
        given = inputs.nested()
        outputs: list[Nested[Spec]] = []
        for index, slot in enumerate(self.schema.outputs):
            model, shape = self._models[index], shapes[index]
            like = None if model is None else given[model]
            follows_absent = model is not None and like is None and shape is _UNSAID
            if self.schema.inplace[index] is not None:
                outputs.append(like)
            elif slot.optional and (shape is None or follows_absent):
                outputs.append(None)
            else:
                like = given[lead] if like is None and lead is not None else like
                specs = [
                    self._spec(slot, *each, inputs, symbolic)
                    for each in _members(slot, shape, dtypes[index], like, given)
                ]
                outputs.append(specs if slot.vec else specs[0])
        if self.rows and self.shape_fn:
            self.rows.check_outputs(self.schema, inputs, Flat.of(outputs))
        return Flat.of(outputs)

    def said_dtypes(self, inputs: Flat[Spec], attrs: Mapping[str, object]) -> dict[int, object]:
        """Return by output what the dtype function says of it, or of a Vec's first tensor."""
        answers = enumerate(self._ask(self.dtype_fn, "dtype", inputs, attrs))
        return {
            index: answer[0] if isinstance(answer, list | tuple) else answer
            for index, answer in answers
            if answer is not _UNSAID
        }

    def _ask(
        self,
        fn: SlotFunction | None,
        field: Literal["shape", "dtype"],
        inputs: Flat[Spec],
        attrs: Mapping[str, object],
    ) -> list[object]:
        """Call an author's function, and return its answer for each output."""
        schema = self.schema
        if fn is None:
            return [_UNSAID] * len(schema.outputs)
        given = inputs.map(operator.attrgetter(field)).nested()
        try:
            answer: Any = fn(given, attrs)
        except Exception as error:
            if not isinstance(error, OpError):
                error.add_note(f"The {field} function of {schema.name} gets {field}s: {given}")
            raise
        if not _lists_several(answer, field):
            answers = [answer] * (len(schema.fresh_outputs) if field == "dtype" else 1)
        elif len(schema.outputs) == 1 and schema.outputs[0].vec:
            nested = len(answer) == 1 and _lists_several(answer[0], field)
            answers = [answer[0] if nested else answer]
        else:
            answers = list(answer)
        spread = schema.spread(answers, [_UNSAID] * len(schema.inputs))
        if spread is None:
            raise InferenceError(
                f"the {field} function must return one {field} for each of "
                f"{len(schema.fresh_outputs)} outputs, and returned {answer!r}"
            )
        return spread

    def _spec(
        self,
        slot: Slot,
        shape: Any,
        dtype: object,
        like: Spec | None,
        inputs: Flat[Spec],
        symbolic: bool,
    ) -> Spec:
        if shape is _UNSAID or dtype is _UNSAID:
            if like is None:
                raise InvalidArgumentError(
                    f"output '{slot.name}' is inferred from the inputs, but they hold no tensor"
                )
            dtype = like.dtype if dtype is _UNSAID else dtype
            if shape is _UNSAID and self.broadcasts:
                shape = broadcast_shapes(*(spec.shape for spec in inputs.tensors))
            shape = like.shape if shape is _UNSAID else shape
        try:
            spec = Spec(as_dtype(dtype), tuple(shape if symbolic else map(operator.index, shape)))
        except TypeError:
            raise InferenceError(
                f"output '{slot.name}' needs a tuple of ints and one of opsdk's dtypes, "
                f"but was inferred as {shape!r} and {dtype!r}"
            ) from None
        if not symbolic:
            with named_errors(f"output '{slot.name}'"):
                checked_nbytes(tuple(1 if size == -1 else size for size in spec.shape), spec.dtype)
        return spec


def _members(
    slot: Slot, shape: object, dtype: object, like: Nested[Spec], inputs: Sequence[Nested[Spec]]
) -> list[tuple[object, object, Spec | None]]:
    """For each tensor of an output: the shape and dtype that were said, and what it is like."""
    models = like if isinstance(like, list) else [like] if like else []
    first = models[0] if models else None
    if not slot.vec:
        return [(shape, dtype, first)]
    if shape is _UNSAID:
        models = next((each for each in (like, *inputs) if isinstance(each, list)), [])
        shape = [model.shape for model in models]
    if not isinstance(shape, list | tuple):
        raise InferenceError(f"output '{slot.name}' needs a list of shapes, received {shape!r}")
    dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(shape)
    if len(dtypes) != len(shape):
        raise InferenceError(
            f"output '{slot.name}' was given {len(shape)} shapes and {len(dtypes)} dtypes"
        )
    likes = models if len(models) == len(shape) else [first] * len(shape)
    return list(zip(shape, dtypes, likes, strict=True))


def _lists_several(answer: object, field: str) -> bool:
    """Whether `answer` is a list of shapes or dtypes, and not one alone."""
    if not isinstance(answer, list | tuple):
        return False
    return field == "dtype" or any(isinstance(each, list | tuple | None) for each in answer)
