"""An op as JAX's own ops, for wherever its kernel cannot go.

The decomposition loads the compiler, so it is imported only when it is wanted.
"""

from collections.abc import Sequence
from functools import partial

import jax

from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.jax.primitive import Arrays
from opsdk.frameworks.jax.work import Work, in_axes
from opsdk.runtime.shapes import Shaped


def require(work: Work, tensors: Sequence[Shaped], accelerator: str) -> None:
    from opsdk import decomposition

    if obstacle := decomposition.obstacle(work.call.op, work.plan(tensors)):
        raise refusal(work, accelerator, obstacle)


def refusal(work: Work, accelerator: str, obstacle: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{work.call.op.name}: cannot run on {accelerator}, for which opsdk has no backend, "
        f"as {obstacle}. Or put its arrays on the CPU"
    )


def compute(work: Work, *arrays: jax.Array) -> Arrays:
    from opsdk import decomposition

    if work.batches:
        return list(jax.vmap(partial(compute, work.example), in_axes(work.batches[0]))(*arrays))
    call = work.call
    outputs = decomposition.compute(call.op, call.operands(arrays), call.attrs, work.plan(arrays))
    return list(outputs.tensors)
