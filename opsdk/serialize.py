"""Ops as pickles, which is how Dask's workers and spawned data loaders get them.

This is a stored format. A pickle names the functions here that end in a version, so those keep
their names and their parameters, and a change of format adds new ones. An op is stored as what its
builder was told, in plain data, and is built again when it is opened. A C kernel takes its source
with it.
"""

import copyreg
import io
import pickle
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from opsdk.builder import build_op
from opsdk.call.op import Op
from opsdk.declare.attrs import Attr
from opsdk.declare.kernel import Kernel
from opsdk.declare.python_kernel import PythonKernel
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import DTypeSet
from opsdk.errors import NotFoundError, named_errors
from opsdk.native.build.stored_recipe import restore_recipe
from opsdk.native.from_source import SourceKernel
from opsdk.native.generated import BodyKernel, ElementwiseKernel, IndexedKernel, elementwise_kernel
from opsdk.native.rows import RowKernel
from opsdk.native.snippet import Snippet
from opsdk.native.snippet_kernel import GeneratedKernel
from opsdk.plugin.discovery import catalog
from opsdk.runtime.call_site import CallSite

_GENERATED: dict[type[Kernel], str] = {
    BodyKernel: "c_kernel",
    ElementwiseKernel: "elementwise",
    IndexedKernel: "elementwise",
    RowKernel: "rowwise",
}


def _reduce(op: Op) -> tuple[Any, ...]:
    if _is_published(op):
        return _published_v1, (op.name,)
    # Whichever pickler asks, functions that cannot be imported have to go by value.
    import cloudpickle  # It is slow to import.

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> object:
            if not isinstance(value, Op) or type(value).__reduce__ is not Op.__reduce__:
                return super().reducer_override(value)
            if _is_published(value):
                return _published_v1, (value.name,)
            # In two steps, because an op's functions may refer to the op.
            subclass = None if type(value) is Op else type(value)
            return _new_v1, (subclass,), _describe(value), None, None, _declare_v2

    Pickler(stream := io.BytesIO(), protocol=5).dump(op)
    return _open_v1, (stream.getvalue(),)


def _is_published(op: Op) -> bool:
    return catalog().ops.get(op.name) is op


def _describe(op: Op) -> dict[str, object]:
    declaration, schema = op.declaration, op.schema
    shape_fn, dtype_fn = declaration.inference.shape_fn, declaration.inference.dtype_fn
    dispatch = schema.dispatch_input
    derived = declaration.gradient.wrt if declaration.gradient and declaration.derives_grad else ()
    with named_errors(f"cannot pickle the op {op.name!r}"):
        kernels = [
            (_describe_kernel(it.kernel), it.device, it.layout) for it in declaration.kernels
        ]
    return {
        "name": schema.name,
        "doc": declaration.doc,
        "inputs": list(map(_describe_slot, schema.inputs)),
        "outputs": list(map(_describe_slot, schema.outputs)),
        "attrs": list(map(_describe_attr, schema.attrs)),
        "kernels": kernels,
        "dispatch_input": None if dispatch is None else schema.inputs[dispatch].name,
        "input_dtypes": {schema.inputs[index].name: name for index, name in schema.input_dtypes},
        "promotes": schema.promotes,
        "non_differentiable": [schema.outputs[index].name for index in schema.non_differentiable],
        "inplace": _describe_map(schema, schema.inplace),
        "share_lod": _describe_map(schema, schema.lod_sources),
        "infer_shape": shape_fn and shape_fn.function,
        "infer_dtype": dtype_fn and dtype_fn.function,
        "grad_op": None if declaration.derives_grad else op.grad_op,
        "derive_grad": [schema.inputs[index].name for index in derived],
        "reference": declaration.reference,
        "examples": declaration.examples,
        "varies_examples": declaration.varies_examples,
    }


def _describe_slot(slot: Slot) -> dict[str, object]:
    return {key: getattr(slot, key) for key in ("base", "vec", "optional", "grad_order", "lod")}


def _describe_attr(attr: Attr) -> str:
    default = "" if attr.default is None else f" = {attr.coerce(attr.default)!r}"
    return f"{attr.name}: {attr.type_name}{default}"


def _describe_map(schema: Schema, sources: tuple[int | None, ...]) -> dict[str | Slot, str | Slot]:
    pairs = zip(sources, schema.outputs, strict=True)
    return {schema.inputs[source].name: slot.name for source, slot in pairs if source is not None}


