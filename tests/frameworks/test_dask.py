import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize

from frameworks import zoo
from opsdk import ops
from support import run_python, values

NOTEBOOK = """
import os
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import opsdk


def unary(kernel, *attrs):
    builder = opsdk.build_op("cell").Inputs(["X"]).Outputs(["Out"]).Attrs(attrs)
    return builder.SetKernelFn(kernel).Build()


if __name__ == "__main__":
    Path("step.h").write_text("#define STEP 5")
    Path("add.c").write_text('''
        #include <opsdk/kernel.h>
        #include "step.h"
        OPSDK_KERNEL(add) {
          const opsdk_tensor *x = call->inputs[0].tensors, *out = call->outputs[0].tensors;
          for (int64_t i = 0; i < opsdk_numel(x); ++i)
            ((double *)out->data)[i] = ((double *)x->data)[i] + STEP;
          return OPSDK_OK;
        }
    ''')
    os.environ["OPSDK_CACHE_DIR"] = "cache-of-the-client"
    x = da.arange(4.0, chunks=1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    environment = {"OPSDK_CACHE_DIR": "cache-of-the-workers"}
    with (
        LocalCluster(n_workers=2, env=environment, local_directory=".", **options) as cluster,
        Client(cluster),
    ):
        scale = unary(opsdk.elementwise("out = k * x;"), "k: float")
        print(da.map_blocks(scale, x, k=2).compute())
        for offset in 10, 20:
            print(x.map_blocks(unary(lambda x: np.add(x, offset))).compute())
        print(x.map_blocks(unary(opsdk.c_source("add.c", "add"))).compute())
        print(x.map_blocks(opsdk.ops.less_than, 2).compute())
"""


@pytest.mark.once
def test_a_scripts_ops_run_on_workers_that_start_with_empty_caches(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    done = run_python(tmp_path / "notebook.py", cwd=tmp_path, OPSDK_CACHE_DIR="unused")
    assert done.stdout.splitlines() == [
        "[0. 2. 4. 6.]",
        "[10. 11. 12. 13.]",
        "[20. 21. 22. 23.]",
        "[5. 6. 7. 8.]",
        "[ True  True False False]",
    ]
    assert len(list((tmp_path / "cache-of-the-workers").rglob("*.so"))) >= 2


def test_map_blocks_infers_the_dtype_and_runs_on_threads():
    x = da.from_array(np.arange(6, dtype=np.float32), chunks=2)
    mapped = da.map_blocks(ops.less_than, da.map_blocks(zoo.c_cube, x, k=0.5), x)
    assert mapped.dtype == bool
    assert values(mapped.compute(scheduler="threads")) == [False, True, False, False, False, False]


def test_a_token_follows_the_definition():
    double, triple = zoo.times(2), zoo.times(3)
    before = tokenize(double, ensure_deterministic=True)
    double(np.ones(1))
    assert tokenize(double, ensure_deterministic=True) == before != tokenize(triple)
