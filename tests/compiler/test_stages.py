"""Each stage of the compiler, alone."""

import re

import pytest

from compiler.harness import derived, interface_of, traced
from opsdk.compiler import c_types, indices
from opsdk.compiler.c_types import BOOL, DOUBLE, FLOAT, INDEX, INT, SIZE, UINT
from opsdk.compiler.emit import emit
from opsdk.compiler.graph import Graph, both, either, given, negation, walk
from opsdk.compiler.macros import Preprocessor
from opsdk.compiler.parse import parse
from opsdk.compiler.plain import with_checked_indices
from opsdk.compiler.schedule import Buffer, Nest, Schedule, Store
from opsdk.compiler.source import InexpressibleError, tokens

pytestmark = pytest.mark.once

EACH = "for (int i = 0; i < n; ++i)"


def nodes(program):
    return walk(output.value for output in program.outputs.values())


def test_tokens_join_to_give_the_text_back():
    text = 'x[i] = 1.5e-3f /* ] */ + f("a\\"b"); // c\n'
    assert "".join(tokens(text)) == text
    assert {"1.5e-3f", "/* ] */", '"a\\"b"', "// c"} <= set(tokens(text))


def test_macros_expand_and_keep_their_lines():
    text = "#define TWICE(v) (v + \\\n v)\n#define r r + 1\nTWICE(f(1,\n 2))\nr"
    lines = Preprocessor()("body", text).replace(" ", "").split("\n")
    assert lines == ["", "", "", "(f(1,2)+f(1,2))", "", "r+1"]


def test_macros_paste_and_take_any_number_of_arguments():
    text = "#define CALL(f, ...) f ## f(__VA_ARGS__)\nCALL( ab, 1, (2, 3))"
    assert "".join(Preprocessor()("body", text).split()) == "abab(1,(2,3))"


def test_syntax_prints_as_c():
    assert "r = s * (s + 1);" in str(parse("r=SCALED(s+1);", "#define SCALED(v) s*(v)"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", (1, INT)),
        ("010", (8, INT)),
        ("0xffffffff", (2**32 - 1, UINT)),
        ("4294967295", (2**32 - 1, INDEX)),
        ("1ull", (1, SIZE)),
        ("0x1e", (30, INT)),
        ("0x1p-1f", (0.5, FLOAT)),
        ("1e1", (10, DOUBLE)),
        ("'\\n'", (10, INT)),
    ],
)
def test_a_constant_has_the_type_that_c_gives_it(text, expected):
    assert c_types.literal(text) == expected


def test_equal_values_are_one_node():
    graph = Graph()
    x = graph.node("parameter", DOUBLE, detail="x")
    assert x * x + 1 is x * x + 1
    assert x * 1 is x
    assert x + 0.0 is not x + -0.0


def test_conditions_simplify():
    graph = Graph()
    p, q = (graph.node("parameter", BOOL, detail=name) for name in "pq")
    assert both(p, q, negation(p)) is graph.false
    assert either(both(p, q), both(p, negation(q))) is p
    assert given(p, both(q, p)) is q


def test_indices_are_proved_to_be_in_range_and_apart_only_if_they_are():
    graph = Graph()
    n, m = (graph.node("size", INDEX, detail=name) for name in "nm")
    i, j = graph.axes([n, m])
    assert indices.is_within(n - 1 - i, n)
    assert indices.is_within(j * n + i, m * n)
    assert not indices.is_within(i + 1, n)
    assert indices.are_apart(i * 2, i * 2 + 1, [i])
    assert indices.are_apart(i, i + n, [i])
    assert not indices.are_apart(i, i + 1, [i])
    assert indices.determined([j * n + i], [i, j]) == {i, j}
    assert indices.determined([j + i], [i, j]) == set()


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("r += x[i];", ["sum"]),
        ("if (x[i] > 0) r = r - x[i];", ["sum"]),
        ("r = fmax(r, x[i]);", ["max"]),
        ("if (x[i] < r) r = x[i];", ["min"]),
        ("r = x[i];", []),
        ("r = r * x[i] + 1;", ["scan"]),
    ],
)
def test_a_loop_becomes_the_simplest_thing_that_it_is(step, expected):
    found = [it for it in nodes(traced(f"{EACH} {step}")) if it.op in ("fold", "scan")]
    assert [it.detail.kind if it.op == "fold" else it.op for it in found] == expected


