"""The plugin that publishes the standard ops and adapters. Backends bring the kernels."""

from opsdk.frameworks import ADAPTERS
from opsdk.plugin.hookspecs import hookimpl
from opsdk.plugin.registry import Registry
from opsdk.standard import OPS


@hookimpl
def opsdk_register(registry: Registry) -> None:
    for op in OPS:
        registry.add_op(op)
    for adapter in ADAPTERS:
        registry.add_adapter(adapter)
