"""Warning of values that a call would lose to a dtype which nobody chose."""

import math

import numpy as np

from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import Kernel
from opsdk.dtypes import DType, HostArray
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import Number, kind_rank
from opsdk.runtime.shapes import Spec


def check_outputs(
    declaration: Declaration, kernel: Kernel, inputs: Flat[Spec], outputs: Flat[Spec]
) -> None:
    """Warn of an input whose values no output can hold, if the outputs' dtypes are the default."""
    schema, is_elementwise = declaration.schema, kernel.is_elementwise
    if len({spec.dtype for spec in inputs.tensors}) < 2 or not outputs.tensors:
        return
    if not declaration.inference.has_default_dtypes:
        return
    if not (is_elementwise or schema.fresh_outputs):  # It may well count or mark what it reads.
        return
    for spec, index in zip(inputs.tensors, inputs.owners(), strict=True):
        if index in schema.free_inputs and not any(
            _holds(output.dtype, spec.dtype, is_elementwise) for output in outputs.tensors
        ):
            name, output = schema.outputs[outputs.owners()[0]].name, outputs.tensors[0]
            declaration.warnings.give(
                "dtype",
                f"the output '{name}' is {output.dtype}, which cannot hold the values of the "
                f"{spec.dtype} input '{schema.inputs[index].name}'. Convert the inputs to one "
                "dtype, or declare the op with PromoteInputs(); if this is meant, say so with "
                "SetInferDtypeFn or SetInputDtypes",
            )


def _holds(output: DType, given: DType, is_elementwise: bool) -> bool:
    """Rounding to a narrower float is no loss. Unless it is elementwise, an int may be an index."""
    if is_elementwise and output.kind in "iu" and given.kind in "iu":
        return bool(np.can_cast(given, output))
    return kind_rank(given) <= kind_rank(output)


def is_changed(number: Number, array: HostArray) -> bool:
    """Whether a Python number has become another integer, or infinity, or zero."""
    held = array.item()
    if isinstance(number, int):
        return bool(held != number)
    return _is_lost(number.real, held.real) or _is_lost(number.imag, held.imag)


def _is_lost(number: float, held: float) -> bool:
    return number != held and (held == 0 or math.isinf(held))


def warn_of_number(declaration: Declaration, index: int, number: Number, array: HostArray) -> None:
    """Warn that the number for the input at `index` has been changed."""
    if not declaration.rounds_numbers:
        declaration.warnings.give(
            "number",
            f"the number {number} for '{declaration.schema.inputs[index].name}' becomes "
            f"{array.item()} in {array.dtype}. Pass it as an array of a wider dtype, or declare "
            "that dtype with SetInputDtypes",
        )
