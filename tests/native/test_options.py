"""Flags, libraries, threads, and the sums that a c_kernel can make on them."""

import math
import pickle
import pydoc
from functools import partial

import numpy as np
import pytest

import opsdk
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.frameworks.identity import declaration_digest
from support import declare, make_op, run, run_python, values

pytestmark = pytest.mark.once

FORMS = [
    partial(opsdk.elementwise, "out = SCALE * triple(x);"),
    partial(opsdk.c_kernel, "*out = SCALE * triple(*x);"),
    partial(opsdk.rowwise, "()->()", "out = SCALE * triple(x);"),
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a library")
    (folder / "triple.c").write_text("double triple(double x) { return 3 * x; }")
    run("cc", "-shared", "-fPIC", "triple.c", "-o", "libtriple.so", cwd=folder)
    return folder / "libtriple.so"


@pytest.fixture
def threads():
    usual = opsdk.get_num_threads()
    yield opsdk.set_num_threads
    opsdk.set_num_threads(usual)


@pytest.mark.parametrize("form", FORMS)
def test_flags_and_libraries_reach_the_build_and_outlast_a_pickle(form, library):
    op = make_op(form(preamble="double triple(double);", flags="-DSCALE=2", libraries=library))
    assert pickle.loads(pickle.dumps(op))(5.0) == 30


def test_a_derived_kernel_is_built_with_its_primals_options():
    op = declare(opsdk.elementwise("out = x * x;", libraries="absent")).DeriveGrad().Build()
    with pytest.raises(opsdk.errors.CompileError, match="-labsent"):
        op.grad_op(1.0, 1.0)


@pytest.mark.parametrize("form", FORMS)
def test_options_tell_kernels_apart_and_bad_ones_are_refused(form):
    options = {}, {"flags": "-DA"}, {"flags": "-DB"}, {"libraries": "z"}
    assert len({declaration_digest(make_op(form(**each))) for each in options}) == len(options)
    for flags in "-ffast-math", "'open":
        with pytest.raises(InvalidArgumentError, match=flags):
            form(flags=flags)


def test_a_docstring_shows_in_help_and_outlasts_a_pickle_but_changes_no_digest():
    def build(doc):
        return opsdk.build_op("op", doc=doc).Inputs(["X"]).Outputs(["Out"]).Build()

    op = pickle.loads(pickle.dumps(build("Doubles x.\n\n    And no more.")))
    assert op.__doc__.endswith("-> out\n\nDoubles x.\n\nAnd no more.")
    assert "Doubles x." in pydoc.render_doc(op)
    assert declaration_digest(op) == declaration_digest(build(None))
    with pytest.raises(InvalidTypeError, match="doc must be a str"):
        build(3)


def test_the_thread_count_overrides_the_environment_and_reaches_the_pool():
    code = """
        import os, numpy as np, opsdk
        x, before = np.ones(1 << 20), len(os.listdir("/proc/self/task"))
        opsdk.set_num_threads(3)
        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"])
        op.SetKernelFn(opsdk.c_kernel("OPSDK_PARALLEL_FOR(i, x_numel) out[i] = 0;")).Build()(x)
        print(opsdk.get_num_threads(), len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(code, OPSDK_NUM_THREADS=1).stdout == "3 2\n"


@pytest.mark.parametrize("count", [0, -1, 1025, 2**70, 2.0, "2", True, None])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises((InvalidArgumentError, InvalidTypeError), match="set_num_threads"):
        opsdk.set_num_threads(count)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_a_parallel_sum_is_accurate_and_the_same_on_any_threads(dtype, threads, compiler):
    kernel = opsdk.c_kernel("OPSDK_PARALLEL_SUM(*out, i, x_numel, x[i]);")
    op = declare(kernel).SetInferShapeFn(lambda x: ()).Build()
    for size in 0, 1, 9, 256, 257, 64 * 256 + 1, 1_000_003:
        x, totals = np.random.default_rng(size).uniform(0, 1000, size).astype(dtype), set()
        for count in 1, 2, 7:
            threads(count)
            totals.add(op(x).item())
        (total,) = totals
        assert total == pytest.approx(math.fsum(x), rel=2**-23 if dtype == "float32" else 2**-51)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8"])
def test_atomic_adds_lose_nothing(dtype, threads):
    body = """
        memset(out, 0, out_numel * sizeof *out);
        OPSDK_PARALLEL_FOR(i, x_numel) OPSDK_ATOMIC_ADD(out, i % 3, OPSDK_LOAD(x, i));"""
    op = declare(opsdk.c_kernel(body)).SetInferShapeFn(lambda x: (3,)).Build()
    threads(4)
    assert values(op(np.array([1, -1] * 150_000 + [1, 2, 3], dtype))) == [1, 2, 3]
