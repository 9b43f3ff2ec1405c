"""Importing what a user names on the command line: a file, a module, or a project's folder."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from opsdk.call.op import Op
from opsdk.errors import InvalidArgumentError, NotFoundError, OpError
from opsdk.plugin.registry import Registry


def packages_in(folder: Path) -> list[Path]:
    """The packages of a project, or the folder itself if it is one."""
    for pattern in "__init__.py", "src/*/__init__.py", "*/__init__.py":
        found = [file.parent for file in sorted(folder.glob(pattern))]
        if packages := [each for each in found if each.name != "tests"]:
            return packages
    return []


def _import_file(path: Path) -> ModuleType:
    """As Python would run it, beside its neighbours, but not as `__main__`."""
    folder, parts = path.resolve().parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    sys.path.insert(0, str(folder))
    if folder != path.resolve().parent:
        return importlib.import_module(".".join(parts))
    name = f"{path.stem}_" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InvalidArgumentError(f"{path} is neither Python nor C++")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_target(target: str) -> ModuleType:
    path = Path(target, "__init__.py") if Path(target, "__init__.py").is_file() else Path(target)
    if not path.is_file() and (path.suffix == ".py" or not target.replace(".", "_").isidentifier()):
        raise NotFoundError(f"there is no file {target}")
    try:
        if path.is_file():
            return _import_file(path)
        sys.path.insert(0, "")
        return importlib.import_module(target)
    except OpError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{target}.".startswith(f"{error.name}."):
            raise NotFoundError(f"there is no file or module {target}") from None
        cause = "".join(traceback.format_exception(error, limit=-1)).rstrip()
        raise InvalidArgumentError(f"importing {target} failed:\n{cause}") from None


def ops_in(module: ModuleType) -> list[Op]:
    """Those that its hook publishes, and those at the top level of it and its loaded modules."""
    registry = Registry(module.__name__)
    if hook := vars(module).get("opsdk_register"):
        hook(registry)
    inner = [each for name, each in sys.modules.items() if name.startswith(f"{module.__name__}.")]
    values = (getattr(each, name, None) for each in (module, *inner) for name in dir(each))
    return list(
        dict.fromkeys(each for each in (*registry.added.ops, *values) if isinstance(each, Op))
    )
