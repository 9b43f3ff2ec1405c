"""gcc makes vector code of the usual layers, and their sliding indices stay right in it."""

import platform
import re

import numpy as np
import pytest

import opsdk
from compiler.harness import OPTIMISED, faults
from opsdk.native.build.compiler import _COMPILE_FLAGS
from opsdk.native.build.recipe import INCLUDE_DIR
from support import declare, require, run

pytestmark = pytest.mark.once

EACH = "for (int i = 0; i < n; ++i)"
TAPS = "for (int j = 0; j < m; ++j)"

LAYERS = {
    "ties": f"acc_t t = 0; {EACH} t = fmax(t, fabs(x[i])); {EACH} out[i] = x[i] / t;",
    "huber": f"{EACH} {{ acc_t d = fabs(x[i] - y[i]); out[i] = d < 1 ? d * d / 2 : d - 0.5f; }}",
    "clamp": f"{EACH} out[i] = fmin(fmax(x[i], -1), 1) * y[i];",
    "masked softmax": f"""
        acc_t top = -INFINITY, total = 0;
        {EACH} if (y[i] > 0) top = fmax(top, x[i]);
        {EACH} if (y[i] > 0) total += exp(x[i] - top);
        {EACH} out[i] = y[i] > 0 ? exp(x[i] - top) / total : 0;""",
    "functions": f"{EACH} out[i] = erf(x[i] * 0.7) + sin(x[i]) * pow(x[i], y[i]) + cosh(y[i]);",
    "taps": f"{EACH} for (int j = 0; j < 4; ++j) if (i >= j) out[i] += y[i] * x[i - j];",
}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names a processor")
@pytest.mark.parametrize("name", LAYERS)
def test_every_loop_over_a_whole_block_of_a_gradient_is_vectorised(name, tmp_path):
    require("gcc")
    op = declare(opsdk.rowwise("(n),(n)->(n)", LAYERS[name]), ["X", "Y"]).DeriveGrad().Build()
    source = opsdk.generated_source(op.grad_op, *np.ones((3, 8), np.float32))
    lines = [line for line in source.splitlines() if "#line" not in line]
    (tmp_path / "k.c").write_text("\n".join(lines))
    flags = *_COMPILE_FLAGS, "-march=x86-64-v3", f"-I{INCLUDE_DIR}", "-fopt-info-vec=report"
    run("gcc", *flags, "-S", "k.c", cwd=tmp_path)

    report = (tmp_path / "report").read_text()
    found = set(map(int, re.findall(r"k\.c:(\d+):.*loop vectorized", report)))
    loops = {n for n, line in enumerate(lines, 1) if re.search("WHOLE_BLOCKS|IF_CLEAR", line)}
    assert loops
    assert loops <= found


def test_an_index_that_slides_is_right_within_across_and_beyond_the_ends():
    bodies = [
        f"{EACH} {TAPS} if (i >= j) out[i] += w[j] * x[i - j];",
        f"{EACH} {TAPS} if (i + 40 * j < n) out[i + 40 * j] += w[j] * x[i];",
        f"{EACH} {TAPS} if (2 * i + j < n) out[i] += w[j] * x[2 * i + j];",
        f"{EACH} {TAPS} if (99 - i - j >= 0 && 99 - i - j < n) r += w[j] * x[99 - i - j] * y[i];",
        f"{EACH} out[i] = i < n / 2 ? -x[i + n / 2] : x[i - n / 2];",
        f"{EACH} if (i >= 70) out[i] = x[i - 70] * x[i - 69];",
        f"{EACH} if (i + label < n && i + label >= 0) out[i] = x[i + label] * y[i];",
        f"{TAPS} {EACH} if (j && i + 1 < n) mat[j][i] = a[j - 1][i + 1] * x[i];",
    ]
    assert faults(bodies, flags=OPTIMISED) == {}
