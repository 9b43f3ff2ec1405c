"""`opsdk.decompose`."""

import sys
from typing import Any

from opsdk.call import dynamo, plugins
from opsdk.call.binding import convert_inputs, flatten_inputs
from opsdk.call.op import Op
from opsdk.decomposition.calls import check_kernels, compute
from opsdk.decomposition.libraries import is_array, library_of
from opsdk.errors import InvalidTypeError, named_errors
from opsdk.runtime.conversion import as_array, is_placeless
from opsdk.runtime.numbers import is_number


class Decomposed:
    """An op in the operations of its arguments' own library."""

    def __init__(self, op: Op) -> None:
        self.op, self.__name__, self.__doc__ = op, op.name, op.__doc__
        self._handle = dynamo.new_handle(op.name, self)
        signature = op.parameters.as_signature()
        kept = list(signature.parameters.values())[: len(op.schema.parameters)]
        self.__signature__ = type(signature)(kept, __validate_parameters__=False)

    def __repr__(self) -> str:
        return f"<decomposed op {self.op.name}{self.__signature__}>"

    def __reduce__(self) -> tuple[object, ...]:
        return decompose, (self.op,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in sys.modules and dynamo.is_reading():
            return dynamo.call(self._handle, args, kwargs)
        op, schema = self.op, self.op.schema
        inputs, attrs, out = op.parameters.match(args, kwargs)
        with named_errors(op.name):
            if out is not None:
                raise InvalidTypeError("a decomposed op returns new arrays, and takes no out")
            given = flatten_inputs(schema, inputs)
            library = library_of(list(filter(is_array, given.tensors)))

            def operand(value: object) -> object:
                if is_number(value) or is_array(value) or library.number_type(value):
                    return value
                if is_placeless(plugins.first_leaf(value)):
                    return as_array(value)
                raise InvalidTypeError(
                    f"a {type(value).__name__} is not an array of the array API standard; pass "
                    "one of NumPy, PyTorch or JAX, or call the op itself"
                )

            operands = convert_inputs(schema, given, operand)
            coerced = [
                value if attr.scalar is library.number_type(value) else attr.coerce(value)
                for attr, value in zip(schema.attrs, attrs, strict=True)
            ]
        return compute(op, operands, coerced, differentiable=True).result()


def decompose(op: Op) -> Decomposed:
    """Return a function that computes `op` with its arguments' own library, on their device.

    It has the op's parameters, and takes the arrays of NumPy, PyTorch, JAX or any library that
    follows the array API standard. The op needs a kernel from `elementwise` or `rowwise`.

    ```python
    opsdk.decompose(softmax)(torch.randn(4, 10, device="cuda"))
    ```
    """
    if not isinstance(op, Op):
        raise InvalidTypeError(f"decompose takes an op, received {op!r:.60}")
    check_kernels(op)
    return Decomposed(op)
