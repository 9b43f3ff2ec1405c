"""The ops that some sources define."""

import warnings
from collections.abc import Callable
from functools import cache, partial

from opsdk.call.op import Op
from opsdk.declare.declaration import Declaration
from opsdk.declare.gradient import Gradient
from opsdk.declare.kernel import Registration
from opsdk.errors import InvalidArgumentError, NotFoundError, named_errors
from opsdk.native.paddle.builds import Build, Builds
from opsdk.native.paddle.inference import inference_of
from opsdk.native.paddle.op import PaddleOp, Reduction
from opsdk.native.paddle.plans import PaddleCudaKernel, PaddleKernel
from opsdk.native.paddle.registry import Definition, Key
from opsdk.native.paddle.schema import gradient_of, prepare, schema_of


def ops_in(builds: Builds, reduction: Callable[[str, int], Reduction]) -> dict[str, Op]:
    """The forward ops by name. `reduction(name, order)` says how to pickle each op and grad op."""
    found: dict[Key, Definition] = {}
    homes: dict[Key, Build] = {}
    for each in builds.declaring:
        for key, definition in each.definitions().items():
            found.setdefault(key, definition)
            homes.setdefault(key, each)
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
            declaration = _declaration(definition, gradient, homes[name, order], builds.cuda)
            return PaddleOp(declaration, grad_op, reduction(name, order))

    return {name: build(name, 0) for name, order in found if order == 0}


def _declaration(
    definition: Definition, gradient: Gradient | None, home: Build, cuda: Build | None
) -> Declaration:
    if not definition.kernel:
        raise InvalidArgumentError("it has no kernel; add .SetKernelFn(PD_KERNEL(...))")
    if not definition.outputs:
        raise InvalidArgumentError('it has no outputs; add .Outputs({"Out"})')
    schema = schema_of(definition)
    prepare(definition)

    attr_kinds = [attr.kind for attr in schema.attrs]
    program = home.cpu_program(definition, attr_kinds)
    kernel = PaddleKernel(program, home.contents)
    if cuda:
        on_gpu = cache(partial(cuda.gpu_program, definition, attr_kinds))
        kernel = PaddleCudaKernel(program, home.contents, on_gpu)
    registration = Registration(kernel, None, "contiguous", "opsdk.load")
    return Declaration(schema, inference_of(definition, schema), (registration,), gradient)
