"""A kernel in an XLA program: through the handler if it is C, or else as a callback."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from opsdk.call.plan import Plan
from opsdk.dtypes import HostArray
from opsdk.errors import named_errors
from opsdk.frameworks.jax import custom_call
from opsdk.frameworks.jax.work import Work
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.numbers import is_number
from opsdk.runtime.shapes import Shaped, Spec


def c_function(call: PureCall, plan: Plan) -> CFunction | None:
    """Return the kernel, if XLA can call it with no Python in between."""
    with named_errors(call.op.name):
        kernel = plan.load()
    fills_outputs = not (kernel.has_unsized or kernel.is_skipped)
    is_direct = fills_outputs and plan.inputs.slots == call.slots
    return kernel.program if is_direct and isinstance(kernel.program, CFunction) else None


def lower(
    ctx: mlir.LoweringRuleContext, operands: Sequence[ir.Value], work: Work
) -> list[ir.Value]:
    call, plan = work.call, work.plan(ctx.avals_in)
    if function := c_function(call, plan):
        return _launch(ctx, operands, work, plan, function)

    def callback(*arrays: HostArray) -> list[HostArray]:
        pairs = zip(call.run_as_inferred(arrays).tensors, ctx.avals_out, strict=True)
        return [np.asarray(output, aval.dtype) for output, aval in pairs]

    emitted = mlir.emit_python_callback(
        ctx, callback, None, operands, ctx.avals_in, ctx.avals_out, has_side_effect=False
    )
    return list(emitted[0])


def _launch(
    ctx: mlir.LoweringRuleContext,
    tensors: Sequence[ir.Value],
    work: Work,
    plan: Plan,
    function: CFunction,
) -> list[ir.Value]:
    """The kernel gets the dtypes that it was planned for, which JAX narrows unless x64 is on."""
    call = work.call
    operands, inputs, outputs = call.operands(tensors).tensors, plan.inputs, plan.outputs
    values = [
        mlir.ir_constant(plan.number(at, it, spec.dtype), aval=_aval(spec))
        if is_number(it)
        else _converted(it, spec)
        for at, (it, spec) in enumerate(zip(operands, inputs.tensors, strict=True))
    ]
    aliases: dict[int, int] = {}
    for index, source in enumerate(plan.schema.inplace):
        if source is not None and not work.is_shard:  # A shard that fails is run again.
            aliases.update(zip(inputs.positions(source), outputs.positions(index), strict=True))
    own = ctx.replace(avals_in=inputs.map(_aval).tensors, avals_out=outputs.map(_aval).tensors)
    rule = jax.ffi.ffi_lowering(custom_call.TARGET, operand_output_aliases=aliases)
    results = rule(own, *values, launch=custom_call.describe(work, plan, function), op=call.op.name)
    return list(map(_converted, results, ctx.avals_out))


def _aval(spec: Spec) -> jax.core.ShapedArray:
    return jax.core.ShapedArray(spec.shape, spec.dtype)


def _converted(value: ir.Value, like: Shaped) -> ir.Value:
    wanted = ir.RankedTensorType.get(like.shape, mlir.dtype_to_ir_type(like.dtype))
    return value if value.type == wanted else stablehlo.convert(wanted, value)
