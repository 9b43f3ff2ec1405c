"""`opsdk.load`, and loading again for a pickle."""

import hashlib
import sys
from collections.abc import Mapping
from types import ModuleType

from opsdk.call.op import Op
from opsdk.errors import InvalidTypeError, NotFoundError, named_errors
from opsdk.native.build.options import StrPath, absolute_paths
from opsdk.native.build.recipe import Recipe, Source
from opsdk.native.build.stored_recipe import describe_recipe
from opsdk.native.paddle.builds import Stored, builds_of
from opsdk.native.paddle.library import ops_in
from opsdk.native.paddle.op import Reduction
from opsdk.native.paddle.options import (
    Flags,
    Paths,
    source_files,
    usable_flags,
    with_cuda,
    without_cuda,
)

_loaded: dict[object, Mapping[str, Op]] = {}


def load(
    name: str,
    sources: Paths,
    extra_cxx_cflags: Flags | None = None,
    extra_cuda_cflags: Flags | None = None,
    extra_ldflags: Flags | None = None,
    extra_include_paths: Paths | None = None,
    extra_library_paths: Paths | None = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
) -> ModuleType:
    """Build Paddle custom-op sources, and return a module whose attributes are their ops.

    It takes the arguments of `paddle.utils.cpp_extension.load`. `.cu` files are built for the
    simulated device `gpu`. `build_directory` has no effect, as builds go to opsdk's cache.

    ```python
    ops = opsdk.load("custom", ["relu.cc", "relu.cu"])
    y = ops.custom_relu(x)
    ```
    """
    if not isinstance(name, str):
        raise InvalidTypeError(f"load: name must be a string, received {name!r}")
    with named_errors(f"cannot load {name!r}"):
        files = source_files(sources)
        flags = usable_flags(extra_cxx_cflags) + usable_flags(extra_ldflags)
        given = Recipe(
            tuple(map(Source, files)),
            absolute_paths(extra_include_paths or ()),
            flags,
            absolute_paths(extra_library_paths or ()),
        )
        recipes = without_cuda(given), with_cuda(given, extra_cuda_cflags)
        path, ops = _open(*(describe_recipe(each) if each else None for each in recipes))
    if verbose:
        print(f"opsdk.load: {name} is {path}, with {', '.join(ops)}", file=sys.stderr)

    module = ModuleType(name, f"The ops of {', '.join(files)}.")
    # Paddle's users know PD_BUILD_STATIC_OP(f) as f.
    aliases = {each.removeprefix("static_op_"): op for each, op in ops.items()}
    vars(module).update({**aliases, **ops}, __file__=path, __all__=list(ops))
    return module


def _open(plain: Stored | None, whole: Stored | None) -> tuple[str, Mapping[str, Op]]:
    builds = builds_of(plain, whole)

    def reduction(name: str, order: int) -> Reduction:
        if whole is None:
            return _unpickle_v1, (plain, name, order)
        return _unpickle_v2, (plain, whole, name, order)

    paths = [each.library()._name for each in builds.declaring]  # Each holds a library's digest.
    identity = *paths, builds.cuda and hashlib.sha256(ascii(builds.cuda.contents).encode()).digest()
    if identity not in _loaded:
        _loaded.setdefault(identity, ops_in(builds, reduction))
    return paths[0], _loaded[identity]


# Pickles name these functions, so they keep their names, their module and their parameters.


def _unpickle_v1(stored: Stored, name: str, order: int) -> Op:
    return _unpickle_v2(stored, None, name, order)


def _unpickle_v2(plain: Stored | None, whole: Stored | None, name: str, order: int) -> Op:
    with named_errors(f"cannot unpickle the op {name}"):
        op = _open(plain, whole)[1].get(name)
        for _ in range(order):
            op = op and op.grad_op
        if op is None:
            raise NotFoundError("its sources had changed, and no longer defined it")
    return op
