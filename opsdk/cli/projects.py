"""The commands for a plugin's own project: `new` and `prebuild`."""

import importlib.metadata
import importlib.util
import re
from argparse import Namespace
from pathlib import Path

from opsdk.cli.importing import import_target, ops_in, packages_in
from opsdk.cli.output import print_json, print_table, stdout_reserved
from opsdk.declare.schema import is_identifier
from opsdk.declare.slots import snake_case
from opsdk.errors import AlreadyExistsError, ExternalError, InvalidArgumentError, NotFoundError
from opsdk.plugin.discovery import catalog
from opsdk.prebuild import prebuild

_TEMPLATES = Path(__file__).parent / "templates"
_PLACEHOLDER = "my_name"
_MOST_LETTERS = 32


def _is_valid(name: str) -> bool:
    """It names a Python object, a module and a distribution."""
    return is_identifier(name) and bool(re.fullmatch("[a-z]([a-z0-9_]*[a-z0-9])?", name))


def _check(kind: str, name: str) -> None:
    if not _is_valid(name):
        similar = "_".join(re.findall("[a-z0-9]+", snake_case(name)))
        hint = f". {similar} would do" if _is_valid(similar) else ""
        raise InvalidArgumentError(
            f"{name!r} is not a valid name; use lower-case letters and digits with underscores "
            f"between them, start with a letter, and avoid Python's keywords{hint}"
        )
    if len(name) > _MOST_LETTERS:
        raise InvalidArgumentError(f"a name may have {_MOST_LETTERS} characters, not {len(name)}")
    if name in (catalog().ops if kind == "op" else catalog().drivers):
        raise AlreadyExistsError(f"there is already one {kind} called {name}; choose another name")
    is_installed = any(importlib.metadata.distributions(name=name))
    if is_installed or importlib.util.find_spec(f"opsdk_{name}"):
        raise AlreadyExistsError(f"installing {name} would replace a package; choose another name")
    folder = Path(name)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise AlreadyExistsError(f"{folder.absolute()} exists, and is not an empty folder")


def start_project(options: Namespace) -> int:
    """Start an op pack or a backend: a small distribution with a working kernel and tests."""
    name, template = options.name, _TEMPLATES / options.kind
    _check(options.kind, name)
    for source in sorted(template.rglob("*")):
        if source.is_file() and source.suffix != ".pyc":
            target = Path(name, str(source.relative_to(template)).replace(_PLACEHOLDER, name))
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("x", encoding="utf-8") as file:
                    file.write(source.read_text(encoding="utf-8").replace(_PLACEHOLDER, name))
            except OSError as error:
                raise ExternalError(f"cannot write {target}: {error.strerror}") from None
            print(f"Wrote {target}")
    print(f"\nNext:\n  pip install --editable ./{name} pytest\n  pytest {name}")
    return 0


def prebuild_pack(options: Namespace) -> int:
    """Compile an op pack's C kernels into its package, so that its wheel needs no compiler."""
    packages = packages_in(options.folder.resolve())
    if not packages:
        raise NotFoundError(f"there is no Python package in {options.folder}")
    built: dict[str, list[str]] = {}
    with stdout_reserved():
        for package in packages:
            built |= prebuild(ops_in(import_target(str(package))), package)
    if not built:
        raise NotFoundError(f"no op in {options.folder} has a C kernel")
    if options.json:
        print_json(built)
    else:
        print_table(["Op", "Built for"], ((op, each) for op in built for each in built[op]))
        print("\nAny other call needs a compiler. To cover one, add it to the op's SetExamplesFn.")
    return 0
