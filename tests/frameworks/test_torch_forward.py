"""Forward mode in PyTorch."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, linearize
from torch.nn import functional

from frameworks import zoo
from frameworks.torch_model import layers, leaf, moments
from opsdk import Grad, ops
from opsdk.frameworks.torch import register
from support import declare, make_op

pytestmark = pytest.mark.once
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_the_hessian_of_layer_norm_is_pytorchs():
    def of(norm):
        return hessian(lambda *args: norm(*args).sin().sum(), (0, 1, 2))(*args)

    def native(x, weight, bias):
        return functional.layer_norm(x, [5], weight, bias, 1e-5)

    def formula(x, weight, bias):
        variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        return (x - mean) * (variance + 1e-5).rsqrt() * weight + bias

    args = randn(3, 5), randn(5), randn(5)
    actual = of(lambda *args: layers.layer_norm(*args, 1e-5))
    close(actual, of(formula))
    close(actual, torch.autograd.functional.hessian(lambda *it: native(*it).sin().sum(), args))


def test_the_hessian_of_cross_entropy_is_pytorchs():
    x, labels = randn(3, 5), torch.tensor([4, -100, 0])
    close(
        hessian(lambda x: layers.cross_entropy(x, labels).sum())(x),
        hessian(lambda x: functional.cross_entropy(x, labels, reduction="sum"))(x),
    )


@pytest.mark.parametrize(
    ("op", "native"),
    [(zoo.c_cube, lambda x: x**3), (zoo.py_cube, lambda x: x**3), (zoo.exp, torch.exp)],
    ids=["c", "python", "reads its output"],
)
def test_two_grad_ops_by_hand_give_tangents_and_hessians(op, native):
    x, tangent = randn(2, 3), randn(2, 3)
    close(jvp(op, (x,), (tangent,)), jvp(native, (x,), (tangent,)))
    close(jacfwd(op)(x), jacfwd(native)(x))
    close(*(hessian(lambda x, f=f: f(x).cos().sum())(x) for f in (op, native)))


def test_a_tangent_that_would_take_too_many_passes_is_refused():
    x = torch.ones(20_000)
    with pytest.raises(NotImplementedError, match=r"c_cube_grad: .* reverse mode twice"):
        jvp(grad(lambda x: zoo.c_cube(x).sum()), (x,), (x,))


@pytest.mark.parametrize("weight", [None, (3,), (4, 1, 3)])
def test_gradcheck_passes_in_forward_mode_for_every_form(weight):
    args = leaf(2, 3), weight and leaf(*weight), 0.5
    options = {"check_forward_ad": True, "check_batched_forward_grad": True, "fast_mode": True}
    assert gradcheck(moments, args, **options)
    assert gradgradcheck(moments, args, check_fwd_over_rev=True, fast_mode=True)


def test_the_standard_ops_have_tangents():
    def function(x, y):
        return ops.sum([ops.tile(x, [2]), torch.ones(0, dtype=x.dtype), y]) * ops.less_than(y, 9)

    assert gradcheck(function, (leaf(2), leaf(4)), check_forward_ad=True)
    z = leaf(2, dtype=torch.complex128)
    assert gradcheck(lambda z: ops.tile(z, [2]), z, check_forward_ad=True)


@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize("inner", [jacfwd, jacrev])
def test_the_modes_nest_in_any_order(outer, inner):
    x = randn(3)
    close(outer(inner(layers.softmax))(x), jacrev(jacrev(lambda x: x.softmax(-1)))(x))


def test_numbers_half_types_and_updates_in_place_have_tangents():
    x = torch.tensor([1, 2], dtype=torch.bfloat16)
    silu = jvp(lambda x: functional.silu(x) * 3, (x,), (x,))
    close(jvp(lambda x: layers.swiglu(x, 3.0), (x,), (x,)), silu)
    close(jvp(lambda x: zoo.c_cube(x, out=x + 0), (x,), (x,)), (x**3, 3 * x**3))


def test_linearize_dual_tensors_and_operators_agree():
    x, tangent = randn(2, 3), randn(2, 3)
    expected = jvp(lambda x: x.softmax(-1), (x,), (tangent,))
    close(linearize(layers.softmax, x)[1](tangent), expected[1])
    close(jvp(register(layers.softmax), (x,), (tangent,)), expected)
    with forward_ad.dual_level(), torch.no_grad():
        dual = layers.softmax(forward_ad.make_dual(x, tangent))
        close(tuple(forward_ad.unpack_dual(dual)), expected)


def test_compiled_code_keeps_its_tangents():
    def transformed(x, tangent):
        return jvp(zoo.c_cube, (x,), (tangent,))[1]

    def dual(x, tangent):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(zoo.c_cube(forward_ad.make_dual(x, tangent))).tangent

    x, tangent = randn(3), randn(3)
    for function in transformed, dual:
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        close(compiled(x, tangent), 3 * x**2 * tangent)


def with_second_order(inputs, outputs):
    second = make_op(lambda *args: args[-1], inputs, outputs, name="second")
    first = declare(lambda g: (g, g), [Grad("Out")], [Grad("X"), Grad("Y")], name="first")
    return (
        declare(lambda x, y: x + y, ["X", "Y"]).SetGradOp(first.SetGradOp(second).Build()).Build()
    )


def test_an_op_that_lacks_a_gradient_says_what_to_add():
    x = torch.ones(2)
    with pytest.raises(NotImplementedError, match=r"reverse: .* no grad op"):
        jvp(zoo.reverse, (x,), (x,))
    with pytest.raises(NotImplementedError, match=r"multiply: .* give multiply_grad a grad op"):
        jvp(zoo.multiply, (x, x), (x, x))
    half = with_second_order([Grad(Grad("X"))], [Grad(Grad("Out"))])
    close(jvp(lambda it: half(it, x), (x,), (x,))[1], x)
    with pytest.raises(NotImplementedError, match=r"add .*Y.* to the inputs of second"):
        jvp(half, (x, x), (x, x))


def test_an_op_with_no_grad_op_may_stand_beside_the_tangents_path():
    x = torch.tensor([1.0, 2])
    close(jvp(lambda it: it * zoo.reverse(x), (x,), (x,))[1], x * x.flip(0))
