"""The layers of plugins/layers."""

import statistics
import sys
from importlib import import_module
from pathlib import Path

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F
from layer_race import Layer, compare, normal

sys.path.append(str(Path(__file__).parents[2] / "plugins" / "layers"))

HEADS = 8


def torch_rope(x, cos, sin):
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def jax_rope(x, cos, sin):
    low, high = jnp.split(x, 2, -1)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def torch_scan(a, x):
    """By doubling, in float32. A loop over the row would take the compiler many minutes."""
    dtype, a, x, step = x.dtype, a.float(), x.float(), 1
    while step < x.shape[-1]:
        x = x + a * F.pad(x[..., :-step], (step, 0))
        a, step = a * F.pad(a[..., :-step], (step, 0)), 2 * step
    return x.to(dtype)


def jax_scan(a, x):
    def step(h, pair):
        return (pair[0] * h + pair[1],) * 2

    return jax.lax.scan(step, jnp.zeros(len(x)), (a.T, x.T))[1].T


def jax_cross_entropy(x, label):
    picked = jnp.take_along_axis(x, jnp.maximum(label, 0)[:, None], -1)[:, 0]
    return jnp.where(label == -100, 0, jax.nn.logsumexp(x, -1) - picked)


def labels(rows, n):
    return torch.randint(n, (rows,)).index_fill(0, torch.arange(0, rows, 64), -100)


LAYERS = {
    "rms_norm": Layer(
        lambda rows, n: normal((rows, n), n),
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        lambda x, w: x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * w,
        2,
    ),
    "layer_norm": Layer(
        lambda rows, n: normal((rows, n), n, n),
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        lambda x, w, b: jax.nn.standardize(x, epsilon=1e-5) * w + b,
        3,
    ),
    "softmax": Layer(lambda *shape: normal(shape), lambda x: x.softmax(-1), jax.nn.softmax, 1),
    "cross_entropy": Layer(
        lambda *shape: [*normal(shape), labels(*shape)],
        lambda x, label: F.cross_entropy(x, label, reduction="none"),
        jax_cross_entropy,
        1,
        (512, 32_000),
    ),
    "rope": Layer(
        lambda rows, n: normal((rows // HEADS, HEADS, n), *[(rows // HEADS, 1, n // 2)] * 2),
        torch_rope,
        jax_rope,
        1,
    ),
    "swiglu": Layer(
        lambda *shape: normal(shape, shape),
        lambda gate, up: F.silu(gate) * up,
        lambda gate, up: jax.nn.silu(gate) * up,
        2,
    ),
    "gelu": Layer(
        lambda *shape: normal(shape), lambda x: F.gelu(x, approximate="tanh"), jax.nn.gelu, 1
    ),
    "linear_scan": Layer(
        lambda *shape: [torch.rand(shape), torch.randn(shape)], torch_scan, jax_scan, 2
    ),
}


speeds = compare(LAYERS, lambda name: getattr(import_module(f"opsdk_layers.{name}"), name))
others = [speed for case, speed in speeds.items() if "scan" not in case]
for what, values, least, summary in [
    ("Geometric mean", speeds.values(), 1.5, statistics.geometric_mean),
    ("The same, without the scan", others, 1.2, statistics.geometric_mean),
    ("Slowest case", speeds.values(), 0.9, min),
]:
    if values:
        value = summary(values)
        print(f"{what}: {value:.2f}x (>= {least}x: {'met' if value >= least else 'MISSED'})")
