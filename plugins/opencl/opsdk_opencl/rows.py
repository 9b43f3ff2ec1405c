"""Row kernels: a device and a stream that add the format "rows". cl/rows.cl is its frame."""

import re
from dataclasses import replace
from itertools import accumulate, chain
from math import prod
from string import Template
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

import opsdk
from opsdk import Call, Rows, Span, Tensor, errors
from opsdk_opencl.device import OpenClDevice, OpenClStream
from opsdk_opencl.programs import read

_SCRATCH = 1 << 26  # Fewer work items share the rows if theirs would take more bytes than this.
_WIDEST, _LINE = 8, 64

# As in cl/report.cl.
_REPORT = np.dtype([("status", "i8"), ("values", "i8,f8", 8), ("format", "S256")])
_ERRORS = {1: errors.InvalidArgumentError, 3: errors.OutOfRangeError}
_NEEDS_SPACE = 4
_CONVERSION = re.compile(r"(%[-+ #0-9.]*)[hljzt]*([diuxXocfFeEgGspaA%])")

_LIMITS = (
    "OpenCL C has no libc, Bessel functions or arrays of variable length, and a pointer into a "
    "tensor is __global there."
)


class LoadedRows(NamedTuple):
    rows: Rows
    kernels: Any


class RowDevice(OpenClDevice):
    formats = (*OpenClDevice.formats, "rows")

    def __init__(self, device: cl.Device) -> None:
        super().__init__(device)
        # A CPU's driver would compile the kernel anew for each size of group that it chose.
        self.group = (1,) if device.type & cl.device_type.CPU else None

    def stream(self) -> OpenClStream:
        return RowStream(self)

    def load(self, program: opsdk.Program) -> Any:
        if program.format != "rows":
            return super().load(program)
        rows = program.source
        if any(dtype.kind == "c" for dtype in rows.tensors):
            raise errors.UnimplementedError("elementwise: OpenCL C has no complex arithmetic")
        try:
            return LoadedRows(rows, super().load(opsdk.Program("opencl", _source(rows))))
        except errors.CompileError as error:
            raise errors.CompileError(f"at {rows.origin}, {error}\n{_LIMITS}") from None


class RowStream(OpenClStream):
    def __init__(self, device: RowDevice) -> None:
        super().__init__(device.context)
        self._device = device

    def launch(self, loaded: Any, call: Call) -> None:
        if isinstance(loaded, LoadedRows):
            self._run_rows(*loaded, call)
        else:
            super().launch(loaded, call)

    def _run_rows(self, rows: Rows, kernels: Any, call: Call) -> None:
        slots = [slot for slot in (*call.inputs, *call.outputs) if slot is not None]
        tensors = [x for slot in slots for x in (slot if isinstance(slot, list) else [slot])]
        layout = rows.layout([x.shape for x in tensors])
        counts = [x.size * (k in layout.summed) for k, x in enumerate(tensors)]
        totals = self._alloc(layout.parts * sum(counts) * _WIDEST, call)
        shared = [*(x.span.handle for x in tensors), _table(tensors, layout, counts), totals]
        values = [parameter.value(call.attrs) for parameter in rows.parameters]

        def run(name: str, workers: int, *arguments: Any) -> None:
            attrs = shared, name, [((workers,), self._device.group, None)], *arguments
            OpenClStream.launch(self, kernels, replace(call, attrs=attrs))

        # A guess: only the device knows the buffers' sizes, and it reports if they need more.
        widths = list(map(prod, layout.cores))
        capacity = sum(n * _WIDEST + _LINE for n in (*widths, *[max(widths)] * rows.buffers))
        while True:
            capacity += -capacity % _LINE
            workers = max(min(layout.parts, _SCRATCH // capacity), 1)
            scratch, report = self._alloc(workers * capacity, call), np.zeros(1, _REPORT)
            span = Span(self._alloc(report.nbytes, call), 0, report.nbytes)
            self.upload(span, report)
            run("opsdk_run", workers, span.handle, scratch, np.int64(capacity), *values)
            self.download(report, span)
            status, found, text = report[0]
            if status != _NEEDS_SPACE:
                break
            capacity = 2 * int(found[0][0])
        if status:
            message = _formatted(text.decode(errors="replace"), found.tolist())
            raise _ERRORS[status](f"{call.name}: {message}")
        if layout.summed:
            run("opsdk_add_parts", min(max(counts) // 1024 + 1, 4096))

    def _alloc(self, nbytes: int, call: Call) -> cl.Buffer:
        """The driver frees it once it is dropped and the queue has done with it."""
        try:
            return self._device.alloc(max(nbytes, 1))
        except MemoryError:
            message = f"{call.name}: {call.device} is out of memory: its rows need {nbytes} bytes"
            raise errors.ResourceExhaustedError(message) from None


def _source(rows: Rows) -> str:
    def listed(start: int, stop: int) -> str:
        return " ".join(
            f"DO({k}, opsdk_{dtype}, opsdk_{_computed(dtype)}, {int(_is_converted(dtype))})"
            for k, dtype in list(enumerate(rows.tensors))[start:stop]
        )

    attrs = {
        name: f"__global const opsdk_{dtype} *" if kind == "array" else f"opsdk_{dtype}"
        for name, dtype, kind, _ in rows.parameters
    }
    return read("types", "c_dialect", "report") + Template(read("rows")).substitute(
        library=rows.library,
        count=len(rows.tensors),
        inputs=listed(0, rows.input_count),
        outputs=listed(rows.input_count, len(rows.tensors)),
        attrs="".join(f", {c_type} {name}" for name, c_type in attrs.items()),
        attr_names="".join(f", {name}" for name in attrs),
        preamble=rows.preamble,
        statements=rows.statements,
    )


def _computed(dtype: np.dtype[Any]) -> object:
    return "float32" if dtype in opsdk.dtypes.HALF else dtype


def _is_converted(dtype: np.dtype[Any]) -> bool:
    return dtype in opsdk.dtypes.HALF or dtype.kind == "b"


def _room(core: tuple[int, ...]) -> int:
    """How many elements of a row may be reached, if only on a branch that is not taken."""
    return prod(max(size, 1) for size in core)


def _table(tensors: list[Tensor], layout: Any, counts: list[int]) -> np.ndarray[Any, Any]:
    """The table that cl/rows.cl describes."""
    head = [prod(layout.shape), layout.parts, layout.length, sum(counts), len(layout.shape)]
    records = [
        [x.span.offset // x.dtype.itemsize, prod(core), _room(core), count, start, *strides, *core]
        for x, core, strides, count, start in zip(
            tensors, layout.cores, layout.strides, counts, accumulate([0, *counts]), strict=False
        )
    ]
    first = len(head) + len(records) + len(layout.shape)
    starts = accumulate(map(len, records[:-1]), initial=first)
    return np.array([*head, *starts, *layout.shape, *chain(*records)], np.int64)


def _formatted(text: str, values: list[tuple[int, float]]) -> str:
    """Do printf's work, which OpenCL C cannot. A conversion with no number stays as written."""
    rest = iter(values)

    def filled(found: re.Match[str]) -> str:
        flags, letter = found.groups()
        if letter == "%":
            return "%"
        value = next(rest, None)
        if value is None or letter in "spaA":
            return found[0]
        whole, real = value
        number = real if letter in "fFeEgG" else whole % 2**64 if letter in "uxXo" else whole
        return f"{flags}{letter}" % (number % 256 if letter == "c" else number)

    return _CONVERSION.sub(filled, text)
