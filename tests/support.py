"""What many tests need."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import opsdk
from opsdk.call.op import outputs_of
from opsdk.runtime.flat import Flat

ROOT = Path(__file__).parents[1]


def declare(kernel=None, inputs=("X",), outputs=("Out",), attrs=(), name="op"):
    """A builder, to go on with."""
    builder = opsdk.build_op(name).Inputs(inputs).Outputs(outputs).Attrs(attrs)
    return builder if kernel is None else builder.SetKernelFn(kernel)


def make_op(*args, **kwargs):
    return declare(*args, **kwargs).Build()


def values(result):
    """Any result as nested lists."""
    if isinstance(result, list | tuple | opsdk.TensorArray):
        return [values(each) for each in result]
    if isinstance(result, opsdk.Tensor):
        result = result.numpy()
    return None if result is None else result.tolist()


def gradients(op, inputs, outputs, output_grads, attrs=()):
    """What the grad op gives for a call, by the index of the input."""
    wiring = op.declaration.gradient
    arguments = wiring.gather(*map(Flat.of, (inputs, outputs, output_grads)))
    grads = op.grad_op(*arguments.nested(), *wiring.gather_attrs(attrs))
    return dict(zip(wiring.wrt, values(outputs_of(op.grad_op, grads).nested()), strict=True))


def assert_same_bits(actual, expected):
    """One dtype, one shape and the same bits, but for the payloads of NaNs."""
    actual = actual.numpy() if isinstance(actual, opsdk.Tensor) else actual
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)

    def canonical(array):
        flat = array.flatten()
        if flat.dtype.kind == "c":
            flat = flat.view(flat.real.dtype)
        with np.errstate(invalid="ignore"):
            is_nan = flat != flat
        if is_nan.any():
            flat[is_nan] = np.nan
        return flat.view(f"u{flat.itemsize}")

    np.testing.assert_array_equal(canonical(actual), canonical(expected))


@contextmanager
def op_warnings():
    """Gives a list, which after the block has the text of each OpWarning."""
    texts = []
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        yield texts
    texts += [str(each.message) for each in seen if each.category is opsdk.errors.OpWarning]


def missing(tool):
    """End a test that lacks an optional tool. It skips for a user, but CI must have every tool."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"this test needs {tool}, which is not installed")


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(program)


def require_nvcc():
    """CI does not install it, as it is far too large."""
    if not shutil.which("nvcc"):
        pytest.skip("this test needs nvcc, which is not installed")


def require_runtime(compiler, *flags):
    """A compiler may be installed without the libraries of its sanitizers or of OpenMP."""
    require(compiler)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.c").write_text("int main(void) { return 0; }")
        if _process([compiler, *flags, "empty.c"], False, folder, {}).returncode:
            missing(f"the runtime for `{compiler} {' '.join(flags)}`")


def _process(command, check, cwd, environment):
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run(*command, cwd=None, **environment):
    """What a command prints. It must succeed."""
    return _process(command, True, cwd, environment).stdout


def run_python(*arguments, check=True, cwd=None, **environment):
    """Run a new interpreter on a piece of code, or else on command-line arguments."""
    if len(arguments) == 1 and isinstance(arguments[0], str):
        arguments = "-c", textwrap.dedent(arguments[0])
    return _process([sys.executable, *arguments], check, cwd, environment)
