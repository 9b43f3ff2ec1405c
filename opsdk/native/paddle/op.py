"""Ops from Paddle sources, which follow Paddle's looser rules for a call."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from opsdk.call.arguments import adapt
from opsdk.call.execution import deliver
from opsdk.call.op import Op
from opsdk.call.plan import specs_of
from opsdk.call.targets import check_targets, given_targets, target_arrays
from opsdk.call.views import as_outputs
from opsdk.call.wrapping import wrap_outputs
from opsdk.declare.declaration import Declaration
from opsdk.errors import InvalidArgumentError, OpError, named_errors
from opsdk.native.paddle.kernel import LooseKernel, StrictKernel
from opsdk.native.paddle.script import adopting
from opsdk.native.paddle.staging import is_ready, staged
from opsdk.runtime.call import flatten, map_slot
from opsdk.runtime.conversion import as_array

Reduction = tuple[Callable[..., Op], tuple[Any, ...]]


class _LoadedOp(Op):
    def __init__(self, declaration: Declaration, reduction: Reduction) -> None:
        super().__init__(declaration)
        self._reduction = reduction

    def __reduce__(self) -> Reduction:
        return self._reduction


class PaddleOp(_LoadedOp):
    """An operator from a Paddle source. `op(*inputs, *attrs)` returns one output, or a tuple."""

    @cached_property
    def _strict(self) -> Op:
        (registration,) = self.declaration.kernels
        assert isinstance(registration.kernel, LooseKernel)
        kernels = (replace(registration, kernel=StrictKernel(registration.kernel.compiled)),)
        gradient = self.declaration.gradient
        gradient = gradient and replace(gradient, op=strict(gradient.op))
        declaration = replace(self.declaration, kernels=kernels, gradient=gradient)
        return _LoadedOp(declaration, (strict, (self,)))

    def _apply(self, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        if self._adapter(inputs, out) is not None:
            return super()._apply(inputs, attrs, out)
        if out is not None:
            return self._apply_into(inputs, attrs, out)
        with staged(self.schema, inputs) as ready:
            return super()._apply(ready, attrs, None)

    def _apply_into(self, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        """Only the result can tell whether `out` fits."""
        with named_errors(self.name):
            given = given_targets(self.schema, inputs, out)
            arguments = adapt(self.schema, inputs, out)
        outputs = as_outputs(self, self._apply(inputs, attrs, None))
        if arguments.device.is_host:
            outputs = [map_slot(as_array, slot) for slot in outputs]
        elif not flatten(arguments.inputs):
            raise InvalidArgumentError(f"{self.name}: with no input tensors, it runs on the host")
        with named_errors(self.name):
            plan = self._plan(arguments.device, arguments, attrs)
            plan = replace(plan, outputs=tuple(specs_of(outputs)))
            targets = target_arrays(plan, given, arguments.inputs)
            check_targets(plan, targets, arguments.inputs)
        outputs = deliver(plan, outputs, targets)
        return wrap_outputs(self.schema, arguments, outputs, inputs, given)

    def _script(self, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        if out is not None:
            return None
        try:
            arguments = adapt(self.schema, inputs, None)
            script = adopting(self._plan(arguments.device, arguments, attrs), inputs)
        except OpError:
            return None  # The call comes to `_apply`, which will mend or report it.
        # The key of a Tensor on the host tells nothing of its layout or writability.
        on_host_tensors = arguments.has_tensors and arguments.device.is_host
        if script is None and not on_host_tensors and all(map(is_ready, flatten(inputs))):
            return super()._script(inputs, attrs, None)
        return script


def strict(op: Op) -> Op:
    """The same op under opsdk's ordinary rules, or the op itself if it follows them already.

    A result that contradicts the source's shape or dtype function is then an `InferenceError`.
    Pickles name this function, so it keeps its name and its module.
    """
    return op._strict if isinstance(op, PaddleOp) else op
