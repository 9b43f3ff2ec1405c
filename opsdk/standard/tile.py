"""tile(x, repeat_times), and its gradients."""

from __future__ import annotations

import numpy as np

from opsdk.builder import OpBuilder, build_op
from opsdk.call.op import Op
from opsdk.call.results import sum_to_shape
from opsdk.declare.slots import Grad, Slot
from opsdk.dtypes import ALL, DType, HostArray
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime.shapes import Shape, pad_left, tiled_shape
from opsdk.standard.declaring import NUMBERS, Examples, sample, standard_op

_CASES = [((3,), [2]), ((2, 3), [3, 1]), ((2, 1), [2, 2, 5]), ((3, 2), [2]), ((), [3]), ((2,), [0])]


def _tiled_shape(x: Shape, repeat_times: list[int]) -> Shape:
    if any(repeats < 0 for repeats in repeat_times):
        raise InvalidArgumentError(f"repeat_times must not be negative, received {repeat_times}")
    return tiled_shape(x, tuple(repeat_times))


def _tile_reference(x: HostArray, repeat_times: list[int]) -> HostArray:
    return np.tile(x, repeat_times)


def _tile_examples(rng: np.random.Generator, dtype: DType) -> Examples:
    for shape, repeats in [*_CASES, ((129, 65), [5, 7])]:
        yield (sample(rng, shape, dtype), repeats), {}


def _tiling(name: str, source: str | Slot, result: str | Slot) -> OpBuilder:
    return (
        build_op(name)
        .Inputs([source])
        .Outputs([result])
        .Attrs(["repeat_times: list[int]"])
        .SetInferShapeFn(_tiled_shape)
        .SetReferenceFn(_tile_reference)
        .SetExamplesFn(_tile_examples)
    )


def _grad_shape(x: Shape, out_grad: Shape, repeat_times: list[int]) -> Shape:
    if out_grad != (tiled := _tiled_shape(x, repeat_times)):
        raise InvalidArgumentError(f"out_grad must have shape {tiled}, received {out_grad}")
    return x


def _grad_dtype(x: DType, out_grad: DType) -> DType:
    if out_grad != x:
        raise InvalidTypeError(f"out_grad must be {x}, as x is, received {out_grad}")
    return x


def _grad_reference(x: HostArray, out_grad: HostArray, repeat_times: list[int]) -> HostArray:
    rank = max(x.ndim, len(repeat_times))
    axes = list(zip(pad_left(tuple(repeat_times), rank), pad_left(x.shape, rank), strict=True))
    blocks = out_grad.reshape([each for pair in axes for each in pair])
    summed = sum_to_shape(blocks, tuple(each for _, size in axes for each in (1, size)))
    return summed.reshape(x.shape)


def _grad_examples(rng: np.random.Generator, dtype: DType) -> Examples:
    for shape, repeats in _CASES:
        out_grad = sample(rng, _tiled_shape(shape, repeats), dtype)
        yield (sample(rng, shape, dtype), out_grad, repeats), {}


class Tile(Op):
    """Repeat x along each axis, as `numpy.tile` does.

    `repeat_times` is a list of ints or one-element tensors, or a 1-d integer tensor.
    """


tile_grad_grad = standard_op(
    _tiling("tile_grad_grad", Grad(Grad("X")), Grad(Grad("Out"))), NUMBERS, same_as="tile"
)

tile_grad = standard_op(
    build_op("tile_grad")
    .Inputs(["X", Grad("Out")])
    .Outputs([Grad("X")])
    .Attrs(["repeat_times: list[int]"])
    .SetInferShapeFn(_grad_shape)
    .SetInferDtypeFn(_grad_dtype)
    .SetGradOp(tile_grad_grad)
    .SetReferenceFn(_grad_reference)
    .SetExamplesFn(_grad_examples),
    NUMBERS,
)

tile = standard_op(_tiling("tile", "X", "Out").SetGradOp(tile_grad), ALL, Tile)

OPS = (tile, tile_grad, tile_grad_grad)
