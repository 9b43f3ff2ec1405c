"""The checks that every case goes through. Each takes a test, and raises `Flaw` or `Unchecked`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from opsdk.call.results import sum_to_shape
from opsdk.debug.snapshot import changed, host_copy, named
from opsdk.debug.tolerance import Difference, is_inexact
from opsdk.dtypes import HostArray, traits
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape, expands, matches, spec_of
from opsdk.testing.op import layouts
from opsdk.testing.op.cases import THREADED_SIZE
from opsdk.testing.op.optest import Flaw, OpTest, Unchecked

_MOST_OUTPUT_ELEMENTS = 1 << 24


def _compare(
    kind: str,
    test: OpTest,
    actual: Flat[HostArray],
    expected: Flat[HostArray],
    when: str,
    source: str,
) -> None:
    if found := test.difference(actual, expected, source):
        raise Flaw(kind, f"{when}{found.text}", found.slot, found.element)


def _fitted(test: OpTest, slot: str, expected: HostArray, shape: Shape) -> HostArray:
    """Like a kernel, a reference may leave a gradient in its broadcast shape."""
    is_gradient = any(each.grad_order and each.name == slot for each in test.op.schema.outputs)
    if is_gradient and expands(shape, expected.shape):
        return sum_to_shape(expected, shape)
    return expected


def check_inference(test: OpTest) -> None:
    """Before the kernel runs, as a wrong size would otherwise show as a fault of memory."""
    op, case = test.op, test.case
    signature = op.bind([*case.inputs.nested(), *case.attrs], {}).signature
    inferred = test.by_name(op.plan(signature).outputs)
    size = sum(abs(math.prod(spec.shape)) for spec in inferred.values())
    if case.flavours is not None and size > _MOST_OUTPUT_ELEMENTS:
        raise Unchecked("its outputs would be too large")
    if not isinstance(test.expected, Flat):
        return
    for slot, expected in test.by_name(test.expected).items():
        if slot not in inferred:
            raise Flaw("inference", f"the reference gives '{slot}', which is not inferred", slot)
        spec = inferred[slot]
        if not matches(_fitted(test, slot, expected, spec.shape).shape, spec.shape):
            raise Flaw(
                "inference",
                f"'{slot}' is inferred to have shape {spec.shape}, but the reference gives "
                f"{expected.shape}; see SetInferShapeFn",
                slot,
            )
        # NumPy widens freely, and makes floats of integers, so only a change of kind counts.
        kinds = traits(spec.dtype).kind, traits(expected.dtype).kind
        if kinds[0] != kinds[1] and test.is_speculative:
            why = "the kernel lists no dtypes, and the reference changes this one"
            raise Unchecked(why, unsupported=True)
        if kinds[0] != kinds[1] and (kinds != ("int", "float") or spec.dtype != test.dtype):
            raise Flaw(
                "inference",
                f"'{slot}' is inferred as {spec.dtype}, but the reference gives {expected.dtype}; "
                "see SetInferDtypeFn",
                slot,
            )


def check_memory(test: OpTest) -> None:
    """Bounds, unwritten outputs, modified inputs and crashes are the sanitizer's to find."""
    _ = test.outputs


def check_aliasing(test: OpTest) -> None:
    """Outputs must be the caller's own, and an "elementwise" kernel must work in place."""
    schema, inputs = test.op.schema, test.case.inputs
    first = test.call(test.placed(inputs))
    second = test.call(test.placed(inputs))
    for slot, array in test.by_name(second).items():
        if any(arrays.overlaps(array, earlier) for earlier in first.tensors):
            raise Flaw("alias", f"the '{slot}' of two calls is one buffer; return a new one", slot)

    is_elementwise = test.registration is not None and test.registration.layout == "elementwise"
    if not (is_elementwise and schema.takes_out and first.slots == (0,)):
        return
    expected = first.map(host_copy)
    for position, (name, given) in enumerate(named(schema.inputs, inputs).items()):
        if spec_of(given) == spec_of(first.tensors[0]):
            arguments = test.placed(inputs)
            in_place = test.call(arguments, out=arguments.tensors[position]).map(host_copy)
            _compare("alias", test, in_place, expected, f"with out={name}, ", "otherwise it is")


def check_repeatability(test: OpTest) -> None:
    first = test.run(test.case.inputs)
    for _ in range(3 if test.case.size >= THREADED_SIZE else 2):
        earlier = test.by_name(first)
        for slot, array in test.by_name(test.run(test.case.inputs)).items():
            other = earlier.get(slot, array[None])
            if array.shape != other.shape:
                raise Flaw("nondeterministic", f"the shape of '{slot}' changes between calls", slot)
            if (positions := changed(array, other)).size:
                wrong = np.zeros(array.size, bool)
                wrong[positions] = True
                found = Difference.first(slot, wrong, array, other, "the call before gave")
                raise Flaw("nondeterministic", *found)
    # The sanitizer cuts parallel loops in other places, so rounding may differ.
    _compare("nondeterministic", test, first, test.outputs, "", "under the sanitizer it was")


