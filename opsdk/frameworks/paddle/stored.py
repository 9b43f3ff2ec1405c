"""How a program names a call: by an operator, and by a text that is that operator's attr.

This is a stored format, as `paddle.jit.save` writes both. A change to it, or to the slots in
wiring.py, needs a new version.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from opsdk.call.op import Op
from opsdk.dtypes import as_dtype
from opsdk.errors import PreconditionNotMetError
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


def texts_in(program: object) -> Iterator[str]:
    """Yield the calls in a saved program's JSON."""
    if isinstance(program, str) and program.startswith(_START):
        yield program
    elif isinstance(program, dict | list):
        for each in program.values() if isinstance(program, dict) else program:
            yield from texts_in(each)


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
