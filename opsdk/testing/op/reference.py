"""Calling an author's reference function, and reading its result as the op's outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsdk.call.results import as_entries
from opsdk.declare.attrs import AttrValue
from opsdk.declare.function import Function, SlotFunction, signature_of
from opsdk.declare.schema import Schema
from opsdk.dtypes import HostArray
from opsdk.errors import InvalidArgumentError
from opsdk.runtime.conversion import as_array
from opsdk.runtime.flat import Flat


class Reference:
    """A function that takes by name the attrs that it wants, or else takes all by position."""

    def __init__(self, function: Function, schema: Schema) -> None:
        self.function, self._schema = function, schema
        self._signature = signature_of(function)
        try:
            self._by_name = SlotFunction.matching(function, schema) if self._signature else None
        except TypeError:
            self._by_name = None

    def check(self) -> None:
        """Refuse a function that cannot take the op's arguments."""
        if self._signature is not None and self._by_name is None:
            try:
                self._signature.bind(*self._schema.parameters)
            except TypeError as error:
                raise InvalidArgumentError(
                    f"{self._schema.name}: the reference takes {self._signature}, which does not "
                    f"match ({', '.join(self._schema.parameters)}): {error}"
                ) from None

    def expected(self, inputs: Flat[HostArray], attrs: Sequence[AttrValue]) -> Flat[HostArray]:
        """Return the outputs that a kernel's are compared with first."""
        return self(inputs, attrs)

    def __call__(self, inputs: Flat[HostArray], attrs: Sequence[AttrValue]) -> Flat[HostArray]:
        """Return the outputs. Like a kernel, it may update an in-place input and omit it."""
        schema, copies = self._schema, inputs.map(np.copy).nested()
        if self._by_name is None:
            returned = self.function(*copies, *attrs)
        else:
            returned = self._by_name(copies, dict(zip(schema.attr_names, attrs, strict=True)))
        entries = [] if returned is None else as_entries(returned, schema.outputs)
        results: list[Any] | None = schema.spread(entries, copies)
        if results is None:
            raise InvalidArgumentError(
                f"expected {len(schema.outputs)} outputs, got {len(entries)}"
            )
        return Flat.of(
            None
            if result is None
            else list(map(_as_output, result))
            if slot.vec
            else _as_output(result)
            for slot, result in zip(schema.outputs, results, strict=True)
        )


def _as_output(result: Any) -> HostArray:
    """It may have been computed in long doubles, which opsdk does not have."""
    if isinstance(result, np.ndarray | np.generic) and result.dtype.char in "gG":
        with np.errstate(all="ignore"):
            result = np.asarray(result).astype(complex if result.dtype.kind == "c" else float)
    return as_array(result)
