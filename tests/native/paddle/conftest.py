from pathlib import Path

import pytest

import opsdk

SOURCES = Path(__file__).with_name("sources")


@pytest.fixture(scope="session")
def sources():
    return SOURCES


@pytest.fixture(scope="session")
def habits():
    return opsdk.load("habits", [SOURCES / "habits.cc"], ["-O0"])


@pytest.fixture(scope="session")
def portable():
    return opsdk.load("portable", [SOURCES / "portable.cc"], ["-O0"])
