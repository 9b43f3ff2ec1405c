"""The one hook. pluggy examines every name in this module, for each plugin."""

import pluggy

from opsdk.plugin.registry import Registry

GROUP = "opsdk"

hookimpl = pluggy.HookimplMarker(GROUP)


@pluggy.HookspecMarker(GROUP)
def opsdk_register(registry: Registry) -> None:
    """Add backends, ops, kernels and adapters. It must not look up a device or call an op."""
