"""Building sources: options, errors and the cache."""

import subprocess
import warnings

import numpy as np
import pytest

import opsdk
from opsdk import errors
from opsdk.native.build.recipe import INCLUDE_DIR
from opsdk.native.paddle.diagnostics import explained
from support import ROOT, require, run_python, values

pytestmark = pytest.mark.once

HEAD = """
    #include "paddle/extension.h"
    using Tensors = std::vector<paddle::Tensor>;
    #define DEFINE(BUILD, name, in, out) \\
      BUILD(name).Inputs({in}).Outputs({out}).SetKernelFn(PD_KERNEL(Kernel))
"""
IDENTITY = "static Tensors Kernel(const paddle::Tensor& x) { return {x}; }"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def test_the_example_runs(device):
    ops = opsdk.load("example", ROOT / "docs/examples/paddle_relu.cc")
    out = ops.custom_relu(opsdk.to_tensor([-1.0, 2.0], device))
    assert values([out, ops.custom_relu.grad_op(out, [5.0, 7.0])]) == [[0, 2], [0, 7]]


def test_paddles_arguments_reach_the_build(write, tmp_path, habits, capsys):
    require("cc")
    write("headers/extra.h", 'extern "C" int linked(), in_c(); int missing();')
    write("headers/paddle/extension.h", "#error Paddle's own header was found first")
    library = write("libs/linked.c", "int linked() { return 20; }")
    subprocess.run(["cc", "-shared", "-o", library.with_name("liblinked.so"), library], check=True)
    source = """
        #include "paddle/include/experimental/ext_all.h"
        #include "extra.h"
        #define PD_BUILD_STATIC_OP(name) PD_BUILD_OP(name)
        Tensors Kernel(const paddle::Tensor& x) {
          int unused;
          return {paddle::full({}, x.is_gpu() ? missing() : FLAG + linked() + in_c())};
        }
        DEFINE(PD_BUILD_STATIC_OP, floating, "X", "Out");
        DEFINE(PD_BUILD_GRAD_OP, floating, "Elsewhere", paddle::Grad("X"));
    """
    files = [write("a b;.cc", HEAD + source), write("in.c", "int in_c() { return 3; }"), "op.cu"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ops = opsdk.load(
            name="mine",
            sources=files,
            extra_cxx_cflags=["-DFLAG=100", "-O0", "-std=c++14", "-Wall", "-Werror", "-ffast-math"],
            extra_cuda_cflags=["--use_fast_math"],
            extra_ldflags=["-llinked"],
            extra_include_paths=[tmp_path / "headers"],
            extra_library_paths=[tmp_path / "libs"],
            build_directory=tmp_path / "build",
            verbose=True,
        )
    cuda, mode, gradient = (str(each.message) for each in caught)
    assert cuda.endswith("op.cu")
    assert mode.startswith("-ffast-math is left out")
    assert "'Elsewhere' of floating_grad names nothing" in gradient
    assert ops.__file__ in capsys.readouterr().err
    assert ops.floating.grad_op is None
    # Each library has its own op of this name.
    assert values([ops.floating(np.ones(1)), habits.floating(np.ones(1))]) == [123, [2]]


def test_a_warm_load_starts_no_process_even_with_undefined_functions(habits, sources):
    code = f"""
        import sys, opsdk
        started = []
        sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
        ops = opsdk.load("habits", [{str(sources / "habits.cc")!r}], ["-O0"])
        print(ops.floating([2.0]), started)
    """
    assert run_python(code).stdout == "[4.] []\n"


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("", errors.NotFoundError, "define no op"),
        (
            f'{IDENTITY} DEFINE(PD_BUILD_OP, f, "X", "Y").SetInplaceMap({{{{"Z", "Y"}}}});',
            ValueError,
            "f: SetInplaceMap maps 'Z'",
        ),
        (
            "extern int table[]; int gpu(); int Read() { return table[gpu()]; }",
            errors.CompileError,
            "undefined .*table",
        ),
    ],
)
def test_a_faulty_source_is_refused(write, source, kind, message):
    with pytest.raises(kind, match=f"(?s)^cannot load 'bad': .*{message}"):
        opsdk.load("bad", [write("bad.cc", HEAD + source)], ["-O0"])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_missing_api_is_named(write, monkeypatch, compiler):
    require(compiler)
    monkeypatch.setenv("CXX", compiler)
    source = """
        void Use(const paddle::Tensor& x) {
          x.to_dense();
          paddle::cholesky(x);
          phi::SparseCooTensor* sparse;
          PD_VISIT_KERNEL(1);
        }
        PD_REGISTER_PLUGIN_KERNEL(add, cpu) {}
    """
    lacks = (
        "opsdk's paddle/extension.h lacks PD_REGISTER_PLUGIN_KERNEL, PD_VISIT_KERNEL, "
        "paddle::Tensor::to_dense, paddle::cholesky, phi::SparseCooTensor. "
    )
    with pytest.raises(errors.CompileError, match=lacks):
        opsdk.load("bad", [write("bad.cc", HEAD + source)])
    with pytest.raises(errors.CompileError, match=r"lacks paddle/phi/core/selected_rows\.h"):
        opsdk.load("bad", [write("bad.cc", '#include "paddle/phi/core/selected_rows.h"')])


def test_an_ordinary_compile_error_is_not_blamed_on_the_header():
    message = "a.cc:1:1: error: 'vectr' is not a member of 'std'"
    assert explained(message) == message


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (("x", []), ValueError, "at least one"),
        (("x", ["absent.cc"]), errors.NotFoundError, "absent.cc"),
        (("x", [__file__]), ValueError, "must end in"),
        (("x", 3), TypeError, "received 3"),
        (("x", [__file__], [3]), TypeError, "flags must be"),
        ((["a.cc"], []), TypeError, "name must be a string"),
    ],
)
def test_bad_arguments_are_refused(arguments, kind, message):
    with pytest.raises(kind, match=message):
        opsdk.load(*arguments)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_header_gives_no_warnings_of_its_own(sources, compiler):
    require(compiler)
    flags = ["-std=c++17", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{INCLUDE_DIR}"]
    done = subprocess.run([compiler, *flags, sources / "maths.cc"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
