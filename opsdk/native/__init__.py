"""C kernels: generating their code, compiling, caching and loading it."""

from opsdk.native.from_source import c_source
from opsdk.native.generated import c_kernel, elementwise
from opsdk.native.rows import rowwise

__all__ = ["c_kernel", "c_source", "elementwise", "rowwise"]
