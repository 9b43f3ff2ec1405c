"""Plans: all that follows from a signature, and running a call by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from opsdk.call import losses, results, targets
from opsdk.call.context import Context, filled_outputs
from opsdk.call.signature import Signature, dispatch_input, typed
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.function import Function
from opsdk.declare.kernel import Layout, ProgramKernel, Registration, Request, choose
from opsdk.declare.python_kernel import PythonKernel
from opsdk.dtypes import DType, HostArray, as_dtype
from opsdk.errors import InvalidArgumentError, ResourceExhaustedError, about
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.backend import Call
from opsdk.runtime.conversion import as_array
from opsdk.runtime.device import launch, load
from opsdk.runtime.flat import Flat, nest
from opsdk.runtime.numbers import NUMBER_TYPES, Number, number_as_array
from opsdk.runtime.shapes import Spec
from opsdk.runtime.tensor import Tensor, check_dtype


@dataclass(frozen=True, slots=True)
class LoadedKernel:
    """A plan's kernel, ready to run: a Python function, or else a program on the device."""

    layout: Layout
    has_unsized: bool
    """Whether only the kernel can tell the size of some output, so that the call waits for it."""
    is_skipped: bool
    """Whether every output is empty, so that there is nothing to compute."""
    function: Function | None = None
    takes_ctx: bool = False
    program: object = None


