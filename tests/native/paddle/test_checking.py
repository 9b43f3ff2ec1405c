"""Loaded ops under the checker and the sanitizer, and in a framework."""

import json

import numpy as np
import pytest

import opsdk
from opsdk.errors import SanitizerError
from support import run_python, values

X = np.float32([1, 2, 3])


@pytest.mark.once
def test_opsdk_check_learns_the_dtypes_and_finds_each_fault(sources):
    options = "--json", "--case=3x5", "--dtype=float16", "--dtype=float32", "--dtype=int32"
    done = run_python("-m", "opsdk", "check", sources / "faults.cc", *options, check=False)
    assert done.returncode == 1, done.stderr
    reports = {report["op"]: report for report in json.loads(done.stdout)["ops"]}
    kinds = {
        name: {each["kind"] for each in report["findings"]} for name, report in reports.items()
    }
    assert kinds == {
        "sound": set(),
        "writes_input": {"input_modified"},
        "overruns": {"out_of_bounds"},
        "skips_last": {"unwritten_output"},
        "misinfers": {"inference"},
    }
    passed = {
        (each["device"], each["dtype"]) for each in reports["sound"]["passed"] if each["cases"]
    }
    assert passed == {(device, "float32") for device in ("cpu", "npu:0", "xpu:0")}


@pytest.mark.filterwarnings("ignore:.* the sanitizer has not checked races")
def test_the_sanitizer_passes_sound_ops_and_reports_an_undeclared_write(habits, device):
    x = opsdk.to_tensor(X.copy(), device)
    with opsdk.sanitize():
        assert values(habits.rows(x)) == [[1], [2], [3]]
        assert values(habits.habit(x, "view_of_new")) == [[5, 0, 0], [0, 0, 0]]
        assert habits.habit(x, "nothing") is None
        assert values(habits.update(x)) == [[2, 4, 6], [1, 2, 3], None]
        with pytest.raises(SanitizerError) as caught:
            habits.scribble(x)
    assert caught.value.kind == "input_modified"


@pytest.mark.once
def test_the_checker_passes_gradients_of_the_second_order(portable):
    report = opsdk.testing.check_op(
        portable.growth,
        (np.float64([0.5, -1]), 0.25),
        reference=lambda x, rate: np.exp(rate * x),
        devices=["cpu"],
    )
    assert report.ok
    assert "gradients" not in str(report)  # Whatever goes unchecked is listed.


@pytest.mark.slow
@pytest.mark.once
def test_opsdk_check_compares_cuda_with_the_cpu_path_if_there_is_one(sources):
    options = "--json", "--case=18", "--dtype=float32", "--timeout=500"
    done = run_python("-m", "opsdk", "check", sources / "checked.cu", *options, check=False)
    outcomes = {
        report["op"]: (
            {each["kind"] for each in report["findings"]},
            {each["device"] for each in report["passed"] if each["cases"]},
        )
        for report in json.loads(done.stdout)["ops"]
    }
    others = {"cpu", "npu:0", "xpu:0"}
    assert outcomes.pop("wrong_gradient")[0] == {"gradient"}
    assert outcomes == {
        "agrees": (set(), others | {"gpu:0"}),
        "disagrees": ({"mismatch"}, others),
        "races": ({"race"}, others),
        **dict.fromkeys(["launches", "checks", "throws"], (set(), {"gpu:0"})),
    }
