import os
import shutil
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

import opsdk

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Reach the environment through links if its path has a space.

    Inductor and Paddle put their own folders and Python's into commands without quoting them.
    """

    def without_spaces(path):
        if " " not in path:
            return path
        folder = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))
        link = os.path.join(folder, os.path.basename(path).replace(" ", "_"))
        os.symlink(path, link)
        return link

    sys.executable = sys.executable.replace(sys.prefix, without_spaces(sys.prefix))
    sys.path[:] = [without_spaces(it) if it.endswith("site-packages") else it for it in sys.path]


@pytest.fixture(scope="session", autouse=True)
def _private_build_cache(tmp_path_factory, request):
    """The workers of one run share it, so that each kernel is built once."""
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if hasattr(request.config, "workerinput") else own
    os.environ["OPSDK_CACHE_DIR"] = str(folder / "cache")


@pytest.fixture(params=["cpu", "npu", "xpu"])
def device(request):
    return opsdk.device(request.param)


@pytest.fixture(params=["npu", "xpu"])
def simulated(request):
    return opsdk.device(request.param)
