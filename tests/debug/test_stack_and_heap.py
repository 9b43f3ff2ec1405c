"""A kernel's use of its stack, its statics and malloc."""

import numpy as np
import pytest

import opsdk
from debug.probed import EACH, X, evidence_of, fault, in_c, in_file
from opsdk.debug.evidence import gathering
from support import make_op

pytestmark = pytest.mark.once

THROUGH = f"{EACH} p[i] = x[i]; {EACH} out[i] = p[i];"
BLOCK = "data_t *p = malloc(x_numel * sizeof *p);"


@pytest.mark.parametrize(
    ("first", "faulty", "kind", "words"),
    [
        ("data_t t[16], *p = t;", THROUGH, "out_of_bounds", "element 16 of the local 't', past"),
        (
            "data_t t[18], *q = t, *p = q - 1;",
            THROUGH,
            "out_of_bounds",
            "element -1 of the local 't', bef",
        ),
        ("data_t t[2][9];", f"{EACH} out[i] = t[0][i] = x[i];", "out_of_bounds", "subscript 9"),
        ("data_t t[x_numel - 1], *p = t;", THROUGH, "out_of_bounds", "17 of an array on the stack"),
        ("char t[70];", "memcpy(t, x, 4 * x_numel); *out = *t;", "out_of_bounds", "byte 70 of"),
        ("static data_t t[7]; data_t *p = t;", THROUGH, "out_of_bounds", "static array 't'"),
        ("data_t *p; { data_t t[18]; p = t; }", THROUGH, "use_after_free", "its scope ended"),
        ("data_t *p = malloc(x_numel);", THROUGH, "out_of_bounds", "(it spans 18 bytes)"),
        (f"{BLOCK} free(p);", THROUGH, "use_after_free", "after it was freed"),
        (f"{BLOCK} data_t *q = realloc(p, 999);", THROUGH, "use_after_free", "after it was freed"),
        (f"{BLOCK} {THROUGH} free(p);", "free(p);", "use_after_free", "freed a block twice"),
        ("data_t *p = OPSDK_SCRATCH(data_t, 9);", "free(p);", "crash", "malloc did not return"),
        ("", f"{BLOCK} {THROUGH}", "leak", "leaks a block of 72 bytes"),
        ("double s;", f"{EACH} out[i] = s += x[i];", "uninitialised", "'s' before setting it"),
        ("data_t m;", f"{EACH} out[i] = m = x[i] > m ? x[i] : m;", "uninitialised", "'m'"),
        ("int t[4];", f"{EACH} out[i] = ++t[i % 4];", "uninitialised", "on the stack"),
        (BLOCK, f"{EACH} out[i] = p[i] += x[i]; free(p);", "uninitialised", "from malloc"),
        (BLOCK, "*p = 1; memcpy(out, p, 4 * x_numel); free(p);", "uninitialised", "from malloc"),
        ("", f"{EACH} out[i] += x[i];", "unwritten_output", "never set"),
        ("", f"{EACH} out[i] = x[i - 1];", "out_of_bounds", "element -1 of the input 'x'"),
        ("", f"{EACH} out[i + 1] = x[i];", "out_of_bounds", "element 18 of the output 'out'"),
        ("", f"char t[x_numel << 22]; {EACH} out[i] = t[i] = i;", "crash", "overflowed the stack"),
    ],
)
def test_a_fault_of_memory_is_named_with_its_line(compiler, first, faulty, kind, words):
    error = fault(in_c(f"{first}\n{faulty}"), X)
    assert error.kind == kind
    assert words in str(error)
    assert "line 2 of the body" in str(error)


def test_memory_that_is_used_rightly_has_no_finding(compiler):
    preamble = """
        struct padded { char c; double d; };
        inline int one(void) { return 1; }
        static int order(const void *a, const void *b) { return *(int *)a - *(int *)b; }"""
    body = f"""
        int64_t index[x_ndim + 1], count = 0;
        int exponent, found, *none = malloc(8), *zeros = calloc(2, 4);
        struct padded a, b;
        a.c = one(), b = a, index[x_ndim] = none[0] = none[1] = -1;
        {EACH} if (x[i] > 1) found = i, ++count;
        frexp(x[0], &exponent), qsort(none, 2, 4, order);
        static __thread int *kept;
        kept = realloc(kept, 4 * x_numel);
        {EACH} out[i] = (count ? found : 0) + exponent + b.c + *none + *zeros + index[x_ndim];
        free(none), free(zeros), free(strdup("its own"));"""
    evidence = evidence_of(in_c(body, preamble), (X,), (X[:3],))
    assert (evidence.notes, evidence.unchecked) == ([], [])


def test_a_failing_call_keeps_its_error_and_its_leak_is_a_note():
    op = in_c(f'{BLOCK} char t[64] = ""; OPSDK_CHECK(*x > 0, "%s", t); {THROUGH} free(p);')
    with gathering() as evidence, opsdk.sanitize():
        with pytest.raises(ValueError, match="op: "):
            op(X)
        op(-X)
    assert [kind for kind, _ in evidence.notes] == ["leak"]


