"""The checks that every case goes through. Each takes a test, and raises `Flaw` or `Unchecked`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opsdk.call.results import sum_to_shape
from opsdk.debug.conditioning import Conditioning, as_number
from opsdk.debug.snapshot import host_copy, named
from opsdk.debug.tolerance import Difference
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import HostArray, traits
from opsdk.native.rows import TracedKernel
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape, Spec, expands, matches, spec_of
from opsdk.testing.op import layouts
from opsdk.testing.op.accuracy import Judgement, judge
from opsdk.testing.op.cases import THREADED_SIZE
from opsdk.testing.op.optest import Flaw, OpTest, Unchecked
from opsdk.testing.op.purity import check_repeatability
from opsdk.testing.op.rows import PlainReference

_MOST_OUTPUT_ELEMENTS = 1 << 24
_MOST_DECOMPOSED = 256  # Nested loops may take memory in the square of this, or the cube.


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
    if not case.is_authors and size > _MOST_OUTPUT_ELEMENTS:
        raise Unchecked("its outputs would be too large")
    if isinstance(error := test.expected, Exception):
        # An index that is out of range must do no harm, although no reference takes it.
        if case.is_guess and not (case.name and case.name.indices):
            raise Unchecked(f"the reference raised {type(error).__name__}: {error}")
    elif isinstance(test.expected, Flat):
        try:
            _compare_specs(test, inferred, test.expected)
        except Flaw:
            _unless_refused(test)
            raise


def _unless_refused(test: OpTest) -> None:
    """A kernel may turn down a call that its inference lets through."""
    try:
        _ = test.outputs
    except Exception as error:
        if isinstance(verdict := test.verdict(error), Unchecked):
            raise verdict from None


def _compare_specs(test: OpTest, inferred: dict[str, Spec], outputs: Flat[HostArray]) -> None:
    for slot, expected in test.by_name(outputs).items():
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


def check_with_nvcc(test: OpTest) -> None:
    """The simulator's compiler takes some CUDA that the real one refuses."""
    if test.registration is None or test.registration.format_for(test.device) != "cu":
        return
    from opsdk.native.cuda import ask_nvcc

    signature = test.op.bind(
        [*test.placed(test.case.inputs).nested(), *test.case.attrs], {}
    ).signature
    verdict, reason = ask_nvcc(test.op.plan(signature).load().program)
    if verdict == "refuses":
        raise Flaw("nvcc", reason)
    if verdict == "unknown":
        raise Unchecked(reason, is_general=True)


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


def check_values(test: OpTest) -> None:
    if isinstance(error := test.expected, Exception):
        raise Unchecked(f"the reference raised {type(error).__name__}: {error}")
    if not isinstance(test.expected, Flat):
        _check_against_baseline(test)
        return
    outputs, doubts = test.by_name(test.outputs), []
    for slot, expected in test.by_name(test.expected).items():
        actual = outputs.get(slot)
        if actual is None:
            raise Flaw("mismatch", f"the reference gives '{slot}', and the op does not", slot)
        expected = _fitted(test, slot, expected, actual.shape)
        if actual.shape != expected.shape:
            message = f"'{slot}' has shape {actual.shape}, but the reference gives {expected.shape}"
            raise Flaw("mismatch", message, slot)
        wrong, doubt = _judged(test, slot, actual, expected)
        if wrong.size:
            found = Difference.first(slot, wrong, actual, expected, "the reference gives")
            raise Flaw("mismatch", found.text + _operands(test, actual.shape, found), *found[1:])
        doubts += [doubt] * bool(doubt)
    if doubts:
        raise Unchecked(doubts[0])


def _operands(test: OpTest, shape: Shape, found: Difference) -> str:
    """The inputs at the same position, which explain an element-wise op's result."""
    inputs = named(test.op.schema.inputs, test.case.inputs).items()
    values = [f"{name} = {x.flat[found.element or 0]!s}" for name, x in inputs if x.shape == shape]
    return f"; at that position {', '.join(values)}" if values else ""


def _judged(test: OpTest, slot: str, actual: HostArray, expected: HostArray) -> Judgement:
    reference, case = test.reference, test.case
    assert reference is not None

    def oracle(inputs: Flat[HostArray], attrs: Sequence[AttrValue]) -> HostArray:
        return _fitted(test, slot, test.by_name(reference(inputs, attrs))[slot], actual.shape)

    near = Conditioning(oracle, case.inputs, case.attrs, actual)
    wrong, doubt = judge(near, expected, is_plain_c=isinstance(reference, PlainReference))
    values = as_number(expected.reshape(-1)[wrong])
    if "masked" in case.flavours:  # A sum that corrects its rounding makes NaN of an infinity.
        return Judgement(wrong[np.isfinite(values)], doubt)
    if "infinite" in case.flavours and case.is_varied_example:
        values = values + as_number(actual.reshape(-1)[wrong])
    if case.is_varied_example and "nan" not in case.flavours and np.isnan(values).any():
        return Judgement(wrong[~np.isnan(values)], "the op has no value there")
    return Judgement(wrong, doubt)


