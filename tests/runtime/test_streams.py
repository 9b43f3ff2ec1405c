import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsdk
from opsdk import c_kernel, ops, to_tensor
from support import make_op, run_python, values

checked = make_op(c_kernel('OPSDK_CHECK(*x > 0, "not positive"); *out = *x;'), name="checked")


def doubled_on_a_stream(device):
    x, stream = to_tensor([1], device), device.stream()
    with stream:
        ops.sum([x, x], out=x)
    return x, stream


def test_work_waits_in_the_queue_until_someone_waits(simulated):
    x, stream = doubled_on_a_stream(simulated)
    assert values(ops.sum([x])) == [1]  # Nothing orders the two streams.
    event = stream.record()
    event.synchronize()
    assert (event.done(), values(ops.sum([x]))) == (True, [2])


def test_a_wait_orders_two_streams(device):
    x, stream = doubled_on_a_stream(device)
    device.current_stream().wait(stream.record())
    assert values(ops.sum([x])) == [2]


def test_reading_a_tensor_waits_for_its_writer(simulated):
    assert values(doubled_on_a_stream(simulated)[0]) == [2]


def test_an_event_from_another_device_can_be_waited_for():
    event = doubled_on_a_stream(opsdk.device("npu"))[1].record()
    opsdk.device("xpu").stream().wait(event)
    assert event.done()


def test_polling_an_event_ends(simulated):
    event = doubled_on_a_stream(simulated)[1].record()
    assert [event.done(), event.done()] == [False, True]


def test_a_stream_is_current_for_one_thread_and_one_block(simulated):
    default = simulated.current_stream()
    with simulated.stream() as outer:
        with simulated.stream(), ThreadPoolExecutor() as pool:
            assert pool.submit(simulated.current_stream).result() is default
        assert simulated.current_stream() is outer
    assert simulated.current_stream() is default


def test_queued_work_keeps_its_buffers(simulated):
    with simulated.stream():
        total = ops.sum([to_tensor([1], simulated), to_tensor([2], simulated)])
    others = [to_tensor([9], simulated) for _ in range(8)]
    assert (values(total), values(others[0])) == ([3], [9])


def test_what_depends_on_failed_work_cannot_be_read(simulated):
    x = to_tensor([-1], simulated)
    failed = checked(x)
    dependent, unrelated = ops.sum([failed, x]), ops.sum([x, x])
    for _ in range(300):  # The queue fills and drains, which is no wait of the user's.
        ops.size(x)
    with pytest.raises(ValueError, match="checked: not positive"):
        simulated.synchronize()
    for tensor in failed, dependent:
        with pytest.raises(ValueError, match=r"(?s)not positive.*depends on it"):
            tensor.numpy()
    assert values([unrelated, ops.sum([x], out=failed)]) == [[-2], [-1]]


def test_eight_threads_get_right_answers(device):
    scale = make_op(opsdk.elementwise("out = x * a;"), attrs=["a: int"])
    start = threading.Barrier(8)

    def work(seed):
        rng = np.random.default_rng(seed)
        start.wait()
        with device.stream() if seed % 2 else device.current_stream():
            for step in range(60):
                x = rng.integers(-9, 9, 200_000 if step % 20 == 0 else step)
                tensor = x if device.is_host else to_tensor(x, device)
                result = ops.sum([scale(tensor, seed), ops.tile(tensor, [1])])
                assert values(result) == values(x * seed + x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_child_forked_amid_other_threads_work_gets_right_answers():
    code = """
        import os, signal, threading, numpy as np, opsdk
        x = np.arange(1 << 20)
        t = opsdk.to_tensor(x, "npu")
        def is_right():
            return np.array_equal(opsdk.ops.sum([t, t]).numpy(), 2 * x)
        stop = threading.Event()
        busy = threading.Thread(target=lambda: all(is_right() for _ in iter(stop.is_set, True)))
        busy.start()
        for _ in range(10):
            queued = opsdk.ops.tile(t, [1])
            if os.fork() == 0:
                signal.alarm(60)
                right = is_right() and np.array_equal(queued.numpy(), x)
                opsdk.ops.sum([t, t], out=t).numpy()  # The parent must not see this.
                os._exit(not right)
            print(os.wait()[1], end="")
        stop.set()
        print("", is_right())
    """
    assert run_python(code, OPSDK_NUM_THREADS=2).stdout == "0000000000 True\n"


def test_a_device_that_does_not_survive_fork_refuses_a_child_and_its_child():
    done = run_python("""
        import os, opsdk
        from opsdk.simulator import SimulatedDevice

        class Fragile(SimulatedDevice):
            survives_fork = False

        x = opsdk.to_tensor([1], opsdk.Device("fragile", 0, Fragile(1 << 20)))
        for generation in range(3):
            try:
                print(x.numpy(), opsdk.to_tensor([2], "npu").numpy(), flush=True)
            except opsdk.errors.UnavailableError as error:
                print(error, opsdk.to_tensor([2], "npu").numpy(), flush=True)
            if generation == 2 or (child := os.fork()) and os.waitpid(child, 0):
                break
    """)
    refusal = 'fragile:0 does not survive fork; start processes with "spawn" [2]'
    assert done.stdout.splitlines() == ["[1] [2]", refusal, refusal]
