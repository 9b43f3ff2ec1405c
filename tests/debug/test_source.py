"""Seeing a kernel's C, and finding the author's own line from a crash."""

import runpy
import sys

import numpy as np
import pytest

import opsdk
from opsdk.cli import main
from opsdk.errors import NotFoundError, SanitizerError
from support import make_op, require, run

pytestmark = pytest.mark.once

LAYERS = '''
import opsdk

def op(name, kernel):
    return opsdk.build_op(name).Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel)

PREAMBLE = """
static double peek(double at) {
  return *(volatile double *)(intptr_t)at;
}"""
element = op("element", opsdk.elementwise("""
    out = 1;
    out += peek(x);""", preamble=PREAMBLE)).Build()
body = op("body", opsdk.c_kernel("""
    *out = 1;

    if (*x) abort();""")).Build()
row = op("row", opsdk.rowwise("(n)->()", """
    out = 1;
    out += *(volatile double *)(intptr_t)x[0];""")).Build()
total = op("total", opsdk.rowwise("(n)->()", """
    for (int i = 0; i < n; ++i)
      out += sin(x[i]);""")).DeriveGrad().Build()
'''


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / 'é "a\\b" %s*' / "layers.py"
    path.parent.mkdir()
    path.write_text(LAYERS)
    return path


def test_the_source_is_plain_c_with_the_authors_text_in_it():
    source = opsdk.generated_source(make_op(opsdk.elementwise("out = 41 + x;")), np.int16([1]))
    assert "out = 41 + x;" in source
    assert "int16_t" in source
    assert "#line" not in source
    with pytest.raises(NotFoundError, match="not one that opsdk compiles"):
        opsdk.generated_source(make_op(np.negative), 1.0)


def test_show_prints_a_derived_kernel_of_any_order(layers, capsys):
    op, x = runpy.run_path(str(layers))["total"].grad_op, np.ones(3)
    command = ["show", str(layers), "--op", "total", "--dtype", "float64", "--grad"]
    assert main(command) == 0
    assert opsdk.generated_source(op, x, 1.0) in capsys.readouterr().out
    assert main([*command, "--grad"]) == 0
    assert opsdk.generated_source(op.grad_op, x, 1.0, x) in capsys.readouterr().out
    assert main(["show", str(layers), "--op", "row", "--grad"]) == 1
    assert "row has no grad op" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "line"), [("element", 9), ("body", 17), ("row", 20)])
def test_a_crash_report_has_the_authors_line(layers, name, line):
    require("addr2line")
    op = runpy.run_path(str(layers))[name]
    with opsdk.sanitize(), pytest.raises(SanitizerError) as caught:
        op([8.0])
    assert f"\nat {layers}:{line}\n" in str(caught.value)


def test_a_stack_that_cannot_be_walked_is_still_reported():
    op = make_op(opsdk.c_kernel("*out = ((double (*)(void))(intptr_t)*x)();"))
    with opsdk.sanitize(), pytest.raises(SanitizerError, match="SIGSEGV at the address 0x8"):
        op(8.0)


@pytest.mark.parametrize(("name", "debug", "line"), [("element", 0, 9), ("total", 1, 23)])
def test_a_debugger_stops_at_the_authors_line(layers, name, debug, line):
    require("gdb")
    code = f"import runpy; runpy.run_path({str(layers)!r})[{name!r}]([8.0])"
    steps = "set breakpoint pending on", "break layers.py:23" if debug else "echo", "run", "bt 1"
    options = [f"--eval-command={step}" for step in steps]
    command = "gdb", "-nx", "-batch", *options, "--args", sys.executable, "-c", code
    assert f"{layers}:{line}\n" in run(*command, OPSDK_DEBUG=debug, DEBUGINFOD_URLS="")
