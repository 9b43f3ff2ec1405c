"""Inference that asks the source's own shape and dtype functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from opsdk.declare.function import SlotFunction
from opsdk.declare.inference import Inference
from opsdk.declare.schema import Schema
from opsdk.dtypes import as_dtype, from_dlpack_type
from opsdk.errors import InferenceError, OpError
from opsdk.native.paddle.registry import Definition
from opsdk.native.paddle.schema import updated_inputs
from opsdk.runtime import lookup
from opsdk.runtime.backend import Call
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

_INT64 = as_dtype("int64")


@dataclass(frozen=True)
class _SourceFunction:
    """A function in the library. csrc/include/paddle/compat/inference_call.h is its other half."""

    kind: str
    function: CFunction
    schema: Schema
    updated: Sequence[int | None]

    def __call__(self, /, *inputs: object, **attrs: object) -> object:
        specs = Flat.of(inputs).map(self._as_spec).nested()
        outputs: list[Any] = [Spec(_INT64, (-1,))]
        call = Call(
            f"inferring {self.kind}s", lookup.host(), _INT64, specs, outputs, (*attrs.values(),)
        )
        try:
            self.function(call)
        except OpError as error:
            raise type(error)(error.reason) from None
        return self._spread(self._decoded(iter(outputs[0].tolist())), inputs)

    def _as_spec(self, given: Any) -> Spec:
        return Spec(_INT64, given) if self.kind == "shape" else Spec(given, ())

    def _decoded(self, words: Iterator[int]) -> Sequence[object]:
        if self.kind == "shape":
            return [tuple(max(size, -1) for size in islice(words, rank)) for rank in words]
        return [from_dlpack_type(code, next(words)) for code in words]

    def _spread(self, answers: Sequence[object], inputs: Sequence[object]) -> object:
        """One entry for each output. A Vec takes the answers that the others leave over."""
        slots = self.schema.outputs
        fresh = [slot for slot, source in zip(slots, self.updated, strict=True) if source is None]
        has_vec = any(slot.vec for slot in fresh)
        if len(answers) < len(fresh) - has_vec:
            raise InferenceError(
                f"the {self.kind} function must return {len(fresh)} {self.kind}s, "
                f"and returned {len(answers)}"
            )
        includes_inplace = not has_vec and len(answers) >= len(slots)
        remaining, spread = iter(answers), []
        for slot, source in zip(slots, self.updated, strict=True):
            if source is not None:
                spread.append(inputs[source])
                if includes_inplace:
                    next(remaining)
            elif slot.vec:
                several = list(islice(remaining, len(answers) - len(fresh) + 1))
                spread.append(several[0] if self.kind == "dtype" and len(several) == 1 else several)
            else:
                spread.append(next(remaining))
        return spread[0] if has_vec and len(slots) == 1 else spread


def inference_of(definition: Definition, schema: Schema) -> Inference:
    def infer_fn(kind: str, address: int | None, reach: int) -> SlotFunction | None:
        if not address:
            return None
        attrs = schema.attrs if reach > len(schema.inputs) else ()
        function = CFunction(address, [attr.kind for attr in attrs])
        asked = _SourceFunction(kind, function, schema, updated_inputs(definition))
        return SlotFunction(asked, tuple(attr.name for attr in attrs))

    return Inference(
        schema,
        infer_fn("shape", definition.infer_shape, definition.shape_reach),
        infer_fn("dtype", definition.infer_dtype, definition.dtype_reach),
        broadcasts=False,
    )
