"""What the operators of a static call compute. It all happens on ndarrays, by their slots' names.

The executor calls this on its own threads, where Paddle's functions cannot be used.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from opsdk.call.op import outputs_of
from opsdk.dtypes import HostArray
from opsdk.frameworks.backward import summed_axes
from opsdk.frameworks.paddle.wiring import StaticCall, grad
from opsdk.frameworks.pure import PureCall

Named: TypeAlias = Mapping[str, HostArray]


def run(static: StaticCall, order: int, arrays: Sequence[HostArray]) -> list[HostArray | None]:
    """Return the outputs of the call's operator of this order, and None for those made in place."""
    operator = static.operators[order]
    given = {
        name: array.reshape(()) if static.is_scalar(name) else array
        for name, array in zip(operator.inputs, arrays, strict=True)
    }
    made = _backward(static, given) if order else _forward(static, given)
    return [
        None if name in operator.inplace.values() else np.atleast_1d(made[name])
        for name in operator.outputs
    ]


def _forward(static: StaticCall, given: Named) -> Named:
    call, inputs = static.call, [given[x] for x in static.xs]
    if static.inplace:
        outputs = outputs_of(call.op, call.op(*call.operands(inputs).nested(), *call.attrs))
    else:
        outputs = call.run_as_inferred(inputs)
    return dict(zip(static.ys, outputs.tensors, strict=True))


def _backward(static: StaticCall, given: Named) -> Named:
    saved, seeds = [given[it] for it in static.saved], [given.get(grad(y)) for y in static.ys]
    # `to_static` sends zeros back through each result that the loss does not use.
    if static.call.op.grad_op is None and not any(
        each is not None and each.any() for each in seeds
    ):
        return {grad(x): np.zeros_like(given[x]) for x in static.wrt}
    grads = static.backward(PureCall.run, static.call, saved, seeds)
    found = dict(zip(static.xs, grads, strict=True))
    return {grad(x): _fitted(static.call, found[x], given[x]) for x in static.wrt}


def _fitted(call: PureCall, found: HostArray | None, like: HostArray) -> HostArray:
    if found is None:
        return np.zeros_like(like)
    if found.shape != like.shape:
        found = found.sum(summed_axes(call.op.name, like.shape, found.shape)).reshape(like.shape)
    return np.asarray(found if np.iscomplexobj(like) else found.real, like.dtype)
