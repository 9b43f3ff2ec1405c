"""The layers of plugins/layers, against PyTorch."""

import importlib
import runpy
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

import opsdk
from support import ROOT

pytestmark = pytest.mark.once

ATTENTION = """
    acc_t scores[m], top = -INFINITY, total = 0;
    for (int j = 0; j < m; ++j) {
        acc_t dot = 0;
        for (int i = 0; i < d; ++i) dot += q[i] * k[j][i];
        scores[j] = dot / sqrt(d);
        top = fmax(top, scores[j]);
    }
    for (int j = 0; j < m; ++j) total += scores[j] = exp(scores[j] - top);
    for (int j = 0; j < m; ++j)
        for (int i = 0; i < d; ++i) out[i] += scores[j] / total * v[j][i];
"""


@pytest.fixture(scope="module")
def pack():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(ROOT / "plugins/layers"), *sys.path])
        yield importlib.import_module("opsdk_layers")


@pytest.fixture(scope="module")
def added(pack):
    registry = opsdk.Registry("layers")
    pack.opsdk_register(registry)
    return registry.added


@pytest.fixture(scope="module")
def layers(added):
    attention = (
        opsdk.build_op("attention")
        .Inputs(["Q", "K", "V"])
        .Outputs(["Out"])
        .SetKernelFn(opsdk.rowwise("(d),(m,d),(m,d)->(d)", ATTENTION))
        .DeriveGrad()
        .Build()
    )
    return {op.name: op for op in (*added.ops, attention)}


def rope(x, cos, sin):
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def linear_scan(a, x):
    states = [0]
    for factor, term in zip(a.unbind(-1), x.unbind(-1), strict=True):
        states.append(factor * states[-1] + term)
    return torch.stack(states[1:], -1)


def attention(q, k, v):
    return ((q[..., None, :] @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v).squeeze(-2)


N = 70  # Two vectors' worth of a sum's lanes, and a tail.
ANGLES = torch.arange(3 * N // 2, dtype=torch.float64).reshape(3, 1, -1)

# PyTorch's function, the shapes of the inputs that have gradients, and the other inputs.
PEERS = {
    "rms_norm": (lambda x, w: F.rms_norm(x, [N], w, 1e-6), [(5, 3, N), (N,)], []),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, [N], w, b), [(5, N), (N,), (N,)], []),
    "softmax": (lambda x: x.softmax(-1), [(4, N)], []),
    "cross_entropy": (
        lambda x, label: F.cross_entropy(x, label, reduction="none"),
        [(3, N)],
        [torch.tensor([0, -100, N - 1])],
    ),
    "rope": (rope, [(3, 2, N)], [ANGLES.cos(), ANGLES.sin()]),
    "swiglu": (lambda gate, up: F.silu(gate) * up, [(4, 1), (N,)], []),
    "gelu": (lambda x: F.gelu(x, approximate="tanh"), [(3, N)], []),
    "linear_scan": (linear_scan, [(N,), (3, N)], []),
    "attention": (attention, [(2, 3, 9), (3, 37, 9), (3, 37, 9)], []),
}


def derivatives(function, shapes, constants):
    torch.manual_seed(0)

    def draw(shape):
        return torch.randn(shape, dtype=torch.float64, requires_grad=True)

    inputs, tangents = [*map(draw, shapes)], [*map(draw, shapes)]
    value = function(*inputs, *constants)
    cotangent = draw(value.shape)
    vjp = torch.autograd.grad(value, inputs, cotangent, create_graph=True)
    along = sum((grad * tangent).sum() for grad, tangent in zip(vjp, tangents, strict=True))
    # The vjp is linear in the cotangent, so its own vjp for that is the jvp.
    jvp, *second = torch.autograd.grad(along, [cotangent, *inputs], materialize_grads=True)
    return {"value": value, "vjp": vjp, "jvp": jvp, "second order": second}


@pytest.mark.parametrize("name", PEERS)
def test_value_vjp_jvp_and_second_order_agree_with_pytorch(layers, name):
    peer, *inputs = PEERS[name]
    actual, expected = derivatives(layers[name], *inputs), derivatives(peer, *inputs)
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-11)


def test_only_the_names_that_the_first_release_lacked_yield(added):
    firm = {op.name for op in added.ops if op not in added.yielding}
    assert firm == {"nms", "rms_norm", "sequence_pool", "swiglu"}
    assert {op.name for op in added.yielding} == {*PEERS, "dropout"} - firm - {"attention"}


