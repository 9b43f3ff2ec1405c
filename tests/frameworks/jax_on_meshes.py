"""Sharded arrays. test_jax_sharding.py runs these tests with six host devices."""

import math
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import opsdk
from frameworks import zoo
from frameworks.jax_layers import LAYERS, assert_close, floats, load
from frameworks.jax_releases import enable_x64
from opsdk import elementwise, ops, rowwise
from opsdk.errors import OpWarning, UnimplementedError
from support import declare, make_op, values

pytestmark = pytest.mark.filterwarnings("error::opsdk.errors.OpWarning")

rms_norm, dropout = LAYERS["rms_norm"], load("dropout")
derived_multiply = declare(elementwise("out = x * y;"), ["X", "Y"]).DeriveGrad().Build()
UNREADABLE = 'int i = 0; while (i < n && x[i] < 9) out += x[i++]; OPSDK_CHECK(i == n, "too large");'


def mesh_of(kind, **sizes):
    devices = jax.devices()[: math.prod(sizes.values())]
    return jax.make_mesh([*sizes.values()], [*sizes], (kind,) * len(sizes), devices=devices)


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def kind(request):
    return request.param


@pytest.fixture
def mesh(kind):
    with jax.set_mesh(mesh := mesh_of(kind, a=2)):
        yield mesh


@pytest.fixture(params=[jax.jit, lambda function: function], ids=["jit", "eager"])
def run(request):
    return request.param


def put(mesh, array, *spec):
    return jax.device_put(array, NamedSharding(mesh, P(*spec)))


def on_one_device(function, *inputs):
    with jax.set_mesh(mesh_of(AxisType.Auto, one=1)):
        return jax.tree.map(np.asarray, jax.jit(function)(*map(np.asarray, inputs)))


def collectives(function, *inputs):
    text = jax.jit(function).lower(*inputs).compile().as_text()
    return set(re.findall(r" (all-\w+|collective-\w+|reduce-scatter)[-\w]*\(", text))


def shard_shape(array):
    return array.sharding.shard_shape(array.shape)


@pytest.mark.parametrize("name", ["rms_norm", "cross_entropy"])
def test_a_layers_rows_stay_on_their_shards(mesh, name):
    layer = LAYERS[name]
    pairs = zip(layer.inputs(4), layer.shapes, strict=True)
    inputs = [put(mesh, array, "a" if "b" in shape else None) for array, shape in pairs]
    expected = on_one_device(layer.value_and_grad(layer.native), *inputs)
    assert collectives(layer.op, *inputs) == set()
    assert collectives(layer.value_and_grad(layer.op), *inputs) == {"all-reduce"}
    for run in jax.jit, lambda function: function:
        assert shard_shape(run(layer.op)(*inputs))[0] == 2
        value, grads = run(layer.value_and_grad(layer.op))(*inputs)
        assert_close((value, grads), expected)
        assert [*map(shard_shape, grads)] == [shard_shape(inputs[at]) for at in layer.wrt]


def test_the_c_kernel_serves_each_shard(mesh):
    text = jax.jit(zoo.c_cube).lower(put(mesh, floats(4, 6), None, "a")).compile().as_text()
    assert re.search(r'f32\[4,3\]\S* custom-call.*custom_call_target="opsdk"', text)


def test_a_weight_may_be_split_along_one_axis_and_shared_along_another(kind, run):
    mesh = mesh_of(kind, a=3, b=2)
    x, weight = put(mesh, floats(6, 6, 6), "b", "a"), put(mesh, floats(6, 6, seed=1), "a")
    assert collectives(derived_multiply, x, weight) == set()
    expected = on_one_device(rms_norm.value_and_grad(jnp.multiply), x, weight)
    with jax.set_mesh(mesh):
        assert_close(run(rms_norm.value_and_grad(derived_multiply))(x, weight), expected)


def test_a_shard_has_the_callers_64_bits(mesh):
    with enable_x64():
        x = put(mesh, floats(2, 3, dtype=np.float64), "a")
        assert_close(jax.jit(jax.vmap(zoo.c_cube))(x), x**3, 1e-14)


