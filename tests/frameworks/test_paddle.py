import paddle
import pytest

import opsdk
from frameworks import zoo
from support import values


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
