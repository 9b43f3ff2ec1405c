"""Ops, and the way through a call: bind, adapt, plan, execute, wrap."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from opsdk import _replay
from opsdk.call import dynamo, fallback, links, replay
from opsdk.call.arguments import (
    Arguments,
    adapt,
    first_leaf,
    is_placeless,
    listed,
    out_values,
    placed,
)
from opsdk.call.binding import Binder
from opsdk.call.execution import deliver
from opsdk.call.interception import Invocation, run
from opsdk.call.plan import MissingKernelError, Plan, make_plan, specs_of
from opsdk.call.targets import check_targets, given_targets, target_arrays
from opsdk.call.wrapping import wrap_outputs
from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import Registration
from opsdk.errors import CompileError, InvalidTypeError, OpError, named_errors
from opsdk.runtime.call import map_slot
from opsdk.runtime.conversion import as_array
from opsdk.runtime.device import Device
from opsdk.runtime.tensor import Tensor

_MOST_PLANS = 256


class Op(_replay.Replayer):
    """An operator. `op(*inputs, *attrs)` returns one output, or a tuple of them."""

    _positional_out: ClassVar[bool] = False

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.schema = declaration.schema
        self.name = self.__name__ = self.schema.name
        self._bind = Binder(self.schema, positional_out=self._positional_out)
        self._plans: dict[object, Plan] = {}
        self._handle = dynamo.new_handle(self)
        self.__signature__ = self._bind.signature()
        self.__doc__ = f"{self._heading()}\n\n{inspect.getdoc(type(self))}"
        super().__init__(*replay.parameters(declaration, self._bind))

    def __init_subclass__(cls) -> None:
        replay.accelerate(cls)

    def _heading(self) -> str:
        outputs = ", ".join(slot.name for slot in self.schema.outputs)
        return f"{self.name}{self.__signature__} -> {outputs}"

    def __repr__(self) -> str:
        return f"<op {self._heading()}>"

    def __reduce__(self) -> Any:
        # By name, because it is slow to import, and knows the layers above this one.
        return import_module("opsdk.serialize").reduce_op(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def grad_op(self) -> Op | None:
        """The op that computes its gradients."""
        gradient = self.declaration.gradient
        return gradient.op if gradient else None

    @property
    def kernels(self) -> Sequence[Registration]:
        """Its own kernels, and those that plugins have added."""
        return (*self.declaration.kernels, *links.discover().kernels_for(self))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if dynamo.is_reading():
            return dynamo.call(self._handle, args, kwargs)
        return self._apply(*self._bind(args, kwargs))

    def _apply(self, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        """A subclass may reduce a call to ordinary ones here. It cannot alter one that is."""
        schema = self.schema
        adapter = self._adapter(inputs, out)
        if adapter is not None:
            return adapter.call(self, inputs, attrs, out)

        given = targets = None
        with named_errors(schema.name):
            attrs = schema.coerced(attrs)
            if out is not None or schema.has_inplace:
                given = given_targets(schema, inputs, out)
            arguments = adapt(schema, inputs, out)
            plan = self._plan_or_fallback(arguments, attrs)
            if given is not None:
                own = replace(plan, device=arguments.device)
                targets = target_arrays(own, given, arguments.inputs)
                check_targets(own, targets, arguments.inputs)

        if plan.device is arguments.device:
            outputs = run(Invocation(self, plan, arguments.inputs, attrs, targets))
        else:
            outputs = self._run_elsewhere(plan, arguments, attrs, targets)
        return wrap_outputs(schema, arguments, outputs, inputs, given)

    def _kernel_inputs(self, inputs: list[Any]) -> list[Any]:
        """The inputs that reach the kernel, for a subclass that drops some by their shapes."""
        return inputs

    def _check(self, inputs: list[Any], attrs: list[Any]) -> None:
        """Raise what a call would raise before its kernel ran."""
        with named_errors(self.name):
            self._plan_or_fallback(adapt(self.schema, inputs, None), attrs)

    def _adapter(self, inputs: Sequence[Any], out: Any) -> links.Adapter | None:
        """The adapter for the framework whose tensors are among the arguments, if any are."""
        values = [
            *(first_leaf(value) for _, value in listed(self.schema, inputs)),
            *out_values(out),
        ]
        foreign = [
            value
            for value in values
            if not (isinstance(value, np.ndarray | Tensor) or is_placeless(value))
        ]
        adapters = {links.discover().adapter_for(value) for value in foreign}
        names = sorted(adapter.name for adapter in adapters if adapter)
        if names and any(isinstance(value, Tensor) for value in values):
            names.append("opsdk")
        if len(names) > 1:
            raise InvalidTypeError(
                f"{self.name}: received tensors of {' and '.join(names)}; a call takes those of "
                "one framework, and NumPy arrays"
            )
        return next(filter(None, adapters), None)

    def _plan(self, device: Device, arguments: Arguments, attrs: Sequence[Any]) -> Plan:
        specs = specs_of(arguments.inputs)
        key = (
            device,
            arguments.lead,
            *(tuple(slot) if type(slot) is list else slot for slot in specs),
            # As text, because 0.0 equals -0.0, NaN equals nothing, and a list has no hash.
            *(repr(attrs[index]) for index in self.declaration.inference.attrs),
        )
        plan = self._plans.get(key)
        if plan is None:
            plan = make_plan(self.declaration, self.kernels, device, specs, attrs, arguments.lead)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _plan_or_fallback(self, arguments: Arguments, attrs: Sequence[Any]) -> Plan:
        try:
            return self._plan(arguments.device, arguments, attrs)
        except MissingKernelError:
            active = fallback.active.get()
            if active is None:
                raise
        plan = self._plan(active.device, arguments, attrs)
        active.warn_once(self.name, arguments.device)
        return plan

    def _run_elsewhere(
        self, plan: Plan, arguments: Arguments, attrs: Sequence[Any], targets: list[Any] | None
    ) -> Sequence[Any]:
        def moved(slots: Sequence[Any], device: Device) -> list[Any]:
            return [map_slot(lambda array: placed(as_array(array), device), slot) for slot in slots]

        inputs = moved(arguments.inputs, plan.device)
        updated = [None if source is None else inputs[source] for source in self.schema.inplace]
        outputs = run(Invocation(self, plan, inputs, attrs, updated, arguments.device))
        outputs = moved(outputs, arguments.device)
        return outputs if targets is None else deliver(plan, outputs, targets)

    def _script(self, inputs: list[Any], attrs: list[Any], out: Any) -> replay.Script | None:
        """Asked by the fast path, for each kind of call that it has not seen."""
        try:
            with named_errors(self.name):
                return replay.script(self, inputs, attrs, out)
        except CompileError:
            raise  # A second build would take as long to say the same.
        except OpError:
            return None  # The call comes to `_apply`, which will mend or report it.


replay.accelerate(Op)
