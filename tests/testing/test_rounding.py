"""What the checker puts down to rounding, in values and in gradients, and what it does not."""

import numpy as np
import pytest

import opsdk
from gallery.kernels import findings, kinds
from opsdk import Grad
from opsdk.errors import enforce
from opsdk.testing import check_op
from support import declare

pytestmark = pytest.mark.once

floating = opsdk.dispatch_floating_types


def op_of(kernel, reference, backward=None, inputs=("X",), dispatch=floating, reduces=False):
    builder = declare(dispatch(kernel), inputs).SetReferenceFn(reference)
    if reduces:
        builder.SetInferShapeFn(lambda *shapes: ())
    if backward:
        grads = [Grad(each) for each in inputs]
        builder.SetGradOp(declare(dispatch(backward), [*inputs, Grad("Out")], grads).Build())
    return builder.Build()


def wide(x):
    return x.astype(np.float64)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def running_total(x):
    return np.cumsum(x.ravel()).reshape(x.shape)


def layer_norm(x, squares=lambda x, mean: (x - mean) ** 2):
    enforce(x.ndim and x.size, "it needs a row")
    mean = x.mean(-1, keepdims=True)
    return (x - mean) / np.sqrt(np.abs(squares(x, mean).mean(-1, keepdims=True)) + 1e-5)


INACCURATE = {
    "log(1 + x)": (lambda x: np.log(1 + x), np.log1p, "float32"),
    "exp(x) - 1": (lambda x: np.exp(x) - 1, np.expm1, "float64"),
    "a float in a double": (lambda x: wide(sigmoid(x.astype("f4"))), sigmoid, "float64"),
    "halves away from zero": (lambda x: np.trunc(x + np.copysign(0.5, x)), np.rint, "float32"),
    "less exact when long": (lambda x: x * (1 + x.size * 2e-9), np.copy, "float32"),
    "a sum kept in halves": (running_total, lambda x: running_total(wide(x)), "float16"),
    "one pass": (lambda x: layer_norm(x, lambda x, m: x * x - m * m), layer_norm, "float32"),
}
SOUND = {
    "better than its reference": (np.expm1, lambda x: np.exp(x) - 1),
    "a reference that overflows": (lambda x: np.logaddexp(0, x), lambda x: np.log(1 + np.exp(x))),
    "a reference with a hole": (
        lambda x: np.where(x == 0, 1, np.sin(x) / x),
        lambda x: np.sin(x) / x,
    ),
    "a long sum": (running_total, lambda x: running_total(wide(x))),
    "a steep slope": (lambda x: np.sin(1000 * x), lambda x: np.sin(1000 * wide(x))),
    "a jump nearby": (lambda x: np.rint(x * (1 / 0.3)), lambda x: np.rint(x / 0.3)),
    "a large mean": (layer_norm, lambda x: layer_norm(wide(x))),
}


@pytest.mark.parametrize("name", INACCURATE)
def test_digits_that_the_dtype_could_keep_must_be_kept(name):
    kernel, reference, dtype = INACCURATE[name]
    assert kinds(op_of(kernel, reference, dispatch=opsdk.dispatch_types(dtype))) == {"mismatch"}


@pytest.mark.parametrize("name", SOUND)
def test_a_kernel_as_accurate_as_its_dtype_allows_passes(name):
    assert check_op(op_of(*SOUND[name])).ok


def test_a_jump_exactly_at_an_argument_is_no_rounding():
    op = op_of(lambda x: np.floor(x + 0.5), np.rint)
    assert kinds(op, args=(np.float32([0.5, 2.5]),)) == {"mismatch"}


def test_an_ill_conditioned_system_may_be_solved_in_another_way():
    def examples(rng, dtype):
        hilbert = 1 / (1 + np.add.outer(np.arange(5), np.arange(5)))
        yield (hilbert.astype(dtype), rng.standard_normal(5).astype(dtype)), {}

    builder = declare(floating(lambda a, b: np.linalg.inv(a) @ b), ["A", "B"])
    builder.SetInferShapeFn(lambda a, b: b).SetExamplesFn(examples)
    assert check_op(builder.Build(), reference=np.linalg.solve).ok


def test_an_overflow_beyond_the_root_of_the_range_is_a_note():
    report = check_op(op_of(lambda x: np.sqrt(x * x), np.abs), dtypes="float32")
    assert {note.kind for note in report.notes} == {"range"}
    assert "squares are beyond the dtype's range" in str(report)


@pytest.mark.parametrize("has_reference", [True, False])
@pytest.mark.parametrize(
    ("factor", "expected"), [(2, set()), (1, {"gradient"}), (-2, {"gradient"})]
)
def test_the_gradient_of_a_mean_is_judged_by_its_own_size(has_reference, factor, expected):
    def loss(x):
        return np.mean(x * x)

    def backward(x, out_grad):
        return factor * out_grad * x / x.size

    single = opsdk.dispatch_types("float32")
    op = op_of(loss, loss if has_reference else None, backward, dispatch=single, reduces=True)
    assert kinds(op, cases=["70x1031"]) == expected


WRONG_GRADIENTS = {
    "NaN far out": (sigmoid, lambda x, g: g * np.exp(-x) / (1 + np.exp(-x)) ** 2, False),
    "NaN at zero": (lambda x: x**3, lambda x, g: 3 * g * x**3 / x, False),
    "NaN in a product": (np.prod, lambda x, g: g * x.prod() / x, True),
    "a bound ignored": (lambda x: np.minimum(x, 5000), lambda x, g: g + 0, False),
    "ties counted twice": (lambda x: x.max(), lambda x, g: g * (x == x.max()), True),
}


@pytest.mark.parametrize("name", WRONG_GRADIENTS)
def test_a_gradient_is_judged_at_special_and_large_values(name):
    forward, backward, reduces = WRONG_GRADIENTS[name]
    op = op_of(forward, None, backward, reduces=reduces)
    assert [it.kind for it in findings(op, dtypes="float32")] == ["gradient"]


def test_a_nan_at_the_edge_of_the_domain_is_no_fault():
    def backward(x, y, g):
        return g * y * x ** (y - 1), g * x**y * np.log(x)

    assert check_op(op_of(lambda x, y: x**y, np.power, backward, ["X", "Y"])).ok


def test_ties_may_share_a_gradient_or_give_it_to_one():
    def shared(x, g):
        return g * (x == x.max()) / x.dtype.type(np.sum(x == x.max()))

    def median(x):
        enforce(x.size, "it needs an element")
        return np.sort(x, None)[x.size // 2]

    def to_one(x, g):
        return g * (np.arange(x.size) == np.argsort(x, None)[x.size // 2]).reshape(x.shape)

    assert check_op(op_of(lambda x: x.max(), None, shared, reduces=True)).ok
    assert check_op(op_of(median, None, to_one, reduces=True)).ok
