"""What an op's own source mentions: the numbers and strings at which it may change course."""

import dis
import inspect
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType

from opsdk.call.op import Op, grad_chain
from opsdk.declare.kernel import Kernel

_C_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|^[ \t]*\#[ \t]*(?:include|pragma|line)[^\n]*|'(?:\\.|[^'\\\n])*'
    |"(?P<string>(?:\\.|[^"\\\n])*)"
    |(?P<base>\b\d+)[uUlL]*\s*<<\s*(?P<shift>\d\d?)\b
    |(?P<number>\b0[xX][0-9a-fA-F.]+(?:[pP][-+]?\d+)?|(?:\b\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<name>[A-Za-z_]\w*)|(?P<mark>[();])""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# The strings among these calls' arguments are messages and declarations.
_SPEAKS = re.compile(r"CHECK|ENFORCE|THROW|FAIL|printf|puts|assert|^(In|Out)puts$|^Attrs$|^Grad$")
_COMPARES = ("COMPARE_OP", "CONTAINS_OP", "BUILD_CONST_KEY_MAP", "SET_UPDATE")
_DEEPEST = 3


@dataclass
class Constants:
    """Each is in the order of its first mention."""

    numbers: dict[float, None] = field(default_factory=dict)
    strings: dict[str, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """What C code calls, and the globals and attributes that Python code reads."""
    assigned: set[str] = field(default_factory=set)
    """The globals that Python code assigns to."""
    _seen: set[int] = field(default_factory=set)

    @classmethod
    def of_kernel(cls, kernel: Kernel) -> "Constants":
        found = cls()
        found._read(kernel.fingerprint())
        return found

    @classmethod
    def of_op(cls, op: Op) -> "Constants":
        """The reference counts too, since a kernel may lack a branch that it has."""
        found = cls()
        for each in grad_chain(op):
            declared = each.declaration
            shape_fn = declared.inference.shape_fn
            found._read([it.kernel.fingerprint() for it in each.kernels])
            found._read([declared.reference, shape_fn and shape_fn.function])
        return found

    def with_those_of(self, function: object) -> "Constants":
        self._read(function)
        return self

    @property
    def integers(self) -> list[int]:
        return [int(each) for each in self.numbers if each.is_integer() and each < 2**63]

    def _read(self, source: object, depth: int = 0) -> None:
        if isinstance(source, bytes):
            self._read_c(source.decode(errors="replace"))
        elif isinstance(source, str):
            self._read_c(source)
        elif isinstance(source, list | tuple):
            for each in source:
                self._read(each, depth)
        elif isinstance(source, partial):
            self._read(source.func, depth)
        elif inspect.ismethod(source):
            self._read(source.__func__, depth)
        elif isinstance(source, FunctionType) and id(source) not in self._seen:
            self._seen.add(id(source))
            self._read_python(source, depth)

    def _add(self, value: object) -> None:
        if isinstance(value, str):
            if re.fullmatch(r"[\w.+-]{1,32}", value):
                self.strings[value] = None
        elif isinstance(value, int | float) and not isinstance(value, bool):
            if 0 < abs(value) < math.inf and abs(value) < 2**1023:
                self.numbers[float(abs(value))] = None
        elif isinstance(value, tuple | list | set | frozenset | Mapping):
            members = itertools.islice(value, 32)
            for each in (
                sorted(members, key=repr) if isinstance(value, set | frozenset) else members
            ):
                if isinstance(each, str | int | float):
                    self._add(each)

    def _read_c(self, text: str) -> None:
        calls, name = [], ""
        for token in _C_TOKEN.finditer(text):
            if token["mark"] == "(":
                calls.append(name)
                self.names.add(name)
            elif token["mark"]:
                del calls[-1 if token["mark"] == ")" else 0 :]
            elif token["shift"]:
                self._add(int(token["base"]) << int(token["shift"]))
            elif number := token["number"]:
                with suppress(ValueError, OverflowError):
                    self._add(float.fromhex(number) if "x" in number.lower() else float(number))
            elif token["string"] and not (calls and _SPEAKS.search(calls[-1])):
                self._add(token["string"])
            name = token["name"] or ""

    def _read_python(self, function: FunctionType, depth: int) -> None:
        outer = dict(function.__globals__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # The cell is empty.
                outer[name] = cell.cell_contents
        for step, following in itertools.pairwise(_instructions(function.__code__)):
            if step.opname == "LOAD_CONST":
                # Any other string is a message, a dtype or an option of NumPy's.
                if isinstance(step.argval, int | float) or following.opname in _COMPARES:
                    self._add(step.argval)
            elif step.opname == "STORE_GLOBAL":
                self.assigned.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                self.names.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                self.names.add(step.argval)
                value = outer.get(step.argval)
                if isinstance(value, FunctionType):
                    if depth < _DEEPEST and value.__module__ == function.__module__:
                        self._read(value, depth + 1)
                elif not isinstance(value, str) or following.opname in _COMPARES:
                    self._add(value)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _instructions(each)
