"""Margins around tensors, for devices whose memory cannot be given guard pages."""

import math

import numpy as np

from opsdk.debug.poison import poison_storage
from opsdk.errors import SanitizerError
from opsdk.runtime.device import Device, allocate
from opsdk.runtime.shapes import Spec
from opsdk.runtime.tensor import Tensor

_MARGIN = 4096  # A multiple of any alignment that a device may ask for.
_BYTE = np.dtype(np.uint8)


class Fence:
    """A poisoned tensor between poisoned margins, which a stray write will change."""

    def __init__(self, device: Device, spec: Spec, poison: int, side: str, slot: str) -> None:
        nbytes = math.prod(spec.shape) * spec.dtype.itemsize
        storage = allocate.run(device, nbytes + 2 * _MARGIN)
        poison_storage(device, storage, nbytes + 2 * _MARGIN, poison)
        self.tensor = Tensor(device, spec.dtype, spec.shape, storage, _MARGIN)
        self._poison, self._side, self._slot = poison, side, slot

    def check(self) -> None:
        tensor = self.tensor
        for start, where in (-_MARGIN, "before its start"), (tensor.nbytes, "past its end"):
            margin = Tensor(tensor.device, _BYTE, (_MARGIN,), tensor.storage, _MARGIN + start)
            changed = np.flatnonzero(margin.numpy() != self._poison)
            if changed.size:
                element = (start + int(changed[-1 if start < 0 else 0])) // tensor.dtype.itemsize
                raise SanitizerError(
                    f"the kernel wrote element {element} of the {self._side} "
                    f"'{self._slot}', {where} (it spans {tensor.size})",
                    "out_of_bounds",
                    self._slot,
                    element,
                )