def test_a_double_local_stays_double_in_both_directions():
    body = f"double total = 0; {EACH} total += x[i]; r = exp(total);"
    program = traced(body, dtype=FLOAT)
    for each in program, derived(program, interface_of(body, FLOAT))[0]:
        assert {it.dtype for it in nodes(each) if it.op in ("fold", "exp")} == {DOUBLE}


def test_only_an_index_that_may_be_outside_is_checked():
    assert traced(f"{EACH} out[i] = x[n - 1 - i];").checks == []
    assert [check.line.number for check in traced(f"{EACH}\nout[i] = x[ids[i]];").checks] == [2]


def test_a_program_prints_each_operation():
    listing = r"(%\d+): float64 = input s\n(%\d+): float64 = sin \1\nr\[\] = \2"
    assert re.fullmatch(listing, str(traced("r = sin(s);")))


def test_sums_that_do_not_need_each_other_share_a_loop():
    def loops(body):
        axes, value = traced(body).outputs["r"]
        steps = Schedule([Store(Buffer(DOUBLE, axes, "r"), value)])
        return sum(isinstance(step, Nest) and bool(step.axes) for step in steps)

    assert loops(f"acc_t t = 0; {EACH} t += x[i]; {EACH} r += y[i]; r *= t;") == 1
    assert loops(f"acc_t t = 0; {EACH} t += x[i]; {EACH} r += sin(y[i] * t);") == 2


def test_emitted_c_names_the_authors_lines_and_avoids_their_names():
    code = emit(traced("r = s;\n\nr = sin(r);"), taken=["v1"]).statements
    assert '#line 3 "<body>"' in code
    assert " v1 " not in code


def test_plain_c_has_its_indices_checked_and_its_lines_kept():
    text = with_checked_indices("body", "acc_t t[2];\nt[0] = x[\ni] + p[1];", {"x": ["n"]})
    assert (text.count("OPSDK_AT"), text.count("\n")) == (2, 2)


@pytest.mark.parametrize(
    "statement",
    [
        "r = r * s + 1; if (r > K) return;",
        "r = r > K ? sin(r) : s;",
        "if (r > K || s > K) r = sin(r + s);",
        f"{EACH} r = r * x[i] + K;",
        "out[K] = sin(x[K]);",
    ],
)
def test_a_gradient_grows_in_step_with_its_body(statement):
    def size(count):
        body = "".join(statement.replace("K", str(k)) for k in range(count))
        return max(it.id for it in nodes(derived(traced(body), interface_of(body))[0]))

    assert size(150) < 7 * size(30)


@pytest.mark.parametrize(
    ("body", "preamble"),
    [
        *((body, "") for body in ["}", "{", "} void f() {", "/*", "#if 1\n#endif", "break;"]),
        *((f"r = {it};", "") for it in ["'ab'", "'\\e'", "0x1p99999", "1.0L", "&s", "x", "s[0]"]),
        *((body, "") for body in ["n = 1;", "x[0] = 1;", "static int k;", "goto end; end:;"]),
        ("r = g;", "extern const double g;"),
        ("r = f();", "int f { return 1; }"),
        ("r = f(1);", "int f(k) int k; { return k; }"),
        ("r = f(1);", "int f(int k) { return f(k); }"),
        pytest.param("r = " + "1" * 5000 + ";", "", id="digits"),
        pytest.param("r = " + "- " * 3000 + "s;", "", id="signs"),
        pytest.param("if (s) r = 1; else " * 1500 + ";", "", id="branches"),
        pytest.param(
            "r = A0;", "".join(f"#define A{k} A{k + 1} A{k + 1}\n" for k in range(40)), id="macros"
        ),
    ],
)
def test_what_the_graph_cannot_express_is_refused_and_raises_nothing_else(body, preamble):
    with pytest.raises(InexpressibleError):
        traced(body, preamble)
