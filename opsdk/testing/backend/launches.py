"""The checks of a backend's launches: where they go in its queues, and what becomes of errors."""

import ctypes
from collections.abc import Callable, Iterator
from itertools import chain, starmap

import numpy as np

from opsdk.builder import build_op
from opsdk.call.op import Op, outputs_of
from opsdk.debug.rerun import HostCall, Rerun
from opsdk.debug.snapshot import host_copy
from opsdk.declare.kernel import supported_dtypes
from opsdk.dtypes import DType, HostArray
from opsdk.errors import ExternalError, OpError
from opsdk.native import elementwise
from opsdk.plugin.discovery import catalog
from opsdk.runtime import arrays, lookup
from opsdk.runtime.backend import Call, Program
from opsdk.runtime.conversion import to_tensor
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.testing.backend.fixture import Broken, Fixture, expect
from opsdk.testing.op.cases import Cases
from opsdk.testing.op.constants import Constants
from opsdk.testing.op.names import Name
from opsdk.testing.op.optest import Unchecked
from opsdk.testing.op.rows import relations

_SMALL = 4096  # The most elements in an input.


def launch_order(fixture: Fixture) -> None:
    """A launch runs once, in its place in the queue of the stream that it was given."""
    device = fixture.device
    if runs_c := "c" in device.formats:
        _check_host_program(fixture)
        _check_handles(device)
    checked = [_check_kernel(fixture, *each) for each in _own_kernels(device)]
    if not (runs_c or any(checked)):
        raise Unchecked("no published op has a kernel for the device that shows when it ran")


def _check_host_program(fixture: Fixture) -> None:
    def increment(call: Call) -> None:
        (out,) = call.outputs
        if fixture.device.is_host:
            start = out.numpy().ctypes.data
        else:
            start = fixture.backend.address(out.span.handle) + out.span.offset
        np.frombuffer((ctypes.c_uint8 * out.nbytes).from_address(start), np.uint8)[:] += 1

    program, dtype = Program("c", increment), next(iter(fixture.device.dtypes))
    stream, data = fixture.device.stream(), np.zeros(8 * dtype.itemsize, np.uint8)
    a, b = (to_tensor(data.view(dtype), fixture.device) for _ in range(2))
    for _ in range(50):
        stream.launch(program, [], [a[2:]])
        stream.copy(b, a)
        a, b = b, a
    stream.synchronize()
    data[2 * dtype.itemsize :] = 50
    expect(a.numpy().view(np.uint8), data, "after 50 launches that each add 1, between copies")


def _check_handles(device: Device) -> None:
    """A kernel queues its own work on `call->stream`, so that has to be the launch's stream."""
    seen: list[int] = []
    program = Program("c", lambda call: seen.append(call.stream))
    tensor = to_tensor([0], device, dtype=next(iter(device.dtypes)))
    stream = device.stream()
    stream.launch(program, [], [tensor])
    stream.synchronize()
    if seen != [stream.native_handle]:
        raise Broken(
            f"a launch on the stream with the native handle {stream.native_handle:#x} "
            f"gave its kernel {', '.join(map(hex, seen)) or 'no call'}"
        )


def _own_kernels(device: Device) -> Iterator[tuple[Op, HostCall]]:
    """A call of each op whose launch is the vendor's own work."""
    if device.is_host:
        return
    ops = [
        op for op in catalog().ops.values() if any(it.device == device.kind for it in op.kernels)
    ]
    if "c" not in device.formats:
        double = build_op("double").Inputs(["X"]).Outputs(["Out"])
        ops.append(double.SetKernelFn(elementwise("out = x + x;")).Build())
    for op in ops:
        dtypes = list(supported_dtypes(op.kernels, device))
        if dtypes and op.schema.inputs and not op.schema.lod_owners:
            yield op, _small_call(op, np.dtype(np.float32) if np.float32 in dtypes else dtypes[0])


