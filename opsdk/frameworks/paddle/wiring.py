"""A call in a static program, and the slots of the Paddle operators that make it.

Every slot holds one tensor. The inputs are `x0`, `x1` and so on, the outputs `y0`, and `old0` is a
copy of `x0` from before an in-place op overwrote it. Paddle wires a grad op by such names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

from opsdk.dtypes import traits
from opsdk.frameworks.backward import Backward, backward_of
from opsdk.frameworks.paddle import sizes
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec


class Operator(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    inplace: dict[str, str]


def grad(name: str) -> str:
    return f"{name}@GRAD"


def stem(name: str) -> str:
    """Return the input or output whose shape the tensor of this name has."""
    return name.partition("@")[0].replace("old", "x")


def is_inexact(spec: Spec) -> bool:
    return traits(spec.dtype).kind not in ("bool", "int")


@dataclass(frozen=True, eq=False)
class StaticCall:
    call: PureCall
    inputs: Sequence[Spec]
    tracked: Sequence[bool]
    """For each input, whether it needed a gradient when the program was built."""

    @cached_property
    def outputs(self) -> Flat[Spec]:
        return sizes.infer(self.call, self.inputs)

    @cached_property
    def backward(self) -> Backward:
        return backward_of(self.call, self.outputs.slots)

    @cached_property
    def xs(self) -> list[str]:
        return [f"x{at}" for at in range(len(self.inputs))]

    @cached_property
    def ys(self) -> list[str]:
        return [f"y{at}" for at in range(len(self.outputs.tensors))]

    @cached_property
    def specs(self) -> dict[str, Spec]:
        return dict(zip(self.xs + self.ys, [*self.inputs, *self.outputs.tensors], strict=True))

    @cached_property
    def inplace(self) -> dict[str, str]:
        inputs, outputs = self.call.operands(self.xs), Flat(self.outputs.slots, self.ys)
        return {
            str(x): y
            for index, source in enumerate(self.call.op.schema.inplace)
            if source is not None
            for x, y in zip(inputs.slot(source), outputs.slot(index), strict=True)
        }

    @cached_property
    def saved(self) -> list[str]:
        """What the grad op reads of the call."""
        names = map([*self.xs, *self.ys].__getitem__, self.backward.saved)
        return [name.replace("x", "old") if name in self.inplace else name for name in names]

    @cached_property
    def seeded(self) -> list[str]:
        """The outputs whose gradients the grad op reads."""
        return [y for at, y in enumerate(self.ys) if at not in self.backward.constant]

    @cached_property
    def wrt(self) -> list[str]:
        """The inputs that get gradients. With no grad op all may, so that asking for one raises."""
        gradient = self.backward.gradient
        return [
            x
            for x, index in zip(self.xs, self.call.owners(), strict=True)
            if self.can_vary(x) and (gradient is None or index in gradient.wrt)
        ]

    @cached_property
    def operators(self) -> list[Operator]:
        """The op, and its grad op if a gradient can pass through it."""
        # A loaded program may be trained, but an in-place op would pay for that at every run.
        if not (self.wrt and self.seeded) or (self.inplace and not any(self.tracked)):
            return [Operator(self.xs, self.ys, self.inplace)]
        olds = [name for name in self.saved if name.startswith("old")]
        # Paddle infers a gradient from its input, so the grad op takes those that it does not read.
        held = list(dict.fromkeys([*self.wrt, *self.saved]))
        return [
            Operator([*self.xs, *olds], self.ys, self.inplace),
            Operator([*held, *map(grad, self.seeded)], list(map(grad, self.wrt)), {}),
        ]

    def can_vary(self, name: str) -> bool:
        """Paddle differentiates integers too, if an integer input needs a gradient."""
        spec = self.specs[stem(name)]
        tracked = compress(self.inputs, self.tracked)
        return is_inexact(spec) or any(spec.dtype == each.dtype for each in tracked)

    def is_scalar(self, name: str) -> bool:
        """Paddle takes a tensor of rank 0 for an absent one, so those go in with an axis of 1."""
        return not self.specs[stem(name)].shape
