"""`opsdk.load`, and loading again for a pickle."""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from opsdk.call.op import Op
from opsdk.errors import CompileError, InvalidTypeError, NotFoundError, named_errors
from opsdk.native.build import loader
from opsdk.native.build.options import StrPath, absolute_paths
from opsdk.native.build.recipe import Recipe, Source
from opsdk.native.build.stored_recipe import describe_recipe, recipe_contents, restore_recipe
from opsdk.native.paddle.diagnostics import explained
from opsdk.native.paddle.library import ops_in
from opsdk.native.paddle.op import Reduction
from opsdk.native.paddle.options import Flags, Paths, recipe_for, source_files, usable_flags

_ops_by_library: dict[str, Mapping[str, Op]] = {}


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

    It takes the arguments of `paddle.utils.cpp_extension.load`. `.cu` files are left out, so
    `extra_cuda_cflags` has no effect. Nor has `build_directory`: builds go to opsdk's cache.

    ```python
    ops = opsdk.load("custom", ["relu.cc"])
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
        path, ops = _open(given)
    if verbose:
        print(f"opsdk.load: {name} is {path}, with {', '.join(ops)}", file=sys.stderr)

    module = ModuleType(name, f"The ops of {', '.join(files)}.")
    # Paddle's users know PD_BUILD_STATIC_OP(f) as f.
    aliases = {each.removeprefix("static_op_"): op for each, op in ops.items()}
    vars(module).update({**aliases, **ops}, __file__=path, __all__=list(ops))
    return module


def _open(given: Recipe) -> tuple[str, Mapping[str, Op]]:
    try:
        library = loader.build_and_open(recipe_for(given))
    except CompileError as error:
        raise CompileError(explained(str(error))) from None

    def reduction(name: str, order: int) -> Reduction:
        return _unpickle_v1, (describe_recipe(given), name, order)

    path = library._name  # It holds a digest of the library.
    if path not in _ops_by_library:
        sources = recipe_contents(describe_recipe(given))
        _ops_by_library.setdefault(path, ops_in(library, sources, reduction))
    return path, _ops_by_library[path]


def _unpickle_v1(stored: Mapping[str, Any], name: str, order: int) -> Op:
    """Pickles name this function, so it keeps its name, its module and its parameters."""
    with named_errors(f"cannot unpickle the op {name}"):
        op = _open(restore_recipe(stored))[1].get(name)
        for _ in range(order):
            op = op and op.grad_op
        if op is None:
            raise NotFoundError("its sources had changed, and no longer defined it")
    return op
