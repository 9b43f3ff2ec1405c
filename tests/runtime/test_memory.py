import gc
import tracemalloc

import numpy as np
import pytest

import opsdk
from opsdk import ops, to_tensor
from opsdk.simulator import SimulatedDevice
from support import run_python, values

MIB = 1 << 20


def small_device(memory):
    return opsdk.Device("npu", 9, SimulatedDevice(memory))


def test_a_full_device_gives_the_sizes_and_recovers():
    device = small_device(MIB)
    x = to_tensor(np.ones(600_000, np.uint8), device)
    message = "sum: npu:9 is out of memory: asked for 600000 bytes, with 655360 of 1048576"
    with pytest.raises(MemoryError, match=message):
        ops.sum([x, x])
    assert values(ops.sum([x[:2], x[:2]])) == [2, 2]
    del x
    assert to_tensor(np.ones(MIB, np.uint8), device).numpy().all()


def test_a_tensor_that_just_fits_is_not_rounded_out():
    assert to_tensor(np.ones(1_000_001, np.uint8), small_device(1_000_001)).size == 1_000_001


def test_queued_work_gives_way_to_an_allocation():
    x = to_tensor(np.ones(MIB // 4, np.uint8), small_device(MIB))
    for _ in range(100):
        total = ops.sum([x, x])
    assert set(values(total)) == {2}


def test_freed_memory_is_reused_until_the_cache_is_emptied():
    device = small_device(MIB)
    for size in 100_000, 100_001, 99_999:
        to_tensor(np.ones(size, np.uint8), device)
    stats = device.memory_stats()
    assert (stats["bytes_in_use"], stats["bytes_limit"]) == (0, MIB)
    assert 100_001 <= stats["bytes_reserved"] == stats["peak_bytes_in_use"] <= 100_001 * 9 / 8
    device.empty_cache()
    assert device.memory_stats()["bytes_reserved"] == 0


def test_a_finaliser_may_run_inside_an_allocation():
    class Collecting(SimulatedDevice):
        def alloc(self, nbytes):
            gc.collect(0)
            return super().alloc(nbytes)

    device = opsdk.Device("npu", 9, Collecting(64 * MIB))
    for size in 1, 2, 3:
        cycle = [to_tensor(np.ones(size * MIB, np.uint8), device)]
        cycle.append(cycle)
        del cycle
    gc.collect()
    assert device.memory_stats()["bytes_in_use"] == 0


@pytest.mark.parametrize(("size", "calls", "bound"), [(1, 3000, MIB), (8 * MIB, 100, 200 * MIB)])
@pytest.mark.parametrize("new_streams", [False, True])
def test_work_that_nobody_waits_for_is_bounded(size, calls, bound, new_streams):
    device = small_device(1 << 40)
    x = to_tensor(np.ones(size, np.uint8), device)
    for _ in range(calls):
        with device.stream() if new_streams else device.current_stream():
            ops.tile(x, [1])
    assert device.memory_stats()["peak_bytes_in_use"] < bound


def test_a_large_result_on_the_host_keeps_its_memory_while_any_view_lives():
    x = np.ones(16 * MIB, np.uint8)
    view = ops.tile(x, [1])[5:]
    ops.tile(x * 2, [1])
    assert view.flags.writeable
    assert (view == 1).all()


CALLS = {
    "broadcast": lambda put: (ops.less_than, put((2048, 1)), put((1, 2048))),
    "short rows": lambda put: (ops.equal, put((1 << 20, 4)), put((4,))),
    "a number": lambda put: (ops.less_than, put((1 << 22,), np.int16), 0.5),
    "half sum": lambda put: (ops.sum, [put((1 << 21,))] * 3),
    "sum in place": lambda put: (ops.sum, xs := [put((1 << 21,)), put((1 << 21,))], xs[1]),
    "tile": lambda put: (ops.tile, put((512, 2)), [4, 512]),
    "tile_grad": lambda put: (ops.tile_grad, put((1 << 20, 2)), put((1 << 20, 6)), [1, 3]),
}


@pytest.mark.parametrize("case", CALLS)
def test_no_op_keeps_a_temporary_the_size_of_its_output(case, device):
    op, *arguments = CALLS[case](
        lambda shape, dtype=np.float16: to_tensor(np.ones(shape, dtype), device)
    )
    device.empty_cache()
    tracemalloc.start()  # It sees NumPy's allocations, and so the simulator's.
    result = op(*arguments)
    device.synchronize()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nbytes == 4 * MIB
    assert peak < result.nbytes * (0.25 if case == "sum in place" else 1.25)


@pytest.mark.slow
def test_memory_stays_flat_over_100000_calls_with_ever_changing_shapes():
    code = """
        import numpy as np, opsdk
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        negate = opsdk.build_op("negate").Inputs(["X"]).Outputs(["Out"])
        negate = negate.SetKernelFn(opsdk.elementwise("out = -x;")).Build()
        data = np.ones(100_001, np.uint8)
        places = [data, opsdk.to_tensor(data, "npu"), opsdk.to_tensor(data, "xpu")]
        calls = [negate, lambda x: opsdk.ops.sum([x, x]), lambda x: opsdk.ops.tile(x, [2]),
                 lambda x: opsdk.ops.equal(x, x)]
        for n in range(100_000):
            if n == 20_000:
                before = resident()
            calls[n % 4](places[n % 3][: n * 7919 % 100_001])
        print(before, resident())
    """
    before, after = map(int, run_python(code).stdout.split())
    assert after - before < 8 * MIB
