"""Races between the iterations of a parallel loop, and between calls."""

import re

import numpy as np
import pytest

import opsdk
from debug.probed import COPY, EACH, X, evidence_of, fault, in_c, in_file
from opsdk.debug.evidence import gathering
from support import assert_same_bits, make_op

pytestmark = pytest.mark.once

PARALLEL = "OPSDK_PARALLEL_FOR(i, x_numel)"
THREADS = "#include <pthread.h>\n#include <stdatomic.h>"


def line_of(text):
    """Where this file has some text, as a report names it."""
    with open(__file__, encoding="utf-8") as lines:
        return f"{__file__}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def test_a_race_names_both_iterations_both_lines_and_the_element(compiler, device):
    kernel = opsdk.c_kernel("""
        OPSDK_PARALLEL_FOR(row, x_shape[0]) {
          data_t above = row == 2 ? out[4] : 0;
          for (int k = 0; k < 3; ++k) out[3 * row + k] = above + x[k];
        }""")
    op = make_op(kernel)
    for _ in range(2):
        error = fault(op, opsdk.to_tensor(X.reshape(6, 3), device))
        assert (error.kind, error.slot, error.element) == ("race", "out", 4)
        assert "race for out[1, 1]" in str(error)
        assert f"iteration 1 wrote it at {line_of('= above +')}" in str(error)
        assert f"iteration 2 read it at {line_of('data_t above')}" in str(error)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"data_t total = 0; {PARALLEL} total += x[i]; {EACH} out[i] = total;", "variable 'total'"),
        (f"int j; {COPY} {PARALLEL} for (j = 0; j < x_numel; ++j) out[i] += x[j];", "variable 'j'"),
        (f"{COPY} {PARALLEL} out[i / 2] += 0 * x[i];", "out[0]"),
        (f"{COPY} {PARALLEL} out[i] = out[x_numel - 1 - i];", "iteration 1 read it"),
        (
            f"{COPY} {PARALLEL} i ? ({{ OPSDK_ATOMIC_ADD(out, 0, 1); }}) : (void)(*out = 0);",
            "out[0]",
        ),
        (f"{COPY} {PARALLEL} OPSDK_ATOMIC_ADD(out, 0, *out);", "atomically wrote"),
        (f"{COPY} {PARALLEL} OPSDK_PARALLEL_FOR(j, 2) out[i] += x[j];", "out[0]"),
        (f"{PARALLEL} memcpy(out, x + i, sizeof *x);", "out[0]"),
        (f"char *t = OPSDK_SCRATCH(char, 2); {COPY} {PARALLEL} t[1] = i;", "byte 1 of an alloc"),
        (f"int *t = malloc(8); {COPY} {PARALLEL} t[1] = i; *out = t[1]; free(t);", "from malloc"),
        (f"{COPY} double s; OPSDK_PARALLEL_SUM(s, i, 300, ++*out);", "out[0]"),
    ],
)
def test_two_iterations_are_enough(compiler, body, words):
    error = fault(in_c(body), X[:2])
    assert error.kind == "race"
    assert words in str(error)


def test_a_race_that_the_data_causes_is_found_wherever_it_lies():
    op = in_c(f"{COPY} {PARALLEL} out[(int)x[i]] = i;")
    index = np.arange(100_000, dtype=np.float32)
    assert not evidence_of(op, (index,)).notes
    index[77_777] = 77_776
    assert re.findall(r"iteration (\d+)", str(fault(op, index))) == ["77776", "77777"]


def test_loops_that_share_rightly_have_no_finding(compiler):
    body = f"""
        double sum, locked = 0, spun = 0;
        OPSDK_PARALLEL_SUM(sum, i, 3000, x[i % x_numel]);
        static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        atomic_flag flag = ATOMIC_FLAG_INIT;
        atomic_int count = 0;
        char *bytes = OPSDK_SCRATCH(char, x_numel);
        {PARALLEL} out[i] = bytes[i] = 0;
        {PARALLEL} {{
          static __thread float own[2], *kept;
          float local[2] = {{x[i]}}, *block = malloc(sizeof local);
          if (!kept) kept = malloc(sizeof local);
          *kept = own[i % 2] = *(float *)memcpy(block, local, sizeof local);
          free(block);
          OPSDK_ATOMIC_ADD(out, i / 2, *kept + bytes[0]);
          ++count;
          pthread_mutex_lock(&mutex), locked += 1, pthread_mutex_unlock(&mutex);
          while (atomic_flag_test_and_set(&flag));
          spun += 1, atomic_flag_clear(&flag);
        }}
        *out += sum + locked + spun + count;"""
    evidence = evidence_of(in_c(body, THREADS), (X,), (X,))
    assert (evidence.notes, evidence.unchecked) == ([], [])


