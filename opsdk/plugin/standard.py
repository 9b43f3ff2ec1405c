"""The plugin that publishes the standard ops. Backends bring their kernels."""

from opsdk.plugin.hooks import Registry, hookimpl
from opsdk.standard import OPS


@hookimpl
def opsdk_register(registry: Registry) -> None:
    for op in OPS:
        registry.add_op(op)
