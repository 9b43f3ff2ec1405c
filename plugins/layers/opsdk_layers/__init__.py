"""An op pack: layers that models use, each in a module of its name."""

import opsdk
from opsdk_layers import (
    cross_entropy,
    dropout,
    gelu,
    layer_norm,
    linear_scan,
    nms,
    rms_norm,
    rope,
    sequence_pool,
    softmax,
    swiglu,
)


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    for op in nms.nms, rms_norm.rms_norm, sequence_pool.sequence_pool, swiglu.swiglu:
        registry.add_op(op)
    # A plugin that was installed beside an earlier release of this pack may have these names.
    for op in (
        cross_entropy.cross_entropy,
        dropout.dropout,
        gelu.gelu,
        layer_norm.layer_norm,
        linear_scan.linear_scan,
        rope.rope,
        softmax.softmax,
    ):
        registry.add_op(op, yields=True)
