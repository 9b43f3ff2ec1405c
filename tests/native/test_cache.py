import errno
import fcntl
import json
import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from opsdk import c_kernel, c_source
from opsdk.errors import ExternalError, PreconditionNotMetError
from opsdk.native.build import cache, compiler
from support import make_op, require, run_python

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("cache_dir")]

PROGRAM = """
import opsdk
kernel = opsdk.c_kernel("*out = 42;")
print(opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()(0))
"""
SOURCE = """
#include <opsdk/kernel.h>
#include "value.h"
OPSDK_KERNEL(k) { *(int64_t *)call->outputs[0].tensors->data = VALUE; return 0; }
"""


class Compiler:
    """cc behind a script that counts its runs, and may do something else first."""

    def __init__(self, folder):
        self.path, self._log = folder / "logging cc", folder / "log"
        self._before, self._after = folder / "before", folder / "after"
        for file in self._log, self._before, self._after:
            file.touch()
        self.path.write_text(
            f"#!/bin/sh\necho >> '{self._log}'\n. '{self._before}'\n"
            f"cc \"$@\" || exit\n. '{self._after}'\n"
        )
        self.path.chmod(0o755)

    def does(self, before="", after=""):
        self._before.write_text(before)
        self._after.write_text(after)

    @property
    def runs(self):
        return len(self._log.read_text())


@pytest.fixture
def cc(tmp_path, monkeypatch):
    require("cc")
    logging = Compiler(tmp_path)
    monkeypatch.setenv("CC", str(logging.path))
    return logging


def constant(value=42):
    return int(make_op(c_kernel(f"*out = {value};"))(0))


@pytest.fixture
def project(tmp_path):
    """A source with a header in the second of two include folders, and a way to run it."""
    for folder in "first", "se cond":
        (tmp_path / folder).mkdir()
    (tmp_path / "k.c").write_text(SOURCE)
    (tmp_path / "se cond/value.h").write_text("#define VALUE 1")
    folders = [tmp_path / "first", tmp_path / "se cond"]
    return lambda **more: int(
        make_op(c_source(tmp_path / "k.c", "k", include_dirs=folders, **more))(0)
    )


def test_a_warm_load_starts_no_compiler(cc):
    assert constant() == 42
    assert run_python(PROGRAM).stdout == "42\n"
    assert cc.runs == 1


