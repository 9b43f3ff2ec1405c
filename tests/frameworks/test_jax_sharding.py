"""JAX fixes its count of devices when it starts, so jax_on_meshes.py gets a process of its own."""

from pathlib import Path

import pytest

from support import ROOT, run_python


@pytest.mark.slow
def test_ops_on_meshes_of_host_devices():
    tests = Path(__file__).with_name("jax_on_meshes.py")
    arguments = "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests
    done = run_python(*arguments, check=False, cwd=ROOT, JAX_NUM_CPU_DEVICES=6)
    assert done.returncode == 0, done.stdout + done.stderr
