"""Timing layers beside PyTorch eager, torch.compile and jax.jit.

Words on the command line choose cases, as in `softmax bfloat16`. A shape such as `65536x64`
replaces the usual ones.
"""

import re
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import torch
from harness import print_table, race, readable, wanted


class Layer(NamedTuple):
    inputs: object
    """From the number of rows and their length."""
    in_torch: object
    in_jax: object
    differentiated: int
    shape: tuple[int, int] = (4096, 1024)


def normal(*shapes):
    return [torch.randn(shape) for shape in shapes]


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


def measure(op, layer, dtype, has_backward, shape):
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
        assert error <= max(2 * torch.finfo(dtype).eps, 1e-4) * ours.abs().max(), op

    # At the least, a call reads each input once for each pass, and writes each result.
    moved = [*inputs, *results, *([seed, *inputs] if has_backward else [])]
    source = torch.ones(sum(each.nbytes for each in moved) // 8)
    target = torch.empty_like(source)
    times = race({**calls, "copy": lambda: target.copy_(source)}, rounds=7, burst=0.03, pause=0.02)
    ours, copy = times.pop("opsdk"), times.pop("copy")
    peer = min(times, key=times.get)
    return ours, peer, times[peer], copy / ours


def compare(layers, op_named):
    """Print a table of the wanted cases, and return the speed of each."""
    shapes = [word for word in sys.argv if re.fullmatch(r"\d+x\d+", word)]
    sys.argv = [word for word in sys.argv if word not in shapes]
    chosen = tuple(map(int, shapes[0].split("x"))) if shapes else None
    torch.manual_seed(0)
    rows, speeds = [], {}
    for name, layer in layers.items():
        for dtype in "float32", "bfloat16":
            for passes in "forward", "with backward":
                if not wanted(case := f"{name}, {dtype}, {passes}"):
                    continue
                call = getattr(torch, dtype), passes != "forward", chosen or layer.shape
                ours, peer, theirs, share = measure(op_named(name), layer, *call)
                speeds[case] = speed = theirs / ours
                rows.append(
                    (case, readable(ours), peer, readable(theirs), f"{speed:.2f}x", f"{share:.0%}")
                )
    print_table(["Case", "opsdk", "Best peer", "Its time", "Speed", "Share of copy rate"], rows)
    return speeds
