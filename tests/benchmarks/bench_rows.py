"""The layers of plugins/layers, beside PyTorch eager, torch.compile and jax.jit.

Words on the command line choose cases, as in `softmax bfloat16`. A shape such as `65536x64`
replaces the usual ones.
"""

import re
import statistics
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F
from harness import print_table, race, readable, wanted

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


class Layer(NamedTuple):
    inputs: object
    """From the number of rows and their length."""
    in_torch: object
    in_jax: object
    differentiated: int
    shape: tuple[int, int] = (4096, 1024)


def labels(rows, n):
    return torch.randint(n, (rows,)).index_fill(0, torch.arange(0, rows, 64), -100)


def normal(*shapes):
    return [torch.randn(shape) for shape in shapes]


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


def in_torch(function, inputs, count, seed):
    """A call that returns the output, and with a seed the first `count` inputs' gradients too."""
    if seed is None:
        return lambda: [function(*inputs)]
    leaves = [each.detach().requires_grad_(n < count) for n, each in enumerate(inputs)]
    return lambda: [out := function(*leaves), *torch.autograd.grad(out, leaves[:count], seed)]


def in_jax(function, inputs, count, seed):
    """Like the others, it computes a half type in float32."""

    def forward(*arrays):
        wide = (each.astype("float32") if each.dtype == jnp.bfloat16 else each for each in arrays)
        return function(*wide).astype(arrays[0].dtype)

    def both(seed, *arrays):
        out, pull = jax.vjp(lambda *first: forward(*first, *arrays[count:]), *arrays[:count])
        return [out, *pull(seed)]

    compiled = jax.jit((lambda *arrays: [forward(*arrays)]) if seed is None else both)
    arrays = [
        jnp.from_dlpack(each).copy() for each in (inputs if seed is None else [seed, *inputs])
    ]
    return lambda: jax.block_until_ready(compiled(*arrays))


def measure(name, layer, dtype, has_backward, shape):
    op = getattr(import_module(f"opsdk_layers.{name}"), name)
    inputs = [it.to(dtype) if it.is_floating_point() else it for it in layer.inputs(*shape)]
    seed = torch.randn_like(op(*inputs)) if has_backward else None
    torch.compiler.reset()
    call = inputs, layer.differentiated, seed
    calls = {
        "opsdk": in_torch(op, *call),
        "PyTorch eager": in_torch(layer.in_torch, *call),
        "torch.compile": in_torch(torch.compile(layer.in_torch, dynamic=False), *call),
        "jax.jit": in_jax(layer.in_jax, *call),
    }
    results = calls["opsdk"]()
    for ours, theirs in zip(results, calls["jax.jit"](), strict=True):
        error = (ours.detach().float() - torch.from_dlpack(theirs).float()).abs().max()
        assert error <= max(2 * torch.finfo(dtype).eps, 1e-4) * ours.abs().max(), name

    # At the least, a call reads each input once for each pass, and writes each result.
    moved = [*inputs, *results, *([seed, *inputs] if has_backward else [])]
    source = torch.ones(sum(each.nbytes for each in moved) // 8)
    target = torch.empty_like(source)
    times = race({**calls, "copy": lambda: target.copy_(source)}, rounds=7, burst=0.03, pause=0.02)
    ours, copy = times.pop("opsdk"), times.pop("copy")
    peer = min(times, key=times.get)
    return ours, peer, times[peer], copy / ours


def main():
    shapes = [word for word in sys.argv if re.fullmatch(r"\d+x\d+", word)]
    sys.argv = [word for word in sys.argv if word not in shapes]
    chosen = tuple(map(int, shapes[0].split("x"))) if shapes else None
    torch.manual_seed(0)
    rows, speeds = [], {}
    for name, layer in LAYERS.items():
        for dtype in "float32", "bfloat16":
            for passes in "forward", "with backward":
                if not wanted(case := f"{name}, {dtype}, {passes}"):
                    continue
                call = getattr(torch, dtype), passes != "forward", chosen or layer.shape
                ours, peer, theirs, share = measure(name, layer, *call)
                speeds[case] = speed = theirs / ours
                rows.append(
                    (case, readable(ours), peer, readable(theirs), f"{speed:.2f}x", f"{share:.0%}")
                )
    print_table(["Case", "opsdk", "Best peer", "Its time", "Speed", "Share of copy rate"], rows)
    others = [speed for case, speed in speeds.items() if "scan" not in case]
    for what, values, least, summary in [
        ("Geometric mean", speeds.values(), 1.5, statistics.geometric_mean),
        ("The same, without the scan", others, 1.2, statistics.geometric_mean),
        ("Slowest case", speeds.values(), 0.9, min),
    ]:
        if values:
            value = summary(values)
            print(f"{what}: {value:.2f}x (>= {least}x: {'met' if value >= least else 'MISSED'})")


main()
