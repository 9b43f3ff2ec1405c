"""A flat call in an XLA program: through the handler if its kernel is C, or else as a callback."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from opsdk.call.arguments import is_number, number_as_array
from opsdk.call.plan import Plan
from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import join, split
from opsdk.frameworks.jax import launch
from opsdk.runtime.call import Spec, flatten


def refuse(ctx: Any, *operands: Any, call: FlatCall) -> Any:
    raise InvalidArgumentError(
        f"{call.op.name}: this program is for {', '.join(ctx.module_context.platforms)}, for which "
        "opsdk has no backend; put its arrays on the CPU"
    )


def lower(ctx: Any, *operands: Any, call: FlatCall) -> Sequence[Any]:
    specs = [Spec(np.dtype(aval.dtype), aval.shape) for aval in ctx.avals_in]
    plan, inputs = call.plan(specs)
    reaching = call.op._kernel_inputs(join(call.form, specs))
    if launch.can_launch(plan, inputs) and split(reaching)[0] == call.form:
        return _custom_call(ctx, operands, call, plan, inputs)

    inferred = call.infer(specs)

    def callback(*arrays: Any) -> list[Any]:
        outputs = call.run_as_inferred(arrays, inferred)
        return [np.asarray(it, aval.dtype) for it, aval in zip(outputs, ctx.avals_out, strict=True)]

    results: Sequence[Any] = mlir.emit_python_callback(
        ctx, callback, None, operands, ctx.avals_in, ctx.avals_out, has_side_effect=False
    )[0]
    return results


def _custom_call(
    ctx: Any, operands: Sequence[Any], call: FlatCall, plan: Plan, inputs: list[Any]
) -> list[Any]:
    """The kernel gets the dtypes that it was planned for, which JAX narrows unless x64 is on."""
    ready, specs = launch.launch_for(call, plan, inputs), flatten(inputs)
    values = [
        mlir.ir_constant(number_as_array(it, spec.dtype), aval=_aval(spec))
        if is_number(it)
        else _converted(it, spec)
        for it, spec in zip(flatten(join(call.form, operands)), specs, strict=True)
    ]
    own = ctx.replace(
        avals_in=list(map(_aval, specs)), avals_out=list(map(_aval, flatten(plan.outputs)))
    )
    rule = jax.ffi.ffi_lowering(launch.TARGET, operand_output_aliases=ready.aliases)
    results = rule(own, *values, launch=ready.words, op=call.op.name)
    return list(map(_converted, results, ctx.avals_out))


def _aval(spec: Spec) -> Any:
    return jax.core.ShapedArray(spec.shape, spec.dtype)


def _converted(value: Any, like: Any) -> Any:
    wanted = mlir.ir.RankedTensorType.get(like.shape, mlir.dtype_to_ir_type(like.dtype))
    return value if value.type == wanted else stablehlo.convert(wanted, value)
