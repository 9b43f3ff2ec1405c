"""Row kernels and derived grad ops under the frameworks' transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch

import opsdk
from opsdk.errors import InvalidArgumentError, UnimplementedError
from support import declare

pytestmark = pytest.mark.once

BODY = """
    acc_t total = 0;
    for (int i = 0; i < n; ++i) total += x[i] * weight[i];
    for (int i = 0; i < n; ++i) out[i] = total * x[i];"""
project = declare(opsdk.rowwise("(n),(n)->(n)", BODY), ["X", "Weight"], name="project")
project = project.DeriveGrad().Build()
numbered = declare(opsdk.elementwise("out = x * OPSDK_INDEX;")).DeriveGrad().Build()

X, WEIGHT = (np.random.default_rng(0).random(it, np.float32) for it in [(4, 2, 3, 5), (3, 5)])


def expected(x, weight):
    return (x * weight).sum(-1)[..., None] * x


def assert_close(actual, wanted):
    for ours, theirs in zip(actual, wanted, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.fixture(params=["torch", "jax"])
def framework(request):
    """Its vmap, its grad, and its arrays."""
    if request.param == "jax":
        return jax.vmap, jax.grad, jnp.asarray
    return torch.vmap, torch.func.grad, torch.tensor


def calls(profile):
    return {total.name: total.calls for total in profile.totals()}


@pytest.mark.parametrize(
    ("x", "weight", "axes"),
    [
        (X, WEIGHT[0], (2, None)),
        (X, WEIGHT, (None, 0)),
        (X, WEIGHT, (2, 0)),
    ],
)
def test_each_example_gets_its_own_gradients_from_one_call(framework, x, weight, axes):
    vmap, grad, array = framework

    def gradients(function):
        each = grad(lambda x, weight: (function(x, weight) ** 2).sum(), (0, 1))
        return vmap(each, axes)(array(x), array(weight))

    with opsdk.profile() as profile:
        actual = gradients(project)
    assert_close(actual, gradients(expected))
    assert calls(profile) == {"project": 1, "project_grad": 1}


def test_a_batch_is_not_taken_for_the_row_that_an_example_lacks(framework):
    vmap, _, array = framework
    with pytest.raises(InvalidArgumentError, match="must end in the axes"):
        vmap(project)(array(WEIGHT[0]), array(WEIGHT[0]))


@pytest.mark.parametrize(
    ("shape_fn", "count"),
    [(lambda x: (*x[:-1], 2), 1), (lambda x: (2,), 3), (lambda x: (*x[:-1], len(x) + 1), 3)],
)
def test_a_shape_function_that_misreads_the_batch_gets_a_loop(framework, shape_fn, count):
    vmap, _, array = framework
    kernel = opsdk.rowwise("(n)->(m)", "for (int i = 0; i < m; ++i) out[i] = x[i];")
    op = declare(kernel).SetInferShapeFn(shape_fn).Build()
    with opsdk.profile() as profile:
        assert_close([np.asarray(vmap(op)(array(WEIGHT)))], [WEIGHT[:, :2]])
    assert calls(profile) == {"op": count}


def test_batching_leaves_the_index_alone(framework):
    vmap, grad, array = framework
    assert_close([vmap(numbered)(array(WEIGHT))], [WEIGHT * np.arange(5)])
    slopes = vmap(grad(lambda x: numbered(x).sum()))(array(WEIGHT))
    assert_close([slopes], [np.tile(np.arange(5), (3, 1))])


def test_shards_that_would_each_count_from_zero_are_refused():
    mesh, split = jax.make_mesh((1,), ("a",)), jax.sharding.PartitionSpec("a")
    x = jax.device_put(WEIGHT, jax.sharding.NamedSharding(mesh, split))
    with pytest.raises(UnimplementedError, match="OPSDK_INDEX"):
        jax.shard_map(numbered, mesh=mesh, in_specs=split, out_specs=split)(x)


def test_jit_gives_the_second_order():
    def second(function):
        first = jax.grad(lambda x, weight: (function(x, weight) ** 2).sum())
        return jax.jit(jax.grad(lambda *args: first(*args).sum(), (0, 1)))(X, WEIGHT)

    assert_close(second(project), second(expected))


def test_compiled_and_exported_programs_have_the_derived_gradient():
    class Model(torch.nn.Module):
        def forward(self, x, weight):
            return project(x, weight)

    inputs = tuple(torch.tensor(it, requires_grad=True) for it in (X, WEIGHT))
    wanted = torch.autograd.grad(expected(*inputs).sum(), inputs)
    compiled = torch.compile(Model(), backend="aot_eager", fullgraph=True, dynamic=True)
    for model in compiled, torch.export.export(Model(), inputs).module():
        assert_close(torch.autograd.grad(model(*inputs).sum(), inputs), wanted)


def test_paddle_gets_the_derived_gradient():
    inputs = [paddle.to_tensor(it, stop_gradient=False) for it in (X, WEIGHT)]
    actual = [it.numpy() for it in paddle.grad(project(*inputs).sum(), inputs)]
    assert_close(actual, jax.grad(lambda *args: expected(*args).sum(), (0, 1))(X, WEIGHT))
