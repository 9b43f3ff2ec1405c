"""The standard ops, and every op that a plugin publishes: `opsdk.ops.tile(x, [2, 1])`."""

from opsdk.call.op import Op as _Op
from opsdk.plugin.discovery import catalog as _catalog


def __getattr__(name: str) -> _Op:
    if name.startswith("__"):  # Tools probe for these, which is no reason to load plugins.
        raise AttributeError(name)
    catalog = _catalog(retry=name not in _catalog().ops)
    if name not in catalog.ops:
        known = f"no plugin publishes an op {name!r}; there are {', '.join(sorted(catalog.ops))}"
        raise AttributeError("\n".join([known, *catalog.failures()]))
    globals()[name] = catalog.ops[name]
    return catalog.ops[name]


def __dir__() -> list[str]:
    return list(_catalog().ops)
