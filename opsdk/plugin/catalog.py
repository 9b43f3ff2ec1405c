"""What the plugins have added, linked together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from opsdk.call.adapter import Adapter
from opsdk.call.op import Op
from opsdk.declare.kernel import Registration
from opsdk.declare.python_kernel import PythonKernel
from opsdk.dtypes import ALL, HostArray
from opsdk.errors import AlreadyExistsError, OpError
from opsdk.plugin.registry import Registry
from opsdk.runtime.lookup import Driver


@dataclass
class Plugin:
    name: str
    module: str
    registry: Registry
    failure: str = ""
    """Why nothing of it is in use."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def drivers(self) -> dict[str, Driver]:
        """They keep their devices when the plugins are linked again."""
        return {backend.name: Driver(backend) for backend in self.registry.added.backends}

    def fail(self, error: BaseException) -> None:
        self.failure = f"{type(error).__name__}: {error}"


class Catalog:
    """A plugin is in it whole, or not at all. Of two that claim a name, the earlier keeps it."""

    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self.plugins = plugins
        while not self._link([plugin for plugin in plugins if not plugin.failure]):
            continue

    def _link(self, working: Sequence[Plugin]) -> bool:
        """Link them all, or mark the first that cannot be as failed."""
        self.drivers: dict[str, Driver] = {}
        self.ops: dict[str, Op] = {}
        self.adapters: list[Adapter] = []
        self._kernels: dict[Op, list[Registration]] = {}
        self._owners: dict[tuple[str, str], str] = {}
        for step in self._add_names, self._add_yielding, self._add_kernels:
            for plugin in working:
                try:
                    step(plugin)
                except OpError as error:
                    plugin.fail(error)
                    return False
        for op in self.ops.values():
            self._borrow_kernels(op)
        return True

    def _claim(self, plugin: Plugin, kind: str, name: str) -> None:
        if (kind, name) in self._owners:
            raise AlreadyExistsError(
                f"duplicate name: the plugin {self._owners[kind, name]} already has "
                f"the {kind} {name!r}"
            )
        self._owners[kind, name] = plugin.name

    def _publish(self, plugin: Plugin, op: Op) -> None:
        self._claim(plugin, "op", op.name)
        self.ops[op.name] = op

    def _add_backend(self, plugin: Plugin, name: str) -> None:
        self._claim(plugin, "backend", name)
        self.drivers[name] = plugin.drivers[name]

    def _add_names(self, plugin: Plugin) -> None:
        plugin.notes = []
        for backend in plugin.registry.added.backends:
            if backend not in plugin.registry.added.yielding:
                self._add_backend(plugin, backend.name)
        for op in plugin.registry.added.ops:
            if op not in plugin.registry.added.yielding:
                self._publish(plugin, op)
        for adapter in plugin.registry.added.adapters:
            self._claim(plugin, "adapter", adapter.name)
            self.adapters.append(adapter)

    def _add_yielding(self, plugin: Plugin) -> None:
        for each in plugin.registry.added.yielding:
            kind = "op" if isinstance(each, Op) else "backend"
            if owner := self._owners.get((kind, each.name)):
                plugin.notes.append(
                    f"its {kind} {each.name!r} yields to that of the plugin {owner}"
                )
            elif isinstance(each, Op):
                self._publish(plugin, each)
            else:
                self._add_backend(plugin, each.name)

    def _add_kernels(self, plugin: Plugin) -> None:
        yielded = {name for name, own in plugin.drivers.items() if self.drivers[name] is not own}
        for name, registration in plugin.registry.added.kernels:
            if registration.device in yielded:
                continue
            op = self.ops.get(name)
            if op is None:  # A backend may have kernels for an op pack that is not installed.
                plugin.notes.append(f"its kernel for {name!r} is unused: no plugin has that op")
                continue
            kernel = registration.kernel
            if kernel.dtypes is None and op.declaration.dtypes:
                kernel = replace(kernel, dtypes=op.declaration.dtypes)
            try:
                kernel.check(op.schema)
            except OpError as error:
                if not any(op in each.registry.added.yielding for each in self.plugins):
                    raise
                plugin.notes.append(f"its kernel for {name!r} is for another op: {error}")
                continue
            self._kernels.setdefault(op, []).append(replace(registration, kernel=kernel))

    def _borrow_kernels(self, op: Op) -> None:
        """Where an op has no kernel, give it the Python kernels of the op it is the same as."""
        lender = self.ops.get(op.declaration.same_as or "")
        served = {each.device for each in self.kernels_for(op)}
        for each in self.kernels_for(lender) if lender else ():
            if isinstance(each.kernel, PythonKernel) and each.device not in served:
                kernel = replace(each.kernel, dtypes=each.dtypes & (op.declaration.dtypes or ALL))
                self._kernels.setdefault(op, []).append(replace(each, kernel=kernel))

    def failures(self) -> Iterator[str]:
        for plugin in self.plugins:
            if plugin.failure:
                yield f"The plugin {plugin.name} did not load: {plugin.failure}"

    def kernels_for(self, op: Op) -> Sequence[Registration]:
        return self._kernels.get(op, ())

    def adapter_for(self, value: object) -> Adapter | None:
        return next((adapter for adapter in self.adapters if adapter.accepts(value)), None)

    def to_numpy(self, value: object) -> HostArray | None:
        adapter = self.adapter_for(value)
        return None if adapter is None else adapter.to_numpy(value)
