import inspect

import numpy as np
import pytest

from opsdk import c_kernel, elementwise
from opsdk.errors import CompileError, UnavailableError
from support import make_op, values

pytestmark = pytest.mark.once

FAR_ABOVE = """\
    out[0] = 1;
    out[0] = far_above;
"""


def message_of(kernel):
    with pytest.raises(CompileError) as caught:
        make_op(kernel)([1.0])
    return str(caught.value)


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def test_an_error_points_at_the_authors_line(compiler):
    line = next_line()
    kernel = c_kernel("""
        out[0] = 1;
        out[0] = undeclared;
    """)
    message = message_of(kernel)
    assert f"{__file__}:{line + 2}: error:" in message
    assert "out[0] = undeclared;" in message
    assert "float64" in message


def test_an_error_is_found_in_a_constant_or_a_preamble():
    assert f"{__file__}:14: error:" in message_of(c_kernel(FAR_ABOVE))
    line = next_line()
    kernel = elementwise("out = x;", preamble="static int broken = ;")
    assert f"{__file__}:{line}: error:" in message_of(kernel)


def test_an_error_in_assembled_text_gives_the_line_within_it():
    message = message_of(c_kernel(f"out[0] = 1;\nout[0] = made_{6 * 7};"))
    assert "line 2 of the body: error:" in message
    assert "made_42;" in message


def test_a_missing_semicolon_is_the_authors_too(compiler):
    line = next_line()
    kernel = elementwise("out = x + 12345")
    assert f"{__file__}:{line}: error:" in message_of(kernel)


@pytest.mark.parametrize("preamble", ["", "double missing(double);"])
def test_an_unresolved_function_fails_the_build(preamble):
    assert "missing" in message_of(elementwise("out = missing(x);", preamble=preamble))


def test_text_from_a_windows_file_builds():
    kernel = c_kernel("\ufeffout[0] = 1; // é\r\n#define TWO \\\r\n 2\r\nout[0] += TWO; // {end}")
    assert values(make_op(kernel)([0])) == [3]


@pytest.mark.parametrize("variable", ["CC", "PATH"])
def test_a_missing_compiler_says_what_to_install(variable, monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "nothing"))
    with pytest.raises(UnavailableError, match="Install gcc or clang"):
        make_op(elementwise("out = x;"))([1])


def test_an_unknown_name_is_met_with_those_that_exist(compiler):
    assert "the op's slots and attrs are x, out." in message_of(elementwise("out = X;"))


def test_arithmetic_on_a_half_types_bits_points_to_the_macros(compiler):
    with pytest.raises(CompileError, match=r"Read a half type with OPSDK_LOAD\(x, i\)"):
        make_op(c_kernel("out[0] = 2 * x[0];"))(np.ones(1, np.float16))


def test_an_elementwise_statement_in_a_c_kernel_is_refused():
    with pytest.raises(ValueError, match="sets the pointer 'out', and never what it points to"):
        make_op(c_kernel("out = x; // out[i]"))
    for body in "*out = *x;", "out = out + 0; out[0] = x[0];", "if (out == 0) abort(); * out = *x;":
        assert values(make_op(c_kernel(body))([7])) == [7]


@pytest.mark.parametrize("kind", [c_kernel, elementwise])
@pytest.mark.parametrize("name", ["M_PI", "EOF", "NAN", "MINE"])
def test_an_attr_named_like_a_macro_is_told_to_change(kind, name, compiler):
    op = make_op(kind("(void)out;", preamble="#define MINE"), attrs=[f"{name}: float = 1"])
    with pytest.raises(CompileError, match=rf"^.*'{name}' is a macro; rename that slot or attr$"):
        op([1.0])


def test_a_macro_that_takes_arguments_leaves_its_name_free(compiler):
    op = make_op(elementwise("out = exp + round + I;"), ["Exp"], attrs=["round: int", "I: int"])
    assert values(op([1], 2, 3)) == [6]
    with pytest.raises(CompileError, match="'I' is a macro"):
        op([1j], 2, 3)
