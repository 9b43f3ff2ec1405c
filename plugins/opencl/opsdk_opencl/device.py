"""OpenCL's buffers, programs, queues and events, behind the backend interface."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl

import opsdk
from opsdk import Span, errors
from opsdk_opencl.programs import element_attrs, element_source


class OpenClEvent(opsdk.BackendEvent):
    def __init__(self, marker: cl.Event) -> None:
        self.marker = marker

    def done(self) -> bool:
        return bool(self.marker.command_execution_status <= 0)  # Below 0, it failed.

    def synchronize(self) -> None:
        self.marker.wait()


class OpenClStream(opsdk.BackendStream):
    """Host copies block. The core waits for them anyway, and so would a dropped pyopencl event."""

    def __init__(self, context: cl.Context) -> None:
        self._queue = cl.CommandQueue(context)

    def upload(self, span: Span, host: Any) -> None:
        cl.enqueue_copy(self._queue, span.handle, host, dst_offset=span.offset)

    def download(self, host: Any, span: Span) -> None:
        cl.enqueue_copy(self._queue, host, span.handle, src_offset=span.offset)

    def copy(self, dst: Span, src: Span) -> None:
        ends: Any = {"dst_offset": dst.offset, "src_offset": src.offset, "byte_count": src.nbytes}
        cl.enqueue_copy(self._queue, dst.handle, src.handle, **ends)

    def launch(self, loaded: Any, call: opsdk.Call) -> None:
        kernels, element, most = loaded
        memory, name, ranges, *values = element_attrs(element, call) if element else call.attrs
        arguments = [self._argument(each) for each in (*memory, *values)]
        given = [each.dtype.name if isinstance(each, np.generic) else "array" for each in arguments]
        try:
            if name not in kernels:
                raise TypeError(f"its source has only {', '.join(kernels)}")
            kernel, expected = kernels[name]
            if len(given) != len(expected) or not all(map(_fits, given, expected)):
                raise TypeError(f"it takes {expected}, and received {given}")
            for grid, group, offset in ranges:
                group = (np.gcd(group[0], most), 1) if offset else group  # Authors give no offset.
                kernel(self._queue, grid, group, *arguments, global_offset=offset)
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
        flags = cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._queue.context, flags, hostbuf=value.ravel()) if value.size else None

    def record(self) -> OpenClEvent:
        marker = cl.enqueue_marker(self._queue)
        self._queue.flush()  # Or polling the marker, or another queue's wait, might never end.
        return OpenClEvent(marker)

    def wait(self, event: OpenClEvent) -> None:
        cl.enqueue_barrier(self._queue, wait_for=[event.marker])


class OpenClDevice(opsdk.BackendDevice):
    formats: tuple[str, ...] = ("opencl", "element")
    survives_fork = False  # A driver's threads stay behind, and the child would wait for them.

    def __init__(self, device: cl.Device) -> None:
        self.description = f"{device.name.strip()} ({device.platform.name})"
        if not device.single_fp_config & cl.device_fp_config.DENORM:
            self.description += ", which flushes subnormal floats to zero"
        self.dtypes = opsdk.dtypes.ALL - ["float64", "complex128"] * (not device.double_fp_config)
        self.memory = device.global_mem_size
        self.context = cl.Context([device])
        exact = bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        self._options = "-w -cl-kernel-arg-info" + " -cl-fp32-correctly-rounded-divide-sqrt" * exact

    def alloc(self, nbytes: int) -> cl.Buffer:
        with suppress(cl.MemoryError, cl.LogicError):  # The second is for a size beyond its limit.
            return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)
        raise MemoryError

    def free(self, handle: cl.Buffer) -> None:
        handle.release()

    def stream(self) -> OpenClStream:
        return OpenClStream(self.context)

    def load(self, program: opsdk.Program) -> Any:
        element = program.source if program.format == "element" else None
        source = element_source(element) if element else program.source
        try:
            built = cl.Program(self.context, source).build(self._options)
        except cl.RuntimeError as error:
            what = f"the C kernel at {element.origin}" if element else "the kernel"
            raise errors.CompileError(f"{what} did not build for OpenCL:\n{error}") from None
        size, kernels = cl.kernel_work_group_info.WORK_GROUP_SIZE, built.all_kernels()
        most = min((it.get_work_group_info(size, *built.devices) for it in kernels), default=1)
        return {it.function_name: (it, [*_kinds(it)]) for it in kernels}, element, most


def _kinds(kernel: cl.Kernel) -> Iterator[str]:
    """For each parameter "array", a dtype, or "value" for a type that is none of OpenCL's own."""
    info, private = cl.kernel_arg_info, cl.kernel_arg_address_qualifier.PRIVATE
    for n in range(kernel.num_args):
        dtype = np.dtype(getattr(cl.cltypes, str(kernel.get_arg_info(n, info.TYPE_NAME)), "V"))
        is_array = kernel.get_arg_info(n, info.ADDRESS_QUALIFIER) != private
        yield "array" if is_array else "value" if dtype.kind == "V" else dtype.name


def _fits(given: str, expected: str) -> bool:
    """A driver would take a number for an address, or an int's bits for a float's."""
    return given != "array" if expected == "value" else given == expected


def find_devices() -> list[cl.Device]:
    with suppress(cl.LogicError):  # This is how the loader says that it has no driver.
        if found := [each for platform in cl.get_platforms() for each in platform.get_devices()]:
            return found
    raise errors.UnavailableError('no OpenCL driver has a device; try pip install "pyopencl[pocl]"')
