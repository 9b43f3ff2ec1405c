"""The ops in a built library."""

import ctypes
import warnings
from collections.abc import Callable

from opsdk.call.op import Op
from opsdk.declare.declaration import Declaration
from opsdk.declare.gradient import Gradient
from opsdk.declare.kernel import Registration
from opsdk.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, named_errors
from opsdk.native.paddle.inference import inference_of
from opsdk.native.paddle.op import PaddleOp, Reduction
from opsdk.native.paddle.plans import PaddleKernel
from opsdk.native.paddle.registry import Definition, definitions_in
from opsdk.native.paddle.schema import gradient_of, schema_of, updated_inputs
from opsdk.runtime.backend import Program
from opsdk.runtime.c_function import CFunction


def ops_in(
    library: ctypes.CDLL, sources: object, reduction: Callable[[str, int], Reduction]
) -> dict[str, Op]:
    """The forward ops by name. `reduction(name, order)` says how to pickle each op and grad op."""
    found: dict[tuple[str, int], Definition] = {}
    for definition in definitions_in(library):
        key = definition.forward_name, definition.order
        if found.setdefault(key, definition) is not definition:
            raise AlreadyExistsError(f"the op {definition.name} is defined twice")
    if not found:
        raise NotFoundError("the sources define no op with PD_BUILD_OP")
    for (name, order), definition in found.items():
        if order and (name, order - 1) not in found:
            raise NotFoundError(f"{definition.name} is the gradient of an op that is not defined")

    def build(name: str, order: int) -> Op:
        definition, gradient, grad_op = found[name, order], None, None
        if (backward := found.get((name, order + 1))) is not None:
            grad_op = build(name, order + 1)
            try:
                gradient = gradient_of(definition, backward)
            except InvalidArgumentError as error:  # Paddle loads such a source too.
                warnings.warn(f"{definition.name} will have no gradient: {error}", stacklevel=2)
                grad_op = None
        with named_errors(definition.name):
            return PaddleOp(
                _declaration(definition, gradient, sources), grad_op, reduction(name, order)
            )

    return {name: build(name, 0) for name, order in found if order == 0}


def _declaration(definition: Definition, gradient: Gradient | None, sources: object) -> Declaration:
    if not definition.kernel:
        raise InvalidArgumentError("it has no kernel; add .SetKernelFn(PD_KERNEL(...))")
    if not definition.outputs:
        raise InvalidArgumentError('it has no outputs; add .Outputs({"Out"})')
    schema, updated = schema_of(definition), updated_inputs(definition)
    vecs = [n for n, slot in enumerate(schema.outputs) if slot.vec and updated[n] is None]
    if len(vecs) > 1:
        raise InvalidArgumentError("only one output that is not in place can be a Vec")
    definition.prepare(updated, vecs[0] if vecs else None)

    function = CFunction(definition.kernel, [attr.kind for attr in schema.attrs])
    kernel = Registration(
        PaddleKernel(Program("c", function), sources), None, "contiguous", "opsdk.load"
    )
    return Declaration(schema, inference_of(definition, schema), (kernel,), gradient)
