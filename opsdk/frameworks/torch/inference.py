"""An op's outputs, for tensors that have no values and whose sizes may be symbols."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from opsdk.call.plan import Plan
from opsdk.call.torch_symbols import hashable_sizes
from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.tensors import dtype_of
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

_MOST_ASSUMPTIONS = 64
_ORDINARY_SIZE = 2


def _map_symbols(function: Callable[[torch.SymInt], object], value: object) -> Any:
    if isinstance(value, Spec):
        return Spec(value.dtype, tuple(_map_symbols(function, size) for size in value.shape))
    if isinstance(value, list):
        return [_map_symbols(function, each) for each in value]
    return function(value) if isinstance(value, torch.SymInt) else value


def infer(call: PureCall, tensors: Sequence[torch.Tensor]) -> Flat[Spec]:
    return plan_for(call, tensors).outputs


def plan_for(call: PureCall, tensors: Sequence[torch.Tensor]) -> Plan:
    specs = [Spec(dtype_of(tensor), tuple(tensor.shape)) for tensor in tensors]
    symbols: list[torch.SymInt] = []
    _map_symbols(symbols.append, [specs, list(call.attrs)])
    if not symbols:
        return call.plan(specs)
    for _ in range(_MOST_ASSUMPTIONS):
        try:
            return _plan_symbolically(call, specs)
        except GuardOnDataDependentSymNode as unknown:
            if not _assume(unknown.cond, symbols[0].node.shape_env):
                break
        except Exception:  # The author's function needs plain ints, or else it will raise again.
            break
    return _plan_specialised(call, specs)


def _plan_symbolically(call: PureCall, specs: list[Spec]) -> Plan:
    plan = call.plan(_map_symbols(hashable_sizes(), specs), is_symbolic=True)
    # No other call shares a symbolic plan.
    plan.outputs = plan.outputs.map(partial(_map_symbols, lambda size: torch.SymInt(size.node)))
    return plan


def _assume(condition: Any, shapes: Any) -> bool:
    """Settle a test of a size that depends on the data, such as "is it negative?".

    It goes as it would for an ordinary size, and the compiled code asserts that when it runs.
    """
    if not (condition.is_Relational or condition.is_Boolean):
        return False
    holds = condition.subs(dict.fromkeys(condition.free_symbols, _ORDINARY_SIZE))
    fact = condition if holds else ~condition
    return bool(shapes.guard_or_defer_runtime_assert(fact, "a shape function was traced for it"))


def _plan_specialised(call: PureCall, specs: list[Spec]) -> Plan:
    """Ties the compiled code to these sizes."""
    try:
        specs, attrs = _map_symbols(int, [specs, list(call.attrs)])
    except GuardOnDataDependentSymNode as error:
        raise InvalidArgumentError(
            f"{call.op.name}: its shape function needs a size that depends on the data, which "
            "PyTorch does not know while it traces; state what holds of it with torch._check"
        ) from error
    return replace(call, attrs=attrs).plan(specs)
