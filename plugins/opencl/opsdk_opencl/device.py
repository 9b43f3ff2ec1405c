"""OpenCL's buffers, programs, queues and events, behind the backend interface."""

import os
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl

import opsdk
from opsdk import Span, errors
from opsdk_opencl import elementwise

_OPENED_BY = os.getpid()


def _unforked(driver_object: Any) -> Any:
    """A driver's threads stay behind in a fork, so the child would wait for them for ever."""
    if os.getpid() != _OPENED_BY:
        raise errors.UnavailableError('OpenCL does not survive fork; start processes with "spawn"')
    return driver_object


class OpenClEvent(opsdk.BackendEvent):
    def __init__(self, marker: cl.Event) -> None:
        self.marker = marker

    def done(self) -> bool:
        return bool(_unforked(self.marker).command_execution_status <= 0)  # Below 0, it failed.

    def synchronize(self) -> None:
        _unforked(self.marker).wait()


class OpenClStream(opsdk.BackendStream):
    """Host copies block. The core waits for them anyway, and so would a dropped pyopencl event."""

    def __init__(self, context: cl.Context) -> None:
        self._queue = cl.CommandQueue(context)

    def upload(self, span: Span, host: Any) -> None:
        cl.enqueue_copy(_unforked(self._queue), span.handle, host, dst_offset=span.offset)

    def download(self, host: Any, span: Span) -> None:
        cl.enqueue_copy(_unforked(self._queue), host, span.handle, src_offset=span.offset)

    def copy(self, dst: Span, src: Span) -> None:
        ends: Any = {"dst_offset": dst.offset, "src_offset": src.offset, "byte_count": src.nbytes}
        cl.enqueue_copy(_unforked(self._queue), dst.handle, src.handle, **ends)

    def launch(self, loaded: Any, call: opsdk.Call) -> None:
        kernels, element = loaded
        memory, name, ranges, *values = elementwise.attrs(element, call) if element else call.attrs
        arguments = [self._argument(each) for each in (*memory, *values)]
        given = ["value" if isinstance(each, np.generic) else "pointer" for each in arguments]
        try:
            if name not in kernels:
                raise TypeError(f"its source has only {', '.join(kernels)}")
            kernel, expected = kernels[name]
            if given != expected:  # A driver would take a number for an address, and crash.
                raise TypeError(f"it takes {expected}, and received {given}")
            for grid, group, offset in ranges:
                kernel(_unforked(self._queue), grid, group, *arguments, global_offset=offset)
        except (TypeError, cl.LogicError) as error:
            raise errors.InvalidArgumentError(f"cannot launch the kernel {name}: {error}") from None
        if element and element.has_checks:
            self.download(values[-1], Span(arguments[-1], 0, values[-1].nbytes))
            if failure := values[-1].tobytes().strip(b"\0\1 ").decode(errors="replace"):
                raise errors.InvalidArgumentError(f"{call.name}: {failure}")

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Span):
            buffer, offset, nbytes = value
            return buffer.get_sub_region(offset, nbytes) if offset and nbytes else buffer
        if not isinstance(value, np.ndarray):
            return value
        context, flags = _unforked(self._queue).context, cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(context, flags, hostbuf=value.ravel()) if value.size else None

    def record(self) -> OpenClEvent:
        marker = cl.enqueue_marker(_unforked(self._queue))
        self._queue.flush()  # Or polling the marker, or another queue's wait, might never end.
        return OpenClEvent(marker)

    def wait(self, event: OpenClEvent) -> None:
        cl.enqueue_barrier(_unforked(self._queue), wait_for=[event.marker])


class OpenClDevice(opsdk.BackendDevice):
    formats = ("opencl", "element")

    def __init__(self, device: cl.Device) -> None:
        self.description = f"{device.name.strip()} ({device.platform.name})"
        if not device.single_fp_config & cl.device_fp_config.DENORM:
            self.description += ", which flushes subnormal floats to zero"
        self.dtypes = opsdk.dtypes.ALL - ["float64", "complex128"] * (not device.double_fp_config)
        self.memory = device.global_mem_size
        self._largest = device.max_mem_alloc_size
        self._context = cl.Context([device])
        exact = bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        self._options = "-w -cl-kernel-arg-info" + " -cl-fp32-correctly-rounded-divide-sqrt" * exact

    def alloc(self, nbytes: int) -> cl.Buffer:
        if nbytes <= self._largest:
            with suppress(cl.MemoryError):
                return cl.Buffer(_unforked(self._context), cl.mem_flags.READ_WRITE, nbytes)
        raise MemoryError

    def free(self, handle: cl.Buffer) -> None:
        handle.release()

    def stream(self) -> OpenClStream:
        return OpenClStream(_unforked(self._context))

    def load(self, program: opsdk.Program) -> Any:
        element = program.source if program.format == "element" else None
        source = elementwise.source(element) if element else program.source
        try:
            built = cl.Program(_unforked(self._context), source).build(self._options)
        except cl.RuntimeError as error:
            what = f"the C kernel at {element.origin}" if element else "the kernel"
            raise errors.CompileError(f"{what} did not build for OpenCL:\n{error}") from None
        return {each.function_name: (each, _kinds(each)) for each in built.all_kernels()}, element


def _kinds(kernel: cl.Kernel) -> list[str]:
    query, private = cl.kernel_arg_info.ADDRESS_QUALIFIER, cl.kernel_arg_address_qualifier.PRIVATE
    spaces = (kernel.get_arg_info(index, query) for index in range(kernel.num_args))
    return ["value" if space == private else "pointer" for space in spaces]


def open_devices() -> list[opsdk.BackendDevice]:
    with suppress(cl.LogicError):  # This is how the loader says that it has no driver.
        if found := [each for platform in cl.get_platforms() for each in platform.get_devices()]:
            return [OpenClDevice(each) for each in found]
    raise errors.UnavailableError('no OpenCL driver has a device; try pip install "pyopencl[pocl]"')
