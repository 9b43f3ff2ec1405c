"""The standard ops, in terms of the XPU vendor's functions."""

from collections.abc import Callable
from typing import Literal

from opsdk import Context, Tensor
from opsdk_xpu import api
from opsdk_xpu.api import check


def size(x: Tensor, ctx: Context) -> None:
    check(api.numel(ctx, x, ctx.outputs[0]), "numel")


def add_n(xs: list[Tensor], ctx: Context) -> None:
    check(api.add_n(ctx, xs, ctx.outputs[0]), "add_n")


def add_n_grad(xs: list[Tensor], out_grad: Tensor, ctx: Context) -> None:
    for x_grad in ctx.outputs[0]:
        if x_grad.size:
            check(api.add_n(ctx, [out_grad], x_grad), "add_n")


def tile(x: Tensor, repeat_times: list[int], ctx: Context) -> None:
    check(api.tile(ctx, x, repeat_times, ctx.outputs[0]), "tile")


def tile_grad(x: Tensor, out_grad: Tensor, repeat_times: list[int], ctx: Context) -> None:
    check(api.tile_grad(ctx, out_grad, repeat_times, ctx.outputs[0]), "tile_grad")


def _comparison(function: Callable[..., int]) -> Callable[..., None]:
    def compare(x: Tensor, y: Tensor, ctx: Context) -> None:
        check(function(ctx, x, y, ctx.outputs[0]), function.__name__)

    return compare


KERNELS: list[tuple[str, Callable[..., object], Literal["contiguous", "elementwise"]]] = [
    ("size", size, "contiguous"),
    ("sum", add_n, "elementwise"),
    ("sum_grad", add_n_grad, "contiguous"),
    ("tile", tile, "contiguous"),
    ("tile_grad", tile_grad, "contiguous"),
    ("equal", _comparison(api.broadcast_equal), "elementwise"),
    ("not_equal", _comparison(api.broadcast_not_equal), "elementwise"),
    ("less_than", _comparison(api.broadcast_less_than), "elementwise"),
    ("less_equal", _comparison(api.broadcast_less_equal), "elementwise"),
    ("greater_than", _comparison(api.broadcast_greater_than), "elementwise"),
    ("greater_equal", _comparison(api.broadcast_greater_equal), "elementwise"),
]
