"""A call as PyTorch's own operators, where a kernel cannot go: on accelerators, and into ONNX.

This lies below autograd, so a gradient is the grad op's there too, and is decomposed in its turn.
"""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from opsdk.errors import UnimplementedError, about
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.inference import plan_for
from opsdk.frameworks.torch.tensors import device_of, is_on_accelerator


def decompose(
    call: PureCall, tensors: Sequence[Tensor], index: Tensor | None = None
) -> list[Tensor]:
    """Return the output tensors, or raise `NotDecomposableError`."""
    from opsdk.decomposition import compute

    plan, operands = plan_for(call, tensors), call.operands(tensors)
    with torch._C._DisableAutocast():
        return list(compute(call.op, operands, call.attrs, plan, index=index).tensors)


@contextmanager
def refusing(call: PureCall, aim: str, way_round: str) -> Iterator[None]:
    """Within the block, say what an op that cannot be decomposed therefore cannot do."""
    from opsdk.decomposition import NotDecomposableError

    try:
        yield
    except NotDecomposableError as error:
        message = f"cannot {aim}, as {error.obstacle}\nOr else {way_round}"
        raise about(call.op.name, UnimplementedError(message)) from None


def needs_accelerator(overload: OpOverload, tensors: Sequence[Tensor]) -> bool:
    """Whether they are on a device for which nobody has given the operator a kernel."""
    if not any(map(is_on_accelerator, tensors)):
        return False
    if any(map(is_traceable_wrapper_subclass, tensors)):
        return False  # A wrapper, such as a DTensor, first has to hand over what it holds.
    device = next(filter(is_on_accelerator, tensors)).device
    return not overload.has_kernel_for_dispatch_key(
        torch._C._parse_dispatch_key(torch._C._dispatch_key_for_device(device.type))
    )


def on_accelerator(call: PureCall, tensors: Sequence[Tensor]) -> list[Tensor]:
    with refusing(call, f"run on {device_of(tensors)}", "move its inputs with .cpu()"):
        return decompose(call, tensors)


def needs_onnx(overload: OpOverload) -> bool:
    """Whether an export to ONNX is under way, and its caller has not translated the operator."""
    if not _is_exporting_to_onnx():
        return False
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    # The exporter keeps its `custom_translation_table` nowhere but in a local variable.
    registries = (frame.f_locals.get("registry") for frame, _ in traceback.walk_stack(None))
    return not any(isinstance(it, ONNXRegistry) and it.is_registered(overload) for it in registries)


def for_onnx(call: PureCall, tensors: Sequence[Tensor]) -> list[Tensor]:
    way_round = "translate opsdk.frameworks.torch.register(op) in a custom_translation_table"
    with refusing(call, "be exported to ONNX", way_round):
        return decompose(call, tensors)


def check_legacy_onnx(call: PureCall, name: str) -> None:
    """Refuse `dynamo=False`, whose tracer would fix the example's sizes and broadcasts."""
    if not (torch._C._is_tracing() and _is_exporting_to_onnx()):
        return
    from torch.onnx._internal.torchscript_exporter import _globals, registration

    opset = _globals.GLOBALS.export_onnx_opset_version
    if not registration.registry.is_registered_op(f"opsdk::{name}", opset):
        raise UnimplementedError(
            f"{call.op.name}: cannot be exported to ONNX with dynamo=False, as that exporter "
            "would tie it to the example's shapes; leave out dynamo=False"
        )


def _is_exporting_to_onnx() -> bool:
    return "torch.onnx" in sys.modules and bool(torch.onnx.is_in_onnx_export())
