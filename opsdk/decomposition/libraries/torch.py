"""PyTorch. Its operations are chosen to leave sizes symbolic, and for ONNX to have them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from opsdk.call.torch_symbols import SYMBOLS, hashable_sizes
from opsdk.compiler.c_types import DOUBLE, FLOAT, INDEX, converted
from opsdk.compiler.tensors import Kind
from opsdk.decomposition.libraries.portable import Array, Library, Size, is_one
from opsdk.dtypes import HALF, DType

# The exporter has no translation of these, or one that is wrong near 0.
_NOT_IN_ONNX = ("atan2", "copysign", "expm1", "hypot", "lgamma", "log1p")
_SAFE_EXPONENT = 100


class Torch(Library):
    functions: ClassVar[Mapping[str, Callable[..., Array]]] = {
        name: getattr(torch, name) for name in ("erf", "erfc", "fmod", "lgamma", "sigmoid")
    }

    def __init__(self, xp: Any, tensors: Sequence[torch.Tensor]) -> None:
        placed = (each.device for each in tensors if each.ndim or each.device.type != "cpu")
        super().__init__(xp, next(placed, tensors[0].device))
        self._tensors = tensors
        self._is_for_onnx = torch.onnx.is_in_onnx_export()
        self.lacks = _NOT_IN_ONNX if self._is_for_onnx else ()

    def has(self, dtype: DType) -> bool:
        return dtype != DOUBLE or self.device.type != "mps"  # type: ignore[attr-defined]

    def scalar(self, number: object, dtype: DType) -> Array:
        if isinstance(number, torch.SymFloat):  # Only arithmetic keeps it a symbol.
            return self.scalar(1, dtype) * number
        if self._is_for_onnx and dtype == DOUBLE and not _is_single(number):
            return self._of_singles(number)
        return torch.scalar_tensor(number, dtype=self.native(dtype), device=self.device)

    def _of_singles(self, number: Any) -> Array:
        """The exporter rounds each constant to a float32, but then folds their sum in double."""
        rest, exponent = math.frexp(number)
        total = self.scalar(0, DOUBLE)
        while rest:
            part = float(np.float32(rest))
            total, rest = total + self.scalar(part, DOUBLE), rest - part
        while exponent:
            step = max(-_SAFE_EXPONENT, min(exponent, _SAFE_EXPONENT))
            total, exponent = total * self.scalar(2.0**step, DOUBLE), exponent - step
        return total

    def arithmetic(self, operator: Callable[..., Array], a: Array, b: Array) -> Array:
        """The exporter would drop `+ 1e-12` or `* 1.000001`, if that number were 0-d."""
        if not self._is_for_onnx:
            return operator(a, b)
        result = operator(*(each if each.ndim else each.reshape(1) for each in (a, b)))
        return result if a.ndim or b.ndim else result.reshape(())

    def arange(self, count: Size) -> Array:
        return torch.arange(count, device=self.device)

    def adopt(self, array: Array) -> Array:
        if isinstance(array, torch.Tensor):  # As in its own ops, one number may be on the host.
            is_number = not array.ndim and array.device.type == "cpu"
            return array.to(self.device) if is_number else super().adopt(array)
        dtype = self.dtype_of(array)
        widened = np.asarray(array, np.float32) if dtype in HALF else array
        return self.astype(super().adopt(widened), self.stored(dtype))

    def result(self, array: Array, dtype: DType) -> Array:
        converted = self.astype(array, self.stored(dtype))
        return converted.clone(memory_format=torch.contiguous_format)

    def is_natural(self, size: Size) -> bool:
        return bool(statically_known_true(size >= 0))

    def larger(self, a: Size, b: Size) -> Size:
        return torch.sym_max(a, b)

    def number_type(self, value: object) -> type | None:
        return SYMBOLS.get(type(value))

    def plannable(self, shapes: Sequence[Sequence[Size]]) -> list[tuple[Size, ...]]:
        hashable = hashable_sizes()
        return [tuple(it if isinstance(it, int) else hashable(it) for it in own) for own in shapes]

    @property
    def may_differentiate(self) -> bool:
        is_recorded = torch.is_grad_enabled() and any(it.requires_grad for it in self._tensors)
        is_forward = torch.autograd.forward_ad._current_level >= 0
        return bool(is_recorded or is_forward or torch._C._are_functorch_transforms_active())

    def stop_gradient(self, array: Array) -> Array:
        return array.detach()

    def slice(self, array: Array, start: Size, stop: Size, step: int = 1) -> Array:
        """Python's subscripts need the device's runtime, even if the tensor is a fake."""
        return torch.ops.aten.slice(array, array.ndim - 1, start, stop, step)

    def take_along(self, array: Array, index: Array) -> Array:
        """`gather` does not broadcast, and an exported program would fill an expanded table."""
        rows = array.shape[:-1]
        if all(
            is_one(own) or not is_one(size) for size, own in zip(rows, index.shape, strict=False)
        ):
            return torch.gather(array, array.ndim - 1, index.expand(*rows, index.shape[-1]))
        places = [
            self.arange(size).reshape(size, *[1] * (len(rows) - axis))
            for axis, size in enumerate(rows)
        ]
        return torch.ops.aten.index(array, [*places, index])

    def scatter(self, kind: Kind, start: Array, index: Array, values: Array) -> Array:
        index = self.astype(index, INDEX)
        if kind == "sum":
            return torch.scatter_add(start, -1, index, values)
        return torch.scatter_reduce(start, -1, index, values, f"a{kind}")


def _is_single(number: object) -> bool:
    """Whether a float32 holds it, as far as that can be told."""
    is_plain = isinstance(number, float) and math.isfinite(number)
    return not is_plain or converted(number, FLOAT) == number  # type: ignore[arg-type]
