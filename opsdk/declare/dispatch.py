"""Decorators that say which dtypes a kernel takes: Paddle's PD_DISPATCH_* macros."""

from collections.abc import Set
from dataclasses import dataclass, replace

from opsdk.declare.function import Function
from opsdk.declare.kernel import Kernel
from opsdk.declare.python_kernel import as_kernel
from opsdk.dtypes import COMPLEX, FLOATING, HALF, INTEGRAL, DTypeSet
from opsdk.errors import InvalidArgumentError


@dataclass(frozen=True)
class Dispatch:
    """Limits a Python or C kernel to `dtypes`. Stacked, the sets add up."""

    dtypes: DTypeSet

    def __call__(self, kernel: Kernel | Function) -> Kernel:
        inner = as_kernel(kernel)
        return replace(inner, dtypes=self.dtypes | (inner.dtypes or ()))


def dispatch_types(*dtypes: object) -> Dispatch:
    """A decorator for any dtypes, given one by one or as sets.

    ```python
    @opsdk.dispatch_types("bool", np.float32)
    def kernel(x): ...
    ```
    """
    chosen = DTypeSet()
    for each in dtypes:
        chosen |= each if isinstance(each, Set | list | tuple) else [each]
    if not chosen:
        raise InvalidArgumentError('dispatch_types needs at least one dtype, such as "float32"')
    return Dispatch(chosen)


dispatch_floating_types = Dispatch(FLOATING)
dispatch_integral_types = Dispatch(INTEGRAL)
dispatch_complex_types = Dispatch(COMPLEX)
dispatch_floating_and_half_types = Dispatch(FLOATING | HALF)
dispatch_floating_and_integral_types = Dispatch(FLOATING | INTEGRAL)
dispatch_floating_and_complex_types = Dispatch(FLOATING | COMPLEX)
dispatch_floating_and_integral_and_complex_types = Dispatch(FLOATING | INTEGRAL | COMPLEX)
