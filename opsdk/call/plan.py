"""Plans: all that follows from a signature, and running a call by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

from opsdk.call import results, targets
from opsdk.call.context import Context, filled_outputs
from opsdk.call.signature import Signature, dispatch_input, typed
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.function import Function
from opsdk.declare.kernel import Layout, ProgramKernel, Registration, Request, choose
from opsdk.declare.python_kernel import PythonKernel
from opsdk.errors import InvalidArgumentError, ResourceExhaustedError, about
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.backend import Call
from opsdk.runtime.device import launch, load
from opsdk.runtime.flat import Flat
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
        self.takes_operands = reaching.slots == given.slots and not any(
            isinstance(each, type) for each in given.tensors
        )
        """Whether `admit` has nothing to do."""
        lead = dispatch_input(schema, reaching)
        self.inputs = typed(schema, reaching)
        self.outputs = self.infer(declaration, signature, lead)
        self.allocations = self.outputs
        """The outputs as the kernel is handed them. It allocates those of size -1 itself."""
        leaders = self.outputs.tensors if lead is None else self.inputs.slot(lead)
        if not leaders:
            raise InvalidArgumentError("the call has no tensor to take a dtype from")
        self.dtype = leaders[0].dtype
        self._kernels = kernels
        self._loaded: LoadedKernel | None = None

    def infer(self, declaration: Declaration, signature: Signature, lead: int | None) -> Flat[Spec]:
        return declaration.inference(self.inputs, signature.attrs, lead, signature.is_symbolic)

    def load(self) -> LoadedKernel:
        """Return the kernel, or raise `MissingKernelError`."""
        if self._loaded is None:
            self._loaded = self.prepare(choose(self._kernels, self.device, self.dtype))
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
        """Return the inputs for `run`: the operands that are kept, with arrays for the numbers."""
        if self.takes_operands:
            return cast("Sequence[Array]", operands)
        inputs = []
        for position, spec in zip(self.kept.tensors, self.inputs.tensors, strict=True):
            operand = operands[position]
            if isinstance(operand, NUMBER_TYPES):
                operand = arrays.placed(number_as_array(operand, spec.dtype), self.device)
            inputs.append(operand)
        return inputs

    def check_targets(self, wanted: Flat[Array], operands: Flat[Array | Number]) -> None:
        """Refuse targets that the outputs cannot go to, before anything is written."""
        targets.check_fit(self.schema, wanted, self.outputs)
        targets.check_writable(self.schema, wanted, operands)

    def run(
        self, inputs: Sequence[Array], attrs: Sequence[AttrValue], wanted: Flat[Array] | None = None
    ) -> Flat[Array]:
        """Return the outputs. One that has a target in `wanted` is left there."""
        kernel = self._loaded or self.load()
        if self.device.is_host and not kernel.is_skipped:
            inputs = [each if self.takes(each) else _laid_out(each, kernel) for each in inputs]
        ready = Flat(self.inputs.slots, inputs)
        into = self._usable(wanted, ready, kernel) if wanted or self.schema.has_inplace else None
        if kernel.is_skipped:
            outputs = self._allocate(into)
        elif kernel.function is None:
            outputs = self._launch(kernel, ready, attrs, into)
        else:
            outputs = self._call(kernel, ready, attrs, into)
        return outputs if wanted is None else targets.deliver(self.schema, outputs, wanted)

    def _usable(
        self, wanted: Flat[Array] | None, inputs: Flat[Array], kernel: LoadedKernel
    ) -> dict[int, Array]:
        """Return, by the output's position, each array that the kernel may write directly."""
        elementwise = kernel.layout == "elementwise"

        def is_usable(target: Array) -> bool:
            shared = (each for each in inputs.tensors if arrays.overlaps(target, each))
            is_safe = all(elementwise and arrays.coincides(target, each) for each in shared)
            return is_safe and (
                arrays.is_contiguous(target) or (elementwise and self.takes(target))
            )

        usable: dict[int, Array] = {}
        for index, source in enumerate(self.schema.inplace):
            chosen = (
                inputs.slot(source) if source is not None else wanted.slot(index) if wanted else ()
            )
            pairs = zip(self.allocations.positions(index), chosen, strict=False)
            usable |= {at: array for at, array in pairs if source is not None or is_usable(array)}
        return usable

    def _allocate(self, into: dict[int, Array] | None) -> Flat[Array]:
        """An output that the kernel has to size is still a `Spec` in what this returns."""
        outputs: list[Array] = []
        try:
            for spec in self.allocations.tensors:
                if -1 in spec.shape:
                    outputs.append(cast("Array", spec))
                elif into and len(outputs) in into:
                    outputs.append(into[len(outputs)])
                else:
                    outputs.append(arrays.empty(self.device, spec.dtype, spec.shape))
        except ResourceExhaustedError as error:
            raise about(self.schema.name, error) from None
        return Flat(self.allocations.slots, outputs)

    def _launch(
        self,
        kernel: LoadedKernel,
        inputs: Flat[Array],
        attrs: Sequence[AttrValue],
        into: dict[int, Array] | None,
    ) -> Flat[Array]:
        outputs, stream = self._allocate(into), self.device.current_stream()
        call = Call(
            self.schema.name, self.device, self.dtype, inputs.nested(), outputs.nested(), attrs
        )
        launch.run(stream, kernel.program, call)
        if kernel.has_unsized:
            stream.synchronize()
            outputs = Flat.of(call.outputs)
            if self.checks_allocations:
                results.check_allocated(self.schema, outputs, self.outputs)
        return outputs

    def _call(
        self,
        kernel: LoadedKernel,
        inputs: Flat[Array],
        attrs: Sequence[AttrValue],
        into: dict[int, Array] | None,
    ) -> Flat[Array]:
        assert kernel.function is not None
        keywords = dict(zip(self.schema.attr_names, attrs, strict=True)) if attrs else {}
        if not kernel.takes_ctx:
            return self.accept(inputs.tensors, kernel.function(*inputs.nested(), **keywords))
        ctx = Context(self.device, lambda: self._allocate(into))
        returned = kernel.function(*inputs.nested(), **keywords, ctx=ctx)
        filled = None if kernel.has_unsized else filled_outputs(ctx, returned)
        return filled or self.accept(inputs.tensors, returned)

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
