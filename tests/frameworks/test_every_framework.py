"""What holds alike in PyTorch, JAX and Paddle."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch

import opsdk
from frameworks import zoo
from frameworks.jax_releases import enable_x64
from opsdk import Grad, ops
from opsdk.call.op import invoke
from support import ROOT, assert_same_bits, declare, make_op, run_python, values


class Torch:
    kind, tensor = torch.Tensor, staticmethod(partial(torch.tensor, dtype=torch.float32))
    share = staticmethod(torch.from_dlpack)
    leaf = staticmethod(partial(torch.tensor, dtype=torch.float32, requires_grad=True))

    def grad(self, function, *tensors):
        leaves = [each.detach().requires_grad_() for each in tensors]
        return torch.autograd.grad(function(*leaves), leaves, allow_unused=True)

    def second(self, function, x):
        x.requires_grad_()
        (first,) = torch.autograd.grad(function(x), x, create_graph=True)
        return torch.autograd.grad(first.sum(), x)[0]


class Jax:
    kind, tensor = jax.Array, staticmethod(partial(jnp.array, dtype=jnp.float32))
    share = staticmethod(jnp.from_dlpack)
    compiled = staticmethod(lambda function: function)

    def grad(self, function, *arrays):
        return self.compiled(jax.grad(function, range(len(arrays))))(*arrays)

    def second(self, function, x):
        return self.grad(lambda x: jax.grad(function)(x).sum(), x)[0]


class Jitted(Jax):
    compiled = staticmethod(jax.jit)


class Paddle:
    kind, tensor = paddle.Tensor, staticmethod(partial(paddle.to_tensor, dtype="float32"))
    share = staticmethod(paddle.from_dlpack)
    leaf = staticmethod(partial(paddle.to_tensor, dtype="float32", stop_gradient=False))

    def grad(self, function, *tensors):
        leaves = [each.detach() for each in tensors]
        for leaf in leaves:
            leaf.stop_gradient = False
        function(*leaves).backward()
        return [leaf.grad for leaf in leaves]

    def second(self, function, x):
        x.stop_gradient = False
        (first,) = paddle.grad(function(x), x, create_graph=True)
        return paddle.grad(first.sum(), x)[0]


def among(name, *kinds):
    @pytest.fixture(name=name, params=kinds, ids=lambda kind: kind.__name__.lower())
    def fixture(request):
        return request.param()

    return fixture


_host = among("host", Torch, Jax, Paddle)
_autograd = among("autograd", Torch, Jax, Jitted, Paddle)
_mutable = among("mutable", Torch, Paddle)
cubes = pytest.mark.parametrize("cube", zoo.CUBES, ids=["c", "python"])


@cubes
def test_a_tensor_goes_in_and_one_of_its_kind_comes_out(host, cube):
    for _ in range(3):  # The first call loads the adapter, and the second finds the plan.
        out = cube(host.tensor([1, 2]), k=2)
        assert isinstance(out, host.kind)
        assert values(out) == [2, 16]


@pytest.mark.parametrize("name", (opsdk.dtypes.ALL - ["uint16"]).names)
def test_each_dtype_keeps_its_bits(host, name):
    array = np.arange(3).astype(opsdk.dtypes.as_dtype(name))
    with enable_x64():
        tensor = host.share(opsdk.to_tensor(array))
        out = zoo.reverse(tensor)
    assert out.dtype == tensor.dtype
    assert_same_bits(opsdk.to_tensor(out), array[::-1])


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_tensors_keep_their_shapes(autograd, shape):
    x = autograd.tensor(np.ones(shape))
    assert tuple(zoo.c_cube(x).shape) == shape
    assert values(autograd.grad(lambda x: zoo.c_cube(x).sum(), x)) == [np.full(shape, 3).tolist()]


def test_vecs_optionals_and_several_outputs(host):
    xs = [host.tensor([1, 2]), host.tensor([[3]])]
    assert values(zoo.spread(xs)) == [[[2, 4], [[6]]], 6, 2]
    ys, total, count = zoo.spread(xs, scale=host.tensor(10))
    assert values(ys) == [[10, 20], [[30]]]
    assert all(isinstance(each, host.kind) for each in (*ys, total, count))


def test_every_kind_of_attr_arrives(host):
    assert values(zoo.every_attr(host.tensor([1]), *zoo.EVERY_ATTR)) == [120.5]


def test_a_list_of_tensors_for_one_slot_does_not_come_back_as_an_ndarray(mutable):
    rows = [mutable.tensor([1, 2]), mutable.tensor([3, 4])]
    out = zoo.c_cube(rows)
    assert (type(out), values(out)) == (mutable.kind, [[1, 8], [27, 64]])
    with pytest.raises(TypeError, match="stack them"):
        zoo.c_cube([mutable.leaf([1]), mutable.leaf([2])])


def test_a_number_may_follow_a_tensor_on_every_call(host):
    x = host.tensor([1, 2])
    assert values([zoo.multiply(x, number) for number in (2.0, 0.5, 3)]) == [
        [2, 4],
        [0.5, 1],
        [3, 6],
    ]
    assert isinstance(zoo.multiply(x, 2.0), host.kind)


def test_arrays_and_numbers_may_join(autograd):
    x, array = autograd.tensor([1, 2]), np.array([3, 4], np.float32)
    assert isinstance(zoo.multiply(array, x), autograd.kind)
    assert values(autograd.grad(lambda x: zoo.multiply(array, x).sum(), x)) == [[3, 4]]
    assert values(autograd.grad(lambda x: zoo.multiply(2.5, x).sum(), x)) == [[2.5, 2.5]]


@cubes
def test_the_grad_op_gives_the_first_and_second_order(autograd, cube):
    def loss(x):
        return (cube(x, 2.0) * autograd.tensor([1, 10])).sum()

    assert values(autograd.grad(loss, autograd.tensor([1, 2]))) == [[6, 240]]
    assert values(autograd.second(loss, autograd.tensor([1, 2]))) == [12, 240]


def test_a_grad_op_may_read_the_output(autograd):
    (grad,) = autograd.grad(lambda x: zoo.exp(x).sum(), autograd.tensor([0, 1]))
    assert values(grad) == pytest.approx([1, np.e])
    second = autograd.second(lambda x: (zoo.exp(x) ** 2).sum(), autograd.tensor([0, 1]))
    assert values(second) == pytest.approx([4, 4 * np.e**2])


def test_a_broadcast_gradient_is_summed_to_its_inputs_shape(autograd):
    x, y = autograd.tensor([[1], [2]]), autograd.tensor([10, 20, 30])
    grads = autograd.grad(lambda x, y: zoo.multiply(x, y).sum(), x, y)
    assert values(grads) == [[[60], [60]], [3, 3, 3]]


def test_an_unused_outputs_gradient_arrives_as_zeros(autograd):
    def loss(a, b, scale):
        return zoo.spread([a, b], scale)[0][1].sum()

    tensors = autograd.tensor([1, 2]), autograd.tensor([3]), autograd.tensor(10)
    assert values(autograd.grad(loss, *tensors)) == [[0, 0], [10], 3]
    assert values(autograd.grad(lambda a: zoo.spread([a, a])[1], tensors[0])) == [[2, 2]]


@pytest.mark.filterwarnings("ignore:op. the grad op does not read")
def test_an_output_whose_grad_is_not_named_is_a_constant(autograd):
    grad = make_op(lambda g: 2 * g, [Grad("A")], [Grad("X")])
    op = declare(lambda x: (2 * x, 3 * x), outputs=["A", "B"]).SetGradOp(grad).Build()

    def loss(x):
        a, b = op(x)
        return (a * b).sum()

    assert values(autograd.grad(loss, autograd.tensor([1]))) == [[6]]


def test_a_missing_grad_op_is_an_error_and_not_a_zero(autograd):
    x = autograd.tensor([1, 2])
    with pytest.raises(Exception, match=r"reverse: .* no grad op"):
        autograd.grad(lambda x: (zoo.reverse(x) + x).sum(), x)
    with pytest.raises(Exception, match=r"multiply_grad: .* no grad op"):
        autograd.second(lambda x: (zoo.multiply(x, x) + x**3).sum(), x)


def test_an_op_with_no_grad_op_may_stand_beside_the_gradients_path(autograd):
    def loss(x):
        zoo.reverse(x)
        return (x * x).sum()

    assert values(autograd.grad(loss, autograd.tensor([1, 2]))) == [[2, 4]]


def test_an_in_place_op_is_differentiated_at_the_old_values(autograd):
    def loss(x, y):
        out = zoo.scale_(x + 0, y)
        return (out + x).sum()  # Both terms get one gradient, which the grad op must not change.

    grads = autograd.grad(loss, autograd.tensor([1, 2]), autograd.tensor([10, 20]))
    assert values(grads) == [[11, 21], [1, 2]]


def test_sum_gives_an_empty_input_an_empty_gradient(autograd):
    tensors = autograd.tensor([]), autograd.tensor([1, 2]), autograd.tensor([10, 20])
    assert values(ops.sum(tensors)) == [11, 22]
    grads = autograd.grad(lambda *xs: (ops.sum(xs) ** 2).sum(), *tensors)
    assert values(grads) == [[], [22, 44], [22, 44]]
    assert values(autograd.second(lambda x: (ops.sum([x, x]) ** 2).sum(), tensors[1])) == [8, 8]


def test_tile_takes_tensors_for_its_repeats(autograd):
    x, repeats = autograd.tensor([1, 2]), autograd.share(np.array([3, 2], np.int32))
    assert values(ops.tile(x, [repeats[1], 1])) == [[1, 2], [1, 2]]
    assert values(autograd.grad(lambda x: ops.tile(x, repeats).sum(), x)) == [[6, 6]]
    assert values(autograd.second(lambda x: (ops.tile(x, [3]) ** 2).sum(), x)) == [6, 6]


def test_comparisons_take_numbers_and_have_no_gradient(autograd):
    whole, x = autograd.share(np.array([0, 1], np.int32)), autograd.tensor([1, 2])
    assert values(ops.less_than(whole, 0.5)) == [True, False]
    assert values(ops.less_than(1, x)) == [False, True]
    assert values(ops.size(x)) == 2
    grads = autograd.grad(lambda x: x[0] * ops.greater_than(x, 0).sum(), x)
    assert values(grads) == [[2, 0]]


def test_a_size_may_depend_on_the_data(host):
    boxes = host.tensor([[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])
    assert values(zoo.nms(boxes, host.tensor([0.8, 0.9, 0.7]))) == [1, 2]


def test_lod_offsets_are_checked(host):
    x = host.tensor([[1], [2], [3]])
    assert values(zoo.sequence_pool(x, [0, 2, 3])) == [[3], [3]]
    with pytest.raises(ValueError, match="must end at 3"):
        zoo.sequence_pool(x, [0, 2, 9])


@pytest.mark.parametrize("op", [zoo.checked, zoo.py_checked])
def test_a_kernels_error_keeps_its_type_and_message(host, op):
    with pytest.raises(ValueError, match="element 1 is negative"):
        op(host.tensor([1, -1]))


def test_a_redefinition_takes_effect(autograd):
    x = autograd.tensor([1])
    for factor in 2, 3:
        op = zoo.times(factor)
        assert values(op(x)) == [factor]
        assert values(autograd.grad(lambda x, op=op: op(x).sum(), x)) == [[factor]]


def test_interceptors_see_both_passes(autograd):
    def note(proceed, invocation):
        seen.append(invocation.op.name)
        return proceed(invocation)

    def run():
        return values(autograd.grad(lambda x: (zoo.c_cube(x) ** 2).sum(), autograd.tensor([2])))

    seen, expected = [], run()
    with invoke.hooked(note):
        assert run() == expected
    assert seen == ["c_cube", "c_cube_grad"]


def test_a_tensor_moves_to_a_simulated_device(host, simulated):
    moved = opsdk.to_tensor(host.tensor([[1, 2], [3, 4]]).T, simulated)
    assert values(zoo.c_cube(moved)) == [[1, 27], [8, 64]]


@pytest.fixture(scope="module")
def loaded():
    sources = ROOT / "tests" / "native" / "paddle" / "sources"
    return opsdk.load("portable", [sources / "gradients.cc", sources / "maths.cc"], ["-O0"])


@pytest.mark.once
def test_an_op_from_a_paddle_source_is_differentiated(autograd, loaded):
    def loss(x):
        return loaded.join([loaded.growth(x, 2.0), x]).sum()

    assert values(autograd.grad(loss, autograd.tensor([0]))) == [[3]]
    second = autograd.second(lambda x: loaded.growth(x, 2.0).sum(), autograd.tensor([0]))
    assert values(second) == [4]


@pytest.mark.once
def test_an_op_from_a_paddle_source_compiles(loaded):
    def function(x):
        return loaded.join([loaded.growth(x, 2.0), x])

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    assert values(Torch().grad(lambda x: compiled(x).sum(), torch.zeros(2))) == [[3, 3]]


def test_two_frameworks_cannot_share_a_call():
    tensors = {"jax": Jax.tensor([1]), "paddle": Paddle.tensor([1]), "torch": Torch.tensor([1])}
    tensors["opsdk"] = opsdk.to_tensor([1], dtype="float32")
    for tensor in tensors.values():
        zoo.multiply(tensor, tensor)
    for pair in ("jax", "torch"), ("paddle", "torch"), ("torch", "opsdk"):
        with pytest.raises(TypeError, match=f"multiply: .* {pair[0]} and {pair[1]}"):
            zoo.multiply(*map(tensors.get, pair))


def test_nothing_is_copied_in_or_out(mutable):
    spy, seen = zoo.address_spy()
    x = mutable.tensor([[1, 2, 3], [4, 5, 6]])[1:, ::2]
    out = spy(x)
    assert values(out) == [[4, 6]]
    assert seen == [(x.data_ptr(), out.data_ptr())]


def test_a_result_frees_its_memory_without_the_cycle_collector(mutable):
    made = []

    def kernel(x):
        out = np.exp(x)
        made.append(weakref.ref(out))
        return out

    op = declare(kernel).SetGradOp(zoo.exp.grad_op).Build()
    gc.disable()
    try:
        out = op(mutable.leaf([1])) * 2
        assert made[0]() is not None
        del out
        assert made[0]() is None
    finally:
        gc.enable()


def test_an_in_place_op_returns_the_tensor_that_it_updated(mutable):
    base = mutable.tensor([[1, 2], [3, 4]])
    column = base[:, 1]
    assert zoo.scale_(column, mutable.tensor([10, 100])) is column
    assert values(base) == [[1, 20], [3, 400]]
    array = np.array([1, 2], np.float32)
    assert zoo.scale_(array, column) is array
    assert values(array) == [20, 800]


def test_out_names_where_the_result_goes(mutable):
    x, out, array = mutable.tensor([1, 2]), mutable.tensor([0, 0]), np.zeros(2, np.float32)
    assert zoo.c_cube(x, out=out) is out
    assert zoo.c_cube(x, out=array) is array
    assert values(out) == values(array) == [1, 8]
    assert values(mutable.grad(lambda x: zoo.c_cube(x, out=out).sum(), x)) == [[3, 12]]
    with pytest.raises(ValueError, match=r"out must have shape \(2,\)"):
        mutable.grad(lambda x: zoo.c_cube(x, out=mutable.tensor([0, 0, 0])), x)
    with pytest.raises(ValueError, match="can write only to"):
        mutable.grad(lambda x: zoo.c_cube(x, out=array), x)


def test_an_in_place_input_must_not_overlap_another(mutable):
    def overlapping(x):
        y = x + 0
        return zoo.scale_(y[1:], y[:2])

    for run in overlapping, partial(mutable.grad, overlapping):
        with pytest.raises(ValueError, match="in-place input 'x' overlaps"):
            run(mutable.tensor([1, 2, 3]))


def test_overwriting_a_saved_tensor_is_noticed(mutable):
    def loss(x):
        y = mutable.tensor([3])
        out = zoo.multiply(x, y)
        zoo.scale_(y, mutable.tensor([2]))
        return out.sum()

    with pytest.raises(Exception, match=r"modified (by an inplace|in place)"):
        mutable.grad(loss, mutable.tensor([1]))


@pytest.mark.once
def test_no_framework_is_imported_that_the_user_has_not():
    run_python("""
        import sys
        import opsdk

        opsdk.ops.tile(memoryview(b"ab"), [2])
        assert not {"torch", "jax", "paddle", "dask", "cloudpickle", "ml_dtypes"} & set(sys.modules)
        import jax.numpy as jnp

        assert opsdk.ops.tile(jnp.ones(1), [2]).tolist() == [1, 1]
        assert not {"torch", "paddle", "dask"} & set(sys.modules)
    """)


def test_a_result_that_backward_drops_is_freed_on_any_thread(mutable):
    made = []

    def kernel(x):
        made.append(weakref.ref(out := x + 1))
        return out

    op, x = declare(kernel).Build(), mutable.leaf([1])

    def train():
        for _ in range(3):
            (x * op(x.detach())).sum().backward()
        op(x.detach())
        return [each() for each in made[:3]]

    assert train() == [None] * 3
    made.clear()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(train).result() == [None] * 3