def test_an_edit_is_seen_even_with_the_same_size_and_time(project, tmp_path, cc):
    assert project() == 1
    header = tmp_path / "se cond/value.h"
    before = header.stat()
    header.write_text("#define VALUE 2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project() == 2
    (tmp_path / "k.c").write_text(SOURCE.replace("= VALUE", "= VALUE + 10"))
    assert (project(), project(), cc.runs) == (12, 12, 3)


@pytest.mark.parametrize("place", ["first", "."])
def test_a_new_header_that_shadows_an_old_one_is_seen(project, tmp_path, place):
    assert project() == 1
    (tmp_path / place / "value.h").write_text("#define VALUE 3")
    assert project() == 3


def test_a_header_saved_during_the_build_is_seen_next_time(project, tmp_path, cc):
    cc.does(after=f"echo '#define VALUE 4' > '{tmp_path}/se cond/value.h'")
    assert project() == 1
    cc.does()
    assert project() == 4


def test_a_changed_static_library_is_seen(project, tmp_path):
    (tmp_path / "se cond/value.h").write_text("int value(void);\n#define VALUE value()")
    for value in 5, 6:
        (tmp_path / "v.c").write_text(f"int value(void) {{ return {value}; }}")
        for command in "cc -fPIC -c v.c", "ar rcs libv.a v.o":
            subprocess.run(command.split(), cwd=tmp_path, check=True)
        assert project(library_dirs=tmp_path, libraries="v") == value


def test_the_key_covers_flags_compiler_and_processor(project, cc, monkeypatch):
    project()
    project(flags="-O1")
    cc.path.write_text(cc.path.read_text() + "# upgraded\n")
    project()
    monkeypatch.setattr(compiler, "processor", lambda: "flags: another")
    project()
    project()
    assert cc.runs == 4


@pytest.mark.parametrize("suffix", ["so", "json"])
@pytest.mark.parametrize("damage", ["truncate", "empty", "delete"])
def test_a_damaged_entry_is_rebuilt(cache_dir, suffix, damage):
    run_python(PROGRAM)
    (file,) = cache_dir.glob(f"*/*.{suffix}")
    if damage == "delete":
        file.unlink()
    else:
        os.truncate(file, file.stat().st_size // 2 if damage == "truncate" else 0)
    assert constant() == 42


def test_the_cache_may_be_removed_under_a_running_process(cache_dir):
    assert constant(1) == 1
    shutil.rmtree(cache_dir)
    assert (constant(1), constant(2)) == (1, 2)


def test_a_build_that_is_killed_blocks_nobody(cc, cache_dir):
    cc.does(before="exec sleep 60")
    builder = subprocess.Popen([sys.executable, "-c", PROGRAM], start_new_session=True)
    try:
        while not cc.runs and builder.poll() is None:
            time.sleep(0.01)
        builder.kill()  # Its compiler lives on.
        builder.wait()
        cc.does()
        assert constant() == 42
    finally:
        os.killpg(builder.pid, signal.SIGKILL)
    (abandoned,) = cache_dir.glob("*/build.*")
    os.utime(abandoned, (0, 0))
    constant(7)
    assert not abandoned.exists()


def test_processes_and_threads_share_one_build(cc):
    cc.does(before="sleep 0.5")
    with ThreadPoolExecutor(10) as pool:
        processes = [pool.submit(run_python, PROGRAM) for _ in range(4)]
        threads = [pool.submit(constant) for _ in range(6)]
    assert [each.result().stdout for each in processes] == ["42\n"] * 4
    assert [each.result() for each in threads] == [42] * 6
    assert cc.runs == 1


def test_the_cache_is_private(cache_dir):
    constant()
    (folder,) = cache_dir.iterdir()
    assert stat.S_IMODE(cache_dir.stat().st_mode) == stat.S_IMODE(folder.stat().st_mode) == 0o700
    folder.chmod(0o777)
    with pytest.raises(PreconditionNotMetError, match="other users can write"):
        constant()


def test_a_cache_that_cannot_be_made_says_what_to_set(cache_dir):
    cache_dir.touch()
    with pytest.raises(PreconditionNotMetError, match="set OPSDK_CACHE_DIR"):
        constant()


def test_the_least_recently_used_entry_goes_first(cache_dir, cc, monkeypatch):
    constant(1)
    size = sum(file.stat().st_size for file in cache_dir.glob("*/*"))
    monkeypatch.setenv("OPSDK_CACHE_SIZE", str(size * 5 // 2))
    for value in 2, 1, 3, 1:
        constant(value)
    assert (len(list(cache_dir.glob("*/*.so"))), cc.runs) == (2, 3)


def test_the_command_reports_and_clears(cache_dir):
    constant()
    report = json.loads(run_python("-m", "opsdk", "cache", "--json").stdout)
    assert (report["path"], report["entries"]) == (str(cache_dir), 1)
    assert "0 entries" in run_python("-m", "opsdk", "cache", "clear").stdout
    assert not list(cache_dir.glob("*/*"))


def failing(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder for temporary files."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_caches(number, cc, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    assert (constant(), constant(), cc.runs) == (42, 42, 1)


@pytest.mark.parametrize(
    "settings",
    [{}, {"OPSDK_CACHE_DIR": "~/cache"}, {"HOME": os.devnull}, {"OPSDK_CACHE_DIR": "/proc/cache"}],
)
def test_a_kernel_runs_with_no_home_and_leaves_nothing(settings, temporary, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    for name in "HOME", "XDG_CACHE_HOME", "OPSDK_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert (constant(1), constant(2), list(temporary.iterdir())) == (1, 2, [])


@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES])
def test_a_read_only_cache_serves_what_it_has(number, cc, cache_dir, monkeypatch):
    constant(1)
    monkeypatch.setattr(cache, "_turn", failing(number))  # No mode would stop root.
    assert (constant(1), cc.runs, constant(2), cc.runs) == (1, 1, 2, 2)
    assert len(list(cache_dir.glob("*/*.so"))) == 1


def test_another_users_cache_is_passed_over(cc, monkeypatch):
    constant()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert (constant(), cc.runs) == (42, 2)


def test_a_default_cache_that_others_can_write_to_is_passed_over(cc, tmp_path, monkeypatch):
    monkeypatch.delenv("OPSDK_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    constant()
    (tmp_path / "opsdk").chmod(0o777)
    assert (constant(), cc.runs) == (42, 2)


def test_a_cache_that_can_run_no_code_is_passed_over(cache_dir, monkeypatch):
    def mount_of(path):
        return SimpleNamespace(f_flag=os.ST_NOEXEC * path.is_relative_to(cache_dir))

    monkeypatch.setattr(os, "statvfs", mount_of)
    assert (constant(), list(cache_dir.glob("*/*"))) == (42, [])


def test_with_nowhere_to_write_the_error_says_what_to_set(temporary, monkeypatch):
    monkeypatch.setenv("OPSDK_CACHE_DIR", "/proc/cache")
    temporary.rmdir()
    with pytest.raises(PreconditionNotMetError, match=r"temporary folder.*set OPSDK_CACHE_DIR"):
        constant()


FULL = r"^op: the disk is too full to write in \S+cache \([\w ]+\); free some space.*_CACHE_DIR$"


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_named(number, monkeypatch):
    monkeypatch.setattr("pathlib.Path.write_text", failing(number))
    with pytest.raises(ExternalError, match=FULL):
        constant()


@pytest.mark.parametrize("script", ['set -- "$@" -MF /dev/full', "ulimit -f 2"])
def test_a_disk_that_fills_under_the_compiler_is_named(script, cc):
    cc.does(before=script)
    with pytest.raises(ExternalError, match=FULL):
        constant()
    cc.does()
    assert constant() == 42


@pytest.mark.parametrize("name", ["back\\ slash", "new\nline", 'a\tb: "#$%\\', "é\udcff"])
@pytest.mark.parametrize("program", ["cc", "clang"])
def test_an_edit_is_seen_under_any_name(name, program, tmp_path, cache_dir, monkeypatch):
    require(program)
    monkeypatch.setenv("CC", program)
    (folder := tmp_path / name).mkdir()

    def run(source, value):
        (folder / "k.c").write_text(source)
        (folder / "value.h").write_text(f"#define VALUE {value}")
        return int(make_op(c_source(folder / "k.c", "k"))(0))

    negated = SOURCE.replace("= VALUE", "= -VALUE")
    assert [run(SOURCE, 1), run(SOURCE, 2), run(negated, 2)] == [1, 2, -2]
    monkeypatch.setattr(compiler, "build", None)  # It is cached all the same.
    assert run(negated, 2) == -2
