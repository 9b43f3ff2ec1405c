import subprocess
import sys

import numpy as np
import pytest

import opsdk
from opsdk import c_source, to_tensor
from opsdk.errors import CompileError, NotFoundError, OpError
from support import make_op, require, values

KERNEL = """\
#include <opsdk/kernel.h>
%s
OPSDK_KERNEL(answer) {
  *(int64_t *)call->outputs[0].tensors->data = %s;
  return OPSDK_OK;
}
"""


def answer(*args, **kwargs):
    return int(make_op(c_source(*args, "answer", **kwargs))(0))


def write(path, expression="42", before=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(KERNEL % (before, expression))
    return path


def test_a_source_reads_the_call_record(tmp_path, device):
    expression = "call->attrs[0].value.i + call->inputs[0].tensors->ndim * call->dtype.bits"
    op = make_op(c_source(write(tmp_path / "k.c", expression), "answer"), attrs=["n: int"])
    assert values(op(to_tensor([[0]], device), 1000)) == [[1128]]


def test_the_header_is_c99(tmp_path, compiler):
    flags = "-std=c99 -pedantic-errors -Wall -Wextra -Werror"
    assert answer(write(tmp_path / "k.c"), flags=flags) == 42


def test_c_and_cxx_files_link_together(tmp_path):
    (tmp_path / "part.c").write_text("int part(void) { return 40; }")
    before = '#include <vector>\nextern "C" int part();'
    main = write(tmp_path / "k.cc", "part() + std::vector<int>(2).size()", before)
    assert answer([main, tmp_path / "part.c"]) == 42


def test_a_cxx_exception_becomes_an_error(tmp_path):
    path = write(
        tmp_path / "k.cpp", 'true ? throw std::logic_error("no") : 0', "#include <stdexcept>"
    )
    with pytest.raises(OpError, match="op: no"):
        answer(path)


@pytest.mark.parametrize(
    ("status", "error"),
    [("OUT_OF_RANGE", IndexError), ("UNIMPLEMENTED", NotImplementedError), ("EXTERNAL", OSError)],
)
def test_a_status_picks_the_kind_of_error(tmp_path, status, error):
    path = write(tmp_path / "k.c", f'0; return opsdk_fail(call, OPSDK_{status}, "%d\\xff", 7)')
    with pytest.raises(error, match="op: 7"):
        answer(path)


def test_include_paths_flags_and_libraries(tmp_path):
    require("cc")
    folder = tmp_path / "my libs, é $HOME; #1"
    folder.mkdir()
    (folder / "ten.h").write_text("int ten(void);")
    (folder / "ten.c").write_text("int ten(void) { return 10; }")
    subprocess.run(["cc", "-shared", "-fPIC", "ten.c", "-o", "libten.so"], cwd=folder, check=True)
    path = write(folder / "the kernel.c", "ten() * FACTOR + sizeof(TEXT)", "#include <ten.h>")
    flags = ["-DFACTOR=4", '-DTEXT="; rm"']
    assert (
        answer(path, include_dirs=folder, flags=flags, library_dirs=[folder], libraries=["ten"])
        == 45
    )
    assert answer(path, include_dirs=folder, flags=flags, libraries=[folder / "libten.so"]) == 45


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "shift_jis"])
def test_sources_from_other_editors_build(tmp_path, encoding):
    text = (KERNEL % ("/* 答案 */", "42")).replace("\n", "\r\n")
    (tmp_path / "k.c").write_bytes(text.encode(encoding))
    assert answer(tmp_path / "k.c") == 42
    (tmp_path / "k.c").write_bytes(text.replace("42", "/* 答案 */ oops").encode(encoding))
    with pytest.raises(CompileError, match=r"k\.c:4:.*oops"):
        answer(tmp_path / "k.c")


def test_the_authors_function_wins_over_a_namesake_in_the_process(tmp_path):
    before = "__attribute__((noinline)) int getpid(void) { return 42; }"
    assert answer(write(tmp_path / "k.c", "getpid()", before)) == 42


def test_an_unresolved_symbol_fails_the_build(tmp_path):
    with pytest.raises(CompileError, match="nowhere"):
        answer(write(tmp_path / "k.c", "nowhere()", "int nowhere(void);"))


def test_a_missing_file_or_symbol_is_named(tmp_path):
    with pytest.raises(NotFoundError, match=r"absent\.c"):
        c_source(tmp_path / "absent.c", "answer")
    with pytest.raises(NotFoundError, match=r"OPSDK_KERNEL\(other\)"):
        make_op(c_source(write(tmp_path / "k.c"), "other"))(0)


def test_another_abi_version_is_refused(tmp_path):
    (tmp_path / "k.c").write_text("int opsdk_abi_version(void) { return 99; } int answer() {}")
    with pytest.raises(CompileError, match="ABI version 99, and this opsdk has version 1"):
        answer(tmp_path / "k.c")


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-mpc32"])
def test_flags_that_change_the_floating_point_mode_are_refused(tmp_path, flag, monkeypatch):
    with pytest.raises(ValueError, match="floating-point mode"):
        c_source(write(tmp_path / "k.c"), "answer", flags=[flag])
    monkeypatch.setenv("CC", f"cc {flag}")
    with pytest.raises(ValueError, match="floating-point mode"):
        make_op(opsdk.elementwise("out = x;"))(0)


def test_a_linked_library_cannot_change_the_floating_point_mode(tmp_path):
    require("cc")
    (tmp_path / "fast.c").write_text("int fast(void) { return 42; }")
    command = ["cc", "-shared", "-fPIC", "-ffast-math", "fast.c", "-o", "libfast.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    path = write(tmp_path / "k.c", "fast()", "int fast(void);")
    assert answer(path, library_dirs=tmp_path, libraries="fast") == 42
    assert (np.array([sys.float_info.min]) / 2).view(np.int64) == 1 << 51


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["k.c", "k.h"])
def test_a_file_in_utf_16_is_named(tmp_path, name, encoding, compiler):
    write(tmp_path / "k.c", "VALUE", '#include "k.h"')
    (tmp_path / "k.h").write_text("enum { VALUE };")
    (tmp_path / name).write_text((tmp_path / name).read_text(), encoding)
    with pytest.raises(CompileError, match=rf"^.*\n.*{name} is in UTF-16.*; save it as UTF-8$"):
        answer(tmp_path / "k.c")


@pytest.mark.parametrize(
    ("name", "version", "remedy"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.99", "set CC and CXX to an older compiler"),
        ("libm.so.6", "GLIBC_2.99", "Build the kernel on this system"),
    ],
)
def test_a_runtime_too_old_for_the_compiler_is_named(tmp_path, name, version, remedy):
    require("cc")
    (tmp_path / "new.c").write_text("int recent(void) { return 1; }")
    (tmp_path / "new.map").write_text(f"{version} {{ recent; }};")
    link = f"-Wl,-soname,{name},--version-script,new.map"
    subprocess.run(["cc", "-shared", "-fPIC", link, "new.c", "-o", "new"], cwd=tmp_path, check=True)
    path = write(tmp_path / "k.c", "recent()", "int recent(void);")
    with pytest.raises(CompileError, match=rf"needs {version}, and the .* is too old.*{remedy}"):
        answer(path, libraries=tmp_path / "new")
