"""Checking a grad op against finite differences of its forward op."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opsdk.call.results import sum_to_shape
from opsdk.debug.conditioning import Conditioning
from opsdk.debug.snapshot import named
from opsdk.debug.tolerance import Positions, is_inexact
from opsdk.declare.attrs import AttrValue
from opsdk.declare.gradient import Gradient
from opsdk.declare.slots import Slot
from opsdk.dtypes import FLOATING, HostArray, traits
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import broadcast_axes
from opsdk.testing.op.cases import Case, seeded
from opsdk.testing.op.optest import Flaw, OpTest, Unchecked
from opsdk.testing.op.probe import MOST_COMPARED, Probe
from opsdk.testing.op.reference import Reference
from opsdk.testing.op.slopes import Loss, reals
from opsdk.testing.op.values import NOT_FINITE, sample

_SMALL = 128  # Elements. That an input matters shows at any size.


def output_gradients(test: OpTest, gradient: Gradient) -> Flat[HostArray]:
    """Random weights for the outputs. One that is not finite, or not differentiable, has none."""
    rng = seeded(str(test.case), test.op.name)

    def weights(output: HostArray) -> HostArray:
        values = sample(rng, output.shape, output.dtype)
        values[~np.isfinite(output)] = 0
        return values

    used = [
        it if gradient.differentiates(n) else None for n, it in enumerate(test.outputs.nested())
    ]
    return Flat.of(used).map(weights)


def backward_test(test: OpTest, gradient: Gradient, weights: Flat[HostArray]) -> OpTest:
    """The call of the grad op that follows this call."""
    case, op = test.case, test.op.grad_op
    assert op is not None
    inputs = gradient.gather(case.inputs, test.outputs, weights)
    derived = Case(inputs, gradient.gather_attrs(case.attrs), case.name)
    function = op.declaration.reference
    return replace(test, op=op, case=derived, reference=function and Reference(function, op.schema))


def check_gradient(forward: OpTest, backward: OpTest, weights: Flat[HostArray]) -> None:
    gradient, inputs = forward.op.declaration.gradient, forward.case.inputs
    assert gradient is not None
    if forward.case.flavours & NOT_FINITE - {"masked"}:  # No answer is wrong there.
        return
    if traits(forward.dtype).kind == "complex" and forward.is_speculative:
        raise Unchecked("the kernel lists no dtypes, so it may not be meant for complex numbers")
    loss, verdicts = Loss(forward, weights), []
    names = list(named(forward.op.schema.inputs, inputs))
    for index, primal in enumerate(gradient.wrt):
        pairs = zip(inputs.positions(primal), backward.outputs.positions(index), strict=False)
        for at, output in pairs:
            if is_inexact(x := inputs.tensors[at]) and x.size:
                grad = _like(x, backward.outputs.tensors[output], names[at])
                rounding = partial(_rounding, backward, output, grad)
                verdicts.append(Probe(loss, at, names[at], grad, rounding).search())
    if verdicts and not any(verdicts):
        raise Unchecked("finite differences find no element at which the op is smooth and finite")
    if any(reals(x).size > MOST_COMPARED for at in gradient.wrt for x in inputs.slot(at)):
        raise Unchecked(f"of so large an input, only {MOST_COMPARED} elements were compared")


def _rounding(backward: OpTest, output: int, grad: HostArray, positions: Positions) -> HostArray:
    """How far rounding may move some reals of a gradient, by experiments on the grad op."""
    slot = list(backward.by_name(backward.outputs))[output]

    def oracle(inputs: Flat[HostArray], attrs: Sequence[AttrValue]) -> HostArray:
        return _like(grad, backward.output_for(slot, inputs, attrs), slot)

    near = Conditioning(oracle, backward.case.inputs, backward.case.attrs, grad, amplification=1024)
    return deque(near.allowances(positions // (1 + (grad.dtype.kind == "c"))), maxlen=1)[0]


def constants_that_matter(forward: OpTest, weights: Flat[HostArray]) -> Iterator[Slot]:
    """The inputs that have no gradient, though the outputs have a slope in them."""
    gradient, case = forward.op.declaration.gradient, forward.case
    assert gradient is not None
    if not case.is_routine or case.size > _SMALL or forward.dtype not in FLOATING:
        return
    for index, slot in enumerate(forward.op.schema.inputs):
        for at in case.inputs.positions(index)[:1]:
            if index not in gradient.wrt and is_inexact(x := case.inputs.tensors[at]) and x.size:
                try:
                    Probe(Loss(forward, weights), at, slot.name, 0 * x, np.zeros_like).search()
                except Flaw:
                    yield slot


def _like(x: HostArray, grad: HostArray, name: str) -> HostArray:
    if broadcast_axes(x.shape, grad.shape) is None:
        message = f"the gradient of '{name}' has shape {grad.shape}, but '{name}' has {x.shape}"
        raise Flaw("inference", message, name)
    total: HostArray = grad if grad.shape == x.shape else sum_to_shape(grad, x.shape)
    return total if total.dtype.kind == x.dtype.kind else total.astype(x.dtype)
