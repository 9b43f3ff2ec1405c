import numpy as np
import paddle
import pytest

import opsdk
from frameworks import zoo
from support import run_python, values


def leaf(data):
    return paddle.to_tensor(data, "float32", stop_gradient=False)


def test_grad_may_ask_about_some_of_the_inputs():
    x, y = leaf([1, 2]), leaf([10, 20])
    loss = zoo.multiply(x, y).sum()
    assert values(paddle.grad(loss, [x], retain_graph=True)) == [[10, 20]]
    assert values(paddle.grad(loss, [y])) == [[1, 2]]


def test_a_retained_graph_serves_grad_again_but_backward_once():
    x, y = leaf([1, 2]), leaf([10, 20])
    loss = zoo.multiply(x, y).sum()
    for _ in range(2):
        assert values(paddle.grad(loss, [x, y], retain_graph=True)) == [[10, 20], [1, 2]]
    loss.backward(retain_graph=True)
    assert values([x.grad, y.grad]) == [[10, 20], [1, 2]]
    with pytest.raises(Exception, match=r"multiply: .* only once"):
        loss.backward()


def test_the_second_order_passes_through_several_inputs():
    x, y = leaf([1, 2]), leaf([10, 20])
    (first,) = paddle.grad((opsdk.ops.sum([zoo.c_cube(x), y]) ** 2).sum(), x, create_graph=True)
    assert values(paddle.grad(first.sum(), [x, y])) == [[150, 960], [6, 24]]


def test_only_what_can_have_a_gradient_is_tracked():
    weight = paddle.create_parameter([2], "float32")
    (y,), total, count = zoo.spread([weight])
    assert [each.stop_gradient for each in (y, total, count)] == [False, False, True]
    with paddle.no_grad():
        assert zoo.c_cube(weight).stop_gradient


def test_a_reversed_view_gives_the_right_answer():
    assert values(zoo.c_cube(paddle.to_tensor([1.0, 2, 3])[::-1])) == [27, 8, 1]


def test_tensors_without_dense_values_are_refused():
    x = paddle.ones([2, 2])
    zoo.c_cube(x)
    with pytest.raises(ValueError, match="c_cube: expected a dense tensor"):
        zoo.c_cube(x.to_sparse_coo(2))
    x._clear_data()
    with pytest.raises(ValueError, match="c_cube: "):
        zoo.c_cube(x)


@pytest.mark.parametrize(
    "free",
    [
        lambda x: x._clear_data(),
        lambda x: x._clear_to_zero_allocation(),
        lambda x: x.get_tensor()._set_dims([1 << 24]),
    ],
    ids=["cleared", "zero", "outgrown"],
)
@pytest.mark.parametrize("start", [0, 512])
def test_a_view_that_its_storage_no_longer_holds_is_refused(free, start):
    view = paddle.ones([1024])[start:]
    zoo.c_cube(view)
    free(view)
    for call in zoo.c_cube, opsdk.to_tensor, lambda x: zoo.scale_(x, leaf(2)):
        with pytest.raises(opsdk.errors.OpError, match="cannot read the paddle tensor"):
            call(view)


def test_a_borrowed_array_with_reversed_axes_is_not_taken_for_freed():
    array = np.arange(6.0).reshape(2, 3)
    for view in array[::-1], array[:, ::-1], array[::-1, ::-1]:
        assert values(zoo.c_cube(paddle.from_dlpack(view))) == values(view**3)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (0,), (2, 0), (1,) * 7])
def test_a_tracked_tensor_of_any_shape_is_written_to(shape):
    x, y = leaf(np.full(shape, 2)), leaf(np.full(shape, 5))
    updated, out = x * 3, paddle.zeros(shape)
    assert zoo.scale_(updated, y) is updated
    assert zoo.c_cube(updated, 0.5, out=out) is out
    out.sum().backward()
    expected = [np.full(shape, each) for each in (30, 13500, 20250, 8100)]
    assert values([updated, out, x.grad, y.grad]) == values(expected)


def test_a_tracked_write_to_a_view_reaches_its_base():
    rows, deep = paddle.zeros([2]), paddle.zeros([1] * 5 + [2, 3])
    zoo.c_cube(leaf(2), out=rows[1])
    swapped = deep.transpose([0, 1, 2, 3, 4, 6, 5])
    zoo.c_cube(leaf(np.arange(6).reshape(swapped.shape)), out=swapped)
    assert values([rows, deep.flatten()]) == [[0, 8], [0, 8, 64, 1, 27, 125]]


def test_a_tracked_scalar_that_is_a_leaf_is_not_overwritten():
    with pytest.raises(ValueError, match=r"scale_: a leaf .*no_grad"):
        zoo.scale_(leaf(2), 3)


@pytest.mark.once
@pytest.mark.parametrize("first", ["op(x + 1)", "x + x + 2 * len(opsdk.devices()[:1])"])
def test_a_first_call_under_to_static_runs_and_leaves_the_plugins_whole(first):
    script = f"""
        import opsdk, paddle

        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"])
        op = op.SetKernelFn(lambda x: 2 * x).Build()

        def function(x):
            return opsdk.ops.tile({first}, [2]) + 1

        static = paddle.jit.to_static(function)
        print([static(paddle.full([1], k)).tolist() for k in (1.0, 2.0)], op([1]))
        print(sorted({{each.kind for each in opsdk.devices()}} & {{"cpu", "npu", "xpu"}}))
    """
    printed = run_python(script).stdout.splitlines()
    assert printed == ["[[5.0, 5.0], [7.0, 7.0]] [2]", "['cpu', 'npu', 'xpu']"]


def test_gradients_pass_through_a_call_under_to_static():
    x = leaf([1, 2])
    paddle.jit.to_static(lambda x: 2 * zoo.c_cube(x + 1))(x).sum().backward()
    assert values(x.grad) == [24, 54]
