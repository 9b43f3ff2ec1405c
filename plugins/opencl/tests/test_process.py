"""What the plugin does to a process: what it imports, and fork."""

import subprocess
import sys
import textwrap

import pytest


def run(code):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_program_on_the_cpu_imports_nothing_slow():
    printed = run("""
        import sys, opsdk
        opsdk.ops.tile([1, 2], [2])
        print([name for name in ("opsdk_opencl", "pyopencl", "ml_dtypes") if name in sys.modules])
    """)
    assert printed == "['opsdk_opencl']\n"


def test_a_forked_child_gets_an_error_and_keeps_the_cpu():
    printed = run("""
        import os, sys, numpy as np, opsdk
        x = opsdk.to_tensor(np.ones(1 << 22, np.float32), "opencl")
        pending = opsdk.ops.sum([x] * 40)
        event = x.device.current_stream().record()
        child = os.fork()
        if not child:
            for use in (
                pending.numpy,
                event.synchronize,
                x.device.synchronize,
                lambda: opsdk.ops.sum([x, x]),
                lambda: opsdk.to_tensor([1], "opencl"),
            ):
                try:
                    use()
                except opsdk.errors.UnavailableError as error:
                    print(error)
            print(opsdk.ops.tile([1], [2]))
            sys.exit()
        print(os.waitpid(child, 0)[1], pending.numpy().min())
    """)
    refusal = 'opencl:0 does not survive fork; start processes with "spawn"'
    assert printed.splitlines() == [refusal] * 5 + ["[1 1]", "0 40.0"]


SMALL_GROUPS = """
import numpy as np, opsdk
op = opsdk.build_op("op").Inputs(["X", "Y"]).Outputs(["Out"])
op = op.SetKernelFn(opsdk.elementwise("out = x + y;")).Build()
x = np.arange(1800, dtype=np.int32).reshape(3, 600)
for y in x, x[0], x[:, :1]:
    assert (op(*(opsdk.to_tensor(it, "opencl") for it in (x, y))).numpy() == x + y).all()
assert (opsdk.ops.tile(opsdk.to_tensor(x, "opencl"), [2]).numpy() == np.tile(x, 2)).all()
"""


@pytest.mark.parametrize("most", ["8", "96"])
def test_a_device_with_small_groups_runs_every_walk(most, monkeypatch):
    monkeypatch.setenv("POCL_MAX_WORK_GROUP_SIZE", most)
    run(SMALL_GROUPS)
