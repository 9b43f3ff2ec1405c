"""An op as a ufunc, and as a decomposition that JAX compiles, beside what users would write."""

import jax
import jax.numpy as jnp
import numpy as np
from harness import Scorecard, race, wanted

import opsdk


def build(name, inputs, kernel):
    return opsdk.build_op(name).Inputs(inputs).Outputs(["Out"]).SetKernelFn(kernel).Build()


SOFTMAX = """
    acc_t top = -INFINITY, total = 0;
    for (int i = 0; i < n; ++i) top = fmax(top, x[i]);
    for (int i = 0; i < n; ++i) total += out[i] = exp(x[i] - top);
    for (int i = 0; i < n; ++i) out[i] /= total;
"""
SCAN = "acc_t h = 0; for (int i = 0; i < n; ++i) out[i] = h = a[i] * h + x[i];"

add = build("add", ["X", "Y"], opsdk.elementwise("out = x + y;"))
softmax = build("softmax", ["X"], opsdk.rowwise("(n)->(n)", SOFTMAX))
scan = build("scan", ["A", "X"], opsdk.rowwise("(n),(n)->(n)", SCAN))


def scan_in_jax(a, x):
    def then(earlier, later):
        return earlier[0] * later[0], later[0] * earlier[1] + later[1]

    return jax.lax.associative_scan(then, (a, x), axis=-1)[1]


def compiled(function, *arrays):
    jitted, own = jax.jit(function), list(map(jnp.asarray, arrays))
    return lambda: jitted(*own).block_until_ready()


x, a = np.random.default_rng(0).uniform(-1, 1, (2, 1024, 1024)).astype(np.float32)
few, row = x[0, :8], x[0]
plus, rowwise = opsdk.as_ufunc(add), opsdk.as_ufunc(softmax)
CASES = {
    "ufunc, 8 elements": (lambda: plus(few, few), "np.add", lambda: np.add(few, few)),
    "ufunc, 2**20 elements": (lambda: plus(x, a), "the op", lambda: add(x, a)),
    "gufunc, softmax": (lambda: rowwise(x), "the op", lambda: softmax(x)),
    "reduce, first axis": (lambda: plus.reduce(x), "np.add", lambda: np.add.reduce(x)),
    "accumulate, 1024": (lambda: plus.accumulate(row), "np.add", lambda: np.add.accumulate(row)),
    "decomposed softmax": (
        compiled(opsdk.decompose(softmax), x),
        "jax.nn.softmax",
        compiled(jax.nn.softmax, x),
    ),
    "decomposed scan": (
        compiled(opsdk.decompose(scan), a, x),
        "associative_scan",
        compiled(scan_in_jax, a, x),
    ),
}

card = Scorecard()
for case, (ours, peer, theirs) in CASES.items():
    if wanted(case):
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-4, atol=1e-4)
        times = race({"ours": ours, "theirs": theirs})
        card.cost(case, times["ours"], peer, times["theirs"])
card.print()
