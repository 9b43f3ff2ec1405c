import os

import pytest

from opsdk.runtime.cores import usable_cores

V1 = "5:memory:/other\n4:cpu,cpuacct:/docker/1\n3:cpuset:/other\n0::/"


def version_1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/a/b:c", {"a/cpu.max": "3 1", "a/b:c/cpu.max": "max 1", "z/cpu.max": "1 1"}, 3),
        ("0::/a/b:c", {"a/cpu.max": "5 1", "a/b:c/cpu.max": "4 1"}, 4),
        (V1, version_1("400000\n"), 4),
        (V1, version_1("-1\n"), 16),
        ("nonsense", {"cpu.max": ""}, 16),
        (None, {}, 16),
    ],
)
def test_the_tightest_quota_limits_the_cores(membership, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership} if membership else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == expected
