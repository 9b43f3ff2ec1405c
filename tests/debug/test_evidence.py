"""Coverage, and saying what the probes could not check."""

import pickle

import numpy as np
import pytest

import opsdk
from debug.probed import COPY, X, evidence_of, fault, in_c, in_file
from opsdk.debug.evidence import Evidence, probing
from opsdk.debug.probes import run
from support import assert_same_bits, make_op, op_warnings

pytestmark = pytest.mark.once

BRANCHES = """
    OPSDK_CHECK(x_numel > 0);
    data_t t[3] = {1, 2, 3};
    for (int64_t i = 0; i < x_numel; ++i) {
      if (x[i] > 100) {
        out[i] = t[i % 3];
        continue;
      }
      out[i] = x[i] < -50 ? 3 * x[i] : x[i] + 1;
      out[i] += x[i] > 40 ? 7 : x[i];
    }"""


def unreached(evidence):
    return [text for _, text in evidence.unreached()]


def test_lines_and_branches_stay_unreached_until_some_call_reaches_them(compiler):
    op = in_c(BRANCHES)
    total = pickle.loads(pickle.dumps(evidence_of(op, (X,))))
    assert unreached(total) == [
        "the line `out[i] = t[i % 3];`",
        "the line `continue;`",
        "the branch `3 * x[i]`",
        "one side of `out[i] += x[i] > 40 ? 7 : x[i]`",
    ]
    total.update(evidence_of(op, (np.float64([200, 50]),)))
    assert unreached(total) == ["the branch `3 * x[i]`"]
    total.update(evidence_of(op, (np.float32([-60]),)))
    assert total.unreached() == Evidence().unreached() == []


def test_an_unreached_line_is_named_by_its_place_in_the_python_file():
    kernel = opsdk.elementwise("""
        out = x;
        if (x > 1000)
          out = sqrt(x);""")
    ((place, _),) = evidence_of(make_op(kernel), (X,)).unreached()
    file, line = place.rsplit(":", 1)
    with open(file, encoding="utf-8") as lines:
        assert "out = sqrt(x);" in lines.readlines()[int(line) - 1]


def test_a_row_kernel_is_covered_as_it_was_written(compiler):
    body = "for (int i = 0; i < n; ++i) out[i] = x[i] > 9 ? x[i] * x[0] : x[i];"
    evidence = evidence_of(make_op(opsdk.rowwise("(n)->(n)", body)), (X,))
    assert unreached(evidence) == ["the branch `x[i] * x[0]`"]


def test_the_other_kernels_of_a_file_do_not_count_as_unreached(tmp_path):
    other = "OPSDK_KERNEL(other) { return call->input_count > 1; }"
    op = in_file(tmp_path / "op.c", "while (n--) out[n] = x[n];", other)
    evidence = evidence_of(op, (X,))
    assert evidence.reached
    assert evidence.unreached() == []


def test_without_probes_only_the_guard_pages_watch():
    op = in_c(f"{COPY} *(volatile char *)malloc(1) = 0;")
    with probing(False):
        assert evidence_of(op, (X,)) == Evidence()
    assert fault(op, X).kind == "leak"


def test_a_missing_compiler_is_said_and_the_call_still_runs(monkeypatch):
    op = in_c(f"{COPY} /* built, and then without a compiler */")
    op(X)
    monkeypatch.setenv("CC", "no-such-compiler")
    unchecked = dict(evidence_of(op, (X,)).unchecked)
    assert unchecked.keys() == {"races", "the stack, malloc and coverage"}
    assert "no-such-compiler" in unchecked["races"]
    with op_warnings() as texts, opsdk.sanitize():
        assert_same_bits(op(X), X)
    assert any("has not checked races" in text for text in texts)


def test_a_compiler_without_sanitizers_is_said(monkeypatch, tmp_path):
    (wrapper := tmp_path / "cc").write_text(
        '#!/bin/sh\ncase "$*" in *-fsanitize*) echo "error: no -fsanitize"; exit 1; esac\ncc "$@"'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    unchecked = evidence_of(in_c(COPY), (X,)).unchecked
    assert [why for _, why in unchecked] == 2 * [
        "the compiler cannot build it with probes (error: no -fsanitize)"
    ]


def test_a_source_that_was_edited_after_loading_is_not_probed(tmp_path):
    op = in_file(tmp_path / "op.c", "while (n--) out[n] = x[n];")
    op(X)
    in_file(tmp_path / "op.c", "abort();")
    assert {why for _, why in evidence_of(op, (X,)).unchecked} == {
        "its source has changed since it was loaded"
    }


def test_a_kernel_without_source_is_said():
    ((_, why),) = evidence_of(opsdk.ops.tile, (opsdk.to_tensor(X, "npu"), [2])).unchecked
    assert "without its source" in why


def test_a_long_call_is_probed_in_part_and_still_gives_its_result(monkeypatch):
    monkeypatch.setattr(run, "_MOST_SECONDS", 0)
    x = np.arange(100_000, dtype=np.float32)
    with op_warnings() as texts, opsdk.sanitize():
        assert_same_bits(in_c(COPY)(x), x)
    assert "late in a long call" in texts[0]
