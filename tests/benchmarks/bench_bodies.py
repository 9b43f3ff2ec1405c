"""Other layers, written as an author would at a first try, with no thought for speed."""

import statistics

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F
from layer_race import Layer, compare, normal

import opsdk

EACH = "for (int i = 0; i < n; ++i)"
TAPS = 4
BUILDERS, LAYERS = {}, {}


def add(name, slots, kernel, *facts):
    layer = LAYERS[name] = Layer(*facts)
    builder = opsdk.build_op(name).Inputs(list(slots)).Outputs(["Out"]).SetKernelFn(kernel)
    BUILDERS[name] = builder.DeriveGrad(list(slots[: layer.differentiated]))


def one(*shape):
    return normal(shape)


def two(*shape):
    return normal(shape, shape)


def convolved(pad, x, w):
    return sum(w[:, j, None] * pad(x, j)[:, : x.shape[1]] for j in range(TAPS))


add(
    "log_softmax",
    "X",
    opsdk.rowwise(
        "(n)->(n)",
        f"""acc_t top = -INFINITY, total = 0;
        {EACH} if (x[i] > top) top = x[i];
        {EACH} total += exp(x[i] - top);
        {EACH} out[i] = x[i] - top - log(total);""",
    ),
    one,
    lambda x: x.log_softmax(-1),
    jax.nn.log_softmax,
    1,
)
add(
    "cosine",
    "XY",
    opsdk.rowwise(
        "(n),(n)->()",
        f"""acc_t xx = 0, yy = 0, xy = 0;
        {EACH} xx += x[i] * x[i], yy += y[i] * y[i], xy += x[i] * y[i];
        out = xy / sqrt(xx * yy);""",
    ),
    two,
    lambda x, y: F.cosine_similarity(x, y, -1),
    lambda x, y: (x * y).sum(-1) / jnp.sqrt((x * x).sum(-1) * (y * y).sum(-1)),
    2,
)
add(
    "binary_cross_entropy",
    "XY",
    opsdk.rowwise(
        "(n),(n)->()", f"{EACH} out += (fmax(x[i], 0) - x[i] * y[i] + log1p(exp(-fabs(x[i])))) / n;"
    ),
    two,
    lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none").mean(-1),
    lambda x, y: (jax.nn.softplus(x) - x * y).mean(-1),
    1,
)
add(
    "attention",
    "QKV",
    opsdk.rowwise(
        "(n),(m,n),(m,n)->(n)",
        f"""acc_t score[m], top = -INFINITY, total = 0;
        for (int j = 0; j < m; ++j) {{
          score[j] = 0;
          {EACH} score[j] += q[i] * k[j][i];
          top = fmax(top, score[j] /= 8);
        }}
        for (int j = 0; j < m; ++j) total += exp(score[j] - top);
        for (int j = 0; j < m; ++j) {EACH} out[i] += exp(score[j] - top) / total * v[j][i];""",
    ),
    lambda rows, n: normal((rows, n), *[(rows, 256, n)] * 2),
    lambda q, k, v: F.scaled_dot_product_attention(q[:, None], k, v, scale=1 / 8)[:, 0],
    lambda q, k, v: jnp.einsum("bm,bmn->bn", jax.nn.softmax(jnp.einsum("bn,bmn->bm", q, k) / 8), v),
    3,
    (256, 64),
)
add(
    "causal_convolution",
    "XW",
    opsdk.rowwise(
        "(n),(k)->(n)", f"{EACH} for (int j = 0; j < k; ++j) if (i >= j) out[i] += w[j] * x[i - j];"
    ),
    lambda rows, n: normal((rows, n), (rows, TAPS)),
    lambda x, w: convolved(lambda x, j: F.pad(x, (j, 0)), x, w),
    lambda x, w: convolved(lambda x, j: jnp.pad(x, ((0, 0), (j, 0))), x, w),
    2,
)
add(
    "cumsum",
    "X",
    opsdk.rowwise("(n)->(n)", f"acc_t total = 0; {EACH} out[i] = total += x[i];"),
    one,
    lambda x: x.cumsum(-1),
    lambda x: x.cumsum(-1),
    1,
)
add("mish", "X", opsdk.elementwise("out = x * tanh(log1p(exp(x)));"), one, F.mish, jax.nn.mish, 1)
add(
    "snake",
    "XA",
    opsdk.elementwise("acc_t wave = sin(a * x); out = x + wave * wave / a;"),
    lambda rows, n: [torch.randn(rows, n), torch.rand(n) + 0.5],
    lambda x, a: x + torch.sin(a * x) ** 2 / a,
    lambda x, a: x + jnp.sin(a * x) ** 2 / a,
    2,
)
for name, suffix in ("erf_gelu_in_float", "f"), ("erf_gelu_in_double", ""):
    kernel = opsdk.elementwise(f"out = 0.5{suffix} * x * (1 + erf(x * 0.70710678{suffix}));")
    add(name, "X", kernel, one, F.gelu, lambda x: jax.nn.gelu(x, approximate=False), 1)

if speeds := compare(LAYERS, lambda name: BUILDERS[name].Build()):
    print(f"Geometric mean: {statistics.geometric_mean(speeds.values()):.2f}x")
