import json

import pytest

from opsdk.cli import main
from support import run_python

pytestmark = pytest.mark.once

OPS = """
import opsdk
print("importing")

def declare(name, kernel):
    kernel = opsdk.dispatch_types("float32")(kernel)
    builder = opsdk.build_op(name).Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel)
    return builder.SetReferenceFn(lambda x: 2 * x).Build()

right = declare("right", lambda x: x + x)
wrong = declare("wrong", lambda x: print("running") or x * x)
"""

PADDLE_OPS = """
#include "paddle/extension.h"
using Tensors = std::vector<paddle::Tensor>;
using Shapes = std::vector<std::vector<int64_t>>;

template <bool scribbles> Tensors Twice(const paddle::Tensor &x) {
  auto out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "twice", ([&] {
    for (int64_t i = 0; i < x.numel(); ++i) out.data<data_t>()[i] = 2 * x.data<data_t>()[i];
    if (scribbles && x.numel()) const_cast<data_t *>(x.data<data_t>())[0] = 0;
  }));
  return {out};
}
Shapes Flat(const std::vector<int64_t> &x) { return {{1}}; }

PD_BUILD_OP(right).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Twice<false>));
PD_BUILD_OP(scribbles).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Twice<true>));
PD_BUILD_OP(misshapen).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Twice<false>))
    .SetInferShapeFn(PD_INFER_SHAPE(Flat));
"""


def check(folder, *arguments):
    return run_python("-m", "opsdk", "check", *arguments, cwd=folder, check=False)


def verdicts(done):
    reports = json.loads(done.stdout)["ops"]
    return {each["op"]: {finding["kind"] for finding in each["findings"]} for each in reports}


def test_check_takes_a_file_or_a_module_and_fails_if_any_op_does(tmp_path):
    (tmp_path / "mine.py").write_text(OPS)
    done = check(tmp_path, "mine.py", "--json")
    assert (done.returncode, verdicts(done)) == (1, {"right": set(), "wrong": {"mismatch"}})
    done = check(tmp_path, "mine", "--op", "right")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "1 of 1 ops passed")


@pytest.mark.slow
def test_check_learns_the_dtypes_of_paddle_sources_and_holds_them_to_the_rules(tmp_path):
    (tmp_path / "ops.cc").write_text(PADDLE_OPS)
    done = check(tmp_path, "ops.cc", "--json", "--device", "cpu", "--device", "npu")
    assert verdicts(done) == {
        "right": set(),
        "scribbles": {"input_modified"},
        "misshapen": {"inference"},
    }
    (right,) = (each for each in json.loads(done.stdout)["ops"] if each["op"] == "right")
    assert {each["dtype"] for each in right["passed"] if each["cases"]} == {"float32", "float64"}


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("", "absent.py", "there is no file absent.py"),
        ("", "absent", "there is no file or module absent"),
        ("x = 1", "mine.py", "there is no op in mine.py"),
        ("import absent", "mine.py", "No module named 'absent'"),
    ],
)
def test_check_says_why_it_has_nothing_to_check(tmp_path, source, target, cause):
    (tmp_path / "mine.py").write_text(source)
    done = check(tmp_path, target)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_conformance_reports_a_table_or_json(capsys):
    assert main(["conformance", "npu:1", "--only", "runtime.event_done"]) == 0
    assert capsys.readouterr().out.endswith("npu:1: 1 pass, 0 fail, 0 unsupported\n")
    assert main(["conformance", "cpu", "--only", "runtime.reuse", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["counts"] == {"pass": 0, "fail": 0, "unsupported": 1}
    assert main(["conformance", "tpu"]) == 1
    assert "no device 'tpu'" in capsys.readouterr().err


def test_a_packs_project_folder_stands_for_its_package(tmp_path):
    (tmp_path / "project/opsdk_pack").mkdir(parents=True)
    (tmp_path / "project/opsdk_pack/__init__.py").write_text(OPS)
    done = run_python("-m", "opsdk", "check", "./project/", "--op=right", cwd=tmp_path)
    assert done.stdout.endswith("1 of 1 ops passed\n")
