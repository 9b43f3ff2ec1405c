"""Kernels that are Python functions."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from opsdk.declare.function import Function, name_of, signature_of
from opsdk.declare.kernel import Kernel, Layout, Registration
from opsdk.declare.schema import RESERVED, Schema
from opsdk.dtypes import DType
from opsdk.errors import InvalidArgumentError, InvalidTypeError


def _by_keyword(
    function: Function, names: Sequence[str], /, *inputs: object, **others: object
) -> object:
    return function(**dict(zip(names, inputs, strict=True)), **others)


@dataclass(frozen=True, eq=False)
class PythonKernel(Kernel):
    function: Function

    def __call__(self, *args: object, **kwargs: object) -> Any:
        """A decorated function can still be called."""
        return self.function(*args, **kwargs)

    def __str__(self) -> str:
        return f"the Python kernel {name_of(self.function)}"

    def fingerprint(self) -> object:
        return "python", self.function

    @cached_property
    def _signature(self) -> inspect.Signature | None:
        return signature_of(self.function)

    def names(self, parameter: str) -> bool:
        return self._signature is not None and parameter in self._signature.parameters

    @property
    def fills_outputs(self) -> bool:
        return self.names("ctx")

    def _input_parameters(self, schema: Schema) -> tuple[list[str], bool]:
        """The parameters that receive the inputs, and whether they have to go by keyword."""
        assert self._signature is not None
        others = {*RESERVED, *schema.attr_names}
        positional = [
            name
            for name, parameter in self._signature.parameters.items()
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ]
        receivers = [name for name in positional if name not in others][: len(schema.inputs)]
        return receivers, receivers != positional[: len(receivers)]

    def check(self, schema: Schema) -> None:
        if self._signature is None:
            return
        inputs = [slot.name for slot in schema.inputs]
        attrs = schema.attr_names
        keywords = dict.fromkeys([*attrs, *filter(self.names, RESERVED)])
        receivers, by_keyword = self._input_parameters(schema)
        try:
            for position, name in enumerate(receivers):
                if name in inputs and name != inputs[position]:
                    raise TypeError(f"'{name}' would receive the input '{inputs[position]}'")
            if by_keyword and len(receivers) == len(inputs):
                self._signature.bind(**dict.fromkeys(receivers), **keywords)
            else:
                self._signature.bind(*inputs, **keywords)
        except TypeError as error:
            expected = ", ".join([*inputs, "*", *attrs] if attrs else inputs)
            raise InvalidArgumentError(
                f"the parameters of {self}{self._signature} do not match ({error}); "
                f"write it as {name_of(self.function)}({expected}), and add ctx or data_t if needed"
            ) from None

    def bind(self, schema: Schema, dtype: DType) -> Function:
        """A function that takes the inputs by position, and the attrs and any ctx by keyword."""
        function = self.function
        if self._signature is not None:
            receivers, by_keyword = self._input_parameters(schema)
            if by_keyword:
                function = partial(_by_keyword, function, receivers)
        return partial(function, data_t=dtype) if self.names("data_t") else function


def as_kernel(kernel: object) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if not callable(kernel):
        hint = "; wrap C source in opsdk.c_kernel(...)" if isinstance(kernel, str) else ""
        raise InvalidTypeError(f"a kernel must be a function, received {kernel!r:.60}{hint}")
    return PythonKernel(kernel)


def register(kernel: object, device: str | None, layout: Layout, origin: str) -> Registration:
    chosen = as_kernel(kernel)
    return Registration(chosen, device, chosen.layout or layout, origin)
