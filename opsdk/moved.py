"""Keeps the modules that released pickles name importable, after their contents have moved.

A function that was pickled by value names the module of each class and function that it uses. So
when a public name, or the class of an object that the public API returns, leaves a module, that
module gets a line here, and keeps it.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "opsdk.core": "opsdk.call",
    "opsdk.core.builder": "opsdk.builder",
    "opsdk.core.dispatch": "opsdk.declare.dispatch",
    "opsdk.core.execution": "opsdk.call.context",
    "opsdk.core.fallback": "opsdk.call.fallback",
    "opsdk.core.links": "opsdk.call.adapter",
    "opsdk.core.op": "opsdk.call.op",
    "opsdk.core.profiler": "opsdk.debug.profiler",
    "opsdk.core.python_kernel": "opsdk.declare.python_kernel",
    "opsdk.core.sanitizer": "opsdk.debug.sanitizer",
    "opsdk.core.slots": "opsdk.declare.slots",
    "opsdk.frameworks.pickling": "opsdk.serialize",
    "opsdk.native.recipe": "opsdk.native.build.recipe",
    "opsdk.runtime.call": "opsdk.runtime.backend",
    "opsdk.runtime.stream": "opsdk.runtime.device",
    "opsdk.testing.check": "opsdk.testing.op.check",
    "opsdk.testing.report": "opsdk.testing.op.report",
    "opsdk.testing.shadow": "opsdk.debug.shadow",
    "opsdk.testing.suite": "opsdk.testing.backend.suite",
}


class _Importer:
    """Imports an old module as a copy of the one that took its place."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's plain module will do."""

    def exec_module(self, module: ModuleType) -> None:
        contents = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: contents[name] for name in contents if name[:2] != "__"})


sys.meta_path.append(_Importer())
