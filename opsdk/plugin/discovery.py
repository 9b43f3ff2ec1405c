"""Finding and loading the plugins of the entry-point group."""

import os
import threading
from collections.abc import Iterable

import pluggy

from opsdk.errors import NotFoundError, PreconditionNotMetError
from opsdk.plugin import hookspecs
from opsdk.plugin.catalog import Catalog, Plugin
from opsdk.plugin.entry_points import EntryPoint, entry_points
from opsdk.plugin.registry import Registry

_lock = threading.RLock()
_catalog: Catalog | None = None
_loading = False

os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def catalog() -> Catalog:
    """The installed plugins, which load at the first look-up."""
    global _catalog, _loading
    if _catalog is None:
        with _lock:
            if _loading:
                raise PreconditionNotMetError(
                    "a plugin cannot look up devices or ops, or call an op, while plugins load"
                )
            if _catalog is None:
                _loading = True
                try:
                    _catalog = load(entry_points(hookspecs.GROUP))
                finally:
                    _loading = False
    return _catalog


def load(points: Iterable[EntryPoint]) -> Catalog:
    return Catalog([_load_one(point) for point in sorted(points, key=_rank)])


def _rank(point: EntryPoint) -> tuple[bool, str, str]:
    """opsdk's own come first, so that no other can take their names."""
    return point.distribution != "opsdk", point.name, point.value


def _load_one(point: EntryPoint) -> Plugin:
    """Each gets a manager of its own, as pluggy's loader stops at the first that is broken."""
    plugin = Plugin(point.name, point.value, Registry(point.name))
    manager = pluggy.PluginManager(hookspecs.GROUP)
    manager.add_hookspecs(hookspecs)
    try:
        manager.register(point.load(), point.name)
        manager.check_pending()
        if not manager.hook.opsdk_register.get_hookimpls():
            raise NotFoundError(f"{point.value} has no opsdk_register marked with @opsdk.hookimpl")
        manager.hook.opsdk_register(registry=plugin.registry)
    except (Exception, SystemExit) as error:
        plugin.fail(error)
    return plugin
