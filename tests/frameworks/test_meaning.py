"""The rules for dtypes, labels and constant outputs hold alike in every framework."""

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pandas as pd
import pytest
import torch

import opsdk
from frameworks.test_every_framework import _autograd, _host  # noqa: F401
from opsdk import Grad, Vec, elementwise
from opsdk.errors import InvalidArgumentError, InvalidTypeError, OpWarning
from support import declare, make_op, op_warnings, values


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def with_extra(extra="Extra"):
    grad = make_op(lambda g: 2 * g, [Grad("Out")], [Grad("X")], name="op_grad")
    builder = declare(outputs=["Out", extra]).SetGradOp(grad)
    if extra == "Extra":
        return builder.SetKernelFn(lambda x: (2 * x, 3 * x))
    return builder.SetKernelFn(lambda x: (2 * x, [3 * x])).SetInferShapeFn(lambda x: [x, [x]])


def loss_of(op):
    return lambda x: sum(each.sum() for each in jax.tree.leaves(op(x)))


@pytest.mark.parametrize("extra", ["Extra", Vec("Extra")], ids=["plain", "vec"])
def test_an_output_whose_grad_is_never_read_warns_once_when_tracked(autograd, extra):
    op, x = with_extra(extra).Build(), autograd.tensor([1])
    with op_warnings() as untracked:
        op(x), op(x), jax.jit(op)(jnp.ones(1))
    with op_warnings() as seen:
        assert [values(autograd.grad(loss_of(op), x)) for _ in range(2)] == [[[2]]] * 2
    assert (untracked, len(seen)) == ([], 1)
    assert seen[0].startswith(f"op: the grad op does not read {Grad(extra)}")
    assert "SetNonDifferentiable" in seen[0]


@pytest.mark.parametrize(
    "run",
    [
        lambda op: compiled(lambda x: op(x))(torch.ones(1, requires_grad=True)),
        lambda op: torch.func.grad(loss_of(op))(torch.ones(1)),
        lambda op: jax.grad(jax.jit(loss_of(op)))(jnp.ones(1)),
    ],
    ids=["compile", "func", "jit"],
)
def test_it_warns_under_compilers_and_transforms(run):
    with pytest.warns(OpWarning, match="does not read"):
        run(with_extra().Build())


def test_an_output_that_is_declared_constant_or_holds_integers_does_not_warn(autograd):
    counting = (
        declare(lambda x: (2 * x, np.int32(x)), outputs=["Out", "Count"])
        .SetInferDtypeFn(lambda x: [x, "int32"])
        .SetGradOp(with_extra().Build().grad_op)
    )
    with op_warnings() as seen:
        for builder in with_extra().SetNonDifferentiable(["Extra"]), counting:
            op = builder.Build()
            assert values(autograd.grad(lambda x, op=op: op(x)[0].sum(), autograd.tensor([1]))) == [
                [2]
            ]
    assert not seen


def test_a_declared_constant_needs_no_grad_op(autograd):
    op = declare(lambda x: np.round(x)).SetNonDifferentiable(["Out"]).Build()
    assert values(autograd.grad(lambda x: (x * op(x)).sum(), autograd.tensor([2.25]))) == [[2]]


def test_a_declaration_that_contradicts_the_grad_op_is_refused():
    with pytest.raises(InvalidArgumentError, match=r'op_grad reads Grad\("Out"\)'):
        with_extra().SetNonDifferentiable(["Out"]).Build()
    with pytest.raises(InvalidArgumentError, match="not an output"):
        with_extra().SetNonDifferentiable(["X"]).Build()


def test_the_checkers_report_names_an_output_that_is_silently_constant():
    def report(builder):
        return str(opsdk.testing.check_op(builder.Build(), (np.ones(2),), devices=["cpu"]))

    assert "gradient through 'extra' in op: the grad op does not read" in report(with_extra())
    assert "extra" not in report(with_extra().SetNonDifferentiable(["Extra"]))


def multiply(kernel=None):
    grad = declare(
        elementwise("a_grad = out_grad * b; b_grad = out_grad * a;"),
        ["A", "B", Grad("Out")],
        [Grad("A"), Grad("B")],
    )
    builder = declare(kernel or elementwise("out = a * b;"), ["A", "B"])
    return builder.SetGradOp(grad.Build())


def test_lost_values_warn_and_promotion_keeps_them(host):
    a, b = host.share(opsdk.to_tensor([3], dtype="int16")), host.tensor([0.5])
    lossy, promoting = multiply().Build(), multiply().PromoteInputs().Build()
    with op_warnings() as seen:
        assert [values([lossy(a, b), promoting(a, b)]) for _ in range(3)] == [[[1], [1.5]]] * 3
    assert len(seen) == 1


