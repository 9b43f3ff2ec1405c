"""`check_op`: deciding what to try, and saying what is left out."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from opsdk.call.op import Op, grad_chain
from opsdk.debug import evidence
from opsdk.declare.attrs import AttrValue
from opsdk.declare.function import Function
from opsdk.declare.kernel import select, supported_dtypes
from opsdk.dtypes import ALL, FLOATING, HALF, DType, DTypeSet
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.native.paddle import strict
from opsdk.runtime import lookup
from opsdk.runtime.device import Device
from opsdk.testing.isolation import Job, can_fork, may_use_jax, supervise
from opsdk.testing.op.cases import given_case
from opsdk.testing.op.checks import CHECKS
from opsdk.testing.op.collector import Collector, Hung, Progress
from opsdk.testing.op.constants import Constants
from opsdk.testing.op.names import Name
from opsdk.testing.op.reference import Reference
from opsdk.testing.op.report import CheckError, Report, Skip
from opsdk.testing.op.rows import PlainReference
from opsdk.testing.op.sweep import Sweep

SKIPPABLE = (*CHECKS, "gradient", *evidence.KINDS)


def check_op(
    op: Op,
    args: Sequence[object] | None = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    reference: Function | None = None,
    devices: Iterable[str | Device] | None = None,
    dtypes: Iterable[object] | None = None,
    cases: Iterable[str] | None = None,
    skip: Iterable[str] = (),
    timeout: float = 60.0,
    progress: Progress | None = None,
    search: bool = True,
) -> Report:
    """Check an op's values, gradients, inference, layouts, repeatability and memory safety.

    Return a report, or raise `CheckError` with what was found. Without `args`, the inputs are the
    op's examples, or else are generated; `kwargs` alone fixes the attrs of generated inputs.
    `devices`, `dtypes` and `cases` narrow what is tried, and `skip` names kinds of finding not to
    look for. A step that takes more than `timeout` seconds is taken to hang. `search=False`
    tries only the examples or the basic cases, which is quicker.

    ```python
    print(opsdk.testing.check_op(leaky_relu, reference=lambda x, alpha: np.maximum(x, alpha * x)))
    ```
    """
    __tracebackhide__ = True
    if not isinstance(op, Op):
        raise InvalidTypeError(f"check_op needs an op that Build() returned, received {op!r:.60}")
    if not isinstance(args, list | tuple | None):
        raise InvalidTypeError(
            f"args must be a tuple of arguments, received a {type(args).__name__}"
        )
    if not (reference is None or callable(reference)):
        raise InvalidTypeError(
            f"reference must be a function, received a {type(reference).__name__}"
        )
    skipped = frozenset(_listed(skip))
    if unknown := skipped - set(SKIPPABLE):
        raise InvalidArgumentError(f"skip takes {', '.join(SKIPPABLE)}; received {min(unknown)!r}")
    if not timeout > 0:
        raise InvalidArgumentError(f"timeout must be positive, received {timeout!r}")

    op = strict(op)  # One from `opsdk.load` forgives the very faults that are being looked for.
    function = op.declaration.reference if reference is None else reference
    checked_reference = None if function is None else Reference(function, op.schema)
    if checked_reference is not None:
        checked_reference.check()
    else:
        checked_reference = PlainReference.of(op)
    is_call = args is not None or any(slot.name in (kwargs or ()) for slot in op.schema.inputs)
    given = given_case(op, None, args or (), kwargs or {}) if is_call else None
    fixed = {} if is_call else _fixed_attrs(op, kwargs or {})
    names = None if cases is None or is_call else [Name.parse(each) for each in _listed(cases)]

    arguments = [op.name, *["args"] * (args is not None)]
    arguments += ["kwargs=kwargs" if args is None else "kwargs"] * bool(kwargs)
    arguments += ["reference=reference"] * (reference is not None)
    arguments += [f"skip={json.dumps(sorted(skipped))}"] * bool(skipped)

    def repro(device: Device, dtype: DType, case: str | None) -> str:
        narrowed = [
            f'devices=["{device}"]',
            f'dtypes=["{dtype.name}"]',
            f"cases={json.dumps([case])}",
        ]
        count = 1 if given else 2 + bool(case)
        return f"opsdk.testing.check_op({', '.join(arguments + narrowed[:count])})"

    report = Report(op.name)
    wanted = ALL if dtypes is None else DTypeSet(_listed(dtypes))
    if dtypes is None and not is_call and _is_for_reals(op):
        wanted = FLOATING | HALF
        why = "the row kernel lists no dtypes; list them, or name them in dtypes="
        report.skipped.append(Skip("integer dtypes", why))
    if (fixed_dtype := op.schema.fixed_dispatch_dtype) is not None:
        wanted &= [fixed_dtype]
    if given is not None and given.dtype is not None:
        wanted = DTypeSet([given.dtype])
    places = list(_places(op, devices, wanted, report.skipped))
    firsts = _firsts(op, places)
    constants = Constants.of_op(op).with_those_of(reference)
    sweeps = [
        Sweep(
            op,
            device,
            dtype,
            reference=checked_reference,
            baseline=_baseline(op, dtype),
            given=given,
            attrs=fixed,
            names=names,
            constants=constants,
            searches=search and op.declaration.varies_examples,
            is_first=(device, dtype) in firsts,
            skip=skipped,
            repro=partial(repro, device, dtype),
        )
        for device, dtype in places
    ]
    report.skipped += _limits(op, sweeps, skipped)
    collector = Collector(report, sweeps, progress)
    try:
        supervise([Job(each, _may_fork(each)) for each in sweeps], collector, timeout)
    except Hung:
        report.skipped.append(Skip("later devices and dtypes", "the kernel hangs"))
    collector.finish()
    if not report.ok:
        raise CheckError(report)
    return report


def _listed(items: object) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _is_for_reals(op: Op) -> bool:
    """In integers, a typical row's -INFINITY and its divisions have no meaning in C."""
    lists_none = all(each.kernel.rows and each.kernel.dtypes is None for each in op.kernels)
    return bool(op.kernels) and lists_none and op.schema.fixed_dispatch_dtype is None


