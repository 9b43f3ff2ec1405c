"""The layers of plugins/layers, decomposed, against their kernels."""

import importlib
import sys

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import opsdk
from decomposition.libraries import (
    assert_same,
    by_jax32,
    by_numpy,
    by_strict32,
    by_torch,
    listed,
    to_onnx,
)
from support import ROOT

pytestmark = pytest.mark.once

SHAPES = {
    "rms_norm": ["bn", "n"],
    "layer_norm": ["bn", "n", "n"],
    "softmax": ["bn"],
    "cross_entropy": ["bn"],
    "rope": ["b2n", "b1h", "b1h"],
    "swiglu": ["bn", "n"],
    "gelu": ["bn"],
    "linear_scan": ["bn", "bn"],
    "dropout": ["bn"],
}


@pytest.fixture(scope="module", params=SHAPES)
def layer(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(ROOT / "plugins/layers"), *sys.path])
        return getattr(importlib.import_module(f"opsdk_layers.{request.param}"), request.param)


def inputs_of(layer, rows=3, half=5):
    """Return the layer's inputs, and then a gradient for its output."""
    random, sizes = np.random.default_rng(0), {"b": rows, "n": 2 * half, "h": half, "1": 1, "2": 2}
    shapes = [[sizes[name] for name in shape] for shape in SHAPES[layer.name]]
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    integers = {"cross_entropy": [np.resize([1, -100, 3], rows)], "dropout": [np.array(-7)]}
    arrays += integers.get(layer.name, [])
    return arrays, random.standard_normal(layer(*arrays).shape, np.float32)


@pytest.mark.parametrize("by", [by_numpy, by_torch, by_jax32, by_strict32])
def test_a_layer_and_its_grad_op_equal_their_kernels(layer, by):
    arrays, seed = inputs_of(layer)
    assert_same(by, layer, *arrays, rtol=1e-5, atol=1e-5)
    assert_same(by, layer.grad_op, *arrays, seed, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("layer", ["softmax", "linear_scan"], indirect=True)
def test_so_does_the_second_order(layer):
    arrays, seed = inputs_of(layer)
    seeds = listed(layer.grad_op(*arrays, seed))
    assert_same(by_numpy, layer.grad_op.grad_op, *arrays, seed, *seeds, rtol=1e-4, atol=1e-4)


def test_a_call_may_have_no_rows(layer):
    arrays, seed = inputs_of(layer, rows=0)
    arrays = [each.astype(np.int64) if each.dtype == float else each for each in arrays]
    assert_same(by_numpy, layer, *arrays)
    assert_same(by_torch, layer.grad_op, *arrays, seed)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_frameworks_own_autodiff_finds_the_kernels_gradient(layer, framework):
    arrays, seed = inputs_of(layer)
    expected, function = listed(layer.grad_op(*arrays, seed)), opsdk.decompose(layer)
    own, vjp = {"torch": (torch.tensor, torch.func.vjp), "jax": (np.asarray, jax.vjp)}[framework]
    free, fixed = ([*map(own, part)] for part in (arrays[: len(expected)], arrays[len(expected) :]))

    def gradients(*free):
        return vjp(lambda *free: function(*free, *fixed), *free)[1](own(seed))

    found = (jax.jit(gradients) if framework == "jax" else gradients)(*free)
    for actual, wanted in zip(found, expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)


def test_it_stays_on_a_device_that_this_machine_lacks(layer):
    arrays, seed = inputs_of(layer)
    likes = list(map(torch.tensor, [*arrays, seed]))
    with FakeTensorMode():
        *fakes, seed = (torch.empty(it.shape, dtype=it.dtype, device="cuda") for it in likes)
        outputs = opsdk.decompose(layer)(*fakes), opsdk.decompose(layer.grad_op)(*fakes, seed)
    assert {each.device.type for output in outputs for each in listed(output)} == {"cuda"}


@pytest.mark.parametrize("layer", ["layer_norm", "cross_entropy", "rope"], indirect=True)
def test_a_trace_by_pytorch_holds_at_other_sizes(layer):
    function, (arrays, _), (others, _) = (
        opsdk.decompose(layer),
        inputs_of(layer),
        inputs_of(layer, 7, 9),
    )
    graph = make_fx(lambda *it: function(*it), tracing_mode="symbolic")(*map(torch.tensor, arrays))
    assert_allclose(graph(*map(torch.tensor, others)), layer(*others), rtol=1e-4, atol=1e-5)


def test_an_export_by_jax_holds_at_other_sizes_and_has_no_doubles(layer):
    (arrays, _), scope = inputs_of(layer, 7, 9), jax.export.SymbolicScope()
    texts = [*SHAPES[layer.name], "b" * (layer.name == "cross_entropy")]
    shapes = [
        jax.export.symbolic_shape(",".join(it).replace("n", "2*h"), scope=scope) for it in texts
    ]
    specs = map(jax.ShapeDtypeStruct, shapes, (jax.typeof(each).dtype for each in arrays))
    exported = jax.export.export(jax.jit(opsdk.decompose(layer)), platforms=["cpu", "tpu"])(*specs)
    assert "f64" not in exported.mlir_module()
    assert_allclose(exported.call(*arrays), layer(*arrays), rtol=1e-4, atol=1e-5)


def test_only_an_index_from_the_data_takes_a_gather(layer):
    arrays, seed = inputs_of(layer)
    text = str(jax.make_jaxpr(opsdk.decompose(layer))(*arrays))
    text += str(jax.make_jaxpr(opsdk.decompose(layer.grad_op))(*arrays, seed))
    assert "scatter" not in text
    assert ("gather" in text) == (layer.name == "cross_entropy")


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["rope", "linear_scan"], indirect=True)
def test_a_row_of_any_length_runs_in_onnx_runtime(layer):
    (arrays, _), (others, _) = inputs_of(layer), inputs_of(layer, 7, 20)
    dynamic = [{0: "batch", each.ndim - 1: torch.export.Dim.DYNAMIC} for each in arrays]
    (found,) = to_onnx(opsdk.decompose(layer), arrays, dynamic)(*others)
    assert_allclose(found, layer(*others), rtol=1e-4, atol=1e-4)
