"""A fused expression on float32 [2**24], beside the other ways to fuse one."""

import os

import jax
import jax.numpy as jnp
import numba
import numexpr
import numpy as np
import torch
from harness import Scorecard, race

import opsdk

torch.set_num_threads(int(os.environ["OPSDK_NUM_THREADS"]))

ours = (
    opsdk.build_op("select")
    .Inputs(["X", "Y"])
    .Outputs(["Out"])
    .Attrs(["a: float"])
    .SetKernelFn(opsdk.elementwise("out = x > 0 ? x * y + 1 : a * x;"))
    .Build()
)


@numba.njit(parallel=True)
def in_numba(x, y, a, out):
    for i in numba.prange(x.size):
        positive, negative = x[i] * y[i] + np.float32(1), a * x[i]
        out[i] = positive if x[i] > 0 else negative
    return out


in_torch = torch.compile(lambda x, y, a: torch.where(x > 0, x * y + 1, a * x))
in_jax = jax.jit(lambda x, y, a: jnp.where(x > 0, x * y + 1, a * x))

x, y = np.random.default_rng(0).standard_normal((2, 2**24), np.float32)
a = np.float32(0.25)
torch_arguments = torch.tensor(x), torch.tensor(y), 0.25
jax_arguments = jnp.asarray(x), jnp.asarray(y), a
runs = {
    "opsdk": lambda: ours(x, y, 0.25),
    "NumPy": lambda: np.where(x > 0, x * y + 1, a * x),
    "numexpr": lambda: numexpr.evaluate("where(x > 0, x * y + 1, a * x)", globals()),
    "Numba": lambda: in_numba(x, y, a, np.empty_like(x)),
    "torch.compile": lambda: in_torch(*torch_arguments),
    "jax.jit": lambda: in_jax(*jax_arguments).block_until_ready(),
}
out = np.empty_like(x)
reusing = {
    "opsdk": lambda: ours(x, y, 0.25, out=out),
    "numexpr": lambda: numexpr.evaluate("where(x > 0, x * y + 1, a * x)", globals(), out=out),
    "Numba": lambda: in_numba(x, y, a, out),
}
expected = runs["NumPy"]()
assert np.array_equal(runs["opsdk"](), expected)
for name, run in [*runs.items(), *reusing.items()]:
    out.fill(0)
    assert np.allclose(np.asarray(run()), expected, atol=1e-5), name

card = Scorecard()
for case, contenders in ("A new array", runs), ("Into an existing array", reusing):
    times = race(contenders, rounds=11, pause=0.02)
    own = times.pop("opsdk")
    for peer, theirs in times.items():
        card.cost(case, own, peer, theirs, at_most=1 / 5 if peer == "NumPy" else 1.1)
card.print()
