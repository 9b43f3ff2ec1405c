import json
import platform
import shutil
import subprocess

import pytest

from support import require, run, run_python

pytestmark = pytest.mark.once

MODULE = """
import pathlib, opsdk
def op(name, kernel, *inputs):
    builder = opsdk.build_op(name).Inputs(inputs).Outputs(["Out"]).Attrs(["a: int"])
    return builder.SetKernelFn(opsdk.dispatch_types("int64")(kernel)).Build()
shift = op("shift", opsdk.elementwise("out = x + y + a;"), "X", opsdk.Optional("Y"))
count = op("count", opsdk.c_kernel("*out = xs_size;"), opsdk.Vec("Xs"))
value = op("value", opsdk.c_source(pathlib.Path(__file__).with_name("k.c"), "k"), "X")
"""
SOURCE = """
#include <opsdk/kernel.h>
#include "k.h"
OPSDK_KERNEL(k) { *(int64_t *)call->outputs[0].tensors->data = VALUE; return 0; }
"""
USE = "from pack import *; print(shift(1, a=2), shift(1, 10, 2), count([0, 0, 0], 0), value(0, 0))"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    package = tmp_path_factory.mktemp("project") / "pack"
    package.mkdir()
    for name, text in {"__init__.py": MODULE, "k.c": SOURCE, "k.h": "#define VALUE 7"}.items():
        (package / name).write_text(text)
    run_python("-m", "opsdk", "prebuild", package.parent)
    return package


@pytest.fixture
def pack(original, tmp_path):
    return shutil.copytree(original, tmp_path / "pack")


def use(pack, **environment):
    done = run_python(USE, check=False, cwd=pack.parent, **environment)
    return done.stdout.strip() or done.stderr.splitlines()[-1]


def test_a_moved_pack_runs_with_no_compiler_or_header(pack):
    (pack / "k.h").unlink()
    assert use(pack, CC="absent") == "3 13 3 7"


def test_a_pack_runs_under_jax_jit_and_in_pytorch_with_no_compiler(pack):
    code = """
        import jax, torch
        from pack import shift

        jax.config.update("jax_enable_x64", True)
        lowered = jax.jit(lambda x: shift(x, x, 1)).lower(x := jax.numpy.arange(2))
        print("callback" in lowered.as_text(), lowered.compile()(x), shift(torch.arange(2), a=5))
    """
    assert run_python(code, cwd=pack.parent, CC="absent").stdout == "False [1 3] tensor([5, 6])\n"


def test_what_was_edited_since_is_compiled_anew(pack):
    (pack / "k.h").write_text("#define VALUE 8")
    (pack / "__init__.py").write_text(MODULE.replace("+ a;", "- a;"))
    assert use(pack) == "-1 9 3 8"
    before = set(pack.glob("_prebuilt/*"))
    run_python("-m", "opsdk", "prebuild", pack)
    after = set(pack.glob("_prebuilt/*"))
    assert (len(after), after == before) == (len(before), False)
    assert use(pack, CC="absent") == "-1 9 3 8"


def test_a_call_that_was_not_foreseen_is_named(pack):
    done = run_python(
        "import pack; pack.shift([1], [0.5], 0)", check=False, cwd=pack.parent, CC="no"
    )
    assert "was not prebuilt for (x: int64, y: float64)" in done.stderr


INDEXING = """
import numpy as np, opsdk
def op(name, body):
    builder = opsdk.build_op(name).Inputs(["X", "Index"]).Outputs(["Out"])
    builder.SetExamplesFn(lambda rng, dtype: [((np.ones(1, dtype), [0]), {})])
    return builder.SetKernelFn(opsdk.dispatch_types("float32")(opsdk.c_kernel(body))).Build()
any_index = op("any_index", "out[0] = x[index[0]];")
wide_index = op("wide_index", "const int64_t *at = index; out[0] = x[*at];")
"""


def test_indices_are_built_for_int32_too_where_the_kernel_allows(tmp_path):
    (tmp_path / "__init__.py").write_text(INDEXING)
    assert json.loads(run_python("-m", "opsdk", "prebuild", "--json", tmp_path).stdout) == {
        "any_index": ["x: float32, index: int64", "x: float32, index: int32"],
        "wide_index": ["x: float32, index: int64"],
    }


