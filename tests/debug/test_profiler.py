import json
import threading

import numpy as np
import pytest

import opsdk
from opsdk.debug.profiler import Activity, Profile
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


def lanes_of(profile):
    events = profile.chrome_trace()["traceEvents"]
    return {each["name"]: each["tid"] for each in events if each["ph"] == "X"}


def test_calls_that_overlap_have_a_lane_each_unless_one_made_the_other():
    both, inner = threading.Barrier(2), make_op(lambda x: -x, name="inner")

    def meet(x):
        both.wait(10)
        return -x

    ops = make_op(meet, name="a"), make_op(lambda x: meet(inner(x)), name="b")
    threads = [threading.Thread(target=op, args=[np.ones(1)], name="worker") for op in ops]
    with opsdk.profile() as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    lanes = lanes_of(profile)
    assert lanes["a"] != lanes["b"] == lanes["inner"]


def test_a_lane_is_used_again_once_it_is_free():
    profile = Profile()
    for name, start, duration, thread in ("a", 0, 2, 1), ("b", 1, 3, 2), ("c", 2, 1, 1):
        activity = Activity(name, "op", "npu:0", "stream", "", start, duration, thread=thread)
        profile.activities.append(activity)
    lanes = lanes_of(profile)
    assert lanes["a"] == lanes["c"] != lanes["b"]
