"""The shapes and dtypes of an op's outputs, from those of its inputs."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opsdk.declare.python_kernel import name_of, signature_of
from opsdk.declare.schema import Schema, find_slot
from opsdk.declare.slots import Slot
from opsdk.dtypes import DType, as_dtype
from opsdk.errors import InferenceError, InvalidArgumentError, InvalidTypeError, OpError
from opsdk.runtime.call import Spec, flatten, map_slot, members
from opsdk.runtime.shapes import Shape, broadcast_shapes, checked_nbytes

_UNSAID: Any = object()  # An output that the author's function did not speak of.


@dataclass(frozen=True)
class InferFn:
    """An author's shape or dtype function."""

    function: Callable[..., Any]
    attrs: tuple[int, ...]
    """The indices of the attrs that it names."""

    @classmethod
    def checked(cls, function: Callable[..., Any], schema: Schema, method: str) -> "InferFn":
        if not callable(function):
            raise InvalidTypeError(f"{method} needs a function, received {function!r}")
        signature = signature_of(function)
        if signature is None:
            return cls(function, ())
        takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        named = {
            attr.name: index
            for index, attr in enumerate(schema.attrs)
            if takes_all or attr.name in signature.parameters
        }
        try:
            signature.bind(*schema.inputs, **named)
        except TypeError as error:
            expected = ", ".join(slot.name for slot in schema.inputs)
            raise InvalidArgumentError(
                f"the parameters of {name_of(function)}{signature}, given to {method}, do not "
                f"match ({error}); it takes ({expected}), and then any attrs by name"
            ) from None
        return cls(function, tuple(named.values()))