TRAINING = """
import numpy as np, opsdk
from opsdk import Grad, Optional
def op(name, inputs, output, body):
    builder = opsdk.build_op(name).Inputs(inputs).Outputs([output])
    return builder.SetKernelFn(opsdk.dispatch_types("float32")(opsdk.c_kernel(body)))
grad = op("grad", [Grad("Out"), Optional("At")], Grad("X"), "*x_grad = out_grad[at ? *at : 0];")
pick = op("pick", ["X", Optional("At")], "Out", "*out = x[at ? *at : 0];").SetGradOp(grad.Build())
calls = lambda rng, dtype: [((np.ones(1, dtype), at), {}) for at in (np.uint8([0]), None)]
pick = pick.SetExamplesFn(calls).Build()
"""
HOOK = """
def opsdk_register(registry):
    from pack.training import pick
    registry.add_op(pick)
"""


def test_a_grad_op_is_built_for_the_calls_that_follow_from_what_the_hook_publishes(tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text(HOOK)
    (tmp_path / "pack/training.py").write_text(TRAINING)
    assert json.loads(run_python("-m", "opsdk", "prebuild", "--json", tmp_path).stdout) == {
        "pick": ["x: float32, at: uint8", "x: float32, at: None"],
        "grad": ["out_grad: float32, at: uint8", "out_grad: float32, at: None"],
    }
    code = """
        from pack.training import np, pick
        x = np.float32([3, 4])
        print(pick.grad_op(x, np.uint8([1]))[0], pick.grad_op(x)[0], flush=True)
        pick(x, x)
    """
    done = run_python(code, check=False, cwd=tmp_path, CC="absent")
    assert done.stdout == "4.0 3.0\n"
    assert "not prebuilt for (x: float32, at: float32)" in done.stderr


def test_a_failed_build_points_into_the_source_and_leaves_no_listing(pack):
    (pack / "__init__.py").write_text(MODULE.replace("xs_size", "missing"))
    done = run_python("-m", "opsdk", "prebuild", pack, check=False)
    assert "__init__.py:7: error:" in done.stderr
    assert not (pack / "_prebuilt/SOURCES").exists()


def test_a_damaged_library_or_a_newer_format_is_named(pack):
    for library in pack.glob("_prebuilt/*.so"):
        library.write_bytes(library.read_bytes()[:5000])
    assert "reinstall its package" in use(pack)
    for manifest in pack.glob("_prebuilt/*.json"):
        manifest.write_text('{"format": 2}')
    assert "has format 2, and this opsdk reads 1" in use(pack)


def without_digests_of_code(pack):
    for manifest in pack.glob("_prebuilt/*.json"):
        record = json.loads(manifest.read_text())
        record["libraries"] = {k: v for k, v in record["libraries"].items() if ":" not in k}
        manifest.write_text(json.dumps(record))


def test_a_stripped_pack_runs_unless_it_is_cut_short(pack):
    require("strip")
    run("strip", *pack.glob("_prebuilt/*.so"))
    assert use(pack, CC="absent") == "3 13 3 7"
    without_digests_of_code(pack)
    assert use(pack, CC="absent") == "3 13 3 7"
    for library in pack.glob("_prebuilt/*.so"):
        library.write_bytes(library.read_bytes()[:-100])
    assert "reinstall its package" in use(pack)


def rewrite(pack, old, new):
    for library in pack.glob("_prebuilt/*.so"):
        library.write_bytes(library.read_bytes().replace(old, new))


def test_a_library_whose_code_has_changed_is_damaged(pack):
    rewrite(pack, b"\xc3", b"\xcc")
    assert "reinstall its package" in use(pack)


def test_a_library_for_a_newer_system_is_built_again(pack):
    rewrite(pack, b"libc.so.6", b"libc.so.7")
    assert "libc.so.7" in use(pack, CC="absent")
    assert use(pack) == "3 13 3 7"


def test_format_1_keeps_its_keys(original):
    """Packs that users have built are found by these, so they may never change."""
    manifests = sorted(original.glob("_prebuilt/*.json"))
    assert [manifest.stem for manifest in manifests] == [
        "4144fdc6b1dc30b778e053e636b54273",
        "42b54a5df672a9cb87a53172e0bd747b",
        "47a1ed5adcf5790429823aa36966cbd0",
        "c59a637684b47e16ab65a2ac25e19222",
    ]
    assert set(json.loads(manifests[0].read_text())) == {"format", "libraries", "inputs"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there are two targets")
def test_only_the_newer_target_uses_avx(original):
    def uses_avx(library):
        return b"%ymm" in subprocess.check_output(["objdump", "-d", library])

    assert not any(map(uses_avx, original.glob("_prebuilt/*.x86-64.so")))
    assert any(map(uses_avx, original.glob("_prebuilt/*.x86-64-v3.so")))


CORRECTED = """
import numpy as np, opsdk
def op(name, statements):
    builder = opsdk.build_op(name).Inputs(["X"]).Outputs(["Out"]).Attrs(["a: int = 1"])
    return builder.SetKernelFn(opsdk.dispatch_types("int64")(opsdk.elementwise(statements))).Build()
plain, changing = op("plain", "out = x + a;"), op("changing", "out = x + ++a;")
"""


def test_a_library_from_before_a_correction_serves_only_where_nothing_compiles(tmp_path, cache_dir):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text(CORRECTED)
    run_python("-m", "opsdk", "prebuild", tmp_path)
    shutil.rmtree(cache_dir)

    def call(**environment):
        code = "from pack import *; print(plain(1), changing(1))"
        done = run_python(code, cwd=tmp_path, **environment)
        return done.stdout, done.stderr.count("older opsdk"), len(list(cache_dir.glob("*/*.so")))

    assert call(CC="absent") == ("2 3\n", 0, 0)
    for manifest in tmp_path.glob("pack/_prebuilt/*.json"):
        record = json.loads(manifest.read_text())
        record.pop("revision", None)
        manifest.write_text(json.dumps(record))
    assert call(CC="absent") == ("2 3\n", 1, 0)
    assert call() == ("2 3\n", 0, 1)


def test_a_pack_is_built_for_declared_and_promoted_dtypes(tmp_path):
    (pack := tmp_path / "pack").mkdir()
    (pack / "__init__.py").write_text(
        "import opsdk\n"
        'mix = opsdk.build_op("mix").Inputs(["Seed", "A", "B"]).Outputs(["Out"]).PromoteInputs()\n'
        'kernel = opsdk.dispatch_types("float64")(opsdk.elementwise("out = seed % 2 + a + b;"))\n'
        'mix = mix.SetInputDtypes({"Seed": "int64"}).SetKernelFn(kernel).Build()\n'
    )
    run_python("-m", "opsdk", "prebuild", pack)
    code = "from pack import mix; print(mix(257, [1], [0.5]))"
    assert run_python(code, cwd=tmp_path, CC="absent").stdout == "[2.5]\n"


ROWS = """
import opsdk
kernel = opsdk.rowwise("(m,2),()->()", "out = x[at][0] * x[at][1];")
pick = opsdk.build_op("pick").Inputs(["X", "At"]).Outputs(["Out"]).DeriveGrad()
pick = pick.SetKernelFn(opsdk.dispatch_types("float64")(kernel)).Build()
"""


def test_row_kernels_and_their_derived_ops_run_with_no_compiler(tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text(ROWS)
    run_python("-m", "opsdk", "prebuild", tmp_path)
    code = """
        import numpy as np
        from pack import pick
        x = [[3.0, 5.0]]
        for at in np.array(0), np.array(0, np.int32):
            print(pick(x, at), pick.grad_op(x, at, 1), *pick.grad_op.grad_op(x, at, 1, x))
    """
    done = run_python(code, cwd=tmp_path, CC="absent")
    assert done.stdout == "15.0 [[5. 3.]] [[5. 3.]] 30.0\n" * 2
