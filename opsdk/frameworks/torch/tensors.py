"""What kind of tensor PyTorch has handed over, and who is watching it."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _has_storage,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad, profiler

from opsdk.dtypes import ALL, DType, HostArray, as_dtype, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

_NAMES = {getattr(torch, name): name for name in ALL.names}


def dtype_of(tensor: torch.Tensor) -> DType:
    if tensor.dtype not in _NAMES:
        raise InvalidTypeError(f"opsdk has no dtype {tensor.dtype}; it has {ALL}")
    return as_dtype(_NAMES[tensor.dtype])


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, traits(dtype).name)


def is_inexact(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def scalar(array: HostArray) -> torch.Tensor:
    """Return a 0-d array as a tensor on the CPU, which may meet those of any device."""
    return torch.scalar_tensor(array.item(), dtype=torch_dtype(array.dtype), device="cpu")


def device_of(tensors: Sequence[torch.Tensor]) -> torch.device:
    """Return the one device of a call's tensors. As in PyTorch, a scalar on the CPU goes to any."""
    placed = [each for each in tensors if each.ndim or not each.is_cpu] or tensors
    first, *others = dict.fromkeys(each.device for each in placed)
    if others:
        raise InvalidArgumentError(
            f"one tensor is on {first} and another is on {others[0]}; move one with .to()"
        )
    return first


def is_on_accelerator(tensor: torch.Tensor) -> bool:
    return not (tensor.is_cpu or tensor.is_meta)


def dtensor_class() -> Any:
    """Return `DTensor` if the program has imported it, or else (), which has no instances."""
    return getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())


def beside(constant: torch.Tensor, others: Sequence[torch.Tensor]) -> torch.Tensor:
    """Put a tensor that is the same in every process on the others' device, and on their mesh."""
    kind = dtensor_class()
    if isinstance(constant, kind):
        return constant
    if (device := device_of(others)) != constant.device:
        constant = constant.to(device)
    sharded = next((each for each in others if isinstance(each, kind)), None)
    return constant if sharded is None else sharded.from_local(constant, sharded.device_mesh)


def check_dense(tensor: torch.Tensor) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise InvalidArgumentError(f"expected a dense tensor, received a {kind} one")


def is_watched() -> bool:
    """Whether a mode, a tracer or a transform wants to see every operator."""
    return bool(
        _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether it is a plain tensor whose values are somewhere in the host's memory."""
    return bool(
        type(tensor) in PLAIN_TYPES
        and tensor.is_cpu
        and _has_storage(tensor)
        and not torch._is_functional_tensor(tensor)
    )


def is_lazy(tensor: torch.Tensor) -> bool:
    """Whether its values differ from those in its memory."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


def is_tracked(tensor: torch.Tensor) -> bool:
    return bool(tensor.requires_grad and is_grad_enabled()) or forward_ad._current_level >= 0


def classify(tensor: torch.Tensor) -> bool | None:
    """For the bridge, which refuses by itself a tensor that has no memory."""
    if (
        _len_torch_dispatch_stack()  # This is `is_watched`, without the cost of calling it.
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or tensor.is_neg()
        or forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
    ):
        return None
    return tensor.requires_grad and is_grad_enabled()  # type: ignore[no-any-return]


def room(tensor: torch.Tensor, itemsize: int) -> int:
    """For the bridge: the bytes of its storage from its first element on."""
    return tensor.untyped_storage().nbytes() - tensor.storage_offset() * itemsize  # type: ignore[no-any-return]
