"""C kernels: generating their code, compiling, caching and loading it."""

from opsdk.native.kernels import c_kernel, c_source, elementwise

__all__ = ["c_kernel", "c_source", "elementwise"]
