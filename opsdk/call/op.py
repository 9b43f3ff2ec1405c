"""Ops, and the way through a call: bind, plan, run, wrap."""

from __future__ import annotations

import copyreg
import inspect
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple, Self

import numpy as np

from opsdk import _call
from opsdk.call import dynamo, fallback, fast_path, labels, plugins, to_static
from opsdk.call.binding import Arguments, Parameters, bind
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.call.wrapping import as_given
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.derivation import grad_declaration
from opsdk.declare.kernel import MissingKernelError, Registration, select
from opsdk.errors import OpError, about, named_errors
from opsdk.runtime import lookup
from opsdk.runtime.arrays import Array
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.hooks import Point
from opsdk.runtime.numbers import NUMBER_TYPES
from opsdk.runtime.tensor import Tensor

_MOST_PLANS = 256
_deriving = threading.Lock()
_OWN_TYPES = frozenset({np.ndarray, Tensor, NoneType, *NUMBER_TYPES})


class Op(_call.FastOp):
    """An operator. `op(*inputs, *attrs)` returns one output, or a tuple of them."""

    ___jit_transform_options___ = to_static.Options()

    def __init__(self, declaration: Declaration, grad_op: Op | None = None) -> None:
        self.declaration = declaration
        self.schema = declaration.schema
        self.name = self.__name__ = self.schema.name
        self.parameters = Parameters(declaration)
        self._grad_op = grad_op
        self._plans: dict[Signature, Plan] = {}
        self.handle = dynamo.new_handle(self.name, self)
        self.__signature__ = self.parameters.as_signature()
        doc = inspect.cleandoc(declaration.doc or "") or inspect.getdoc(type(self))
        self.__doc__ = f"{self._heading()}\n\n{doc}"
        super().__init__(*fast_path.binding_table(declaration, self.parameters), Op._shortcut)

    def __init_subclass__(cls) -> None:
        fast_path.accelerate(cls)

    def _heading(self) -> str:
        outputs = ", ".join(slot.name for slot in self.schema.outputs)
        return f"{self.name}{self.__signature__} -> {outputs}"

    def __repr__(self) -> str:
        return f"<op {self._heading()}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return copyreg.dispatch_table[Op](self)  # opsdk/serialize.py registers the format.

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def __dask_tokenize__(self) -> None:
        """Dask asks this of a function that it is to map. Given None, it goes by the pickle."""
        labels.check_blocks(self.name, self.kernels)

    @property
    def grad_op(self) -> Op | None:
        """The op that computes its gradients."""
        if self._grad_op is None and self.declaration.derives_grad:
            with _deriving:
                self._grad_op = self._grad_op or DerivedOp(self)
        return self._grad_op

    @property
    def kernels(self) -> Sequence[Registration]:
        """Its own kernels, and those that plugins have added."""
        return (*self.declaration.kernels, *plugins.discover().kernels_for(self))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in sys.modules and dynamo.is_reading():
            return dynamo.call(self.handle, args, kwargs)
        if to_static.CORE in sys.modules and _call.has_frame_hook():
            return to_static.unsimulated(self._match_and_apply, args, kwargs)
        return self.apply(*self.parameters.match(args, kwargs))

    def _match_and_apply(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        return self.apply(*self.parameters.match(args, kwargs))

    def apply(self, inputs: list[object], attrs: list[object], out: object) -> object:
        """Make a call whose arguments have been matched to the parameters.

        A subclass may restate here a call that these rules refuse. It cannot alter one that they
        accept, because the fast path runs such a call's plan without coming here.
        """
        if not _OWN_TYPES.issuperset(map(type, (*inputs, out))):
            adapter = self._admit_foreign(inputs, out)
            if adapter is not None:
                return adapter.call(self, inputs, attrs, out)
        try:
            arguments = bind(self.declaration, inputs, attrs, out)
            plan, ready = self._prepare(arguments)
        except OpError as error:
            about(self.name, error)
            raise
        home, targets = arguments.signature.device, arguments.targets
        if plan.device is home:
            outputs = invoke.run(Invocation(self, plan, ready, arguments.attrs, targets, home))
        else:
            outputs = invoke.run(Invocation(self, plan, ready, arguments.attrs, None, home))
            outputs = fallback.brought_back(plan, outputs, home, targets)
        if arguments.has_tensors or targets is not None:
            return as_given(plan, arguments, outputs).result()
        return outputs.result()

    def _admit_foreign(self, inputs: list[object], out: object) -> plugins.Framework | None:
        """Check other libraries' arrays, and return the adapter that must make the call, if any."""
        values = plugins.samples(self.schema, inputs, out)
        if _OWN_TYPES.issuperset(map(type, values)):
            return None
        if any(map(labels.may_have_meaning, values)):
            labels.check(self.declaration, inputs)
        return plugins.adapter_among(self.schema, values)

    def _prepare(self, arguments: Arguments) -> tuple[Plan, Sequence[Array]]:
        """Return a plan that has a kernel, and the inputs for it."""
        plan, operands = self.plan(arguments.signature), arguments.operands.tensors
        try:
            plan.load()
        except MissingKernelError:
            if (active := fallback.active.get()) is not None:
                plan, operands = active.take_over(self.plan, arguments)
            else:  # The kernel may be that of a plugin which loads at a second try.
                lookup.discover(retry=True)
                if select(self.kernels, plan.device, plan.dtype) is None:
                    raise
                plan = self._plans[arguments.signature] = self.make_plan(arguments.signature)
                plan.load()
        if arguments.targets is not None:
            plan.check_targets(arguments.targets, arguments.operands)
        return plan, plan.admit(operands)

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
        """Bind a call without making it. A framework's tensors are read as ndarrays."""
        matched = self.parameters.match(args, kwargs)
        labels.check(self.declaration, matched[0])
        with named_errors(self.name):
            return bind(self.declaration, *matched)

    def plan(self, signature: Signature) -> Plan:
        """Return the plan for a signature, or raise what any call that has it would raise."""
        if signature.is_symbolic:
            return self.make_plan(signature)
        plan = self._plans.get(signature)
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[signature] = self.make_plan(signature)
        return plan

    def make_plan(self, signature: Signature) -> Plan:
        return Plan(self.declaration, self.kernels, signature)

    def _shortcut(self, inputs: list[object], attrs: list[object], out: object) -> object:
        return fast_path.find_shortcut(self.declaration, self.plan, inputs, attrs, out)


fast_path.accelerate(Op)


class DerivedOp(Op):
    """A grad op that `DeriveGrad` has made."""

    def __init__(self, primal: Op) -> None:
        super().__init__(grad_declaration(primal.declaration))
        self.primal = primal

    def __reduce__(self) -> str | tuple[Any, ...]:
        return getattr, (self.primal, "grad_op")


def grad_chain(op: Op | None, derived: int = 0) -> Iterator[Op]:
    """Yield an op, its grad op, and so on. Those that are derived never end, so so many come."""
    while op is not None:
        yield op
        derived -= op.declaration.derives_grad
        op = op.grad_op if derived >= 0 else None


class Invocation(NamedTuple):
    """A call that has been validated and planned, as hooks see it."""

    op: Op
    plan: Plan
    inputs: Sequence[Array]
    attrs: Sequence[AttrValue]
    targets: Flat[Array] | None
    home: Device
    """The device of the caller's tensors. It is not the plan's if the call has fallen back."""


@Point
def invoke(call: Invocation) -> Flat[Array]:
    return call.plan.run(call.inputs, call.attrs, call.targets)


def outputs_of(op: Op, result: Any) -> Flat[Any]:
    """Lay out flat what a call of `op` returned."""
    if len(op.schema.outputs) != 1:
        return Flat.of(result)
    return Flat.of([result]) if result is None or type(result) is list else Flat((0,), [result])
