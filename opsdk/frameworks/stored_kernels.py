"""Kernels as plain data, for an op's pickle. One in C takes its source with it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opsdk.declare.kernel import Kernel
from opsdk.declare.python_kernel import PythonKernel
from opsdk.dtypes import DTypeSet
from opsdk.native.build.stored_recipe import restore_recipe
from opsdk.native.from_source import SourceKernel
from opsdk.native.generated import BodyKernel, ElementwiseKernel
from opsdk.native.snippet import Snippet
from opsdk.runtime.call_site import CallSite

_GENERATED = {"c_kernel": BodyKernel, "elementwise": ElementwiseKernel}


def describe_kernel(kernel: Any) -> dict[str, Any]:
    stored = {"dtypes": None if kernel.dtypes is None else list(kernel.dtypes.names)}
    if type(kernel) is PythonKernel:
        return {**stored, "kind": "python", "function": kernel.function}
    if type(kernel) is SourceKernel:
        recipe = kernel.stored_recipe()
        return {**stored, "kind": "c_source", "recipe": recipe, "symbol": kernel.symbol}
    for kind, generated in _GENERATED.items():
        if type(kernel) is generated:
            texts = {"body": kernel.body.text, "preamble": kernel.preamble.text}
            return {**stored, "kind": kind, **texts, "site": tuple(kernel.body.site)}
    return {**stored, "kind": "object", "object": kernel}


def restore_kernel(stored: Mapping[str, Any]) -> Kernel:
    kernel: Kernel
    match stored["kind"]:
        case "python":
            kernel = PythonKernel(stored["function"])
        case "c_source":
            kernel = SourceKernel(restore_recipe(stored["recipe"]), stored["symbol"])
        case "object":
            kernel = stored["object"]
        case kind:
            site = CallSite(*stored["site"])
            body, preamble = (Snippet(role, stored[role], site) for role in ("body", "preamble"))
            kernel = _GENERATED[kind](body, preamble)
    return replace(kernel, dtypes=None if stored["dtypes"] is None else DTypeSet(stored["dtypes"]))
