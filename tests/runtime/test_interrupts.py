"""A Ctrl-C that arrives while something is being freed, or under C, still reaches the program."""

import _thread
import gc
import itertools
import operator
import signal
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import opsdk
from opsdk import c_kernel
from opsdk.runtime.device import allocate, load
from support import declare, make_op, values

LARGE = np.zeros(1 << 20, np.uint8)


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def interrupted(*steps):
    """No Python runs between the signal and the steps, so any finaliser is the first to meet it."""
    list(map(operator.call, [_thread.interrupt_main, *steps]))
    for _ in range(2):  # An interrupt that was put off arrives at the next step.
        pass


def program(device):
    load(device, made := opsdk.Program("c", lambda call: None))
    return made


def used_stream(device):
    (stream := device.stream()).synchronize()
    return stream


DROPPED = {
    "small tensor": lambda device: opsdk.to_tensor([1], device),
    "large tensor": lambda device: opsdk.to_tensor(LARGE, device),
    "large tensors": lambda device: [opsdk.to_tensor(LARGE, device) for _ in range(3)],
    "large result": lambda device: opsdk.ops.tile(LARGE, [8]),
    "stream": used_stream,
    "event": lambda device: device.current_stream().record(),
    "program": program,
}


@pytest.mark.parametrize("sanitized", [False, True])
@pytest.mark.parametrize("dropped", DROPPED)
def test_dropping_something_swallows_no_interrupt(dropped, sanitized):
    device = opsdk.device("npu")
    device.synchronize()
    before = device.memory_stats()["bytes_in_use"]
    with opsdk.sanitize() if sanitized else nullcontext():
        held = [DROPPED[dropped](device)]
        with pytest.raises(KeyboardInterrupt):
            interrupted(held.clear)
    assert device.memory_stats()["bytes_in_use"] <= before


def test_dropping_an_op_swallows_no_interrupt():
    held = [make_op(lambda x: x)]
    with pytest.raises(KeyboardInterrupt):
        interrupted(held.clear)


def test_an_interrupt_anywhere_in_a_release_loses_no_memory_and_holds_no_lock():
    device = opsdk.device("npu")
    device.synchronize()
    gc.collect()
    device.empty_cache()
    before = device.memory_stats()

    def drop(held, step):
        steps = itertools.count()

        def interrupt(frame, event, argument):
            is_ours = frame.f_globals["__name__"].startswith("opsdk")
            if is_ours and event in ("call", "c_return") and next(steps) == step:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        held.clear()
        sys.setprofile(None)

    for step in range(2):
        with pytest.raises(KeyboardInterrupt):
            drop([opsdk.to_tensor(LARGE, device)], step)
        assert not device.scheduler.allocator.lock.locked()
        device.empty_cache()
        after = device.memory_stats()
        assert all(after[key] == before[key] for key in ("bytes_in_use", "bytes_reserved"))


allocating = (
    declare(c_kernel("OPSDK_ALLOC(out, 1 << 20); memset(out, 0, 8 << 20);"))
    .SetInferShapeFn(lambda x: (-1,))
    .Build()
)


@pytest.mark.parametrize("sanitized", [False, True])
def test_an_interrupt_in_a_kernels_allocation_is_not_turned_into_an_error(sanitized):
    def interrupt(proceed, *arguments):
        raise KeyboardInterrupt

    with opsdk.sanitize() if sanitized else nullcontext():
        with allocate.hooked(interrupt), pytest.raises(KeyboardInterrupt):
            allocating(np.ones(1))
        assert values(allocating(np.ones(1))[:2]) == [0, 0]
