"""Whole bodies are right against plain C and finite differences, or else refused."""

import pytest

from compiler import authors_bodies, random_bodies
from compiler.harness import OPTIMISED, differ_abreast, faults, traced, verdicts
from opsdk.compiler import graph
from opsdk.compiler.c_types import FLOAT
from opsdk.compiler.source import InexpressibleError

pytestmark = pytest.mark.once


def assert_random_bodies_are_right(seeds, **options):
    bodies = [random_bodies.random_body(seed) for seed in seeds]
    found = verdicts(bodies, random_bodies.PREAMBLE, **options)
    assert {body: it for body, it in found.items() if it.startswith("wrong")} == {}
    assert list(found.values()).count("right") >= 0.8 * len(bodies)


@pytest.mark.parametrize(
    ("seeds", "options"),
    [
        pytest.param(range(40), {}, id="first order"),
        pytest.param(range(40, 46), {"orders": 2}, id="second order"),
        pytest.param(range(50, 65), {"dtype": FLOAT, "orders": 0}, id="float32"),
        pytest.param(range(70, 74), {"flags": OPTIMISED}, id="vectorised"),
    ],
)
def test_a_random_body_is_never_wrong(seeds, options):
    assert_random_bodies_are_right(seeds, **options)


def test_rows_abreast_keep_their_own_bits():
    differ = differ_abreast(map(random_bodies.random_body, range(60)), random_bodies.PREAMBLE)
    assert len(differ) >= 10
    assert [body for body in differ if differ[body]] == []


def test_conditions_that_are_too_long_to_reason_about_stay_right(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_PARTS", 2)
    assert_random_bodies_are_right(range(80, 90))


def test_what_authors_write_is_right_to_the_second_order():
    assert faults(authors_bodies.BODIES.values(), authors_bodies.PREAMBLE, orders=2) == {}


@pytest.mark.parametrize("name", authors_bodies.REFUSED)
def test_a_refusal_has_a_line_and_a_way_round(name):
    with pytest.raises(InexpressibleError, match=r"; (write|name|keep) ") as raised:
        traced(authors_bodies.REFUSED[name], authors_bodies.PREAMBLE)
    assert raised.value.line.role == "body"


def test_the_corners_of_c_keep_their_meaning():
    bodies = [
        "switch (label) case 1: r = s;",
        "switch (label) { case 0: r = s; acc_t t = 2 * s; case 1: if (!label) r += t; }",
        "r = s * ('a' + '\\n' + '\\x41' + '\\377' + '\\'' + 010 + 0x1fu + 0x1p-2);",
        "uint8_t k = 250; for (int i = 0; i < n; ++i) k += 3; r = s * k;",
        "r = s * (-7 / 2 + -7 % 2 + (-1 < 1u) + (1 ? 1 : 2.0) / 2 + (~label >> 1));",
        "acc_t t = s; { acc_t t = 2; t *= s; r = t; } r += t;",
        "int i = 0; while (i < n) { if (x[i] > 1) break; r += x[i]; i += 2; } r *= i;",
        "int i = n; while (i > 0) --i; r = s + i;",
        # The inner loop has no longest length if the outer one is empty.
        "for (int i = 1; i < n; i += 2) for (int j = 0; j <= i; ++j) r = sin(r + x[j]);",
        # The size of the tape is itself the result of a loop.
        "int k = 0; for (int i = 0; i < n; ++i) k = x[i] > 0 ? k + 1 : k / 2;"
        "for (int i = 0; i < k; ++i) r = sin(r + x[i]);",
    ]
    assert faults(bodies) == {}


@pytest.mark.parametrize(
    "body",
    [
        "int k = 1; for (int i = 0; i < n; i += k++) r += x[i];",
        "for (int i = 0; (r += 1) && i < n; ++i) r += x[i];",
        "for (size_t i = n - 1; i < n; --i) r += x[i];",
        "int i = 0; while (i < n) { if (x[i] > 0) continue; ++i; }",
        "int i = 0, k = 1; while (i < n) { int k = 2; r += x[i]; i += k; }",
    ],
)
def test_a_loop_that_only_looks_counted_is_refused(body):
    with pytest.raises(InexpressibleError, match=r"not known .*; write"):
        traced(body)
