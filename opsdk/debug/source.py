"""The C that opsdk compiles for a call."""

from pathlib import Path

from opsdk.call.op import Op
from opsdk.call.plan import Plan
from opsdk.declare.kernel import Request, choose
from opsdk.errors import InvalidTypeError, NotFoundError, named_errors
from opsdk.native.compiled import CKernel
from opsdk.native.snippet import without_marks


def generated_source(op: Op, /, *args: object, **kwargs: object) -> str:
    """Return the C of the kernel that `op(*args, **kwargs)` would run. Nothing is compiled.

    ```python
    print(opsdk.generated_source(softmax.grad_op, x, out_grad))
    ```
    """
    if not isinstance(op, Op):
        raise InvalidTypeError(
            f"generated_source needs an op that Build() returned, received {op!r:.60}"
        )
    signature = op.bind(args, kwargs).signature
    with named_errors(op.name):
        return source_of(op, op.plan(signature))


def source_of(op: Op, plan: Plan) -> str:
    kernel = choose(op.kernels, plan.device, plan.dtype).kernel
    if not isinstance(kernel, CKernel):
        raise NotFoundError(
            f"its kernel for {plan.dtype} on {plan.device} is not one that opsdk compiles"
        )
    request = Request("c", op.schema, plan.dtype, plan.inputs, plan.outputs)
    recipe = kernel.build_recipe(op.schema, kernel.types_for(request))
    return "\n".join(
        without_marks(it.text) if it.text else Path(it.path).read_text("utf-8", "replace")
        for it in recipe.sources
    )
