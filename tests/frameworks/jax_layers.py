"""The eight layers, each beside the same in JAX's own ops."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from support import ROOT

WIDTH = 6


def load(name):
    return runpy.run_path(str(ROOT / "plugins" / "layers" / "opsdk_layers" / f"{name}.py"))[name]


def floats(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_close(actual, expected, tolerance=2e-5):
    def check(ours, theirs):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)

    jax.tree.map(check, actual, expected)


@dataclass
class Layer:
    op: Callable
    native: Callable
    shapes: list[str]
    """Of each input, for `jax.export.symbolic_shape`. That of a label is "b"."""
    wrt: tuple[int, ...]

    def inputs(self, rows, dtype=np.float32, width=WIDTH):
        sizes = {"b": rows, "2*h": width, "h": width // 2}
        return [
            np.where(np.arange(rows) == 1, -100, np.arange(rows) % width)
            if shape == "b"
            else floats(*map(sizes.get, shape.split(",")), seed=seed, dtype=dtype)
            for seed, shape in enumerate(self.shapes)
        ]

    def loss(self, function):
        return lambda *inputs: jnp.sin(function(*inputs)).sum()

    def value_and_grad(self, function):
        return jax.value_and_grad(self.loss(function), self.wrt)


def _rms_norm(x, weight):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * weight


def _layer_norm(x, weight, bias):
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


def _cross_entropy(x, label):
    return -(jax.nn.log_softmax(x) * jax.nn.one_hot(label, x.shape[-1], dtype=x.dtype)).sum(-1)


def _rope(x, cos, sin):
    low, high = jnp.split(x, 2, -1)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def _linear_scan(a, x):
    def step(h, pair):
        return (pair[0] * h + pair[1],) * 2

    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), (a.T, x.T))[1].T


_ROWS, _ROW = "b,2*h", "2*h"
LAYERS = {
    name: Layer(load(name), *rest)
    for name, *rest in [
        ("rms_norm", _rms_norm, [_ROWS, _ROW], (0, 1)),
        ("layer_norm", _layer_norm, [_ROWS, _ROW, _ROW], (0, 1, 2)),
        ("softmax", jax.nn.softmax, [_ROWS], (0,)),
        ("cross_entropy", _cross_entropy, [_ROWS, "b"], (0,)),
        ("rope", _rope, [_ROWS, "h", "h"], (0,)),
        ("swiglu", lambda gate, up: jax.nn.silu(gate) * up, [_ROWS, _ROWS], (0, 1)),
        ("gelu", jax.nn.gelu, [_ROWS], (0,)),
        ("linear_scan", _linear_scan, [_ROWS, _ROWS], (0, 1)),
    ]
}
