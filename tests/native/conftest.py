import pytest

from support import require


@pytest.fixture(params=["cc", "clang"])
def compiler(request, monkeypatch):
    require(request.param)
    monkeypatch.setenv("CC", request.param)


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """A build cache that starts empty."""
    monkeypatch.setenv("OPSDK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