def test_an_access_beside_a_lock_still_races():
    body = f"""
        static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        {COPY} {PARALLEL} pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex), *out += 1;"""
    assert fault(in_c(body, THREADS), X).kind == "race"


def test_writes_of_one_value_are_a_note():
    op = in_c(f"int any = 0; {PARALLEL} if (x[i] > 0) any = 1; {EACH} out[i] = any;")
    ((kind, text),) = evidence_of(op, (X,)).notes
    assert kind == "race"
    assert "write one value" in text


def test_a_race_can_be_accepted_by_its_line_or_skipped():
    racy = f"{COPY} {PARALLEL} *out = x[i];"
    assert not evidence_of(in_c(f"{racy} // opsdk: accept race"), (X,)).notes
    with gathering(skip=["race"]), opsdk.sanitize():
        assert_same_bits(in_c(racy)(X)[1:], X[1:])


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (f"static data_t t[99]; {EACH} t[i] = x[i]; {EACH} out[i] = t[i];", "static array 't'"),
        (f"static double s; s = 0; {EACH} s += x[i]; {EACH} out[i] = s;", "static variable 's'"),
        (
            f"static data_t *t; t = t ?: malloc(99); {EACH} t[i] = x[i]; {EACH} out[i] = t[i];",
            "malloc",
        ),
    ],
)
def test_static_memory_that_each_call_writes_is_a_race(compiler, kernel, words):
    op = in_c(kernel)
    for _ in range(2):
        error = fault(op, X[:1])
        assert error.kind == "race"
        assert words in str(error)


def test_an_elementwise_kernel_may_not_keep_state_either():
    op = make_op(opsdk.elementwise("static data_t last; out = x - last; last += x;"))
    assert "static variable 'last'" in str(fault(op, X))


def test_a_table_that_is_filled_once_is_a_note_until_it_is_filled_again(compiler):
    body = f"""
        static data_t table[4], filled_for;
        if (filled_for != x[0]) for (int k = 0; k < 4; ++k) table[k] = k * x[0];
        filled_for = x[0];
        {PARALLEL} out[i] = table[i % 4];"""
    op = in_c(body)
    assert [kind for kind, _ in evidence_of(op, (X,), (X[:5],)).notes] == ["race"]
    assert "static variable 'filled_for'" in str(fault(op, X + 5))


def test_a_table_that_pthread_once_fills_is_no_note():
    preamble = f"{THREADS}\nstatic float table[4];\nstatic void fill(void) {{ table[2] = 7; }}"
    body = (
        f"static pthread_once_t once; {PARALLEL} pthread_once(&once, fill), out[i] = table[i % 4];"
    )
    assert evidence_of(in_c(body, preamble), (X,)).notes == []


@pytest.mark.parametrize(
    "loop",
    [
        "call->parallel_for(n, 1 << 20, [](void *c, int64_t, int64_t) { ++*(int *)c; }, &count)",
        "call->for_each(call, [](void *c, void *const *, int64_t, uint64_t) { ++*(int *)c; },"
        " &count, 0, 1 << 20)",
    ],
)
def test_the_hosts_loops_are_checked_in_a_source_file(compiler, tmp_path, loop):
    error = fault(in_file(tmp_path / "loop.cc", f"int count = 0;\n{loop};"), X)
    assert error.kind == "race"
    assert f"iteration 1 read it at {tmp_path}/loop.cc:" in str(error).replace("wrote", "read")


def test_a_kernel_with_threads_of_its_own_is_not_checked_for_races():
    preamble = f"{THREADS}\nstatic void *work(void *p) {{ char t[9]; free(malloc(9)); return p; }}"
    body = f"pthread_t other; pthread_create(&other, 0, work, 0); pthread_join(other, 0); {COPY}"
    evidence = evidence_of(in_c(body, preamble), (X,))
    assert evidence.unchecked == [("races", "the kernel starts threads of its own")]