def test_a_block_that_each_call_replaces_is_a_leak():
    op = in_c(f"static __thread data_t *p; p = malloc(4 * x_numel); {THROUGH}")
    evidence_of(op, (X,))
    assert fault(op, X).kind == "leak"


def test_a_lock_that_a_fault_left_held_is_given_back():
    body = f"""
        static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&mutex);
        data_t t[4], *p = t; {THROUGH}
        pthread_mutex_unlock(&mutex);"""
    op = in_c(body, "#include <pthread.h>")
    assert fault(op, X).kind == "out_of_bounds"
    assert not evidence_of(op, (X[:4],)).notes


@pytest.mark.parametrize("array", ["data_t p[x_numel + 1];", "data_t *p = alloca(4 * x_numel);"])
def test_an_array_on_the_stack_may_not_grow_with_the_input(compiler, array):
    op = in_c(f"{array} {THROUGH}")
    assert not evidence_of(op, (X,)).notes
    assert fault(op, np.ones(1000, np.float32)).kind == "stack"


@pytest.mark.parametrize(
    ("array", "notes"),
    [
        ("OPSDK_CHECK(x_numel <= 1 << 12); data_t p[x_numel];", ["stack"]),
        ("int side = 64; data_t tile[side][side], *p = *tile;", []),
    ],
)
def test_an_array_that_a_constant_bounds_is_no_fault(array, notes):
    calls = [(np.ones(size, np.float32),) for size in (5, 1024, 4096)]
    assert [kind for kind, _ in evidence_of(in_c(f"{array} {THROUGH}"), *calls).notes] == notes


def test_a_row_kernel_may_have_an_array_as_long_as_its_row():
    body = """
        data_t t[n];
        for (int i = 0; i < n; ++i) t[i] = 2 * x[i];
        for (int i = 0; i < n; ++i) out[i] = t[i];"""
    op = make_op(opsdk.rowwise("(n)->(n)", body))
    evidence = evidence_of(op, (X,), (np.ones(100_000, np.float32),))
    assert (evidence.notes, evidence.unchecked) == ([], [])


def test_a_recursion_that_only_the_probes_make_too_deep_is_not_blamed():
    preamble = """
        static int count(int n) {
          volatile char a[1], b[1], c[1], d[1], *all[] = {a, b, c, d};
          *all[n % 4] = 1;
          return n ? count(n - 1) + *all[n % 4] : 0;
        }"""
    ((_, why),) = evidence_of(in_c(f"{EACH} out[i] = count(50000);", preamble), (X[:1],)).unchecked
    assert "too much of the stack" in why


def test_an_elementwise_kernel_is_probed_too():
    op = make_op(opsdk.elementwise("data_t slope;\nif (x > 0) slope = 2;\nout = slope * x;"))
    assert fault(op, X).kind == "uninitialised"


@pytest.mark.parametrize(
    ("statements", "kind"),
    [
        ("std::vector<float> t(n - 1);\nstd::copy(x, x + n, t.begin());", "out_of_bounds"),
        (
            "std::vector<float> t(n); float *p = t.data(); t.resize(99);\n*out = *p;",
            "use_after_free",
        ),
        ("\nfloat *t = new float[n](); std::copy(t, t + n, out);", "leak"),
    ],
)
def test_cpp_is_blamed_at_the_authors_line(compiler, tmp_path, statements, kind):
    error = fault(in_file(tmp_path / "op.cc", statements, "#include <vector>"), X)
    assert error.kind == kind
    assert f"\nat {tmp_path}/op.cc:9\n" in str(error)


def test_cpp_that_is_right_has_no_finding(compiler, tmp_path):
    statements = """
        static const std::vector<float> table(9, 1);
        std::ostringstream text;
        text << std::string(99, 'a') + "b" << n;
        try { char t[64] = ""; throw std::runtime_error(text.str() + t); } catch (...) {}
        std::vector<float> t(x, x + n);
        for (int i = 0; i < n; ++i) out[i] = t[i] * table[i % 9];"""
    op = in_file(tmp_path / "op.cc", statements, "#include <sstream>\n#include <vector>")
    evidence = evidence_of(op, (X,), (X,))
    assert (evidence.notes, evidence.unchecked, evidence.unreached()) == ([], [], [])


@pytest.mark.slow
def test_a_paddle_source_is_probed(tmp_path):
    (source := tmp_path / "total.cc").write_text("""#include "paddle/extension.h"
        std::vector<paddle::Tensor> Total(const paddle::Tensor &x, bool starts) {
          float total;
          if (starts) total = 0;
          for (int i = 0; i < x.numel(); ++i) total += x.data<float>()[i];
          return {paddle::full({1}, total)};
        }
        PD_BUILD_OP(total).Inputs({"X"}).Outputs({"Out"}).Attrs({"starts: bool"})
            .SetKernelFn(PD_KERNEL(Total));""")
    op = opsdk.load("total", [source]).total
    assert not evidence_of(op, (X, True)).unchecked
    error = fault(op, X, False)
    assert error.kind == "uninitialised"
    assert f"'total' before setting it, at {source}:" in str(error)
