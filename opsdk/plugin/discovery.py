"""Finding and loading the plugins of the entry-point group."""

import os
import threading
from contextlib import suppress
from operator import attrgetter
from typing import TYPE_CHECKING

import pluggy

from opsdk.errors import NotFoundError, PreconditionNotMetError
from opsdk.plugin import hookspecs
from opsdk.plugin.catalog import Catalog, Plugin
from opsdk.plugin.registry import Registry

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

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
                    _catalog = Catalog([_load(point) for point in _entry_points()])
                finally:
                    _loading = False
    return _catalog


def _entry_points() -> list["EntryPoint"]:
    """opsdk's own come first, so that no other plugin can take their names."""
    from importlib import metadata  # `import opsdk` should not pay for it.

    found: dict[str, metadata.EntryPoints] = {}
    for distribution in metadata.distributions():
        # `metadata.entry_points` would give up at the first distribution that it cannot read.
        with suppress(Exception):
            if distribution.entry_points.select(group=hookspecs.GROUP):
                first = metadata.distribution(distribution.name)  # It hides any later namesake.
                found[first.name] = first.entry_points.select(group=hookspecs.GROUP)
    own = found.pop("opsdk", ())
    others = (point for points in found.values() for point in points)
    by_name = attrgetter("name", "value")
    return sorted(own, key=by_name) + sorted(others, key=by_name)


def _load(point: "EntryPoint") -> Plugin:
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