@dataclass(frozen=True)
class Inference:
    schema: Schema
    shape_fn: InferFn | None
    dtype_fn: InferFn | None
    broadcasts: bool
    """Whether the default shape is that of the inputs, broadcast."""

    @cached_property
    def attrs(self) -> tuple[int, ...]:
        """The indices of the attrs that the outputs depend on."""
        functions = (self.shape_fn, self.dtype_fn)
        return tuple(sorted({index for each in functions if each for index in each.attrs}))

    @cached_property
    def _models(self) -> tuple[int | None, ...]:
        """For each output, the input that it is like by default, if not the dispatch input."""
        inputs = self.schema.inputs
        return tuple(
            find_slot(inputs, slot.primal) if slot.grad_order and source is None else source
            for slot, source in zip(self.schema.outputs, self.schema.inplace, strict=True)
        )

    def check(self) -> None:
        """Refuse a declaration whose outputs have no default to follow."""
        inputs = self.schema.inputs
        if not inputs and not (self.shape_fn and self.dtype_fn):
            raise InvalidArgumentError(
                "an op with no inputs needs SetInferShapeFn and SetInferDtypeFn"
            )
        for slot, model in zip(self.schema.outputs, self._models, strict=True):
            candidates = inputs if model is None else [inputs[model]]
            if slot.vec and not self.shape_fn and not any(each.vec for each in candidates):
                raise InvalidArgumentError(
                    f"nothing tells how many tensors the output {slot} has; "
                    "add SetInferShapeFn, and return a list of shapes for it"
                )

    def __call__(self, inputs: Sequence[Any], attrs: Sequence[Any], lead: int | None) -> list[Any]:
        """The outputs' `Spec`s from the inputs'. `lead` is the index of the dispatch input."""
        shapes = self._ask(self.shape_fn, "shape", inputs, attrs)
        dtypes = self._ask(self.dtype_fn, "dtype", inputs, attrs)
        outputs = []
        for index, slot in enumerate(self.schema.outputs):
            if (source := self.schema.inplace[index]) is not None:
                outputs.append(inputs[source])
                continue
            model = self._models[index]
            like = inputs[model] if model is not None else None if lead is None else inputs[lead]
            if shapes[index] is _UNSAID and model is not None and like is None and slot.optional:
                outputs.append(None)
            else:
                like = like if like is not None or lead is None else inputs[lead]
                outputs.append(self._output(slot, shapes[index], dtypes[index], like, inputs))
        return outputs

    def _ask(
        self, fn: InferFn | None, field: str, inputs: Sequence[Any], attrs: Sequence[Any]
    ) -> list[Any]:
        """Call an author's function, and spread its answer over the outputs."""
        schema = self.schema
        if fn is None:
            return [_UNSAID] * len(schema.outputs)
        given = [map_slot(operator.attrgetter(field), slot) for slot in inputs]
        try:
            answer = fn.function(*given, **{schema.attrs[n].name: attrs[n] for n in fn.attrs})
        except Exception as error:
            if not isinstance(error, OpError):
                error.add_note(f"The {field} function of {schema.name} gets {field}s: {given}")
            raise
        fresh = [index for index, source in enumerate(schema.inplace) if source is None]
        if not _lists_several(answer, field):
            answers = [answer] * (len(fresh) if field == "dtype" else 1)
        elif len(schema.outputs) == 1 and schema.outputs[0].vec:
            nested = len(answer) == 1 and _lists_several(answer[0], field)
            answers = [answer[0] if nested else answer]
        else:
            answers = list(answer)
        if len(answers) == len(schema.outputs):
            return answers
        if len(answers) != len(fresh):
            raise InferenceError(
                f"the {field} function must return one {field} for each of {len(fresh)} outputs, "
                f"and returned {answer!r}"
            )
        by_index = dict(zip(fresh, answers, strict=True))
        return [by_index.get(index, _UNSAID) for index in range(len(schema.outputs))]

    def _output(self, slot: Slot, shape: Any, dtype: Any, like: Any, inputs: Sequence[Any]) -> Any:
        if shape is None and slot.optional:
            return None
        models: Sequence[Spec] = members(like)
        if not slot.vec:
            return self._spec(slot, shape, dtype, models[0] if models else None, inputs)
        if shape is _UNSAID:
            vecs = (each for each in (like, *inputs) if type(each) is list)
            models = next(vecs, [])
            shape = [model.shape for model in models]
        if not isinstance(shape, list | tuple):
            raise InferenceError(f"output '{slot.name}' needs a list of shapes, received {shape!r}")
        dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(shape)
        if len(dtypes) != len(shape):
            raise InferenceError(
                f"output '{slot.name}' was given {len(shape)} shapes and {len(dtypes)} dtypes"
            )
        if len(models) != len(shape):
            models = list(models[:1]) * len(shape)
        return [
            self._spec(slot, shape[n], dtypes[n], models[n] if models else None, inputs)
            for n in range(len(shape))
        ]

    def _spec(
        self, slot: Slot, shape: Any, dtype: Any, like: Spec | None, inputs: Sequence[Any]
    ) -> Spec:
        if shape is _UNSAID or dtype is _UNSAID:
            if like is None:
                raise InvalidArgumentError(
                    f"output '{slot.name}' is inferred from the inputs, but they hold no tensor"
                )
            dtype = like.dtype if dtype is _UNSAID else dtype
            if shape is _UNSAID and self.broadcasts:
                shape = broadcast_shapes(*(spec.shape for spec in flatten(inputs)))
            shape = like.shape if shape is _UNSAID else shape
        return _checked_spec(slot, shape, dtype)


def _lists_several(answer: Any, field: str) -> bool:
    """Whether `answer` is a list of shapes or dtypes, and not one alone."""
    if not isinstance(answer, list | tuple):
        return False
    if field == "dtype":
        return True
    return any(each is None or isinstance(each, list | tuple) for each in answer)


def _checked_spec(slot: Slot, shape: Any, dtype: Any) -> Spec:
    try:
        sizes: Shape = tuple(map(operator.index, shape))
        checked: DType = as_dtype(dtype)
    except TypeError:
        raise InferenceError(
            f"output '{slot.name}' needs a tuple of ints and one of opsdk's dtypes, "
            f"but was inferred as {shape!r} and {dtype!r}"
        ) from None
    try:
        checked_nbytes(tuple(1 if size == -1 else size for size in sizes), checked)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"output '{slot.name}': {error}") from None
    return Spec(checked, sizes)
