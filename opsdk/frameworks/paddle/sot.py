"""Ops under `to_static`'s default mode, SOT, which simulates Python and gathers a static program.

A call joins the program if it would do there just what it does eagerly. At any other SOT ends its
graph, and the call runs eagerly.
"""

from collections.abc import Callable
from functools import cache

import paddle
from paddle.jit.sot.opcode_translator.executor import variables
from paddle.jit.sot.opcode_translator.executor.function_graph import (
    FunctionGraph,
    replace_symbolic_var_with_constant_var,
)
from paddle.jit.sot.opcode_translator.executor.tracker import Tracker
from paddle.jit.sot.utils.exceptions import BreakGraphError, ForceBreak, InnerError

from opsdk.call.op import Op
from opsdk.native.paddle import strict


class OpVariable(variables.FunctionVariable):  # type: ignore[misc]
    """What SOT holds in place of an op."""

    @variables.VariableFactory.register_from_value()  # type: ignore[untyped-decorator]
    def from_value(value: object, graph: FunctionGraph, tracker: Tracker) -> "OpVariable | None":
        return OpVariable(value, graph, tracker) if isinstance(value, Op) else None

    def call_function(
        self, /, *args: variables.VariableBase, **kwargs: variables.VariableBase
    ) -> variables.VariableBase:
        given = [leaf for each in (*args, *kwargs.values()) for leaf in each.flatten_inner_vars()]
        has_tensors = any(isinstance(each, variables.TensorVariable) for each in given)
        # SOT would turn an ndarray into a tensor, with which a call has other rules.
        has_arrays = any(isinstance(each, variables.NumPyVariable) for each in given)
        if has_tensors and not has_arrays and "out" not in kwargs and _is_foreseeable(self.value):
            args, kwargs = replace_symbolic_var_with_constant_var((args, kwargs))
            try:
                return self.graph.call_paddle_api(_as_api(self.value), *args, **kwargs)
            except InnerError:  # There is no compiler, or else the eager call will raise it too.
                pass
        raise BreakGraphError(ForceBreak(reason_str=f"{self.value.name} runs eagerly"))


def _is_foreseeable(op: Op) -> bool:
    """Whether inference tells all that a call does."""
    schema, inference = op.schema, op.declaration.inference
    if schema.has_inplace or any(slot.optional for slot in schema.outputs):
        return False
    # Paddle, too, takes a source's word only if it has one input and output, or both functions.
    is_inferred = inference.shape_fn and inference.dtype_fn
    return bool(strict(op) is op or is_inferred or len(schema.inputs) == len(schema.outputs) == 1)


@cache
def _as_api(op: Op) -> Callable[..., object]:
    def opsdk_call(*args: object, **kwargs: object) -> object:
        return op(*args, **kwargs)

    return paddle.jit.marker.unified(opsdk_call)  # type: ignore[no-any-return]
