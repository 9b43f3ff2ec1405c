"""The standard ops, in terms of the NPU vendor's."""

from collections.abc import Callable
from typing import Literal

from opsdk import Context, Tensor
from opsdk_npu.runner import COMPARISONS, NpuOpRunner, check_rank


def size(x: Tensor, ctx: Context) -> None:
    NpuOpRunner("Size", [x], ctx.outputs).run(ctx.stream)


def add_n(xs: list[Tensor], ctx: Context) -> None:
    name, attrs = ("Add", {}) if len(xs) == 2 else ("AddN", {"N": len(xs)})
    NpuOpRunner(name, xs, ctx.outputs, attrs).run(ctx.stream)


def add_n_grad(xs: list[Tensor], out_grad: Tensor, ctx: Context) -> None:
    for x_grad in ctx.outputs[0]:
        if x_grad.size:
            ctx.stream.copy(x_grad, out_grad)


def tile(x: Tensor, repeat_times: list[int], ctx: Context) -> None:
    check_rank("tile", "x", x.ndim)
    check_rank("tile", "repeat_times", len(repeat_times))
    NpuOpRunner("TileD", [x], ctx.outputs, {"multiples": repeat_times}).run(ctx.stream)


def tile_grad(x: Tensor, out_grad: Tensor, repeat_times: list[int], ctx: Context) -> None:
    NpuOpRunner("TileGradD", [out_grad], ctx.outputs, {"multiples": repeat_times}).run(ctx.stream)


def _comparison(relation: str) -> Callable[..., None]:
    def compare(x: Tensor, y: Tensor, ctx: Context) -> None:
        NpuOpRunner(COMPARISONS[relation], [x, y], ctx.outputs).run(ctx.stream)

    return compare


KERNELS: list[tuple[str, Callable[..., object], Literal["contiguous", "elementwise"]]] = [
    ("size", size, "contiguous"),
    ("sum", add_n, "elementwise"),
    ("sum_grad", add_n_grad, "contiguous"),
    ("tile", tile, "contiguous"),
    ("tile_grad", tile_grad, "contiguous"),
    *((name, _comparison(name), "elementwise") for name in COMPARISONS),
]
