"""Attrs: an op's parameters that are not tensors."""

import ast
import numbers
import re
from dataclasses import dataclass, replace
from types import GenericAlias
from typing import Any, TypeAlias

from opsdk.dtypes import HostArray, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError, OpError, named_errors
from opsdk.runtime.conversion import as_array

Scalar: TypeAlias = bool | int | float | str
AttrValue: TypeAlias = Scalar | list[Scalar]

# In the order of OPSDK_ATTR_BOOL and the rest in kernel.h.
_SCALARS = (bool, int, float, str)
_SPELLINGS = {
    **{scalar.__name__: scalar for scalar in _SCALARS},
    **dict.fromkeys(["int32_t", "int64_t"], int),
    "double": float,
    "std::string": str,
}
_TYPES = {
    form.format(spelling): (scalar, form != "{}")
    for spelling, scalar in _SPELLINGS.items()
    for form in ("{}", "list[{}]", "std::vector<{}>")
}
_ACCEPTED_KINDS = {bool: ("bool",), int: ("int",), float: ("int", "float"), str: ()}


@dataclass(frozen=True)
class Attr:
    name: str
    scalar: type
    is_list: bool = False
    default: Any = None
    """None if there is no default. A list's is kept as a tuple."""

    @property
    def kind(self) -> int:
        """Its tag in the C ABI."""
        return _SCALARS.index(self.scalar) + len(_SCALARS) * self.is_list

    @property
    def type_name(self) -> str:
        return f"list[{self.scalar.__name__}]" if self.is_list else self.scalar.__name__

    @property
    def annotation(self) -> object:
        return GenericAlias(list, self.scalar) if self.is_list else self.scalar

    def coerce(self, value: object) -> AttrValue:
        """Return `value` as exactly this attr's type. A list is always a new one."""
        if not self.is_list:
            return self._scalar(value)
        if isinstance(value, list | tuple | range):
            return [self._scalar(element) for element in value]
        if hasattr(value, "shape") and (array := self._array(value)).ndim == 1:
            return [self._scalar(element) for element in array]
        raise self._wrong_type(value)

    def _scalar(self, value: Any) -> Scalar:
        if type(value) is not self.scalar:
            value = self._converted(value)
        if self.scalar is int and not -(2**63) <= value < 2**63:
            raise InvalidArgumentError(f"attr '{self.name}' must fit in 64 bits, received {value}")
        if self.scalar is str and re.search("[\0\ud800-\udfff]", value):
            raise InvalidArgumentError(
                f"attr '{self.name}' must be Unicode text with no NUL, received {value!r}"
            )
        return value  # type: ignore[no-any-return]

    def _converted(self, value: object) -> object:
        if isinstance(value, str):
            if self.scalar is str:
                return str.__str__(value)  # A subclass, such as an enum, may print otherwise.
            raise self._wrong_type(value)
        number = value
        if hasattr(value, "shape"):
            array = self._array(value)
            kind = traits(array.dtype).kind if array.size == 1 else None
            number = array.flat[0] if kind else None
        elif isinstance(value, bool):
            kind = "bool"
        elif isinstance(value, numbers.Integral):
            kind = "int"
        else:
            kind = "float" if isinstance(value, numbers.Real) else None
        if kind not in _ACCEPTED_KINDS[self.scalar]:
            raise self._wrong_type(value)
        try:
            return self.scalar(number)
        except OverflowError:
            raise InvalidArgumentError(f"attr '{self.name}' is too large for a float") from None

    def _array(self, tensor: object) -> HostArray:
        with named_errors(f"attr '{self.name}'"):
            return as_array(tensor)

    def _wrong_type(self, value: Any) -> InvalidTypeError:
        received = f"{type(value).__name__} {value!r:.60}"
        if hasattr(value, "shape"):
            received = f"a tensor of {value.dtype} {tuple(value.shape)}"
        return InvalidTypeError(f"attr '{self.name}' must be {self.type_name}, received {received}")


def parse_attr(text: str) -> Attr:
    """Read "name: type" or "name: type = default"."""
    if not (isinstance(text, str) and ":" in text):
        raise InvalidArgumentError(
            f'cannot read the attr {text!r}; write "name: type" or "name: type = default"'
        )
    name, _, rest = map(str.strip, text.partition(":"))
    spelling, has_default, default = map(str.strip, rest.partition("="))
    known = _TYPES.get(spelling.replace(" ", ""))
    if known is None:
        raise InvalidArgumentError(
            f"attr '{name}' has the unknown type {spelling!r}; "
            "use bool, int, float, str, or list[...] of one of them"
        )
    attr = Attr(name, *known)
    if not has_default:
        return attr
    try:
        value = attr.coerce(_literal(default, attr.scalar))
    except (OpError, ValueError, SyntaxError):
        raise InvalidArgumentError(
            f"the default of attr '{name}' must be a {attr.type_name} literal, received {default!r}"
        ) from None
    return replace(attr, default=tuple(value) if isinstance(value, list) else value)


def _literal(text: str, scalar: type) -> object:
    """A Python literal, which may use C++'s braces, true and false, or name inf and nan."""
    if text.startswith("{") and text.endswith("}"):
        text = f"[{text[1:-1]}]"
    if scalar is not str:
        text = text.replace("true", "True").replace("false", "False")
        text = re.sub(r"\binf\b", "1e999", text)
    return float("nan") if text == "nan" else ast.literal_eval(text)