class Plan:
    """What the rules make of a signature. A plan holds no data, so calls and threads share it.

    Making one validates the call and infers its outputs, which is all that a compiler needs. The
    kernel is chosen, and built if need be, only by `load` or `run`.
    """

    checks_allocations: ClassVar[bool] = True
    """Whether outputs that a program has sized are held against the inference afterwards."""

    def __init__(
        self, declaration: Declaration, kernels: Sequence[Registration], signature: Signature
    ) -> None:
        self.schema = schema = declaration.schema
        self.device = signature.device
        given = Flat(signature.slots, signature.inputs)
        self.kept = (
            _without_empties(given) if declaration.skips_empty else Flat.numbering(given.slots)
        )
        """The positions of the operands that reach the kernel."""
        reaching = self.kept.map(given.tensors.__getitem__)
        lead = dispatch_input(schema, reaching)
        self.inputs = typed(schema, reaching)
        self.converts = schema.promotes and any(
            isinstance(each, Spec) and as_dtype(each.dtype) != spec.dtype
            for each, spec in zip(reaching.tensors, self.inputs.tensors, strict=True)
        )
        """Whether some tensor has to be converted to another dtype."""
        self.takes_operands = reaching.slots == given.slots and not (
            self.converts or any(isinstance(each, type) for each in given.tensors)
        )
        """Whether `run` can have the operands as they are, without `admit`."""
        self.outputs = self.infer(declaration, signature, lead)
        self.allocations = self.outputs
        """The outputs as the kernel is handed them. It allocates those of size -1 itself."""
        leaders = self.outputs.tensors if lead is None else self.inputs.slot(lead)
        if not leaders:
            raise InvalidArgumentError("the call has no tensor to take a dtype from")
        self.dtype = leaders[0].dtype
        self._declaration, self._kernels = declaration, kernels
        self._loaded: LoadedKernel | None = None

    def infer(self, declaration: Declaration, signature: Signature, lead: int | None) -> Flat[Spec]:
        return declaration.inference(self.inputs, signature.attrs, lead, signature.is_symbolic)

    def load(self) -> LoadedKernel:
        """Return the kernel, or raise `MissingKernelError`."""
        if self._loaded is None:
            chosen = choose(self._kernels, self.device, self.dtype)
            loaded = self.prepare(chosen)
            if chosen.kernel.fills_outputs and not loaded.is_skipped:
                losses.check_outputs(self._declaration, chosen.kernel, self.inputs, self.outputs)
            self._loaded = loaded
        return self._loaded

    def prepare(self, chosen: Registration) -> LoadedKernel:
        specs, kernel = self.allocations.tensors, chosen.kernel
        for spec in specs:
            check_dtype(self.device, spec.dtype)
        has_unsized = any(-1 in spec.shape for spec in specs)
        facts = chosen.layout, has_unsized, not has_unsized and all(0 in it.shape for it in specs)
        if isinstance(kernel, PythonKernel):
            return LoadedKernel(*facts, kernel.bind(self.schema, self.dtype), kernel.names("ctx"))
        format = chosen.format_for(self.device)
        assert isinstance(kernel, ProgramKernel)
        assert format is not None
        request = Request(format, self.schema, self.dtype, self.inputs, self.outputs)
        return LoadedKernel(*facts, program=load(self.device, kernel.program(request)))

    def takes(self, array: Array) -> bool:
        """Whether the kernel can have this array as it is."""
        kernel = self.load()
        if kernel.layout == "contiguous" or isinstance(array, Tensor):
            return arrays.is_contiguous(array)
        return kernel.function is not None or arrays.is_addressable(array)

    def admit(self, operands: Sequence[Array | Number]) -> Sequence[Array]:
        """Return the inputs for `run`: the operands that are kept, as arrays of their dtypes."""
        inputs = []
        for position, spec in zip(self.kept.tensors, self.inputs.tensors, strict=True):
            operand = operands[position]
            if isinstance(operand, NUMBER_TYPES):
                operand = arrays.placed(self.number(position, operand, spec.dtype), self.device)
            elif self.converts and operand.dtype != spec.dtype:
                operand = arrays.placed(as_array(operand).astype(spec.dtype), self.device)
            inputs.append(operand)
        return inputs

    def number(self, position: int, number: Number, dtype: DType) -> HostArray:
        """Return the operand at this position as an array, and warn if that changes it."""
        array = number_as_array(number, dtype)
        if losses.is_changed(number, array):
            index = self.kept.owners()[self.kept.tensors.index(position)]
            losses.warn_of_number(self._declaration, index, number, array)
        return array

    def check_targets(self, wanted: Flat[Array], operands: Flat[Array | Number]) -> None:
        """Refuse targets that the outputs cannot go to, before anything is written."""
        targets.check_fit(self.schema, wanted, self.outputs)
        targets.check_writable(self.schema, wanted, operands)

    def run(
        self, inputs: Sequence[Array], attrs: Sequence[AttrValue], wanted: Flat[Array] | None = None
    ) -> Flat[Array]:
        """Return the outputs. One that has a target in `wanted` is left there."""
        kernel, device = self._loaded or self.load(), self.device
        if device.is_host and not kernel.is_skipped:
            inputs = [each if self.takes(each) else _laid_out(each, kernel) for each in inputs]
        into = self._usable(wanted, inputs) if wanted or self.schema.has_inplace else None
        slots = nest(self.inputs.slots, inputs)
        if kernel.is_skipped:
            outputs = self._allocate(into)
        elif kernel.function is None:
            outputs, stream = self._allocate(into), device.current_stream()
            made = nest(outputs.slots, outputs.tensors)
            call = Call(self.schema.name, device, self.dtype, slots, made, attrs)
            launch.run(stream, kernel.program, call)
            if kernel.has_unsized:
                stream.synchronize()
                outputs = Flat.of(made)
                if self.checks_allocations:
                    results.check_allocated(self.schema, outputs, self.outputs)
        else:
            keywords: dict[str, object] = (
                dict(zip(self.schema.attr_names, attrs, strict=True)) if attrs else {}
            )
            if kernel.takes_ctx:
                keywords["ctx"] = ctx = Context(device, partial(self._allocate, into))
            returned = kernel.function(*slots, **keywords)
            filled = kernel.takes_ctx and not kernel.has_unsized and filled_outputs(ctx, returned)
            outputs = filled or self.accept(inputs, returned)
        return outputs if wanted is None else targets.deliver(self.schema, outputs, wanted)

    def _usable(self, wanted: Flat[Array] | None, inputs: Sequence[Array]) -> dict[int, Array]:
        """Return, by the output's position, each array that the kernel may write directly."""
        elementwise = self.load().layout == "elementwise"

        def is_usable(target: Array) -> bool:
            shared = (each for each in inputs if arrays.overlaps(target, each))
            is_safe = all(elementwise and arrays.coincides(target, each) for each in shared)
            return is_safe and (
                arrays.is_contiguous(target) or (elementwise and self.takes(target))
            )

        usable: dict[int, Array] = {}
        for index, source in enumerate(self.schema.inplace):
            positions = self.allocations.positions(index)
            if source is not None:
                usable.update(
                    zip(positions, Flat(self.inputs.slots, inputs).slot(source), strict=False)
                )
            elif wanted is not None:
                pairs = zip(positions, wanted.slot(index), strict=False)
                usable.update((at, target) for at, target in pairs if is_usable(target))
        return usable

    def _allocate(self, into: dict[int, Array] | None) -> Flat[Any]:
        """An output of unknown size is a `Spec` for a program, and None for a Python kernel."""
        outputs: list[Array | Spec | None] = []
        try:
            for spec in self.allocations.tensors:
                dtype, shape = spec
                if -1 in shape:
                    outputs.append(None if self.load().function else spec)
                elif into and len(outputs) in into:
                    outputs.append(into[len(outputs)])
                else:
                    outputs.append(arrays.empty(self.device, dtype, shape))
        except ResourceExhaustedError as error:
            raise about(self.schema.name, error) from None
        return Flat(self.allocations.slots, outputs)

    def accept(self, inputs: Sequence[Array], returned: object) -> Flat[Array]:
        """Return what a Python kernel returned as the outputs, which share no memory."""
        ready = Flat(self.inputs.slots, inputs)
        return results.accept(self.schema, self.device, ready, returned, self.outputs)


def _laid_out(array: Array, kernel: LoadedKernel) -> Array:
    if kernel.layout == "contiguous" or isinstance(array, Tensor):
        return arrays.clone(array)
    return arrays.make_addressable(array)


def _without_empties(given: Flat[Spec | type]) -> Flat[int]:
    """Number the operands, but for a Vec's empty tensors. If all are empty, the first stays."""

    def is_empty(position: int) -> bool:
        operand = given.tensors[position]
        return isinstance(operand, Spec) and 0 in operand.shape

    return Flat.of(
        [at for at in slot if not is_empty(at)] or slot[:1] if isinstance(slot, list) else slot
        for slot in Flat.numbering(given.slots).nested()
    )