def test_shardings_that_only_the_compiler_knows_are_kept():
    sharding = NamedSharding(mesh_of(AxisType.Auto, a=2, b=3), P(("b", "a")))

    def function(x):
        return zoo.c_cube(jax.lax.with_sharding_constraint(x, sharding))

    assert collectives(function, floats(6)) == set()
    assert_close(jax.jit(function)(floats(6)), floats(6) ** 3)


def test_rows_that_do_not_divide_among_the_devices_are_not_padded():
    sharding = NamedSharding(mesh_of(AxisType.Auto, a=2), P("a"))
    op = make_op(elementwise('OPSDK_CHECK(x != 0, "padding"); out = 2 * x;'))
    function = jax.jit(lambda x: op(jax.lax.with_sharding_constraint(x + 1, sharding)))
    with pytest.warns(OpWarning, match="gathered"):
        assert values(function(jnp.arange(3.0))) == [2, 4, 6]


def test_every_form_keeps_its_shards(mesh, run):
    def function(x, y):
        grads = jax.grad(lambda x, y: zoo.multiply(zoo.multiply(x, y), 2.0).sum(), (0, 1))(x, y)
        return grads, zoo.scale_(x, x), ops.less_than(x, y), ops.sum([x, x]), plain(x)

    plain = make_op(rowwise("(n)->()", UNREADABLE))
    x, y = put(mesh, floats(4, 3), "a"), put(mesh, floats(1, 3, seed=1))
    assert collectives(function, x, y) == {"all-reduce"}
    assert_close(run(function)(x, y), on_one_device(function, x, y))


def test_forward_mode_keeps_the_shards(mesh, run):
    def slope(function, *inputs):
        return jax.jvp(function, inputs, (inputs[0] ** 2, inputs[1]))[1]

    inputs = put(mesh, floats(4, 6), "a"), put(mesh, floats(6, seed=1))
    assert "all-gather" not in collectives(partial(slope, rms_norm.op), *inputs)
    expected = on_one_device(partial(slope, rms_norm.native), *inputs)
    assert_close(run(partial(slope, rms_norm.op))(*inputs), expected)


@pytest.mark.parametrize("name", ["rowwise", "c_kernel"])
def test_a_batch_keeps_its_shards_whatever_its_c_kernel_is(mesh, run, name):
    def loss(x, weight):
        if name == "rowwise":
            return jnp.sin(rms_norm.op(x, weight)).sum()
        return zoo.checked(jax.lax.stop_gradient(x * x)).sum() * weight.sum()

    function = jax.vmap(jax.value_and_grad(loss, 1), (0, None))
    inputs = put(mesh, floats(4, 3, 6), "a"), put(mesh, floats(6, seed=1))
    assert collectives(function, *inputs) == set()
    assert_close(run(function)(*inputs), on_one_device(function, *inputs))


def test_the_index_is_that_of_the_whole_array(mesh, run):
    function = jax.value_and_grad(lambda x: jnp.sin(dropout(x, 7)).sum())
    x = put(mesh, floats(4, 6), None, "a")
    assert collectives(lambda x: dropout(x, 7), x) == set()
    assert_close(run(function)(x), on_one_device(function, x))


@pytest.mark.parametrize(
    ("build", "spec"),
    [
        (lambda: load("softmax"), (None, "a")),
        (lambda: make_op(lambda x: x[::-1]), ("a",)),
        (lambda: make_op(opsdk.c_kernel("for (int i = 0; i < 24; ++i) out[i] = x[0];")), ("a",)),
        (lambda: make_op(elementwise("out = OPSDK_INDEX; while (out > 9) out -= 7;")), ("a",)),
    ],
    ids=["row axis", "python", "c_kernel", "index"],
)
def test_nothing_is_gathered_without_a_word(mesh, run, build, spec):
    op, x = build(), floats(4, 6)
    assert_close(run(op)(put(mesh, x)), op(x))
    with pytest.warns(OpWarning, match=f"{op.name}: the input 'x' is sharded .* gathered"):
        assert_close(run(op)(put(mesh, x, *spec)), op(x))


