"""What a vendor implements to add a kind of device.

The core does the rest: caching allocations, keeping buffers alive while work is queued, and
locking. It calls a device's streams and events from one thread at a time, and likewise its `alloc`
and `free`. It never looks inside a handle.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opsdk import dtypes
from opsdk.errors import UnimplementedError


class Span(NamedTuple):
    """A range of bytes within one allocation."""

    handle: Any
    offset: int
    nbytes: int


@dataclass(frozen=True, eq=False)
class Program:
    """Code for a device.

    In the format "c" the source is already compiled: it is a callable that runs a `Call`. In
    the format "element" it is an `Element`, which the backend wraps in its own language.
    """

    format: str
    source: Any


@dataclass(slots=True, eq=False)
class Call:
    """The arguments of a launch, in the order of the op's declaration.

    A slot holds a tensor, a list of them, or None. An output of unknown size is a `Spec`, which the
    program replaces with the tensor that it allocates.
    """

    name: str
    device: Any
    """The `opsdk.Device` that it runs on."""
    dtype: dtypes.DType
    inputs: Sequence[Any]
    outputs: list[Any]
    attrs: Sequence[Any]
    stream: int = 0
    """The `native_handle` of the stream that it is launched on."""


class BackendEvent(ABC):
    """A point in a stream's queue."""

    @abstractmethod
    def done(self) -> bool:
        """Whether the work before this point has ended."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work before this point, and raise its first error, once."""


class BackendStream(ABC):
    """A queue of work that runs in order. Host arrays stay valid until their copy has run."""

    native_handle: int = 0
    """The driver's own pointer to this stream, which a C kernel finds in `call->stream`."""

    @abstractmethod
    def upload(self, span: Span, host: NDArray[np.uint8]) -> None:
        """Queue a copy from the host."""

    @abstractmethod
    def download(self, host: NDArray[np.uint8], span: Span) -> None:
        """Queue a copy to the host."""

    @abstractmethod
    def copy(self, dst: Span, src: Span) -> None:
        """Queue a copy between two spans of this device, which do not overlap."""

    @abstractmethod
    def launch(self, loaded: Any, call: Call) -> None:
        """Queue a run of something that the device's `load` returned."""

    @abstractmethod
    def record(self) -> BackendEvent:
        """Mark the present end of the queue."""

    @abstractmethod
    def wait(self, event: Any) -> None:
        """Hold later work back until an event from one of this device's streams."""


class _Passed(BackendEvent):
    def done(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass


class SynchronousStream(BackendStream):
    """A stream whose work has ended when each method returns. Subclasses add the three copies."""

    def launch(self, loaded: Any, call: Call) -> None:
        loaded(call)

    def record(self) -> BackendEvent:
        return _Passed()

    def wait(self, event: Any) -> None:
        pass


class BackendDevice(ABC):
    """One device, with its memory."""

    description: str = ""
    """A few words for `opsdk info`."""
    dtypes: Collection[object] = dtypes.ALL
    """The dtypes that its tensors may have."""
    formats: Collection[str] = ()
    """The formats of program that `load` takes."""
    memory: int | None = None
    """Its capacity in bytes, if it knows."""
    is_host: bool = False
    """Whether this is the device on which NumPy's arrays live."""
    survives_fork: bool | None = None
    """Whether it works in a forked child. If True, the checker can outlive a kernel's crash. If
    False, a child that uses it gets an error, where it might otherwise hang."""

    @abstractmethod
    def alloc(self, nbytes: int) -> Any:
        """Return a handle to new memory, or raise `MemoryError`. `nbytes` is never 0."""

    @abstractmethod
    def free(self, handle: Any) -> None:
        """Give back memory that no queued work uses."""

    @abstractmethod
    def stream(self) -> BackendStream:
        """Make a new stream."""

    def load(self, program: Program) -> Any:
        """Prepare a program for `launch`. The core keeps the result while the program lives."""
        return program.source

    def address(self, handle: Any) -> int:
        """Where C code finds an allocation. Only for a device that runs the format "c"."""
        raise UnimplementedError(f"{type(self).__name__} must define address() to run C kernels")


class Backend(ABC):
    """A kind of device. A plugin passes one to `registry.add_backend`."""

    name: str

    @abstractmethod
    def devices(self) -> Sequence[BackendDevice]:
        """Open the devices, or raise an error that says why there are none. Called once."""
