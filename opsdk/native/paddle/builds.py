"""The libraries that Paddle sources make: one of the C++ alone, and one with the CUDA too."""

import ctypes
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

from opsdk.errors import CompileError, InvalidArgumentError, OpError
from opsdk.native.build import cache, loader
from opsdk.native.build.origin import Origin
from opsdk.native.build.recipe import Recipe
from opsdk.native.build.stored_recipe import recipe_contents, restore_recipe
from opsdk.native.paddle.diagnostics import explained
from opsdk.native.paddle.options import code_in, own_texts, recipe_for
from opsdk.native.paddle.registry import Definition, Key, definitions_in
from opsdk.native.paddle.schema import prepare
from opsdk.runtime.backend import Program
from opsdk.runtime.c_function import CFunction

Stored: TypeAlias = Mapping[str, Any]
"""The caller's recipe with its files, as `describe_recipe` gives it."""

_REGISTRATION = re.compile(rb"\bPD_BUILD_(|STATIC_|GRAD_|DOUBLE_GRAD_)OP\s*\(\s*(\w+)")
_ORDERS = {b"": 0, b"STATIC_": 0, b"GRAD_": 1, b"DOUBLE_GRAD_": 2}


@dataclass(eq=False)
class Build:
    """A library, built when it is first needed, from the files as they were when it was loaded."""

    stored: Stored

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_for(restore_recipe(self.stored))

    @cached_property
    def contents(self) -> object:
        return recipe_contents(self.stored)

    def library(self) -> ctypes.CDLL:
        if isinstance(self._outcome, str):
            raise CompileError(self._outcome)
        return self._outcome

    @cached_property
    def _outcome(self) -> ctypes.CDLL | str:
        """The compiler's errors are kept too, as a second try would take as long to repeat them."""
        try:
            return loader.build_and_open(self.recipe)
        except CompileError as error:
            return explained(str(error))

    def definitions(self) -> Mapping[Key, Definition]:
        return definitions_in(self.library())

    def cpu_program(self, declared: Definition, attr_kinds: Sequence[int]) -> Program:
        """The kernel of an op that this library has declared, for tensors anywhere but on gpu."""
        function = CFunction(declared.kernel, attr_kinds)
        function.origin = Origin(lambda make: make(self.recipe), partial(_cpu_kernel, declared))
        return Program("c", function)

    def gpu_program(self, declared: Definition, attr_kinds: Sequence[int]) -> Program:
        """The kernel for tensors on gpu, of an op that this library or the other has declared."""
        from opsdk.native import cuda  # It loads the simulator.

        self.library()
        return cuda.program(self.recipe, partial(_gpu_kernel, declared), attr_kinds)


def _cpu_kernel(declared: Definition, library: ctypes.CDLL) -> int:
    found = definitions_in(library)[declared.key]
    prepare(found)
    return int(found.kernel)


def _gpu_kernel(declared: Definition, library: ctypes.CDLL) -> int:
    found = definitions_in(library).get(declared.key)
    if found is None or not found.kernel or found.interface != declared.interface:
        raise InvalidArgumentError("its sources declare it otherwise with PADDLE_WITH_CUDA defined")
    prepare(found)
    return int(found.gpu_kernel)


class Builds(NamedTuple):
    declaring: tuple[Build, ...]
    """Those whose ops the module has. The first to define an op runs it on all devices but gpu."""
    cuda: Build | None


def builds_of(plain: Stored | None, whole: Stored | None) -> Builds:
    """Learn the ops, from the sources without and with the CUDA."""
    if whole is None:
        assert plain is not None
        return Builds((Build(plain),), None)
    cuda = Build(whole)
    if plain is not None and not cache.is_marked(cuda.recipe):
        with suppress(CompileError):
            if _definitions(cpp := Build(plain), meanwhile=cuda):
                return _with_cuda(cpp, Build(whole))  # It finds its files when it is needed.
        cache.mark(cuda.recipe)  # So a warm load need not fail again.
    return Builds((cuda,), cuda)


def _definitions(cpp: Build, *, meanwhile: Build) -> Mapping[Key, Definition]:
    """If one has to be compiled, so is the other, whose errors wait until it is needed."""
    if cache.holds(cpp.recipe):
        return cpp.definitions()
    from concurrent.futures import ThreadPoolExecutor  # Only a cold build pays for importing it.

    with ThreadPoolExecutor(1) as pool:
        pool.submit(cache.fill, meanwhile.recipe)
        return cpp.definitions()


def _with_cuda(cpp: Build, cuda: Build) -> Builds:
    """Whatever is wrong with the CUDA, the ops of the C++ load."""
    if not _may_define_more(restore_recipe(cuda.stored), cpp.definitions()):
        return Builds((cpp,), cuda)
    try:
        cuda.definitions()
    except OpError as error:
        warnings.warn(f"ops that only the CUDA defines are left out: {error}", stacklevel=5)
        return Builds((cpp,), cuda)
    return Builds((cpp, cuda), cuda)


def _may_define_more(recipe: Recipe, defined: Collection[Key]) -> bool:
    known = {(name.removeprefix("static_op_"), order) for name, order in defined}
    return any(
        (name.decode().removeprefix("static_op_"), _ORDERS[kind]) not in known
        for text in own_texts(recipe)
        for kind, name in _REGISTRATION.findall(code_in(text))
    )
