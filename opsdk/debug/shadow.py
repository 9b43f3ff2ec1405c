"""`opsdk.shadow`: finding the first kernel that disagrees with another device."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from opsdk.call.op import Invocation, invoke
from opsdk.debug.rerun import HostCall, Rerun
from opsdk.debug.snapshot import host_copy
from opsdk.debug.tolerance import Difference
from opsdk.declare.kernel import select
from opsdk.dtypes import HostArray
from opsdk.errors import OpError, ShadowError
from opsdk.runtime import lookup
from opsdk.runtime.arrays import Array
from opsdk.runtime.call_site import call_site
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.hooks import quietly


class Shadow:
    """Counts of calls, by the name of the op."""

    def __init__(self, device: Device) -> None:
        self.compared: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        """Those for which the shadow device has no kernel."""
        self._device = device

    def __call__(self, proceed: Callable[..., Flat[Array]], call: Invocation) -> Flat[Array]:
        op, plan, attrs = call.op, call.plan, list(call.attrs)
        if plan.device is self._device or plan.load().is_skipped:
            return proceed(call)
        if select(op.kernels, self._device, plan.dtype) is None:
            self.skipped[op.name] += 1
            return proceed(call)

        # They are copied first, because the call may update them.
        inputs = Flat(plan.inputs.slots, call.inputs).map(host_copy)
        outputs = proceed(call)
        rerun = Rerun(op, self._device, HostCall(inputs, attrs))
        found = self._disagreement(rerun, outputs.map(host_copy))
        self.compared[op.name] += 1
        if found is None:
            return outputs
        error = ShadowError(
            f"{op.name}: on {plan.device}, {found.text}\nIt was called at {call_site()}. "
            "To look into it: opsdk.testing.check_op(error.op, error.args, error.kwargs)",
            found.slot or None,
            found.element,
        )
        error.op, error.args = op, tuple(inputs.nested())
        error.kwargs = dict(zip(op.schema.attr_names, attrs, strict=True))
        raise error

    def _disagreement(self, rerun: Rerun, outputs: Flat[HostArray]) -> Difference | None:
        with quietly(), np.errstate(all="ignore"):
            try:
                expected = rerun.run(rerun.case.inputs)
            except (OpError, ValueError) as error:
                return Difference(f"it ran, but {self._device} raised {error!r}", "")
            return rerun.difference(outputs, expected, f"{self._device} gives")


@contextmanager
def shadow(device: str | Device = "cpu") -> Iterator[Shadow]:
    """Within the block, each call on another device is repeated on `device` with the same inputs.

    The first disagreement raises `ShadowError`, which carries the op and its arguments.

    ```python
    with opsdk.shadow("cpu"):
        y = model(x_on_npu)
    ```
    """
    with invoke.hooked(counts := Shadow(lookup.device(device))):
        yield counts
