"""Programs in the format "element", wrapped in cl/elementwise.cl."""

from string import Template
from typing import Any

import numpy as np

from opsdk import Call, Element, errors
from opsdk_opencl.programs import read
from opsdk_opencl.walks import broadcasting


def source(element: Element) -> str:
    if any(dtype.kind == "c" for dtype in element.tensors):
        raise errors.UnimplementedError("elementwise: OpenCL C has no complex arithmetic")
    pointers = {f"opsdk_{k}": f"__global opsdk_{each} *" for k, each in enumerate(element.tensors)}
    names = pointers | {"opsdk_walks": "opsdk_table"}
    for name, dtype, kind, _ in element.parameters:
        names[name] = f"__global const opsdk_{dtype} *" if kind == "array" else f"opsdk_{dtype}"
    return read("types", "walks", "c_dialect") + Template(read("elementwise")).substitute(
        parameters=", ".join(f"{c_type} {name}" for name, c_type in names.items()),
        arguments=", ".join(names),
        moves=" ".join(f"OPSDK_MOVE({k});" for k in range(len(pointers))),
        preamble=element.preamble,
        statements=element.statements,
    )


def attrs(element: Element, call: Call) -> tuple[Any, ...]:
    """What a launch in the format "opencl" would have, ending with room for a check's message."""
    slots = [slot for slot in (*call.inputs, *call.outputs) if slot is not None]
    tensors = [x for slot in slots for x in (slot if isinstance(slot, list) else [slot])]
    values = [parameter.value(call.attrs) for parameter in element.parameters]
    failure = np.zeros(256 * element.has_checks, np.uint8)
    return [x.span.handle for x in tensors], *broadcasting(tensors), *values, failure
