"""The standard ops, from the simulator's library of C kernels."""

from collections.abc import Callable
from typing import Literal

from opsdk import Context, Tensor
from opsdk.simulator import library


def size(x: Tensor, ctx: Context) -> None:
    library.size(ctx.stream, x, ctx.outputs[0])


def add_n(xs: list[Tensor], ctx: Context) -> None:
    library.add_n(ctx.stream, xs, ctx.outputs[0])


def add_n_grad(xs: list[Tensor], out_grad: Tensor, ctx: Context) -> None:
    for x_grad in ctx.outputs[0]:
        if x_grad.size:
            ctx.stream.copy(x_grad, out_grad)


def tile(x: Tensor, repeat_times: list[int], ctx: Context) -> None:
    library.tile(ctx.stream, x, repeat_times, ctx.outputs[0])


def tile_grad(x: Tensor, out_grad: Tensor, repeat_times: list[int], ctx: Context) -> None:
    library.tile_grad(ctx.stream, out_grad, repeat_times, ctx.outputs[0])


def _comparison(relation: str) -> Callable[..., None]:
    def compare(x: Tensor, y: Tensor, ctx: Context) -> None:
        library.compare(ctx.stream, relation, x, y, ctx.outputs[0])

    return compare


KERNELS: list[tuple[str, Callable[..., object], Literal["contiguous", "elementwise"]]] = [
    ("size", size, "contiguous"),
    ("sum", add_n, "elementwise"),
    ("sum_grad", add_n_grad, "contiguous"),
    ("tile", tile, "contiguous"),
    ("tile_grad", tile_grad, "contiguous"),
    *((name, _comparison(name), "elementwise") for name in library.RELATIONS),
]
