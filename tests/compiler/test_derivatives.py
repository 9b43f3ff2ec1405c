"""The derivative of each function, and gradients where finite differences cannot judge."""

import math

import pytest

from compiler.harness import derived, faults, gradients, interface_of, traced
from opsdk.compiler.source import InexpressibleError

pytestmark = pytest.mark.once

UNARY = """acos asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor j0 j1
    log log10 log1p log2 logb nearbyint rint round sigmoid sin sinh sqrt tan tanh trunc y0 y1"""
BINARY = "atan2 copysign fdim fmax fmin fmod hypot pow remainder"


def test_each_function_has_its_first_and_second_derivative():
    calls = [f"{name}(u)" for name in UNARY.split()]
    calls += [f"{name}({pair})" for name in BINARY.split() for pair in ("u, v", "3 + v, u")]
    calls += ["acosh(1 + u)", "fma(u, v, u)", "jn(2, u)", "yn(2, 1 + u)", "nextafter(u, v)"]
    calls += ["ldexp(u, 3)", "scalbn(u, -2)", "scalbln(u, 2)", "abs(v)", "pow(v, 3)", "pow(2, v)"]
    calls += ["modf(7 * u, &whole) + whole", "frexp(7 * u, &power)"]
    calls += ["remquo(9 * u, v, &power); f *= power % 8 + 9", "isless(u, v) ? u : u * u"]
    start = "acc_t u = 0.5 + s / 4, v = x[0], whole = 0; int power;"
    bodies = [f"if (n) {{ {start} acc_t f = {call}; r = f * v; }}" for call in calls]
    bodies = [it.replace("&whole) + whole; r = f", "&whole); r = (f + whole)") for it in bodies]
    assert faults(bodies, orders=2) == {}


@pytest.mark.parametrize("name", ["lgamma", "tgamma"])
def test_a_function_with_no_closed_form_is_refused_unless_its_gradient_is_stopped(name):
    body = f"r = s;\nr *= {name}(s);"
    with pytest.raises(InexpressibleError, match=f"{name} .* stop_gradient") as raised:
        derived(traced(body), interface_of(body))
    assert raised.value.line.number == 2
    body = f"r = s * stop_gradient({name}(s));"
    assert name in str(derived(traced(body), interface_of(body))[0])


def test_a_branch_that_is_not_taken_adds_no_nan():
    bodies = [
        "r = s > 0 ? sqrt(s) : s;",
        "acc_t root = sqrt(s); r = s; if (s > 0) r = root;",
        "r = s; if (s < 0) return; r = log(s) * sqrt(s);",
        "r = fmax(sqrt(s), s);",
        "r = s; for (int i = 0; i < n; ++i) if (x[i] > 9) r += sqrt(s) * x[i];",
        "r = s; for (int i = 0; i < n; ++i) { if (x[i] < 9) break; r = sqrt(r); }",
        "r = sqrt(s); for (int i = 0; i < n; ++i) r = i ? r * x[i] : s;",
        "out[0] = sqrt(s); out[0] = s;",
        "r = s; for (int j = 0; j < m; ++j) r += w[j] * sqrt(s);",
        "r = s; for (int j = 0; j < m; ++j) col[j] = w[j] * s / m;",
        "r = s; acc_t root = sqrt(s); for (int j = 0; j < m; ++j) r = r * root + w[j];",
    ]
    found = gradients(bodies, n=2, m=0, s=[-1])
    assert {body: it["s"] for body, it in zip(bodies, found, strict=True) if it["s"] != [1]} == {}


def test_ties_share_the_gradient_of_a_max_equally():
    steps = ["r = fmax(r, x[i]);", "if (x[i] > r) r = x[i];", "if (r <= x[i]) r = x[i];"]
    steps += ["r = r > x[i] ? r : x[i];", "r = x[i] > r ? x[i] : r;"]
    starts = [("-INFINITY", 0), ("x[0]", 0), ("x[0]", 1)]
    bodies = [
        f"r = {first}; for (int i = {start}; i < n; ++i) {step}"
        for first, start in starts
        for step in steps
    ]
    for body, found in zip(bodies, gradients(bodies, n=5, m=1, x=[2, 1, 2, 2, 2]), strict=True):
        assert found["x"] == pytest.approx([0.25, 0, 0.25, 0.25, 0.25]), body


def test_gradients_are_finite_at_the_edges():
    cases = {
        "r = sigmoid(s - 800) + sigmoid(s + 800);": 0,
        "r = pow(s, 0) + pow(s, 1) + pow(s, 2.5);": 1,
        "r = pow(0, s + 1);": 0,
        "r = hypot(s, s) + fabs(s);": 0,
        "r = asinh(s * 1e200 + 1e200);": 1,
        "r = s + stop_gradient(rint(s) - s);": 1,
        "r = exp(s - INFINITY) + atan2(s, -1);": -1,
    }
    found = [it["s"][0] for it in gradients(cases, n=0, m=0, s=[0])]
    assert all(map(math.isclose, found, cases.values())), found
