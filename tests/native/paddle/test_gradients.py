import numpy as np

import opsdk
from opsdk.call.op import outputs_of
from support import gradients, values


def backward(op, inputs, grads, attrs=()):
    return gradients(op, inputs, outputs_of(op, op(*inputs, *attrs)).nested(), grads, attrs)


def test_grad_and_double_grad_ops_are_wired_in(portable):
    zero, y, dy, ddx = np.float64([[0], [3], [5], [7]])
    assert backward(portable.growth, [zero], [dy], [2]) == {0: [10]}
    assert backward(portable.growth.grad_op, [y, dy], [ddx], [2]) == {0: [70], 1: [42]}


def test_an_absent_input_has_no_gradient(portable):
    x, w, grad = np.float32([[1, 2]]), np.float32([[3], [4]]), np.float32([[10]])
    expected = {0: [[30, 40]], 1: [[10], [20]]}
    assert backward(portable.affine, [x, w, None], [grad]) == expected | {2: None}
    assert backward(portable.affine, [x, w, np.float32([1])], [grad]) == expected | {2: [10]}


def test_a_vec_gets_a_gradient_for_each_tensor(portable, device):
    a, b, grad = (opsdk.to_tensor(each, device) for each in ([0.0], [0.0, 0.0], [1.0, 2.0, 3.0]))
    assert backward(portable.join, [[a, b]], [grad]) == {0: [[1], [2, 3]]}


def test_an_in_place_grad_op_leaves_the_incoming_gradient_alone(portable):
    grad = np.float64([1, 2])
    assert backward(portable.blend, [np.ones(2), np.ones(2)], [grad]) == {0: [3, 6], 1: [1, 2]}
    assert values(grad) == [1, 2]
