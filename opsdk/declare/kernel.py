"""What a kernel is, and which of an op's kernels serves a call."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, NamedTuple, TypeAlias, get_args

from opsdk import dtypes as dtype_sets
from opsdk.declare.gradient import Gradient
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema, is_identifier
from opsdk.dtypes import DType, DTypeSet
from opsdk.errors import AlreadyExistsError, InvalidArgumentError, UnimplementedError
from opsdk.runtime import lookup
from opsdk.runtime.backend import Program
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

Layout: TypeAlias = Literal["contiguous", "strided", "elementwise"]
"""What a kernel can take. "elementwise" is "strided" for a kernel that reads each position before
it writes it: its output may be strided too, and may be the very memory of an input."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel(ABC):
    dtypes: DTypeSet | None = None
    """The dispatch dtypes that it takes, or None for any."""

    formats: ClassVar[tuple[str, ...]] = ()
    """The formats of program that it can become. A Python kernel has none."""
    is_elementwise: ClassVar[bool] = False
    """Whether it broadcasts its inputs."""
    layout: ClassVar[Layout | None] = None
    """What it can take, if that is not for its author to say."""

    @property
    def rows(self) -> RowSignature | None:
        """The signature by which it runs row by row, which then gives the outputs' shapes."""
        return None

    @property
    def uses_index(self) -> bool:
        """Whether it asks where an element or a row lies in the whole array."""
        return False

    @property
    def fills_outputs(self) -> bool:
        """Whether it stores its results in the inferred dtypes, and does not choose their own."""
        return True

    @abstractmethod
    def check(self, schema: Schema) -> None:
        """Refuse an op that this kernel cannot serve."""

    def fingerprint(self) -> object:
        """Return what decides its results, as data and functions, with no path or address."""
        return type(self), [getattr(self, field.name) for field in fields(self)]


class Request(NamedTuple):
    """What a program is wanted for."""

    format: str
    schema: Schema
    dtype: DType
    inputs: Flat[Spec]
    outputs: Flat[Spec]


@dataclass(frozen=True, eq=False, kw_only=True)
class ProgramKernel(Kernel):
    """A kernel that runs on the device, as a program."""

    @abstractmethod
    def program(self, request: Request) -> Program:
        """Each new shape asks for it, so keep this cheap."""


class DerivableKernel(ProgramKernel):
    """A kernel whose gradient opsdk can work out."""

    @abstractmethod
    def integer_inputs(
        self,
        schema: Schema,
        known: Collection[int],
        constants: Collection[int],
        wanted: Sequence[int] | None,
    ) -> set[int]:
        """Return the inputs that must hold integers, besides the `known`, or refuse to be derived.

        `constants` are the outputs that have no gradient, and `wanted` the inputs that need one.
        """

    @abstractmethod
    def derived(self, schema: Schema, gradient: Gradient) -> Kernel:
        """Return the kernel of the grad op."""


@dataclass(frozen=True)
class Registration:
    """A kernel as it was attached to an op."""

    kernel: Kernel
    device: str | None
    layout: Layout
    origin: str

    def __post_init__(self) -> None:
        if self.device is not None and not is_identifier(self.device):
            raise InvalidArgumentError(
                f"a kernel's device is a backend's name, such as \"npu\"; received {self.device!r}"
            )
        if self.layout not in get_args(Layout):
            raise InvalidArgumentError(
                f"layout must be one of {get_args(Layout)}, received {self.layout!r}"
            )

    def __str__(self) -> str:
        return f"{self.kernel} from {self.origin}"

    @property
    def dtypes(self) -> DTypeSet:
        return dtype_sets.ALL if self.kernel.dtypes is None else self.kernel.dtypes

    @property
    def precedence(self) -> tuple[bool, bool]:
        """A named device beats a default, and then a program beats Python."""
        return self.device is not None, bool(self.kernel.formats)

    def format_for(self, device: Device) -> str | None:
        return next((each for each in self.kernel.formats if each in device.formats), None)

    def serves(self, device: Device) -> bool:
        if self.device not in (None, device.kind):
            return False
        if self.kernel.formats:
            return self.format_for(device) is not None
        return self.device is not None or device.is_host


class MissingKernelError(UnimplementedError):
    """The one failure that `opsdk.fallback` mends."""


def tie(first: Registration, second: Registration, where: str) -> str:
    return (
        f"two kernels tie for {where}: {first}, and {second}; "
        "give one of them another device or other dtypes"
    )


def select(
    registrations: Sequence[Registration], device: Device, dtype: DType
) -> Registration | None:
    able = [each for each in registrations if each.serves(device) and dtype in each.dtypes]
    able.sort(key=lambda each: each.precedence, reverse=True)
    if len(able) > 1 and able[0].precedence == able[1].precedence:
        raise AlreadyExistsError(tie(able[0], able[1], f"{dtype} on {device}"))
    return able[0] if able and dtype in device.dtypes else None


def choose(registrations: Sequence[Registration], device: Device, dtype: DType) -> Registration:
    """Select a kernel, or else say which devices and dtypes have one."""
    if chosen := select(registrations, device, dtype):
        return chosen
    support = {each.kind: supported_dtypes(registrations, each) for each in lookup.known_devices()}
    kinds: dict[str, list[str]] = {}
    for kind, dtypes in support.items():
        if dtypes:
            kinds.setdefault(str(dtypes), []).append(kind)
    for each in registrations:
        if each.device not in (None, *support):
            kinds.setdefault(str(each.dtypes), []).append(f"{each.device} (which has no device)")
    existing = "; ".join(f"{dtypes} on {', '.join(names)}" for dtypes, names in kinds.items())
    message = f"no kernel for {dtype} on {device}. It has {existing or 'none: add SetKernelFn'}"
    host = lookup.host()
    if not device.is_host and dtype in support[host.kind]:
        message += f'. To run it there, use `with opsdk.fallback("{host}"):`'
    raise MissingKernelError(message)


def supported_dtypes(registrations: Sequence[Registration], device: Device) -> DTypeSet:
    names = (name for each in registrations if each.serves(device) for name in each.dtypes.names)
    return device.dtypes & names