def check_values(test: OpTest) -> None:
    if isinstance(test.expected, Exception):
        error = test.expected
        raise Unchecked(f"the reference raised {type(error).__name__}: {error}")
    if test.expected is None:
        _check_against_baseline(test)
        return
    outputs = test.by_name(test.outputs)
    for slot, expected in test.by_name(test.expected).items():
        actual = outputs.get(slot)
        if actual is None:
            raise Flaw("mismatch", f"the reference gives '{slot}', and the op does not", slot)
        expected = _fitted(test, slot, expected, actual.shape)
        if actual.shape != expected.shape:
            message = f"'{slot}' has shape {actual.shape}, but the reference gives {expected.shape}"
            raise Flaw("mismatch", message, slot)
        if (wrong := _wrong_elements(test, slot, actual, expected)).any():
            found = Difference.first(slot, wrong, actual, expected, "the reference gives")
            raise Flaw("mismatch", found.text + _operands(test, actual.shape, found), *found[1:])


def _operands(test: OpTest, shape: Shape, found: Difference) -> str:
    """The inputs at the same position, which explain an element-wise op's result."""
    inputs = named(test.op.schema.inputs, test.case.inputs).items()
    values = [f"{name} = {x.flat[found.element or 0]!s}" for name, x in inputs if x.shape == shape]
    return f"; at that position {', '.join(values)}" if values else ""


def _wrong_elements(test: OpTest, slot: str, actual: HostArray, expected: HostArray) -> HostArray:
    """The reference rounds too. So the kernel may match it in this dtype, or in a wider one."""
    tolerance, case = test.tolerance, test.case

    def reference(inputs: Flat[HostArray], *, is_second: bool = False) -> HostArray | None:
        assert test.reference is not None
        function = test.reference.in_other_precision if is_second else test.reference
        try:
            result = test.by_name(function(inputs, case.attrs))[slot]
        except Exception:  # It need not take other dtypes, or values that have been nudged.
            return None
        result = _fitted(test, slot, result, actual.shape)
        return result if result.shape == actual.shape else None

    wrong = tolerance.exceeded(actual, expected)
    if "infinite" in (case.flavours or ()) and is_inexact(expected):
        wrong &= ~np.isnan(expected)  # A formula gives inf * 0 where a kernel may give the limit.
    if not wrong.any():
        return wrong
    slack = tolerance.sensitivity(reference, actual) if is_inexact(actual) else 0.0
    wrong &= tolerance.exceeded(actual, expected, slack)
    exact = reference(case.inputs, is_second=True)
    return wrong if exact is None else wrong & tolerance.exceeded(actual, exact, slack)


def _check_against_baseline(test: OpTest) -> None:
    if test.baseline is None or test.baseline is test.device:
        return
    try:
        baseline = replace(test, device=test.baseline)
        expected = baseline.outputs
    except Exception:
        raise Unchecked(f"{test.baseline} gave nothing to compare with") from None
    _compare("mismatch", baseline, test.outputs, expected, "", f"{test.baseline} gives")


def check_layouts(test: OpTest) -> None:
    case = test.case
    is_large = case.size >= (THREADED_SIZE if case.flavours is None else 1024)
    if case.size <= 1 or case.is_unusual or (is_large and case.name != "args"):
        return
    variants: dict[str, Callable[[HostArray], Array]] = {"sliced": layouts.ON_HOST["sliced"]}
    if not test.device.is_host:
        variants = {"offset": partial(layouts.at_an_offset, test.device)}
    elif test.registration is not None and test.registration.layout != "contiguous":
        variants = dict(layouts.ON_HOST)
        if case.flavours is not None and not test.op.schema.has_inplace:
            variants["broadcast"] = layouts.broadcast

    for name, arrange in variants.items():
        expected, when = test.outputs, f"with {name} inputs, "
        if arrange is layouts.broadcast:
            expected = test.run(case.inputs, lambda x: layouts.broadcast(x).copy(), sanitized=True)
        try:
            outputs = test.run(case.inputs, arrange, sanitized=True)
            _compare("layout", test, outputs, expected, when, "with plain ones it is")
            outputs = test.run(case.inputs, arrange)  # Guard pages have their own alignment.
        except Flaw:
            raise
        except Exception as error:
            raise Flaw("layout", f"{when}{test.verdict(error)}") from None
        _compare("layout", test, outputs, expected, when, "with plain ones it is")


# In this order, until one finds a flaw. The first two say whether the case can run at all.
PREREQUISITES = (check_inference, check_memory)
CHECKS: dict[str, Callable[[OpTest], None]] = {
    "nondeterministic": check_repeatability,
    "mismatch": check_values,
    "alias": check_aliasing,
    "layout": check_layouts,
}
