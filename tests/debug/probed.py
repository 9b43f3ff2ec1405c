"""What the tests of the probes share."""

import numpy as np
import pytest

import opsdk
from opsdk.debug.evidence import gathering
from opsdk.errors import SanitizerError
from support import make_op

X = np.linspace(-1, 2, 18, dtype=np.float32)
EACH = "for (int64_t i = 0; i < x_numel; ++i)"
COPY = f"{EACH} out[i] = x[i];"


def in_c(body, preamble="", **options):
    return make_op(opsdk.c_kernel(body, preamble=preamble), **options)


def fault(op, *args):
    with pytest.raises(SanitizerError) as caught, opsdk.sanitize():
        op(*args)
    return caught.value


def evidence_of(op, *calls):
    """Each call is a tuple of arguments, and must have no fault."""
    with gathering() as evidence, opsdk.sanitize():
        for args in calls:
            op(*args)
    return evidence


def in_file(path, statements, preamble=""):
    """An op from a source file, whose statements start on line 8 and have x, out and n."""
    path.write_text(f"""#include <opsdk/kernel.h>
#include <stdlib.h>
{preamble}
OPSDK_KERNEL(kernel) {{
  const float *x = (const float *)call->inputs[0].tensors->data;
  float *out = (float *)call->outputs[0].tensors->data;
  int64_t n = opsdk_numel(call->inputs[0].tensors);
  {statements}
  return OPSDK_OK;
}}""")
    return make_op(opsdk.c_source(path, "kernel"))
