"""Whole bodies and their gradients give what their C gives, or else are refused."""

import pytest

from compiler import authors_bodies, random_bodies
from decomposition import judge

pytestmark = pytest.mark.once

NOT_AFFINE = {
    *("top 1", "bubble sort", "gated cell", "segment max"),
    *("substitution", "tridiagonal", "time warping"),
}
SIZED_BY_A_LOOP = {"max pool", "blocks", "remainder loop"}

RECURRENCES = {
    "reset": "acc_t h = s; EACH(i, n) out[i] = h = ids[i] % 2 ? x[i] : h + x[i];",
    "fill forward": "acc_t h = NAN; EACH(i, n) { if (x[i] > 0) h = x[i]; if (h == h) r += h; }",
    "nested": "acc_t h = s; EACH(j, m) EACH(i, n) mat[j][i] = h = a[j][i] * h + x[i];",
    "rotation": """
        acc_t p = 1, q = 0;
        EACH(i, n) { acc_t t = p * x[i] - q * y[i]; q = p * y[i] + q * x[i]; out[i] = p = t; }""",
    "sum of multiples": "r = s; EACH(j, m) { acc_t t = 0; EACH(i, n) t += a[j][i] * r; r = t; }",
    "toggle": "bool on = false; EACH(i, n) { if (x[i] > 0) on = !on; out[i] = on ? y[i] : 0; }",
    "short hash": "short k = 1; EACH(i, n) out[i] = s * (k = k * 251 + ids[i]);",
    "argmax": """
        acc_t top = 0; int at = 0;
        EACH(i, n) if (i == 0 || x[i] > top) { top = x[i]; at = i; }
        r = top + at;""",
    "max that takes NaN": "acc_t t = s; EACH(i, n) out[i] = t = t > x[i] ? t : x[i];",
    "segmented min": "acc_t t = s; EACH(i, n) out[i] = t = ids[i] ? (x[i] < t ? x[i] : t) : y[i];",
    "backwards to a label": "for (int i = label; i >= 0; --i) out[i] = r = r * x[i] + y[i];",
    "ragged": "EACH(j, n) for (int i = 0; i < ids[j]; ++i) out[j] += x[i];",
    "tie with a row": "r = s; EACH(i, n) r = fmax(r, x[i]);",
    "strides": "for (int i = n - 1; i > 0; i -= 3) out[i - 1] = x[i] * y[(n - 1 - i) / 3];",
}


def not_right(bodies, **options):
    found = judge.verdicts(bodies, authors_bodies.PREAMBLE, **options)
    return {name: verdict for name, verdict in found.items() if verdict != "right"}


@pytest.mark.parametrize(
    ("by", "orders"),
    [
        (judge.by_numpy, 1),
        pytest.param(judge.by_autograd, 1, marks=pytest.mark.slow),
    ],
)
def test_what_authors_write_is_right_unless_its_recurrence_is_not_affine(by, orders):
    found = not_right(authors_bodies.BODIES | RECURRENCES, by=by, orders=orders)
    assert {name: it for name, it in found.items() if "is not affine" not in it} == {}
    assert found.keys() == NOT_AFFINE


@pytest.mark.slow
def test_one_program_serves_every_size():
    options = {"by": judge.by_symbols, "orders": 0, "shapes": [(5, 2)]}
    found = not_right(authors_bodies.BODIES | RECURRENCES, **options)
    assert {name: it for name, it in found.items() if it.startswith("wrong")} == {}
    assert found.keys() == NOT_AFFINE | SIZED_BY_A_LOOP


@pytest.mark.parametrize(
    ("by", "seeds"), [(judge.by_strict, range(20)), (judge.by_autograd, range(30, 45))]
)
def test_a_random_body_is_never_wrong(by, seeds):
    bodies = {seed: random_bodies.random_body(seed) for seed in seeds}
    found = judge.verdicts(bodies, random_bodies.PREAMBLE, by=by)
    assert {bodies[seed]: it for seed, it in found.items() if it.startswith("wrong")} == {}
    assert list(found.values()).count("right") >= 0.4 * len(bodies)
