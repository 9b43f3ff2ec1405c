"""The checks that every case goes through. Each takes a trial, and raises `Flaw` or `Unchecked`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opsdk.call.arguments import adapt
from opsdk.call.plan import specs_of
from opsdk.call.results import sum_to_shape
from opsdk.call.targets import matches
from opsdk.debug.snapshot import changed, host_copies, named
from opsdk.debug.tolerance import Array, Difference, is_inexact, widened
from opsdk.dtypes import traits
from opsdk.runtime import arrays
from opsdk.runtime.call import flatten, map_slot
from opsdk.runtime.shapes import Shape, broadcast_axes
from opsdk.testing.op import layouts
from opsdk.testing.op.cases import THREADED_SIZE
from opsdk.testing.op.trial import Flaw, Trial, Unchecked

_MOST_OUTPUT_ELEMENTS = 1 << 24


def _compare(kind: str, trial: Trial, actual: Any, expected: Any, when: str, source: str) -> None:
    if found := trial.difference(actual, expected, source):
        raise Flaw(kind, f"{when}{found.text}", found.slot, found.element)


def _fitted(trial: Trial, slot: str, expected: Array, shape: Shape) -> Array:
    """Like a kernel, a reference may leave a gradient in its broadcast shape."""
    is_gradient = any(each.grad_order and each.name == slot for each in trial.op.schema.outputs)
    if (
        is_gradient
        and expected.shape != shape
        and broadcast_axes(shape, expected.shape) is not None
    ):
        return sum_to_shape(expected, shape)  # type: ignore[no-any-return]
    return expected


def check_inference(trial: Trial) -> None:
    """Before the kernel runs, as a wrong size would otherwise show as a fault of memory."""
    op, case = trial.op, trial.case
    lead = adapt(op.schema, case.inputs, None).lead
    specs = op.declaration.inference(specs_of(case.inputs), case.attrs, lead)
    inferred = dict(named(op.schema.outputs, specs))
    size = sum(abs(math.prod(spec.shape)) for spec in inferred.values())
    if case.flavours is not None and size > _MOST_OUTPUT_ELEMENTS:
        raise Unchecked("its outputs would be too large")
    if not isinstance(trial.expected, list):
        return
    for slot, expected in trial.by_name(trial.expected).items():
        if slot not in inferred:
            raise Flaw("inference", f"the reference gives '{slot}', which is not inferred", slot)
        spec = inferred[slot]
        if not matches(_fitted(trial, slot, expected, spec.shape).shape, spec.shape):
            raise Flaw(
                "inference",
                f"'{slot}' is inferred to have shape {spec.shape}, but the reference gives "
                f"{expected.shape}; see SetInferShapeFn",
                slot,
            )
        # NumPy widens freely, and makes floats of integers, so only a change of kind counts.
        kinds = traits(spec.dtype).kind, traits(expected.dtype).kind
        if kinds[0] != kinds[1] and trial.is_speculative:
            why = "the kernel lists no dtypes, and the reference changes this one"
            raise Unchecked(why, unsupported=True)
        if kinds[0] != kinds[1] and (kinds != ("int", "float") or spec.dtype != trial.dtype):
            raise Flaw(
                "inference",
                f"'{slot}' is inferred as {spec.dtype}, but the reference gives {expected.dtype}; "
                "see SetInferDtypeFn",
                slot,
            )


def check_memory(trial: Trial) -> None:
    """Bounds, unwritten outputs, modified inputs and crashes are the sanitizer's to find."""
    _ = trial.outputs


def check_aliasing(trial: Trial) -> None:
    """Outputs must be the caller's own, and an "elementwise" kernel must work in place."""
    schema, inputs = trial.op.schema, trial.case.inputs
    first = trial.call(trial.placed(inputs))
    second = trial.call(trial.placed(inputs))
    for slot, array in trial.by_name(second).items():
        if any(arrays.overlaps(array, earlier) for earlier in flatten(first)):
            raise Flaw("alias", f"the '{slot}' of two calls is one buffer; return a new one", slot)

    is_elementwise = trial.registration is not None and trial.registration.layout == "elementwise"
    has_one_output = len(first) == 1 and first[0] is not None and not schema.outputs[0].vec
    if not (is_elementwise and schema.takes_out and has_one_output):
        return
    expected = host_copies(first)
    for name, array in named(schema.inputs, inputs):
        if (array.shape, array.dtype) == (first[0].shape, first[0].dtype):
            arguments = trial.placed(inputs)
            out = dict(named(schema.inputs, arguments))[name]
            in_place = host_copies(trial.call(arguments, out=out))
            _compare("alias", trial, in_place, expected, f"with out={name}, ", "otherwise it is")


def check_repeatability(trial: Trial) -> None:
    first = trial.run(trial.case.inputs)
    for _ in range(3 if trial.case.size >= THREADED_SIZE else 2):
        earlier = trial.by_name(first)
        for slot, array in trial.by_name(trial.run(trial.case.inputs)).items():
            other = earlier.get(slot, array[None])
            if array.shape != other.shape:
                raise Flaw("nondeterministic", f"the shape of '{slot}' changes between calls", slot)
            if (positions := changed(array, other)).size:
                wrong = np.zeros(array.size, bool)
                wrong[positions] = True
                found = Difference.first(slot, wrong, array, other, "the call before gave")
                raise Flaw("nondeterministic", *found)
    # The sanitizer cuts parallel loops in other places, so rounding may differ.
    _compare("nondeterministic", trial, first, trial.outputs, "", "under the sanitizer it was")