@pytest.mark.parametrize("size", [1e-30, 1e-20, 1, 1e20, 1e30])
def test_rms_norm_and_its_gradient_keep_the_range_of_float32(layers, size):
    rms_norm, ones = layers["rms_norm"], np.ones(2, np.float32)
    assert_allclose(rms_norm(ones * size, ones, 0), [1, 1], rtol=1e-6)
    x, out_grad = np.float32([3, 4]) * size, np.float32([4, -3])  # They are orthogonal.
    x_grad, weight_grad = rms_norm.grad_op(x, ones, out_grad, 0)
    assert_allclose(x_grad, out_grad / (12.5**0.5 * size), rtol=1e-6)
    assert_allclose(weight_grad, np.array([12, -12]) / 12.5**0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("rms_norm", [np.ones((2, 2)), np.ones((3, 2))], "do not broadcast"),
        ("rms_norm", [np.ones(2), np.ones(1)], "1 in 'weight'"),
        ("rope", [np.ones(6), np.ones(2), np.ones(2)], "half as long"),
        ("cross_entropy", [np.ones(3), 3], "'x'"),
        ("cross_entropy", [np.ones(3), -1], "'x'"),
        ("dropout", [np.ones(3, np.float32), 0, 1.5], "between 0 and 1"),
    ],
)
def test_a_bad_call_is_refused(layers, name, inputs, cause):
    with pytest.raises(opsdk.errors.OpError, match=cause):
        layers[name](*inputs)


def test_dropout_drops_its_share_and_scales_the_rest(layers):
    dropout, x = layers["dropout"], np.ones((100, 400), np.float32)
    out = dropout(x, 7, 0.75)
    assert set(out.flat) == {0, 4}
    assert (out == 0).mean() == pytest.approx(0.75, abs=0.01)
    assert len(np.unique(out, axis=0)) == len(x)
    assert (out != dropout(x, 8, 0.75)).mean() == pytest.approx(2 * 0.75 * 0.25, abs=0.01)
    assert_array_equal(dropout(x, 7, 0), x)
    assert_array_equal(dropout(x, 7, 1), 0)


def test_dropouts_gradient_sees_the_same_mask(layers):
    dropout, ones = layers["dropout"], np.ones((30, 100), np.float32)
    mask = dropout(ones, 7)
    x = torch.tensor(ones, requires_grad=True)
    dropout(x, 7).sum().backward()
    assert_array_equal(x.grad, mask)

    @jax.jit
    def traced(x, seed):
        out, pull = jax.vjp(lambda x: dropout(x, seed), x)
        return out, *pull(x)

    assert_array_equal(traced(jnp.asarray(ones), 7), [mask, mask])
    assert_array_equal(traced(jnp.asarray(ones), 8), [dropout(ones, 8)] * 2)


@pytest.mark.parametrize("name", ["softmax", "cross_entropy"])
@pytest.mark.parametrize("spread", [0.1, 1, 5])
def test_float32_over_50_000_logits_is_as_accurate_as_pytorch(layers, name, spread):
    torch.manual_seed(0)
    logits = spread * torch.randn(16, 50_000)
    labels = [torch.randint(50_000, [16])] * (name == "cross_entropy")
    cotangent = torch.randn([16] if labels else logits.shape)

    def results(function, dtype):
        x = logits.to(dtype, copy=True).requires_grad_()
        value = function(x, *labels)
        return value.detach(), *torch.autograd.grad(value, x, cotangent.to(dtype))

    peer = PEERS[name][0]
    runs = (layers[name], torch.float32), (peer, torch.float32), (peer, torch.float64)
    for ours, theirs, exact in zip(*(results(*run) for run in runs), strict=True):
        # Two results that are both within a rounding of exact are equally good.
        rounding = torch.finfo(torch.float32).eps / 2 * exact.norm()
        assert (ours - exact).norm() <= max((theirs - exact).norm(), rounding)


def test_the_llama_example_learns(pack):
    losses = list(runpy.run_path(str(ROOT / "docs/examples/llama.py"))["train"](steps=40))
    assert losses[-1] < losses[0] / 2


def test_a_saturated_gate_has_a_finite_gradient(pack):
    gate, up = np.float32([-1e30, 1e30]), np.float32([1e30, 1e30])
    gate_grad, up_grad = pack.swiglu.swiglu.grad_op(gate, up, np.ones_like(gate))
    assert gate_grad.tolist() == up_grad.tolist() == [0, np.float32(1e30)]