def _describe_kernel(kernel: Kernel) -> dict[str, object]:
    stored = {"dtypes": None if kernel.dtypes is None else list(kernel.dtypes.names)}
    if type(kernel) is PythonKernel:
        return {**stored, "kind": "python", "function": kernel.function}
    if type(kernel) is SourceKernel:
        fields = {"recipe": kernel.stored_recipe(), "symbol": kernel.symbol}
        return {**stored, "kind": "c_source", **fields, "format": kernel.format}
    if isinstance(kernel, GeneratedKernel) and (kind := _GENERATED.get(type(kernel))):
        texts = {"body": kernel.body.text, "preamble": kernel.preamble.text}
        texts |= {"signature": str(kernel.rows)} if kernel.rows else {}
        options = {"flags": list(kernel.flags), "libraries": list(kernel.libraries)}
        return {**stored, "kind": kind, **texts, **options, "site": tuple(kernel.body.site)}
    return {**stored, "kind": "object", "object": kernel}


def _restore_kernel(stored: Mapping[str, Any]) -> Kernel:
    kernel: Kernel
    match stored["kind"]:
        case "python":
            kernel = PythonKernel(stored["function"])
        case "c_source":
            recipe = restore_recipe(stored["recipe"])
            kernel = SourceKernel(recipe, stored["symbol"], stored.get("format"))
        case "object":
            kernel = stored["object"]
        case kind:
            site = CallSite(*stored["site"])
            body, preamble = (Snippet(role, stored[role], site) for role in ("body", "preamble"))
            generated: GeneratedKernel
            if kind == "rowwise":
                generated = RowKernel(body, preamble, RowSignature.parse(stored["signature"]))
            else:
                make = BodyKernel if kind == "c_kernel" else elementwise_kernel
                generated = make(body, preamble)
            kernel = generated.with_options(stored.get("flags", ()), stored.get("libraries", ()))
    return replace(kernel, dtypes=None if stored["dtypes"] is None else DTypeSet(stored["dtypes"]))


def _published_v1(name: str) -> Op:
    op = catalog().ops.get(name) or catalog(retry=True).ops.get(name)
    if op is None:
        raise NotFoundError(
            f"the pickle names the op {name!r}, which no plugin publishes here; install its package"
        )
    return op


@lru_cache(maxsize=64)  # A worker opens the same op for each of its tasks, and keeps its plans.
def _open_v1(payload: bytes) -> object:
    return pickle.loads(payload)


def _new_v1(subclass: type[Op] | None) -> Op:
    return Op.__new__(subclass or Op)


def _declare_v1(op: Op, stored: dict[str, Any]) -> None:
    _declare_v2(
        op,
        {
            **stored,
            "doc": None,
            "input_dtypes": {},
            "promotes": False,
            "non_differentiable": [],
            "derive_grad": [],
        },
    )


def _declare_v2(op: Op, stored: dict[str, Any]) -> None:
    builder = (
        build_op(stored["name"], doc=stored["doc"])
        .Inputs([Slot(**slot) for slot in stored["inputs"]])
        .Outputs([Slot(**slot) for slot in stored["outputs"]])
        .Attrs(stored["attrs"])
        .SetDispatchInput(stored["dispatch_input"])
        .SetInputDtypes(stored["input_dtypes"])
        .SetNonDifferentiable(stored["non_differentiable"])
        .SetInplaceMap(stored["inplace"])
        .SetShareLoD(stored["share_lod"])
        .SetInferShapeFn(stored["infer_shape"])
        .SetInferDtypeFn(stored["infer_dtype"])
        .SetGradOp(stored["grad_op"])
        .SetReferenceFn(stored["reference"])
        .SetExamplesFn(stored["examples"], vary=stored.get("varies_examples", True))
    )
    if stored["promotes"]:
        builder.PromoteInputs()
    if stored["derive_grad"]:
        builder.DeriveGrad(stored["derive_grad"])
    for kernel, device, layout in stored["kernels"]:
        builder.SetKernelFn(_restore_kernel(kernel), device, layout=layout)
    type(op).__init__(op, builder.Build().declaration, stored["grad_op"])


# The format spells their module so, and every release that reads it finds them there.
for _function in _published_v1, _open_v1, _new_v1, _declare_v1, _declare_v2:
    _function.__module__ = "opsdk.frameworks.pickling"
copyreg.pickle(Op, _reduce)
