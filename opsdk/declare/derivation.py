"""`DeriveGrad`: the declaration of a grad op that follows from an op's own."""

import itertools
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from opsdk.declare.declaration import Declaration
from opsdk.declare.gradient import Gradient, Origin
from opsdk.declare.inference import Inference
from opsdk.declare.kernel import DerivableKernel, Registration
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Grad, Slot
from opsdk.dtypes import FLOATING, HALF, as_dtype
from opsdk.errors import InvalidArgumentError
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

_REAL = FLOATING | HALF


def with_derived_grad(declaration: Declaration, wanted: Sequence[int] | None) -> Declaration:
    """Check that the kernels can be derived for the wanted inputs, or else all floating ones."""
    schema = declaration.schema
    kernels = [kernel for _, kernel in _derivable(declaration)]
    if not kernels:
        raise InvalidArgumentError(
            "DeriveGrad needs a kernel from opsdk.elementwise or opsdk.rowwise; "
            "for any other, write a grad op and use SetGradOp"
        )
    integers = {at for at, dtype in schema.fixed_dtypes.items() if dtype not in _REAL}
    integers |= set(schema.lod_owners)
    constants = {*schema.non_differentiable, *_integer_outputs(declaration)}
    for kernel in kernels:
        integers |= kernel.integer_inputs(schema, integers, constants, wanted)
        if (rows := kernel.rows) is not None:  # The grad op learns such sizes only from these.
            constants -= {n for n, core in enumerate(rows.outputs) if {*core} & {*rows.free_names}}
    if refused := integers.intersection(wanted or ()):
        slot = schema.inputs[min(refused)]
        raise InvalidArgumentError(f"{slot} holds integers, and so has no gradient")
    wrt = [n for n in range(len(schema.inputs)) if n not in integers] if wanted is None else wanted
    seeded = [n for n in range(len(schema.outputs)) if n not in constants]
    if not (wrt and seeded):
        raise InvalidArgumentError("DeriveGrad needs a floating input and a floating output")
    return replace(declaration, gradient=_wiring(schema, wrt, seeded), derives_grad=True)


def grad_declaration(declaration: Declaration) -> Declaration:
    """Return the declaration of the grad op, which derives one of its own in turn."""
    forward, gradient = declaration.schema, declaration.gradient
    assert gradient is not None
    taken = {*forward.parameters, *(slot.name for slot in forward.outputs)}
    seeds = [_gradient_slot(forward.outputs[at], taken) for at in gradient.seeded]
    outputs = tuple(_gradient_slot(forward.inputs[at], taken) for at in gradient.wrt)
    schema = replace(
        forward,
        name=f"{forward.name}_grad",
        inputs=(*forward.inputs, *seeds),
        outputs=outputs,
        inplace=(None,) * len(outputs),
        lod_sources=(None,) * len(outputs),
        non_differentiable=(),
    )
    kernels = tuple(
        replace(each, kernel=kernel.derived(forward, gradient), layout="strided")
        for each, kernel in _derivable(declaration)
    )
    inference = Inference(schema, None, None, False, kernels[0].kernel.rows, gradient.wrt)
    wrt = [*gradient.wrt, *range(len(forward.inputs), len(schema.inputs))]
    wiring = _wiring(schema, wrt, range(len(outputs)))
    return Declaration(schema, inference, kernels, wiring, derives_grad=True)


def _derivable(declaration: Declaration) -> list[tuple[Registration, DerivableKernel]]:
    return [(it, it.kernel) for it in declaration.kernels if isinstance(it.kernel, DerivableKernel)]


def _wiring(schema: Schema, wrt: Collection[int], seeded: Collection[int]) -> Gradient:
    reads = [Origin("input", at) for at in range(len(schema.inputs))]
    reads += [Origin("output_grad", at) for at in seeded]
    return Gradient(tuple(reads), tuple(sorted(wrt)), tuple(range(len(schema.attrs))))


def _gradient_slot(slot: Slot, taken: set[str]) -> Slot:
    """From the third order on, the plain name of a gradient may be in use."""
    numbered = (replace(slot, base=f"{slot.base}{number}") for number in itertools.count(2))
    free = next(it for it in map(Grad, itertools.chain([slot], numbered)) if it.name not in taken)
    taken.add(free.name)
    return free


def _integer_outputs(declaration: Declaration) -> set[int]:
    """Ask the dtype function which outputs hold integers when the inputs do not."""
    schema, likely = declaration.schema, as_dtype("float32")
    specs = (Spec(schema.fixed_dtypes.get(n, likely), ()) for n in range(len(schema.inputs)))
    inputs = Flat.of(
        [it] if slot.vec else it for slot, it in zip(schema.inputs, specs, strict=True)
    )
    if declaration.inference.dtype_fn and not declaration.inference.dtype_fn.attrs:
        with suppress(Exception):  # It may refuse these. All its outputs are then seeded.
            said = declaration.inference.said_dtypes(inputs, {})
            return {index for index, dtype in said.items() if dtype not in _REAL}
    return set()
