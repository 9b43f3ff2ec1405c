"""Ops in other frameworks. Each adapter is imported when its first tensor is seen."""

from opsdk.frameworks.deferred import Deferred

ADAPTERS = (
    Deferred("torch", ["Tensor", "fx.Proxy"], "opsdk.frameworks.torch.adapter"),
    Deferred("jax", ["Array"], "opsdk.frameworks.jax.adapter"),
    Deferred("paddle", ["Tensor", "pir.Value"], "opsdk.frameworks.paddle.adapter"),
)