def test_a_shape_function_that_needs_the_whole_array_gets_it(mesh, run):
    op = declare(elementwise("out = 2 * x;")).SetInferShapeFn(lambda x: (4,)).Build()
    with pytest.warns(OpWarning, match="gathered"):
        assert values(run(op)(put(mesh, np.float32([1, 2, 3, 4]), "a"))) == [2, 4, 6, 8]


def test_a_shard_that_fails_is_marked_and_keeps_no_other_waiting(mesh, caplog):
    layer, plain = LAYERS["cross_entropy"], make_op(rowwise("(n)->()", UNREADABLE))
    x, labels = put(mesh, floats(4, 6), "a"), put(mesh, np.int32([0, 1, 2, 99]), "a")
    losses, total = jax.jit(lambda *args: (it := layer.op(*args), it.sum()))(x, labels)
    assert values([jnp.isnan(losses), jnp.isnan(total)]) == [[False, False, False, True], True]
    large = put(mesh, np.float32([[1], [2], [3], [10]]), "a")
    assert values(jnp.isnan(jax.jit(plain)(large))) == [False, False, True, True]
    assert "too large" in caplog.text
    with pytest.raises(ValueError, match="too large"):
        plain(large)
    with pytest.raises(Exception, match="too large"):  # Every device fails alike.
        jax.jit(plain)(put(mesh, large)).block_until_ready()


def test_shard_map_sums_a_shared_weights_gradient(mesh):
    mapped = jax.shard_map(rms_norm.op, in_specs=(P("a"), P()), out_specs=P("a"))
    inputs = put(mesh, floats(4, 6), "a"), put(mesh, floats(6, seed=1))
    assert collectives(mapped, *inputs) == set()
    expected = on_one_device(rms_norm.value_and_grad(rms_norm.native), *inputs)
    assert_close(jax.jit(rms_norm.value_and_grad(mapped))(*inputs), expected)


def test_both_modes_pass_through_a_batch_of_shard_maps_that_is_itself_sharded():
    def derivatives(function, *inputs):
        mapped = jax.shard_map(function, in_specs=(P("a"), P()), out_specs=P("a"))
        batched = partial(jax.vmap, in_axes=(0, None), spmd_axis_name="b")
        slopes = batched(lambda *inputs: jax.jvp(mapped, inputs, inputs))
        return rms_norm.value_and_grad(batched(mapped))(*inputs), slopes(*inputs)

    with jax.set_mesh(mesh := mesh_of(AxisType.Auto, a=2, b=2)):
        inputs = put(mesh, floats(2, 4, 6), "b", "a"), put(mesh, floats(6, seed=1))
        pair = derived_multiply, jnp.multiply
        assert_close(*(jax.jit(derivatives, static_argnums=0)(each, *inputs) for each in pair))


def test_shard_map_may_leave_an_axis_to_the_compiler():
    mapped = jax.shard_map(zoo.c_cube, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    with jax.set_mesh(mesh := mesh_of(AxisType.Auto, a=2, b=2)):
        x = put(mesh, floats(4, 6), "a", "b")
        assert collectives(mapped, x) == set()
        assert_close(jax.jit(mapped)(x), floats(4, 6) ** 3)


@pytest.mark.parametrize("check_vma", [True, False])
def test_shard_map_refuses_the_index(mesh, check_vma):
    mapped = jax.shard_map(
        lambda x: dropout(x, 7), in_specs=P("a"), out_specs=P("a"), check_vma=check_vma
    )
    with pytest.raises(UnimplementedError, match=r"dropout: .* OPSDK_INDEX"):
        jax.jit(mapped)(put(mesh, floats(4, 6), "a"))


def test_pmap_counts_within_each_example():
    x = floats(2, 6)
    assert_close(jax.pmap(lambda x: dropout(x, 7))(x), np.stack([dropout(row, 7) for row in x]))
