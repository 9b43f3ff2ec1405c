"""An op pack: layers that models use, each in one file that also runs as a script."""

import opsdk
from opsdk_layers import nms, rms_norm, sequence_pool, swiglu


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    for op in nms.nms, rms_norm.rms_norm, sequence_pool.sequence_pool, swiglu.swiglu:
        registry.add_op(op)
