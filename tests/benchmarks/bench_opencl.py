"""The OpenCL backend, beside pyopencl's own arrays on the same device, and NumPy.

Data is already on the device. Output allocation and the final wait are timed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, race, readable, wanted

import opsdk

PLUGIN = Path(__file__).parents[2] / "plugins/opencl"
SELECT = "x > 0 ? x * y + 1 : 0.25f * x"

select = (
    opsdk.build_op("select")
    .Inputs(["X", "Y"])
    .Outputs(["Out"])
    .SetKernelFn(opsdk.elementwise(f"out = {SELECT};"))
    .Build()
)


def install(folder):
    """Put the plugin where only this process finds it, before opsdk looks."""
    source = shutil.copytree(PLUGIN, folder / "source", ignore=shutil.ignore_patterns("build"))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--prefix", folder]
    subprocess.run([*pip, "--no-deps", source], check=True)
    sys.path += map(str, folder.glob("lib*/python*/site-packages"))


def cases(context):
    """The input shapes, then the function in opsdk, in NumPy, and in pyopencl if it has one."""
    from pyopencl.array import empty_like
    from pyopencl.elementwise import ElementwiseKernel

    def fused(names, statement):
        parameters = ", ".join(f"float *{name}_" for name in [*names, "out"])
        loads = "".join(f"float {name} = {name}_[i]; " for name in names)
        kernel = ElementwiseKernel(context, parameters, f"{loads}out_[i] = {statement}")

        def run(*arrays):
            kernel(*arrays, out := empty_like(arrays[0]))
            return out

        return run

    def tiling(repeats):
        return lambda x: opsdk.ops.tile(x, repeats), lambda x: np.tile(x, repeats), None

    adding = lambda *xs: opsdk.ops.sum(xs), lambda *xs: sum(xs[1:], xs[0])
    less = opsdk.ops.less_than, np.less
    selecting = select, lambda x, y: np.where(x > 0, x * y + 1, 0.25 * x), fused("xy", SELECT)
    return {
        "sum, 8 x [2**22]": ([2**22] * 8, *adding, fused("abcdefgh", "+".join("abcdefgh"))),
        "tile (512, 512) by (4, 8)": ([(512, 512)], *tiling((4, 8))),
        "less_than [2**24], [2**24]": ([2**24] * 2, *less, lambda x, y: x < y),
        "less_than (4096, 1), (1, 4096)": ([(4096, 1), (1, 4096)], *less, None),
        "less_than (2**21, 4), (4,)": ([(2**21, 4), 4], *less, None),
        "elementwise select (4096, 1000), (1000,)": ([(4096, 1000), 1000], *selecting[:2], None),
        "elementwise select [2**24]": ([2**24] * 2, *selecting),
        "elementwise select [8]": ([8] * 2, *selecting),
    }


def waited(function, arguments, wait):
    def run():
        result = function(*arguments)
        wait()
        return result

    return run


def main():
    import pyopencl as cl
    from pyopencl import array, tools

    device = opsdk.device("opencl")
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    pool = tools.MemoryPool(tools.ImmediateAllocator(queue))
    rng, rows = np.random.default_rng(0), []
    for case, (shapes, ours, in_numpy, in_pyopencl) in cases(queue.context).items():
        if not wanted(case):
            continue
        xs = [rng.standard_normal(shape, np.float32) for shape in shapes]
        runs = {
            "opsdk": waited(ours, [opsdk.to_tensor(x, device) for x in xs], device.synchronize),
            "NumPy": waited(in_numpy, xs, lambda: None),
        }
        expected = runs["NumPy"]()
        assert np.array_equal(runs["opsdk"]().numpy(), expected), case
        if in_pyopencl:
            arrays = [array.to_device(queue, x, pool) for x in xs]
            runs["pyopencl"] = waited(in_pyopencl, arrays, queue.finish)
            assert np.allclose(runs["pyopencl"]().get(), expected, atol=1e-5), case
        times = race(runs, rounds=7)
        rate = (expected.nbytes + sum(x.nbytes for x in xs)) / times["opsdk"] / 1e9
        rows.append([case, f"{rate:.1f}", *map(readable, times.values())])
    print_table(["Case (float32)", "opsdk, GB/s", "opsdk", "NumPy", "pyopencl"], rows)
    print(f"{device} is {device.description}.")


os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["OPSDK_NUM_THREADS"]
with tempfile.TemporaryDirectory() as temporary:
    install(Path(temporary))
    main()
