import os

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


@pytest.fixture(scope="session", autouse=True)
def _private_build_cache(tmp_path_factory):
    os.environ["OPSDK_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["cpu", "npu", "xpu"])
def device(request):
    return opsdk.device(request.param)


@pytest.fixture(params=["npu", "xpu"])
def simulated(request):
    return opsdk.device(request.param)
