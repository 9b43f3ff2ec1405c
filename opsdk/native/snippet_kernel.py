"""What all kernels that are generated around a snippet have in common."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from opsdk.declare.kernel import MissingKernelError, Request
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import HALF, DType
from opsdk.native import codegen
from opsdk.native.build import loader
from opsdk.native.build.options import Flags, Paths, as_flags, as_libraries
from opsdk.native.build.recipe import Recipe
from opsdk.native.codegen import Types
from opsdk.native.compiled import CKernel
from opsdk.native.snippet import Snippet, relocate, with_real_lines
from opsdk.runtime.backend import Program
from opsdk.runtime.call_site import CallSite

T = TypeVar("T")

_SYMBOL = "opsdk_main"


@dataclass(frozen=True, eq=False)
class GeneratedKernel(CKernel):
    """A snippet, compiled once for each combination of dtypes that it meets."""

    body: Snippet
    preamble: Snippet
    _: KW_ONLY
    flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()

    other_names: ClassVar[str] = ""
    """What else a snippet finds declared, for the message about a name that it did not find."""

    def __str__(self) -> str:
        return f"the C kernel at {self.body.site}"

    @property
    def home(self) -> Path:
        return Path(self.body.site.filename).parent

    @property
    def uses_index(self) -> bool:
        return self.body.mentions("OPSDK_INDEX") or self.preamble.mentions("OPSDK_INDEX")

    def with_options(self, flags: Flags, libraries: Paths) -> Self:
        return replace(self, flags=as_flags(flags), libraries=as_libraries(libraries))

    def _options(self) -> list[object]:
        """Nothing if none were given, so that the keys of released packs still hold."""
        options: list[object] = [self.flags, list(map(os.path.basename, self.libraries))]
        return options if any(options) else []

    def fingerprint(self) -> object:
        texts = self.body.text, self.preamble.text
        return "generated", self.is_elementwise, *texts, *self._options()

    def identity(self, schema: Schema, types: Types) -> object:
        def slot(declared: Slot, dtypes: Sequence[DType]) -> object:
            names = [dtype.name for dtype in dtypes]
            if self.formats == ("c",):  # Its code does not depend on how many tensors there are.
                names = sorted(set(names)) or [types.dtype.name] * (not declared.optional)
            return [declared.name, declared.vec, declared.optional, names]

        return [
            "elementwise" if self.is_elementwise else "c_kernel",
            self.body.text,
            self.preamble.text,
            types.dtype.name,
            list(map(slot, schema.inputs, types.inputs)),
            list(map(slot, schema.outputs, types.outputs)),
            [[attr.name, attr.type_name] for attr in schema.attrs],
            schema.inplace,
            *self._options(),
        ]

    def build(self, schema: Schema, types: Types, make: Callable[[Recipe], T]) -> T:
        def with_options(recipe: Recipe) -> T:
            flags = (*recipe.flags, *self.flags)
            return make(replace(recipe, flags=flags, libraries=self.libraries))

        return super().build(schema, types, with_options)

    def for_debugger(self, recipe: Recipe) -> Recipe:
        (source,) = recipe.sources
        text = with_real_lines(source.text or "", [self.body, self.preamble])
        return super().for_debugger(replace(recipe, sources=(replace(source, text=text),)))

    def _snippet_at(self, line: CallSite) -> Snippet | None:
        snippets = self.body, self.preamble
        return next((it for it in snippets if line.filename.endswith(f"<{it.role}>")), None)

    def place_of(self, line: CallSite) -> str | None:
        snippet = self._snippet_at(line)
        return snippet.locate(line.line)[0] if snippet else super().place_of(line)

    def text_of(self, line: CallSite) -> str:
        if snippet := self._snippet_at(line):
            return "".join(snippet.text.split("\n")[line.line - 1 : line.line])
        return super().text_of(line)

    def revision(self, schema: Schema, types: Types) -> int:
        """Revision 0 misread bool bytes above 1, and rounded a double to a half twice."""
        reads_bools = any(dtype.kind == "b" for slot in types.inputs for dtype in slot)
        narrows = any(types.needs_double(dtype) for slot in types.outputs for dtype in slot)
        return int(reads_bools or narrows)

    def explain(self, schema: Schema, types: Types, errors: str) -> str:
        if macros := codegen.macros_among_names(errors):
            return f"{self} did not build: in C, {macros[0]!r} is a macro; rename that slot or attr"
        dtypes = types.dtype if len(set(types.tensors)) == 1 else f"({types.of_inputs(schema)})"
        lines = [
            f"{self} did not build for {dtypes}:",
            relocate(errors, [self.body, self.preamble]),
        ]
        if "undeclared" in errors:
            names = ", ".join(codegen.declared_names(schema))
            lines.append(f"In C, the op's slots and attrs are {names}.{self.other_names}")
        elif "float16" in errors and HALF & types.tensors:
            lines.append("Read a half type with OPSDK_LOAD(x, i), and write it with OPSDK_STORE.")
        return "\n".join(lines)

    def check(self, schema: Schema) -> None:
        codegen.check_names(schema)

    def program(self, request: Request) -> Program:
        return _program(self, request.format, request.schema, self.types_for(request))

    def portable(self, schema: Schema, types: Types) -> object:
        """Return the source of its program, for a device that does not run C."""
        raise NotImplementedError


@lru_cache(maxsize=512)
def _program(kernel: GeneratedKernel, format: str, schema: Schema, types: Types) -> Program:
    if format != "c":
        if kernel.flags or kernel.libraries:
            raise MissingKernelError(
                f"{kernel} has flags or libraries, so it needs a device that runs C"
            )
        return Program(format, kernel.portable(schema, types))
    address = loader.address_of(kernel.open(schema, types), _SYMBOL)
    return kernel.program_at(_SYMBOL, address, schema, types)
