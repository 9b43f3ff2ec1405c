"""Inference for a compiler whose sizes are symbols, which must not be turned into ints."""

from collections.abc import Sequence
from typing import Any, Self

from opsdk.declare.inference import _UNSAID, Inference
from opsdk.declare.slots import Slot
from opsdk.runtime.call import Spec, flatten
from opsdk.runtime.shapes import broadcast_shapes


class SymbolicInference(Inference):
    """It leaves the checking of sizes to the call that the compiled code makes."""

    @classmethod
    def like(cls, other: Inference) -> Self:
        return cls(other.schema, other.shape_fn, other.dtype_fn, other.broadcasts)

    def _spec(
        self, slot: Slot, shape: Any, dtype: Any, like: Spec | None, inputs: Sequence[Any]
    ) -> Spec:
        if shape is _UNSAID and like is not None:
            shapes = [spec.shape for spec in flatten(inputs)]
            shape = broadcast_shapes(*shapes) if self.broadcasts else like.shape
        return Spec(super()._spec(slot, (), dtype, like, inputs).dtype, tuple(shape))
