"""What a plugin's hook is given, to add things to."""

from dataclasses import dataclass, field

from opsdk.call.adapter import Adapter
from opsdk.call.op import Op
from opsdk.declare.function import Function
from opsdk.declare.kernel import Kernel, Layout, Registration
from opsdk.declare.python_kernel import register
from opsdk.declare.schema import is_identifier
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime.backend import Backend


@dataclass
class Additions:
    backends: list[Backend] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yielding: list[Op | Backend] = field(default_factory=list)
    """Those of the ops and backends that get only the names that no other plugin claims."""
    kernels: list[tuple[str, Registration]] = field(default_factory=list)
    """Each with the name of its op."""
    adapters: list[Adapter] = field(default_factory=list)


class Registry:
    """Collects what one plugin adds. None of it counts unless the plugin's hook returns."""

    def __init__(self, plugin: str) -> None:
        self._plugin = plugin
        self.added = Additions()

    def add_backend(self, backend: Backend, *, yields: bool = False) -> None:
        """Add a kind of device. Its `devices()` is not called until one is needed.

        A backend that `yields` leaves the name to another plugin's, and neither plugin fails. The
        kernels that its own plugin adds for that name are then unused.
        """
        _check_named(backend, Backend, "add_backend")
        self.added.backends.append(backend)
        if yields:
            self.added.yielding.append(backend)

    def add_op(self, op: Op, *, yields: bool = False) -> None:
        """Publish an op as `opsdk.ops.NAME`.

        An op that `yields` leaves the name to another plugin's op, and neither plugin fails.
        """
        _check_named(op, Op, "add_op")
        self.added.ops.append(op)
        if yields:
            self.added.yielding.append(op)

    def add_kernel(
        self,
        op: str,
        device: str | None,
        kernel: Kernel | Function,
        *,
        layout: Layout = "contiguous",
    ) -> None:
        """Add a kernel to an op that any plugin publishes. See `SetKernelFn`."""
        if not isinstance(op, str):
            raise InvalidTypeError(f"add_kernel needs the name of an op, received {op!r}")
        self.added.kernels.append(
            (op, register(kernel, device, layout, f"the plugin {self._plugin}"))
        )

    def add_adapter(self, adapter: Adapter) -> None:
        """Let ops take another framework's tensors."""
        _check_named(adapter, Adapter, "add_adapter")
        self.added.adapters.append(adapter)


def _check_named(value: object, kind: type, method: str) -> None:
    if not isinstance(value, kind):
        raise InvalidTypeError(
            f"{method} needs an instance of opsdk.{kind.__name__}, received {value!r}"
        )
    name = getattr(value, "name", None)
    if not is_identifier(name):
        raise InvalidArgumentError(
            f"{method}: the name must be ASCII letters, digits and underscores, received {name!r}"
        )
