"""What the primitive is asked to do, and the shapes and dtypes that come of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import jax

from opsdk.call.plan import Plan
from opsdk.dtypes import ALL, DType, as_dtype
from opsdk.errors import InvalidArgumentError, InvalidTypeError, OpError, named_errors
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shaped, Spec

Batch: TypeAlias = tuple[bool, ...]
"""One `vmap`: for each tensor, whether it has that axis. Every output has."""


@dataclass(frozen=True, repr=False)
class Work:
    """A call on each example of a batch.

    `vmap` only notes its axis here. The best way to run a batch depends on the platform and the
    sharding, which are known last, and a grad op must see the examples that its op was given.
    """

    call: PureCall
    batches: tuple[Batch, ...] = ()
    """The outermost is first, and so is its axis."""
    is_shard: bool = False
    """Whether other devices do the same on other rows, and may then wait for this one."""
    has_x64: bool = field(default_factory=lambda: jax.config.jax_enable_x64)
    """The caller's setting, which the thread that lowers the work may lack."""

    def __repr__(self) -> str:
        return "vmap(" * len(self.batches) + repr(self.call) + ")" * len(self.batches)

    @property
    def example(self) -> Self:
        """The work on one example of the outermost batch."""
        return replace(self, batches=self.batches[1:])

    def levels(self, position: int) -> list[int]:
        """Return the batches whose axes a tensor starts with."""
        return [level for level, batch in enumerate(self.batches) if batch[position]]

    def plan(self, tensors: Sequence[Shaped]) -> Plan:
        """Return the plan for one example."""
        with named_errors(self.call.op.name):
            specs = [
                Spec(dtype_of(tensor), tensor.shape[len(self.levels(at)) :])
                for at, tensor in enumerate(tensors)
            ]
        if self.is_symbolic(specs):
            return _plan_symbolically(self.call, specs)
        return self.call.plan(specs)

    def is_symbolic(self, tensors: Sequence[Shaped]) -> bool:
        sizes = [size for each in tensors for size in each.shape]
        return any(map(jax.export.is_symbolic_dim, [*sizes, *Flat.of(self.call.attrs).tensors]))

    def outputs(self, tensors: Sequence[Shaped]) -> list[Spec]:
        sizes = {
            level: size
            for at, tensor in enumerate(tensors)
            for level, size in zip(self.levels(at), tensor.shape, strict=False)
        }
        batch = [sizes[level] for level in range(len(self.batches))]
        return [Spec(it.dtype, (*batch, *it.shape)) for it in self.plan(tensors).outputs.tensors]


def in_axes(batch: Batch) -> list[int | None]:
    return [0 if has_axis else None for has_axis in batch]


def dtype_of(array: Shaped) -> DType:
    if array.dtype not in ALL:
        raise InvalidTypeError(f"opsdk has no dtype {array.dtype}; it has {ALL}")
    return as_dtype(array.dtype)


def _plan_symbolically(call: PureCall, specs: Sequence[Spec]) -> Plan:
    try:
        return call.plan(specs, is_symbolic=True)
    except OpError:
        raise
    except Exception as error:
        shapes = ", ".join(str(spec.shape) for spec in specs)
        raise InvalidArgumentError(
            f"{call.op.name}: its inference cannot take the symbolic shapes {shapes}. Have its "
            "shape function only add, multiply and divide sizes, state what it compares in the "
            "constraints of jax.export.symbolic_shape, or make those sizes constants"
        ) from error