def check_values(trial: Trial) -> None:
    if isinstance(trial.expected, Exception):
        error = trial.expected
        raise Unchecked(f"the reference raised {type(error).__name__}: {error}")
    if trial.expected is None:
        _check_against_baseline(trial)
        return
    outputs = trial.by_name(trial.outputs)
    for slot, expected in trial.by_name(trial.expected).items():
        actual = outputs.get(slot)
        if actual is None:
            raise Flaw("mismatch", f"the reference gives '{slot}', and the op does not", slot)
        expected = _fitted(trial, slot, expected, actual.shape)
        if actual.shape != expected.shape:
            message = f"'{slot}' has shape {actual.shape}, but the reference gives {expected.shape}"
            raise Flaw("mismatch", message, slot)
        if (wrong := _wrong_elements(trial, slot, actual, expected)).any():
            found = Difference.first(slot, wrong, actual, expected, "the reference gives")
            raise Flaw("mismatch", found.text + _operands(trial, actual.shape, found), *found[1:])


def _operands(trial: Trial, shape: Shape, found: Difference) -> str:
    """The inputs at the same position, which explain an element-wise op's result."""
    inputs = named(trial.op.schema.inputs, trial.case.inputs)
    values = [f"{name} = {x.flat[found.element]!s}" for name, x in inputs if x.shape == shape]
    return f"; at that position {', '.join(values)}" if values else ""


def _wrong_elements(trial: Trial, slot: str, actual: Array, expected: Array) -> Array:
    """The reference rounds too. So the kernel may match it in this dtype, or in a wider one."""
    tolerance, case = trial.tolerance, trial.case

    def reference(inputs: list[Any]) -> Array | None:
        assert trial.reference is not None
        try:
            result = trial.by_name(trial.reference(inputs, case.attrs))[slot]
        except Exception:  # It need not take other dtypes, or values that have been nudged.
            return None
        result = _fitted(trial, slot, result, actual.shape)
        return result if result.shape == actual.shape else None

    wrong = tolerance.exceeded(actual, expected)
    if "infinite" in (case.flavours or ()) and is_inexact(expected):
        wrong &= ~np.isnan(expected)  # A formula gives inf * 0 where a kernel may give the limit.
    if not wrong.any():
        return wrong
    slack = tolerance.sensitivity(reference, actual) if is_inexact(actual) else 0.0
    wrong &= tolerance.exceeded(actual, expected, slack)
    exact = reference([map_slot(widened, each) for each in case.inputs])
    return wrong if exact is None else wrong & tolerance.exceeded(actual, exact, slack)


def _check_against_baseline(trial: Trial) -> None:
    if trial.baseline is None or trial.baseline is trial.device:
        return
    try:
        baseline = replace(trial, device=trial.baseline)
        expected = baseline.outputs
    except Exception:
        raise Unchecked(f"{trial.baseline} gave nothing to compare with") from None
    _compare("mismatch", baseline, trial.outputs, expected, "", f"{trial.baseline} gives")


def check_layouts(trial: Trial) -> None:
    case = trial.case
    is_large = case.size >= (THREADED_SIZE if case.flavours is None else 1024)
    if case.size <= 1 or case.is_unusual or (is_large and case.name != "args"):
        return
    variants: dict[str, Callable[[Array], Any]] = {"sliced": layouts.ON_HOST["sliced"]}
    if not trial.device.is_host:
        variants = {"offset": partial(layouts.at_an_offset, trial.device)}
    elif trial.registration is not None and trial.registration.layout != "contiguous":
        variants = dict(layouts.ON_HOST)
        if case.flavours is not None and not trial.op.schema.has_inplace:
            variants["broadcast"] = layouts.broadcast

    for name, arrange in variants.items():
        expected, when = trial.outputs, f"with {name} inputs, "
        if arrange is layouts.broadcast:
            expected = trial.run(case.inputs, lambda x: layouts.broadcast(x).copy(), sanitized=True)
        try:
            outputs = trial.run(case.inputs, arrange, sanitized=True)
            _compare("layout", trial, outputs, expected, when, "with plain ones it is")
            outputs = trial.run(case.inputs, arrange)  # Guard pages have their own alignment.
        except Flaw:
            raise
        except Exception as error:
            raise Flaw("layout", f"{when}{trial.verdict(error)}") from None
        _compare("layout", trial, outputs, expected, when, "with plain ones it is")


# In this order, until one finds a flaw. The first two say whether the case can run at all.
PREREQUISITES = (check_inference, check_memory)
CHECKS: dict[str, Callable[[Trial], None]] = {
    "nondeterministic": check_repeatability,
    "mismatch": check_values,
    "alias": check_aliasing,
    "layout": check_layouts,
}