def _small_call(op: Op, dtype: DType) -> HostCall:
    rows = op.declaration.inference.rows
    cases = Cases(op, dtype, Constants.of_op(op), {}, next(relations(rows)) if rows else {})
    small = [each for each in cases.examples.values() if 0 < each.size <= _SMALL]
    return small[-1] if small else cases.generated(Name(((3, 5),)))


def _check_kernel(fixture: Fixture, op: Op, call: HostCall) -> bool:
    """Return whether this call could show a fault. Wrong values are for the op's own check."""
    device, zeros = fixture.device, call.inputs.map(np.zeros_like)
    try:
        first, second, blank = map(Rerun(op, device, call).run, (call.inputs, call.inputs, zeros))
    except (OpError, NotImplementedError):
        return False
    if _bytes(first) != _bytes(second) or _bytes(first) == _bytes(blank):
        if _contradicts_host(op, call, first, second):
            raise Broken(
                f"{op.name} had not written its outputs when the wait for its stream returned; "
                "was it launched on another stream?"
            )
        return False
    if _bytes(_run_between_copies(fixture, op, call, zeros)) != _bytes(first):
        raise Broken(
            f"{op.name} gave another result on a new stream, between the copies that fill its "
            "inputs and read its outputs; was it launched on another stream?"
        )
    return True


def _contradicts_host(op: Op, call: HostCall, *results: Flat[HostArray]) -> bool:
    """Whether a result is far from what the host gives each time, if the host runs the op."""
    try:
        expected, again = map(Rerun(op, lookup.host(), call).run, (call.inputs, call.inputs))
    except OpError:
        return False
    pairs = (zip(it.tensors, expected.tensors, strict=False) for it in results)
    return _bytes(expected) == _bytes(again) and not all(starmap(_is_near, chain(*pairs)))


def _is_near(actual: HostArray, expected: HostArray) -> bool:
    with np.errstate(all="ignore"):
        a, b = actual.astype(complex), expected.astype(complex)
        return a.shape == b.shape and np.allclose(a, b, rtol=0.1, atol=0.1, equal_nan=True)


def _run_between_copies(
    fixture: Fixture, op: Op, call: HostCall, zeros: Flat[HostArray]
) -> Flat[HostArray]:
    """The inputs hold their values only at the op's own place in the queue."""
    device, stream = fixture.device, fixture.device.stream()
    values, inputs, blanks = map(Rerun(op, device, call).placed, (call.inputs, zeros, zeros))

    def fill_inputs(sources: Flat[arrays.Array]) -> None:
        for target, source in zip(inputs.tensors, sources.tensors, strict=True):
            arrays.copy_into(target, source)

    try:
        with stream:
            fixture.keep_busy(stream.queue.backend)
            fill_inputs(values)
            outputs = outputs_of(op, op(*inputs.nested(), *call.attrs)).map(arrays.clone)
            fill_inputs(blanks)
            return outputs.map(host_copy)
    finally:
        device.synchronize()


def _bytes(outputs: Flat[HostArray]) -> list[bytes]:
    return [each.tobytes() for each in outputs.tensors]


def _c_program(fixture: Fixture, function: Callable[[Call], None]) -> Program:
    if "c" not in fixture.device.formats:
        raise Unchecked('the device does not run the format "c"')
    return Program("c", function)


def launch_errors(fixture: Fixture) -> None:
    """A launch that fails raises by the next wait, once, and the stream works afterwards."""

    def fail(call: Call) -> None:
        raise ExternalError("a launch that fails on purpose")

    program, stream = _c_program(fixture, fail), fixture.device.stream()
    tensor = to_tensor([0], fixture.device, dtype=next(iter(fixture.device.dtypes)))
    try:
        stream.launch(program, [], [tensor])
        stream.synchronize()
    except Exception as error:
        if "fails on purpose" not in str(error):
            raise Broken(f"a kernel's message was lost, and {error!r} came in its place") from None
    else:
        raise Broken("a kernel failed, and neither its launch nor the next wait raised")
    stream.launch(_c_program(fixture, lambda call: None), [], [tensor])
    try:
        stream.synchronize()
    except Exception as error:
        raise Broken(f"a wait raised {error!r} for work that was reported already") from None