@pytest.mark.parametrize("kernel", [None, lambda a, b: a * b], ids=["c", "python"])
def test_compilers_promote(kernel):
    op = multiply(kernel).PromoteInputs().Build()
    a, b = np.int16([3]), np.float32([0.5])
    assert values(compiled(lambda a, b: op(a, b) + 1)(torch.tensor(a), torch.tensor(b))) == [2.5]
    assert values([jax.jit(op)(a, b), jax.jit(op)(a, 0.5)]) == [[1.5]] * 2


def test_a_gradient_passes_through_promotion(autograd):
    op = multiply().PromoteInputs().Build()
    grads = autograd.grad(lambda x: op(np.int16([3]), x).sum(), autograd.tensor([0.5]))
    assert values(grads) == [[3]]


def test_a_real_input_that_is_promoted_to_complex_gets_a_real_gradient():
    grad = declare(lambda b, g: np.conj(b) * g, ["B", Grad("Out")], [Grad("A")]).PromoteInputs()
    op = declare(lambda a, b: a * b, ["A", "B"]).PromoteInputs().SetGradOp(grad.Build()).Build()
    a = torch.ones(1, requires_grad=True)
    op(a, torch.tensor([2 + 3j])).real.sum().backward()
    assert values(a.grad) == [2]


def test_compilers_warn_of_lost_values():
    for a, b in (np.int32([1]), 0.5), (np.float16([0]), 2049):
        for compiler, tensor in (jax.jit, jnp.array), (compiled, torch.tensor):
            with op_warnings() as seen:
                op = multiply().Build()
                compiler(lambda a, op=op, b=b: op(a, b))(tensor(a))
            assert len(seen) == 1


def test_torch_compile_warns_of_a_number_that_it_has_made_a_symbol():
    op, x = multiply().Build(), torch.ones(1, dtype=torch.bfloat16)
    function = compiled(lambda x, n: op(x, n))
    function(x, 3)
    with pytest.warns(OpWarning, match="257 for 'b' becomes 256"):
        function(x, 257)


def seeded(kernel=None, grad_declares=False):
    grad = declare(
        elementwise("x_grad = seed % 256 * out_grad;"), ["X", "Seed", Grad("Out")], [Grad("X")]
    )
    grad = grad.SetInputDtypes({"Seed": "int64"} if grad_declares else {}).Build()
    builder = declare(kernel or elementwise("out = seed % 256 * x;"), ["X", "Seed"])
    return builder.SetInputDtypes({"Seed": "int64"}).SetGradOp(grad).Build()


def test_a_declared_dtype_is_given_to_a_number_and_demanded_of_a_tensor(host):
    op, x = seeded(), host.tensor([1])
    assert [values(op(x, seed)) for seed in (3, 3, 2**24 + 1, [5])] == [[3], [3], [1], [5]]
    with pytest.raises(InvalidTypeError, match="'seed' must be int64, received float32"):
        op(x, x)


@pytest.mark.parametrize("grad_declares", [False, True])
def test_the_grad_op_gets_a_number_in_its_declared_dtype(autograd, grad_declares):
    op = seeded(grad_declares=grad_declares)
    assert values(autograd.grad(lambda x: op(x, 2**24 + 3).sum(), autograd.tensor([1]))) == [[3]]


@pytest.mark.parametrize("kernel", [None, lambda x, seed: (seed % 256 * x).astype(x.dtype)])
def test_a_traced_number_takes_the_declared_dtype(kernel):
    op = seeded(kernel)
    jitted, function = jax.jit(op), compiled(lambda x, seed: op(x, seed))
    for seed in 3, 2049, 4100:
        assert values(jitted(jnp.ones(1, jnp.float16), seed)) == [seed % 256]
        assert values(function(torch.ones(1, dtype=torch.float16), seed)) == [seed % 256]
    with pytest.raises(InvalidTypeError, match="must be int64"):
        jitted(jnp.ones(1), 0.5)


def test_jaxs_int32_stands_for_int64_only_while_it_has_no_other():
    op = seeded()
    assert values(op(jnp.ones(1), jnp.array([257]))) == [1]
    with jax.enable_x64(), pytest.raises(InvalidTypeError, match="received int32"):
        op(jnp.ones(1), jnp.array([257], jnp.int32))


def test_integers_that_jax_would_wrap_warn_and_a_python_number_is_spared():
    op = seeded()
    with op_warnings() as seen:
        assert values([op(jnp.ones(1), 2**40 + 3), op(jnp.ones(1), np.array([3]))]) == [[3], [3]]
    assert not seen
    with pytest.warns(OpWarning, match="JAX converts the input 'seed' to int32"):
        op(jnp.ones(1), np.array([2**40]))


def test_labels_are_checked_beside_a_tracked_tensor():
    op = make_op(lambda a, b, c: a + b + c, ["A", "B", "C"])
    a, b = pd.Series([1.0, 2], ["p", "q"]), pd.Series([1.0, 2], ["q", "p"])
    for c in torch.ones(2, requires_grad=True), jnp.ones(2), paddle.ones([2]):
        with pytest.raises(InvalidArgumentError, match="different labels"):
            op(a, b, c)
