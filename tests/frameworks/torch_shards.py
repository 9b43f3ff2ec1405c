"""What each of two processes checks of DTensors. test_torch_sharding.py runs it."""

import json
import sys
import traceback
import warnings
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import pytest
import torch
from functorch.compile import make_boxed_func
from torch import distributed
from torch._dynamo.backends.common import aot_autograd
from torch.distributed.tensor import (
    DeviceMesh,
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.experimental import register_sharding

import opsdk
from frameworks import zoo
from frameworks.torch_model import layer_inputs, layers, moments, with_gradients
from opsdk import ops
from opsdk.errors import OpWarning
from opsdk.frameworks.torch import register
from support import declare

WHOLE, ROWS = Replicate(), Shard(0)
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function


def close(actual, expected):
    actual = actual if isinstance(actual, tuple) else (actual,)
    expected = expected if isinstance(expected, tuple) else (expected,)
    torch.testing.assert_close([it.full_tensor() for it in actual], list(expected))


def spread(tensor, placement=ROWS):
    return distribute_tensor(tensor, mesh, [placement], src_data_rank=None)


def by_batch(tensors, rows):
    return [spread(it, ROWS if len(it) == rows else WHOLE) for it in tensors]


@contextmanager
def no_traffic():
    with CommDebugMode() as traffic:
        yield
    assert not (counts := traffic.get_comm_counts()), dict(counts)


@check
def the_layers_keep_their_rows_and_leave_a_weights_gradient_partial():
    for rows in 6, 5:
        for name, inputs in layer_inputs(rows).items():
            op, shards = getattr(layers, name), by_batch(inputs, rows)
            with no_traffic():
                out, *grads = with_gradients(op, *shards)
            close((out, *grads), with_gradients(op, *inputs))
            placed = [it.placements for it in (out, *grads)]
            assert placed == [(ROWS if len(it) == rows else Partial(),) for it in (out, *grads)]


@check
def a_process_may_have_no_rows():
    def both(x, weight):
        return layers.rms_norm(x, weight), *layers.rms_norm.grad_op(x, weight, x)

    inputs = layer_inputs(1)["rms_norm"]
    with no_traffic():
        actual = both(*by_batch(inputs, 1))
    close(actual, both(*inputs))


@check
def any_leading_axis_stays_sharded_and_whole_inputs_follow_it():
    x, cos, sin = torch.randn(2, 4, 6), torch.randn(4, 3), torch.randn(1, 3)
    shards = spread(x, Shard(1)), spread(cos, WHOLE), spread(sin, WHOLE)
    with no_traffic():
        actual = with_gradients(layers.rope, *shards)
    close(actual, with_gradients(layers.rope, x, cos, sin))
    with no_traffic():
        out = zoo.c_cube(spread(x, Shard(2)))
    assert out.placements == (Shard(2),)
    close(out, x**3)


@check
def every_form_of_call_stays_sharded():
    x, weight = torch.randn(4, 3), torch.randn(3)
    functions = [
        lambda x, weight: moments(x, weight, k=0.5),
        lambda x, weight: moments(x)[1] * weight,
        lambda x, weight: zoo.multiply(zoo.multiply(x, 2.0), weight),
        lambda x, weight: zoo.multiply(x, np.float32([1, 2, 3])) + weight,
        lambda x, weight: zoo.scale_(x + 1, weight),
        lambda x, weight: ops.sum([x, x * weight]) * ops.less_than(x, weight),
        lambda x, weight: register(layers.rms_norm)(x, weight, 1e-6),
    ]
    for function in functions:
        shards = spread(x), spread(weight, WHOLE)
        with no_traffic():
            actual = with_gradients(function, *shards)
        close(actual, with_gradients(function, x, weight))
    with torch.inference_mode():
        close(layers.gelu(spread(x)), layers.gelu(x))


@check
def the_second_order_is_right():
    def slopes(x, weight):
        loss = layers.rms_norm(x, weight).pow(3).sum()
        return torch.autograd.grad(loss, (x, weight), create_graph=True)

    x, weight = torch.randn(4, 3).double(), torch.randn(3).double()
    actual = with_gradients(slopes, spread(x), spread(weight, WHOLE))
    close(actual, with_gradients(slopes, x, weight))


@check
def a_partial_input_is_summed_first():
    x = torch.randn(4, 3)
    close(zoo.c_cube(DTensor.from_local(x, mesh, [Partial()])), (2 * x) ** 3)


@check
def the_index_counts_through_the_whole_or_is_refused():
    x, seed = torch.randn(3, 5, 4), torch.tensor(7)
    for axis in range(3):
        shard = spread(x, Shard(axis))
        with no_traffic():
            actual = with_gradients(lambda x: layers.dropout(x, seed), shard)
        close(actual, with_gradients(lambda x: layers.dropout(x, seed), x))
    kernel = opsdk.elementwise("for (out = x; out < OPSDK_INDEX;) out += 1;")
    with pytest.raises(NotImplementedError, match="op: cannot keep its OPSDK_INDEX"):
        declare(kernel).Build()(spread(x))


@check
def a_gather_comes_with_a_warning():
    x = torch.randn(4, 6)
    cases = [
        (layers.softmax, [Shard(1)], "each row needs that axis whole"),
        (zoo.py_cube, [ROWS], "only an elementwise or rowwise kernel"),
        (zoo.multiply, [ROWS, Shard(1)], "'y' is sharded on its axis 1"),
    ]
    for op, placements, reason in cases:
        with pytest.warns(OpWarning) as seen:
            actual = with_gradients(op, *(spread(x, it) for it in placements))
        assert reason in str(seen[0].message)
        assert seen[0].filename.endswith("torch_model.py")
        close(actual, with_gradients(op, *[x] * len(placements)))
    close(zoo.py_cube(spread(x, WHOLE)), x**3)


@check
def a_users_own_sharding_rule_wins():
    op, x = zoo.times(2), torch.randn(4, 3)
    register_sharding(register(op).default)(lambda x: [([ROWS], [ROWS])])
    with no_traffic():
        out = op(spread(x))
    close(out, 2 * x)


@check
def a_process_outside_the_mesh_computes_nothing():
    first, x = DeviceMesh("cpu", [0]), torch.randn(4, 3)
    for op in layers.softmax, zoo.py_cube:
        out = op(distribute_tensor(x, first, [ROWS if op is layers.softmax else WHOLE]))
        assert out.shape == x.shape
        assert out.to_local().tolist() == ([] if rank else op(x).tolist())


@check
def a_plain_tensor_and_an_out_that_needs_a_gather_are_refused():
    with pytest.raises(ValueError, match=r"c_cube: .* gathered for out"):
        zoo.c_cube(spread(torch.ones(2)), out=spread(torch.ones(2), WHOLE))
    with pytest.raises(ValueError, match="rms_norm: 'weight' is a plain tensor among DTensors"):
        layers.rms_norm(spread(torch.ones(2, 3)), torch.ones(3))


@check
def compiled_code_has_no_collective():
    def backend(graph, inputs):
        graphs.append(graph.code)
        return make_boxed_func(graph.forward)

    def function(x, weight):
        return layers.gelu(layers.rms_norm(x, weight))

    graphs = []
    compiled = torch.compile(function, backend=aot_autograd(fw_compiler=backend), fullgraph=True)
    for rows in 4, 6:
        inputs = layer_inputs(rows)["rms_norm"]
        actual = with_gradients(compiled, *by_batch(inputs, rows))
        assert [it.placements for it in actual] == [(ROWS,), (ROWS,), (Partial(),)]
        close(actual, with_gradients(function, *inputs))
    assert all("opsdk.rms_norm" in code and "c10d" not in code for code in graphs)


if __name__ == "__main__":
    rank, store = int(sys.argv[1]), f"file://{sys.argv[2]}"
    distributed.init_process_group("gloo", store, timedelta(seconds=120), 2, rank)
    mesh = init_device_mesh("cpu", (2,))
    warnings.simplefilter("error", OpWarning)
    failures = dict.fromkeys(CHECKS, "")
    for name, function in CHECKS.items():
        torch.manual_seed(0)
        try:
            function()
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    print(json.dumps(failures))
    distributed.destroy_process_group()
