"""`opsdk.shadow`: finding the first kernel that disagrees with another device."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from opsdk.call.interception import Invocation, Proceed, intercept
from opsdk.debug.snapshot import host_copies
from opsdk.debug.tolerance import Difference
from opsdk.declare.kernel import select
from opsdk.errors import OpError, ShadowError
from opsdk.runtime import lookup
from opsdk.runtime.call_site import call_site
from opsdk.runtime.device import Device
from opsdk.runtime.watch import is_quiet, quietly
from opsdk.testing.op.cases import Case
from opsdk.testing.op.trial import Trial


class Shadow:
    """Counts of calls, by the name of the op."""

    def __init__(self, device: Device) -> None:
        self.compared: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        """Those for which the shadow device has no kernel."""
        self._device = device

    def __call__(self, proceed: Proceed, invocation: Invocation) -> Sequence[Any]:
        op, plan, attrs = invocation.op, invocation.plan, list(invocation.attrs)
        if plan.device is self._device or plan.is_empty or is_quiet.get():
            return proceed(invocation)
        if select(op.kernels, self._device, plan.dtype) is None:
            self.skipped[op.name] += 1
            return proceed(invocation)

        inputs = host_copies(invocation.inputs)  # First, as the call may update them.
        outputs = proceed(invocation)
        trial = Trial(op, self._device, plan.dtype, Case("args", inputs, attrs), None)
        found = self._disagreement(trial, host_copies(outputs))
        self.compared[op.name] += 1
        if found is None:
            return outputs
        error = ShadowError(
            f"{op.name}: on {plan.device}, {found.text}\nIt was called at {call_site()}. "
            "To look into it: opsdk.testing.check_op(error.op, error.args, error.kwargs)",
            found.slot or None,
            found.element,
        )
        error.op, error.args = op, tuple(inputs)
        error.kwargs = dict(zip(op.schema.parameters[len(inputs) :], attrs, strict=True))
        raise error

    def _disagreement(self, trial: Trial, outputs: Sequence[Any]) -> Difference | None:
        with quietly(), np.errstate(all="ignore"):
            try:
                expected = trial.run(trial.case.inputs)
            except (OpError, ValueError) as error:
                return Difference(f"it ran, but {self._device} raised {error!r}", "")
            return trial.difference(outputs, expected, f"{self._device} gives")


@contextmanager
def shadow(device: str | Device = "cpu") -> Iterator[Shadow]:
    """Within the block, each call on another device is repeated on `device` with the same inputs.

    The first disagreement raises `ShadowError`, which carries the op and its arguments.

    ```python
    with opsdk.shadow("cpu"):
        y = model(x_on_npu)
    ```
    """
    with intercept(counts := Shadow(lookup.device(device))):
        yield counts
