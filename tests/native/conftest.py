import os
import shutil

import pytest


@pytest.fixture(params=["cc", "clang"])
def compiler(request, monkeypatch):
    if not shutil.which(request.param) and "CI" not in os.environ:
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("CC", request.param)


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """A build cache that starts empty."""
    monkeypatch.setenv("OPSDK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
