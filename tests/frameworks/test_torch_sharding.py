"""DTensors in two processes, which talk through gloo on the loopback interface."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from frameworks.torch_shards import CHECKS
from support import ROOT, run_python

pytestmark = [pytest.mark.once, pytest.mark.slow]


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """For each process, the traceback of each check, which is empty if it has passed."""
    store = tmp_path_factory.mktemp("gloo") / "store"
    environment = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
    }

    def process(rank):
        done = run_python("-m", "frameworks.torch_shards", rank, store, **environment)
        return json.loads(done.stdout)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(process, range(2)))


@pytest.mark.parametrize("name", CHECKS)
def test_two_processes_find_that(failures, name):
    assert not any(each[name] for each in failures), "\n".join(each[name] for each in failures)
