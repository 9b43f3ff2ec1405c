"""No module reads another's private names. The layers are import-linter's to hold."""

import ast

import pytest

from support import ROOT

pytestmark = pytest.mark.once

# These belong to objects of ctypes or Paddle, and only happen to be names of some module's too.
OF_LIBRARIES = {
    "opsdk/frameworks/paddle/adapter.py": {"_offset"},
    "opsdk/frameworks/paddle/host.py": {"_name"},
    "opsdk/native/paddle/module.py": {"_name"},
    "opsdk/native/paddle/registry.py": {"_name", "_inputs", "_outputs", "_attrs", "_inplace"},
}


def private(names):
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


def defined(node):
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            yield name
        case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
            yield name


def used(node):
    match node:
        case ast.Attribute(_, name):
            yield name
        case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
            yield name
        case ast.ImportFrom(module, aliases) if module != "opsdk":  # Its own are in C.
            yield from (alias.name for alias in aliases)


def trespasses(sources):
    """By module, the private names that it uses, and that only other modules define."""

    def names(find, source):
        return private(name for node in ast.walk(ast.parse(source)) for name in find(node))

    own = {module: names(defined, source) for module, source in sources.items()}
    anyones = set().union(*own.values())
    found = {
        module: (names(used, source) & anyones) - own[module] - OF_LIBRARIES.get(module, set())
        for module, source in sources.items()
    }
    return {module: names for module, names in found.items() if names}


def test_no_module_reads_the_private_names_of_another():
    files = [*ROOT.glob("opsdk/**/*.py"), *ROOT.glob("plugins/*/opsdk_*/**/*.py")]
    sources = {str(file.relative_to(ROOT)): file.read_text(encoding="utf-8") for file in files}
    assert trespasses(sources) == {}


@pytest.mark.parametrize(
    "use", ["box._lid", "box._lid = 1", "self._lid", "getattr(box, '_lid')", "from box import _lid"]
)
def test_each_way_to_reach_a_private_name_is_seen(use):
    assert trespasses({"box": "self._lid = 0; other._lid", "user": use}) == {"user": {"_lid"}}