def _fixed_attrs(op: Op, kwargs: Mapping[str, object]) -> dict[str, AttrValue]:
    attrs = {attr.name: attr for attr in op.schema.attrs}
    for name in kwargs:
        if name not in attrs:
            raise InvalidTypeError(f"{op.name}: there is no attr '{name}'; it has {list(attrs)}")
    return {name: attrs[name].coerce(value) for name, value in kwargs.items()}


def _places(
    op: Op, devices: Iterable[str | Device] | None, dtypes: DTypeSet, skipped: list[Skip]
) -> Iterator[tuple[Device, DType]]:
    """By default, the first device of each kind."""
    if not op.schema.inputs:  # Nothing can take it to another device, or to another dtype.
        yield lookup.host(), next(iter(supported_dtypes(op.kernels, lookup.host()) or dtypes))
        return
    if devices is None:
        devices = [it for it in lookup.devices() if it.index == 0 and _is_default(op, it)]
    for device in dict.fromkeys(map(lookup.device, _listed(devices))):
        supported = supported_dtypes(op.kernels, device) & dtypes
        if not supported:
            which = "" if dtypes.names == ALL.names else f" for {dtypes}"
            skipped.append(Skip(str(device), f"the op has no kernel there{which}"))
        yield from ((device, dtype) for dtype in supported)


def _is_default(op: Op, device: Device) -> bool:
    """A device that is there to run CUDA adds nothing for an op that has none."""
    return "cu" not in device.formats or any(
        each.device == device.kind or "cu" in each.kernel.formats for each in op.kernels
    )


def _firsts(op: Op, places: Sequence[tuple[Device, DType]]) -> set[tuple[Device, DType]]:
    """The places that run some code which no earlier one does."""
    firsts, seen = set(), set[object]()
    for device, dtype in places:
        chosen = filter(None, (select(each.kernels, device, dtype) for each in grad_chain(op)))
        code = {(each.kernel, each.format_for(device), dtype) for each in chosen}
        if not code <= seen:
            firsts.add((device, dtype))
        seen |= code
    return firsts


def _baseline(op: Op, dtype: DType) -> Device | None:
    able = (each for each in lookup.devices() if dtype in supported_dtypes(op.kernels, each))
    return next(filter(can_fork, able), None)


def _may_fork(sweep: Sweep) -> bool:
    """Not if the checks would call JAX, which hangs in a forked child."""
    functions = [sweep.reference and sweep.reference.function]
    for op in grad_chain(sweep.op):
        functions += [getattr(each.kernel, "function", None) for each in op.kernels]
    return can_fork(sweep.device) and not any(map(may_use_jax, functions))


def _limits(op: Op, sweeps: Sequence[Sweep], skipped: frozenset[str]) -> Iterator[Skip]:
    """What will not be checked, whatever the cases show."""
    yield from (Skip(kind, "skipped on request") for kind in sorted(skipped))
    if not sweeps:
        return
    first = sweeps[0]
    if first.reference is None:
        compared = any(each.baseline not in (None, each.device) for each in sweeps)
        consolation = ", so devices were only compared with each other" * compared
        yield Skip(
            "values",
            f"there is no reference{consolation}; add SetReferenceFn, or pass one to check_op",
        )
    if op.grad_op is None:
        yield Skip("gradients", "there is no grad op")
    elif op.grad_op.grad_op is None:
        yield Skip("second-order gradients", f"{op.grad_op.name} has no grad op")
    elif op.declaration.derives_grad:
        yield Skip("gradients beyond the second order", "they are derived in the same way")
    for device in dict.fromkeys(each.device for each in sweeps if not _may_fork(each)):
        why = "the checks cannot fork, so a hang or an untrapped crash would be the caller's too"
        yield Skip("hangs", why, str(device))
    if first.given is None and not first.names and not first.searches:
        why = "search=False" if op.declaration.varies_examples else "the examples have vary=False"
        yield Skip("other values and attrs", why)
    if first.given is None and op.declaration.examples is not None:
        yield Skip("other shapes", "the examples give them")
    if first.given is not None:
        yield Skip("other shapes and dtypes", "args were given; SetExamplesFn can cover more")
    for device in dict.fromkeys(each.device for each in sweeps):
        if not (device.is_host or "c" in device.formats):
            why = "it has no guard pages, so one shows only if it changes a result"
            yield Skip("reads out of bounds", why, str(device))
