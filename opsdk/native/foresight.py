"""The calls that an op and its grad ops can be expected to get, as far as dtypes go."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opsdk.call.arguments import adapt
from opsdk.call.op import Op
from opsdk.call.plan import specs_of
from opsdk.declare.gradient import Gradient
from opsdk.dtypes import ALL, DType, DTypeSet
from opsdk.errors import NotFoundError, named_errors
from opsdk.native.codegen import Types
from opsdk.runtime.call import Spec, flatten, map_slot, members


class Foreseen(NamedTuple):
    inputs: list[Any]
    attrs: list[Any]
    outputs: list[Any]
    types: Types
    is_certain: bool
    """Whether the op is known to take it. If not, it is no error if it does not compile."""


def _inferred(op: Op, inputs: list[Any], attrs: list[Any], is_certain: bool) -> Foreseen:
    lead = next((index for index in op.schema.dispatch_order if members(inputs[index])), None)
    try:
        outputs = op.declaration.inference(inputs, attrs, lead)
    except Exception as error:
        raise NotFoundError(
            f"cannot tell what to build, as inference refused a call ({error}); "
            "give the op valid calls with SetExamplesFn"
        ) from error
    dtype = (flatten(outputs) if lead is None else members(inputs[lead]))[0].dtype
    return Foreseen(inputs, attrs, outputs, Types.of(dtype, inputs, outputs), is_certain)


def _plain_calls(op: Op, dtype: DType) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """One-element tensors of one dtype, with each Optional present and absent."""
    choices = []
    for slot in op.schema.inputs:
        array = np.array([0, 1]) if slot.lod else np.ones(1, dtype)
        choices.append([[array] if slot.vec else array, *[None] * slot.optional])
    attrs: dict[str, Any] = {
        attr.name: [] if attr.is_list else attr.scalar()
        for attr in op.schema.attrs
        if attr.default is None
    }
    for inputs in itertools.product(*choices):
        yield list(inputs), attrs


def _narrowed(spec: Spec) -> Spec:
    return spec._replace(dtype=np.dtype(np.int32)) if spec.dtype == np.int64 else spec


def _own_calls(op: Op) -> Iterator[Foreseen]:
    examples, schema = op.declaration.examples, op.schema
    listed = DTypeSet(name for each in op.declaration.kernels for name in each.dtypes.names)
    for dtype in listed or ALL:
        calls = examples(np.random.default_rng(0), dtype) if examples else _plain_calls(op, dtype)
        for args, kwargs in calls:
            given, attrs, _ = op._bind(args, kwargs)
            inputs, attrs = specs_of(adapt(schema, given, None).inputs), schema.coerced(attrs)
            yield _inferred(op, inputs, attrs, is_certain=True)
            if dtype != np.int64:  # Indices that are int64 in NumPy and PyTorch are int32 in JAX.
                pairs = zip(schema.inputs, inputs, strict=True)
                narrow = [each if slot.lod else map_slot(_narrowed, each) for slot, each in pairs]
                with suppress(NotFoundError):
                    yield _inferred(op, narrow, attrs, is_certain=False)


def _sized(spec: Spec) -> Spec:
    return spec._replace(shape=tuple(map(abs, spec.shape)))


def _backward(gradient: Gradient, call: Foreseen) -> Foreseen:
    outputs = [map_slot(_sized, slot) for slot in call.outputs]
    inputs = [(call.inputs if side == "input" else outputs)[at] for side, at in gradient.sources]
    return _inferred(gradient.op, inputs, [call.attrs[n] for n in gradient.attrs], call.is_certain)


def foresee(op: Op) -> Iterator[tuple[Op, list[Foreseen]]]:
    """An op with its examples or plain calls, and then each grad op with the calls that follow."""
    with named_errors(op.name):
        calls = list(_own_calls(op))
    yield op, calls
    while gradient := op.declaration.gradient:
        op, forward = gradient.op, [each for each in calls if each.types.dtype.kind not in "biu"]
        with named_errors(op.name):
            calls = list(_own_calls(op)) if op.declaration.examples else []
            for call in forward:
                try:
                    calls.append(_backward(gradient, call))
                except NotFoundError:
                    if not op.declaration.examples:  # With examples of its own, it can do without.
                        raise
        yield op, calls
