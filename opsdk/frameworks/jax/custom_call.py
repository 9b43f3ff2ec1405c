"""Describing a C kernel's launch to the XLA handler in csrc/call/xla.c.

A description is an array of int64 that holds all of the launch but its buffers, so a compiled
program needs nothing of Python's to stay alive. After a header and a note for `_call_in_python`, it
has for each slot its count of tensors, whether it is a LoD, the rows that a LoD must end at, and
each tensor's dtype. Then comes each attr's kind, size and value.
"""

import logging
import pickle
import re
import secrets
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np

from opsdk import _call
from opsdk.call.op import Op
from opsdk.call.plan import Plan
from opsdk.declare.attrs import Attr, AttrValue
from opsdk.dtypes import DType, HostArray, traits
from opsdk.errors import OpError
from opsdk.frameworks.jax.work import Work
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.flat import Flat
from opsdk.runtime.weak import WeakValues

TARGET = "opsdk"

_PROCESS = secrets.randbits(63)
_log = logging.getLogger("opsdk")
_ops: WeakValues[str, Op] = WeakValues()


def describe(work: Work, plan: Plan, function: CFunction) -> HostArray:
    call, schema = work.call, plan.schema
    _ops[call.op.handle] = call.op
    note = _padded(
        pickle.dumps((call.op.handle, work.is_shard, call.slots, call.numbers, call.attrs))
    )
    counts = len(schema.inputs), len(schema.outputs), len(schema.attrs)
    kernel = function.address, _dtype_word(plan.dtype)
    parts = [_words(_PROCESS, *kernel, *counts, work.is_shard, len(note)), note]
    for side in plan.inputs, plan.outputs:
        for index in range(len(side.slots)):
            specs = side.slot(index)
            owner = schema.lod_owners.get(index) if side is plan.inputs and specs else None
            rows = -1 if owner is None else (*side.slot(owner)[0].shape, -1)[0]
            dtypes = (_dtype_word(spec.dtype) for spec in specs)
            parts.append(_words(len(specs), owner is not None, rows, *dtypes))
    parts += map(_packed, schema.attrs, call.attrs)
    return np.frombuffer(b"".join(parts), np.int64)


def _words(*values: object) -> bytes:
    return struct.pack(f"{len(values)}q", *values)


def _padded(text: bytes) -> bytes:
    """End it with at least one NUL, at the end of a word."""
    return text + bytes(8 - len(text) % 8)


def _dtype_word(dtype: DType) -> int:
    return traits(dtype).dlpack_code | dtype.itemsize * 8 << 8


def _packed(attr: Attr, value: AttrValue) -> bytes:
    def scalar(each: object) -> bytes:
        if isinstance(each, str):
            return _padded(each.encode())
        return struct.pack("d", each) if attr.scalar is float else _words(each)

    if isinstance(value, list):
        return _words(attr.kind, len(value)) + b"".join(map(scalar, value))
    return _words(attr.kind, len(value.encode()) if isinstance(value, str) else 0) + scalar(value)


def _call_in_python(note: bytes, arrays: Sequence[HostArray]) -> object:
    """Make a launch's call on its operands and outputs. Return None, or else an error's message."""
    handle, is_shard, *rest = pickle.loads(note)
    if (op := _ops.get(handle)) is None:
        return NotImplemented
    call = PureCall(op, *rest)
    count = len(Flat.numbering(call.slots).tensors)
    inputs = [arrays[at] for at in range(count) if at not in call.numbers]
    try:
        outputs = _run_shard(call, inputs) if is_shard else call.run_as_inferred(inputs)
    except Exception as error:
        return f"{type(error).__name__}: {error}".encode(errors="replace")
    for target, output in zip(arrays[count:], outputs.tensors, strict=True):
        np.copyto(target, output)
    return None


def _run_shard(call: PureCall, inputs: Sequence[HostArray]) -> Flat[HostArray]:
    """If one device raised, the others would wait for it in a collective until XLA aborted."""
    try:
        return call.run_as_inferred(inputs)
    except OpError as error:
        if (marked := _marked(call, inputs)) is None:
            raise
        _log.error("%s. One shard cannot raise, so its results are marked as failed", error)
        return marked


def _marked(call: PureCall, inputs: Sequence[HostArray]) -> Flat[HostArray] | None:
    """Return outputs with the rows that fail marked, or else all rows, if they can be."""
    from opsdk import decomposition

    plan = call.plan(inputs)
    with suppress(decomposition.NotDecomposableError):
        return decomposition.compute(call.op, call.operands(inputs), call.attrs, plan)
    dtypes = [spec.dtype for spec in plan.outputs.tensors]
    marks = list(map(decomposition.failure_value, dtypes))
    return None if None in marks else Flat(plan.outputs.slots, list(map(np.array, marks, dtypes)))


def _minor_version() -> int:
    """XLA refuses a handler for another version of its FFI, and only its header tells its own."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text("utf-8")
    version = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header))
    if version.get("MAJOR") != "0":
        raise ImportError("version 0 of XLA's FFI")
    return int(version["MINOR"])


_handler = _call.xla_handler(_minor_version(), _PROCESS, _call_in_python)
jax.ffi.register_ffi_target(TARGET, _handler, platform="cpu")