def _check_against_baseline(test: OpTest) -> None:
    if test.baseline is None or test.baseline is test.device:
        return
    try:
        baseline = replace(test, device=test.baseline, probes=False)
        expected = baseline.outputs
    except Exception:
        raise Unchecked(f"{test.baseline} gave nothing to compare with") from None
    _compare("mismatch", baseline, test.outputs, expected, "", f"{test.baseline} gives")


def check_decomposition(test: OpTest) -> None:
    """An op that has one runs as that on a GPU, and in an exported model. NumPy stands in here."""
    kernel = test.registration and test.registration.kernel
    if not (isinstance(kernel, TracedKernel) and test.device.is_host) or test.is_speculative:
        return
    if test.case.size > _MOST_DECOMPOSED:
        return
    from opsdk.decomposition import NotDecomposableError, compute

    try:
        decomposed = compute(test.op, test.case.inputs, test.case.attrs)
    except NotDecomposableError:
        return  # Whoever needs it is told why there is none.
    except Exception as error:  # That is no fault of the kernel's.
        raise Unchecked(f"the decomposition raised {type(error).__name__}: {error}") from None
    # Once the kernel has overflowed, the order of the operations decides between inf and NaN.
    pairs = zip(decomposed.tensors, test.outputs.tensors, strict=True)
    kept = [np.where(np.isfinite(own), other, own) for other, own in pairs]
    expected = Flat(decomposed.slots, kept)
    _compare("decomposition", test, test.outputs, expected, "", "its decomposition gives")


def check_layouts(test: OpTest) -> None:
    case = test.case
    is_large = case.size >= (THREADED_SIZE if case.is_authors else 1024)
    if case.size <= 1 or (is_large and case.name is not None):
        return
    if case.is_guess and not _walks_strides_itself(test):
        return
    variants: dict[str, Callable[[HostArray], Array]] = {"sliced": layouts.ON_HOST["sliced"]}
    if not test.device.is_host:
        variants = {"offset": partial(layouts.at_an_offset, test.device)}
    elif test.registration is not None and test.registration.layout != "contiguous":
        variants = dict(layouts.ON_HOST)
        if len(case.inputs.tensors) > 1:
            variants["differently strided"] = layouts.in_turn()
        if case.name and case.name.example is None and not test.op.schema.has_inplace:
            variants["broadcast"] = layouts.broadcast

    for name, arrange in variants.items():
        expected, when = test.outputs, f"with {name} inputs, "
        if arrange is layouts.broadcast:
            expected = test.run(case.inputs, lambda x: layouts.broadcast(x).copy(), sanitized=True)
        try:
            # Guard pages have their own alignment, so it runs without them too.
            for sanitized in [True] * (not case.is_bulky) + [False]:
                outputs = test.run(case.inputs, arrange, sanitized=sanitized)
                _compare("layout", test, outputs, expected, when, "with plain ones it is")
        except Flaw:
            raise
        except Exception as error:
            raise Flaw("layout", f"{when}{test.verdict(error)}") from None
    if test.device.is_host and test.registration and test.registration.layout == "elementwise":
        _check_strided_out(test)
    if case.is_bulky:
        raise Unchecked("so large an input is tried in other layouts without guard pages")


def _walks_strides_itself(test: OpTest) -> bool:
    """If opsdk does it for the kernel, attrs and unequal shapes can make no difference."""
    chosen = test.registration
    return chosen is not None and chosen.layout != "contiguous" and chosen.kernel.layout is None


def _check_strided_out(test: OpTest) -> None:
    """Only an "elementwise" kernel is handed such an `out=` as it lies."""
    schema = test.op.schema
    if not schema.takes_out or schema.has_inplace or None in test.outputs.slots:
        return
    for name in "sliced", "transposed":
        when = f"with a {name} out=, "
        targets = test.outputs.map(lambda it: layouts.ON_HOST[name](layouts.junk_like(it)))  # noqa: B023
        try:
            test.call(test.placed(test.case.inputs), out=targets.result())
        except Exception as error:
            if isinstance(verdict := test.verdict(error), Unchecked):
                raise verdict from None
            raise Flaw("layout", f"{when}{verdict}") from None
        _compare("layout", test, targets.map(host_copy), test.outputs, when, "without it it is")
        if not all(map(layouts.gaps_are_intact, targets.tensors)):
            raise Flaw("layout", f"{when}the kernel wrote between the elements")


# In this order, until one finds a flaw. The first two say whether the case can run at all.
PREREQUISITES = (check_inference, check_memory)
CHECKS: dict[str, Callable[[OpTest], None]] = {
    "nondeterministic": check_repeatability,
    "mismatch": check_values,
    "decomposition": check_decomposition,
    "alias": check_aliasing,
    "layout": check_layouts,
    "nvcc": check_with_nvcc,
}
