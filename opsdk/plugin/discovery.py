"""Finding and loading the plugins of the entry-point group."""

import os
import threading
from typing import NamedTuple

import pluggy

from opsdk.call import to_static
from opsdk.errors import NotFoundError, PreconditionNotMetError
from opsdk.plugin import hookspecs
from opsdk.plugin.catalog import Catalog, Plugin
from opsdk.plugin.registry import Registry


class _Point(NamedTuple):
    """An entry point as plain text. `to_static` reads this module's globals, and compares them."""

    name: str
    value: str


_lock = threading.RLock()
_catalog: Catalog | None = None
_points: list[_Point] | None = None  # Once they have all been read.
_loading = False

os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def catalog(*, retry: bool = False) -> Catalog:
    """Return the installed plugins, which load at the first look-up.

    Whoever misses something asks to `retry`, as what made a plugin fail may have passed.
    """
    # With no adapters, a framework's tensor would pass for a plain array, and nobody would ask.
    if _catalog is None or not _catalog.adapters or (retry and _lacks_any(_catalog)):
        return to_static.unsimulated(_discover)
    return _catalog


def _lacks_any(known: Catalog) -> bool:
    return _points is None or any(known.failures())


def _discover() -> Catalog:
    """Load the plugins that are not yet in use. If it raises, the next look-up starts again."""
    global _catalog, _loading, _points
    with _lock:
        if _loading:
            raise PreconditionNotMetError(
                "a plugin cannot look up devices or ops, or call an op, while plugins load"
            )
        if _catalog is not None and not _lacks_any(_catalog):  # Another thread came first.
            return _catalog
        try:
            _loading = True
            known = _catalog.plugins if _catalog else ()
            working = {_Point(it.name, it.module): it for it in known if not it.failure}
            points, is_whole = (_points, True) if _points else _entry_points()
            plugins = [working.pop(it) if it in working else _load(it) for it in points]
            _catalog = Catalog([*plugins, *working.values()])
            _points = points if is_whole else None
            return _catalog
        finally:
            _loading = False


def _entry_points() -> tuple[list[_Point], bool]:
    """Return them, and whether every distribution could be read.

    opsdk's own come first, so that no other plugin can take their names.
    """
    from importlib import metadata  # `import opsdk` should not pay for it.

    # It takes a folder that it once failed to list for an empty one.
    metadata.MetadataPathFinder().invalidate_caches()
    found: dict[str, metadata.EntryPoints] = {}
    is_whole = True
    for distribution in metadata.distributions():
        try:  # `metadata.entry_points` would give up at the first that it cannot read.
            if distribution.entry_points.select(group=hookspecs.GROUP):
                first = metadata.distribution(distribution.name)  # It hides any later namesake.
                found[first.name] = first.entry_points.select(group=hookspecs.GROUP)
        except Exception:
            is_whole = False
    own = [_Point(it.name, it.value) for it in found.pop("opsdk", ())]
    others = [_Point(it.name, it.value) for points in found.values() for it in points]
    return sorted(own) + sorted(others), is_whole and bool(own)


def _load(point: _Point) -> Plugin:
    """Each gets a manager of its own, as pluggy's loader stops at the first that is broken."""
    from importlib.metadata import EntryPoint

    plugin = Plugin(point.name, point.value, Registry(point.name))
    manager = pluggy.PluginManager(hookspecs.GROUP)
    manager.add_hookspecs(hookspecs)
    try:
        manager.register(EntryPoint(*point, hookspecs.GROUP).load(), point.name)
        manager.check_pending()
        if not manager.hook.opsdk_register.get_hookimpls():
            raise NotFoundError(f"{point.value} has no opsdk_register marked with @opsdk.hookimpl")
        manager.hook.opsdk_register(registry=plugin.registry)
    except (Exception, SystemExit) as error:
        plugin.fail(error)
    return plugin
