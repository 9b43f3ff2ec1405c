import fcntl
import sys

import pytest

from installing import Environment, copy_checkout
from support import run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, worker_id):
    """opsdk's wheel, built from its sdist as pip would, once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "distributions"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(folder.glob("*.whl")):
            source = copy_checkout(tmp_path_factory.mktemp("source"))
            run(sys.executable, "-m", "build", "--sdist", "-o", folder, source)
            run(
                sys.executable,
                "-m",
                "pip",
                "wheel",
                "--no-deps",
                "-w",
                folder,
                *folder.glob("*.gz"),
            )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory, wheel):
    """A clean environment with opsdk installed."""
    clean = Environment(tmp_path_factory.mktemp("environment"))
    clean.pip("install", wheel)
    return clean
