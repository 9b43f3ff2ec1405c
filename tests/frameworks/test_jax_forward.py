"""Forward mode in JAX, and its mixes with the other transformations."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import print_saved_residuals
from jax.test_util import check_grads

import opsdk
from frameworks import zoo
from frameworks.jax_layers import LAYERS, assert_close
from frameworks.jax_releases import enable_x64
from opsdk import Grad, Optional, elementwise, ops
from opsdk.errors import UnimplementedError
from support import declare, make_op, values

pytestmark = pytest.mark.once

derived_cube = declare(elementwise("out = x * x * x;"), name="cube").DeriveGrad().Build()


def floats(count):
    return jnp.linspace(-1, 1.5, count)


def slope(function):
    return lambda x: jax.jvp(function, (x,), (jnp.cos(x),))[1]


def total(function):
    return lambda x: jnp.sin(function(x)).sum()


def scanned(function):
    def run(x):
        def step(carry, each):
            return function(carry * each) / 2 + function(x), carry

        return jax.lax.scan(step, x, jnp.array([0.5, 0.25]))[0]

    return run


def linearized(function):
    return lambda x: jax.linearize(function, x)[1](jnp.cos(x))


def transposed_batch(function):
    def run(x):
        tangents = jnp.stack([x, 2 * x])
        return jax.linear_transpose(jax.vmap(jax.linearize(function, x)[1]), tangents)(tangents)

    return run


MIXES = {
    "jvp": slope,
    "linearize": linearized,
    "jacfwd": jax.jacfwd,
    "hessian": lambda f: jax.hessian(total(f)),
    "jit of hessian": lambda f: jax.jit(jax.hessian(total(f))),
    "hessian of jit": lambda f: jax.hessian(jax.jit(total(f))),
    "jvp of vmap": lambda f: slope(jax.vmap(f)),
    "vmap of jvp": lambda f: jax.vmap(slope(f)),
    "grad of jvp": lambda f: jax.jit(jax.grad(total(slope(f)))),
    "jacrev of jacfwd": lambda f: jax.jit(jax.jacrev(jax.jacfwd(f))),
    "jacfwd of jacfwd": lambda f: jax.jit(jax.jacfwd(jax.jacfwd(f))),
    "hessian of scan": lambda f: jax.jit(jax.hessian(total(scanned(f)))),
    "hessian of checkpoint": lambda f: jax.jit(jax.hessian(jax.checkpoint(total(f)))),
    "transpose of vmap of linearize": transposed_batch,
}


def mixed(op, native, names, quick):
    return [
        pytest.param(
            MIXES[it],
            op,
            native,
            id=f"{it}-{op.name}",
            marks=() if it in quick else pytest.mark.slow,
        )
        for it in names
    ]


@pytest.mark.parametrize(
    ("mix", "op", "native"),
    [
        *mixed(derived_cube, lambda x: x**3, MIXES, quick=["jvp"]),
        *mixed(zoo.c_cube, lambda x: x**3, MIXES, quick=["jit of hessian", "grad of jvp"]),
        *mixed(zoo.exp, jnp.exp, ["jvp", "hessian of jit", "grad of jvp"], quick=["jvp"]),
    ],
)
def test_forward_mode_mixes_with_the_other_transformations(mix, op, native):
    x = floats(3) / 2
    assert_close(mix(op)(x), jax.jit(mix(native))(x))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["layer_norm", "cross_entropy"])
def test_a_layers_hessian_is_that_of_jaxs_own(name):
    layer = LAYERS[name]
    with enable_x64():
        inputs = layer.inputs(2, np.float64)
        actual, expected = (
            jax.jit(jax.hessian(layer.loss(each), layer.wrt))(*inputs)
            for each in (layer.op, layer.native)
        )
        assert_close(actual, expected, 1e-11)


def test_every_form_has_tangents():
    dtype = jnp.bfloat16
    body = "out = k * x * x * (has_scale ? scale : 1) * count; big = x > 0; twice = 2 * x;"
    op = (
        declare(
            elementwise(body),
            ["X", Optional("Scale"), "Count"],
            ["Out", "Big", "Twice"],
            ["k: float"],
        )
        .SetInputDtypes({"Count": "int64"})
        .SetInferDtypeFn(lambda x, scale, count: [x, np.int32, x])
        .DeriveGrad()
        .Build()
    )
    x, scale, count = jnp.array([[1], [2]], dtype), jnp.array([3, 4], dtype), jnp.array(2)
    _, tangents = jax.jvp(lambda x: op(x, None, count, k=0.5), (x,), (x,))
    assert [each.dtype for each in tangents] == [dtype, jax.dtypes.float0, dtype]
    assert values(tangents[::2]) == [[[2], [8]], [[2], [4]]]
    _, tangents = jax.jvp(lambda scale: op(x, scale, count, k=0.5)[::2], (scale,), (scale,))
    assert values(tangents) == ([[[3, 4], [12, 16]], [[0, 0], [0, 0]]])


def test_the_standard_ops_have_tangents():
    def function(library, x):
        return library.tile(x, [2]) * jnp.tile(x, 2)

    x = floats(3)
    assert_close(*(jax.hessian(partial(function, each))(x) for each in (ops, jnp)))
    assert_close(slope(lambda x: ops.sum([x, x**2]))(x), slope(lambda x: x + x**2)(x))


@pytest.mark.slow
def test_complex_tangents_follow_jaxs_convention():
    second = make_op(
        lambda x, g, gg: (2 * np.conj(gg) * g, 2 * x * gg),
        ["X", Grad("Out"), Grad(Grad("X"))],
        [Grad("X"), Grad(Grad("Out"))],
    )
    grad = declare(lambda x, g: 2 * np.conj(x) * g, ["X", Grad("Out")], [Grad("X")])
    square = declare(lambda x: x * x).SetGradOp(grad.SetGradOp(second).Build()).Build()
    check_grads(square, (jnp.array([1 + 2j, 3 - 1j]),), 2, eps=1e-2)


@pytest.mark.parametrize("mix", [slope, lambda f: jax.jit(jax.jacfwd(f)), jax.hessian])
def test_an_op_that_lacks_a_second_order_is_told_what_to_add(mix):
    wanted = r"multiply: .* forward mode .* SetGradOp, .* to \[Grad\(Grad\(.Out.\)\)\]"
    with pytest.raises(UnimplementedError, match=wanted):
        mix(lambda x: zoo.multiply(x, x))(floats(2))
    with pytest.raises(UnimplementedError, match=r"reverse: .* no grad op"):
        mix(zoo.reverse)(floats(2))


@pytest.mark.parametrize(
    ("reads", "makes", "wanted"),
    [
        (Grad(Grad("Y")), Grad("X"), r"add \[Grad\(Grad\(.Out.\)\)\] to the outputs of second"),
        (
            Grad(Grad("X")),
            Grad(Grad("Out")),
            r"add \[Grad\(Grad\(.Y.\)\)\] to the inputs of second",
        ),
    ],
)
def test_a_second_order_that_lacks_a_slot_is_an_error_and_not_a_zero(reads, makes, wanted):
    second = make_op(lambda gg: gg, [reads], [makes], name="second")
    grad = declare(lambda x, g: (g, g), ["X", Grad("Out")], [Grad("X"), Grad("Y")])
    add = declare(lambda x, y: x + y, ["X", "Y"]).SetGradOp(grad.SetGradOp(second).Build()).Build()
    with pytest.raises(UnimplementedError, match=wanted):
        slope(partial(add, floats(2)))(floats(2))


def test_a_large_call_is_not_probed_element_by_element():
    with pytest.raises(UnimplementedError, match=r"c_cube_grad_grad a grad op .* limit is 16384"):
        slope(jax.grad(total(zoo.c_cube)))(floats(20000))


def test_reverse_mode_saves_and_runs_only_what_the_grad_op_needs(capsys):
    print_saved_residuals(lambda x: zoo.exp(x + 1), floats(5))
    assert len(capsys.readouterr().out.splitlines()) == 1
    with opsdk.profile() as profile:
        jax.grad(total(derived_cube))(floats(5))
    assert {it.name: it.calls for it in profile.totals()} == {"cube": 1, "cube_grad": 1}


def test_a_grad_op_sees_the_examples_that_its_op_was_given():
    grad = make_op(lambda g: g / np.linalg.norm(g), [Grad("Out")], [Grad("X")])
    clipped = declare(elementwise("out = x;")).SetGradOp(grad).Build()
    weights = jnp.array([[3.0, 4], [0, 2]])
    gradient = jax.grad(lambda x: (jax.vmap(clipped)(x) * weights).sum())(weights)
    assert_close(gradient, np.float32([[0.6, 0.8], [0, 1]]))
