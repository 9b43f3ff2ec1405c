"""How a program names a call: by an operator, and by a text that is that operator's attr.

This is a stored format, as `paddle.jit.save` writes both. A change to it, or to the slots in
wiring.py, needs a new version.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from opsdk.call.op import Op
from opsdk.dtypes import as_dtype
from opsdk.errors import InvalidArgumentError, PreconditionNotMetError
from opsdk.frameworks import naming
from opsdk.frameworks.paddle.wiring import StaticCall
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

_VERSION = 1
_START = '{"opsdk": '
_ADVICE = "pass it to opsdk.frameworks.paddle.register_saved"


def operator_name(static: StaticCall) -> str:
    """Calls of ops that are named and wired alike share an operator."""
    digest = hashlib.sha256(json.dumps(static.operators).encode()).hexdigest()[:8]
    # Paddle would take "_grad" in a name for the mark of a grad op.
    return f"opsdk{_VERSION}_{static.call.op.name}_{digest}".replace("_grad", "_Grad")


def text_of(static: StaticCall, op_name: str) -> str:
    call = static.call
    operands = call.operands(static.inputs).map(_describe)
    return json.dumps(
        {
            "opsdk": _VERSION,
            "op": op_name,
            "inputs": operands.nested(),
            "attrs": list(call.attrs),
            "tracked": static.tracked,
        }
    )


def call_in(text: str, known: Iterable[Op]) -> StaticCall:
    stored = json.loads(text)
    if stored["opsdk"] != _VERSION:
        raise PreconditionNotMetError(
            f"the program was saved in opsdk's format {stored['opsdk']}, and this opsdk reads "
            f"format {_VERSION}; upgrade opsdk"
        )
    op = naming.find(stored["op"], known, _ADVICE)
    call, inputs = PureCall.split(op, Flat.of(stored["inputs"]).map(_restore), stored["attrs"])
    return StaticCall(call, inputs, stored["tracked"])


def calls_in(path: str, known: Sequence[Op]) -> dict[str, StaticCall]:
    """Return the calls of a saved program, by their texts."""
    file = Path(path if path.endswith(".json") else f"{path}.json")
    try:
        strings = set(_strings_in(json.loads(file.read_bytes())))
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"cannot read the saved program {file}: {error}") from None
    calls = {text: call_in(text, known) for text in sorted(strings) if text.startswith(_START)}
    for static in calls.values():
        if not any(operator_name(static) in each for each in strings):
            raise PreconditionNotMetError(
                f"the program calls the op {static.call.op.name!r}, but its outputs or what its "
                "grad op reads have changed since; save the program again"
            )
    return calls


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(each)


def _describe(operand: Spec | complex) -> dict[str, object]:
    if isinstance(operand, Spec):
        return {"dtype": operand.dtype.name, "shape": operand.shape}
    if isinstance(operand, complex):
        return {"number": operand.real, "imaginary": operand.imag}
    return {"number": operand}


def _restore(stored: dict[str, Any]) -> object:
    if "dtype" in stored:
        return Spec(as_dtype(stored["dtype"]), tuple(stored["shape"]))
    if "imaginary" in stored:
        return complex(stored["number"], stored["imaginary"])
    return stored["number"]
