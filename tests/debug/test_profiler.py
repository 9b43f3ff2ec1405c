import json

import numpy as np
import pytest

import opsdk
from support import make_op


def test_totals_count_calls_bytes_and_fallbacks():
    x, host_only = np.ones(10, np.float32), make_op(lambda x: -x, name="negate")
    opsdk.ops.sum([x, x])
    with opsdk.profile() as profile, opsdk.fallback("cpu"):
        for _ in range(3):
            opsdk.ops.sum([x, x])
        with pytest.warns(opsdk.errors.FallbackWarning):
            host_only(opsdk.to_tensor(x, "npu"))
    opsdk.ops.sum([x, x])
    totals = {(t.name, t.device): (t.calls, t.nbytes, t.fallbacks) for t in profile.totals()}
    assert totals == {
        ("sum", "cpu"): (3, 360, 0),
        ("negate", "cpu"): (1, 80, 1),
        ("(upload)", "npu:0"): (2, 80, 0),
        ("(download)", "npu:0"): (1, 40, 0),
    }
    assert str(profile).split()[:7] == [
        "Op",
        "Device",
        "Calls",
        "Time",
        "Mean",
        "Bytes",
        "Fallbacks",
    ]


def test_the_trace_has_a_named_lane_for_each_stream(simulated, tmp_path):
    x, side = opsdk.to_tensor([1.0], simulated), simulated.stream()
    with opsdk.profile() as profile:
        opsdk.ops.tile(x, [2])
        with side:
            opsdk.ops.sum([x, x])
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    lanes = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    tile, add = (each for each in events if each["ph"] == "X")
    assert (tile["name"], lanes[tile["tid"]]) == ("tile", f"{simulated} default stream")
    assert (add["name"], lanes[add["tid"]]) == ("sum", str(side))
    assert tile["ts"] < tile["ts"] + tile["dur"] <= add["ts"]


def test_queued_work_runs_within_its_call_but_its_error_waits(simulated):
    op = make_op(opsdk.elementwise('OPSDK_CHECK(x > 0, "negative"); out = x;'))
    with opsdk.profile():
        y = op(opsdk.to_tensor([-1.0], simulated))
        assert simulated.current_stream().record().done()
    with pytest.raises(ValueError, match="negative"):
        y.numpy()
