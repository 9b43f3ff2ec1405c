"""The operators that this process has given Paddle for its static programs, and their calls."""

import threading
from collections import Counter
from collections.abc import Sequence

from paddle import Tensor

from opsdk.call.adapter import Adapter
from opsdk.call.op import Op
from opsdk.errors import OpError, named_errors
from opsdk.frameworks import naming
from opsdk.frameworks.paddle import host, kernels, stored
from opsdk.frameworks.paddle.wiring import StaticCall


class Operators:
    """They last as long as the process, because a program may run at any time."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._lock = threading.RLock()
        self._names: dict[Op, str] = {}
        self._twins: Counter[str] = Counter()
        self._calls: dict[str, StaticCall] = {}
        self._defined: set[str] = set()

    def add(self, static: StaticCall) -> tuple[str, str]:
        """Return the operator that makes this call, and the text to pass it."""
        with self._lock:
            text = stored.text_of(static, self._name_of(static.call.op))
            self._calls[text] = static
            return self._define(static), text

    def add_saved(self, path: str, ops: Sequence[Op]) -> None:
        with self._lock:
            for text, static in stored.calls_in(path, [*ops, *self._names]).items():
                self._calls[text] = static
                self._define(static)

    def _name_of(self, op: Op) -> str:
        """Ops that are declared alike stay apart, as their kernels may keep state."""
        if op not in self._names:
            name = naming.names_of(op)[0]
            self._twins[name] += 1
            self._names[op] = name if self._twins[name] == 1 else f"{name}_{self._twins[name]}"
        return self._names[op]

    def _define(self, static: StaticCall) -> str:
        name = stored.operator_name(static)
        if name not in self._defined:
            library = host.attempt()
            if isinstance(library, OpError):
                with named_errors(static.call.op.name):
                    raise type(library)(
                        "a static program needs opsdk's operator for Paddle, which could not be "
                        f"built: {library}. Or else stay in dynamic mode, or use full_graph=False"
                    )
            for order, operator in enumerate(static.operators):
                library.define(self._run, name, order, *operator)
            library.publish()
            self._defined.add(name)
        return name

    def _run(self, text: str, order: int, tensors: list[Tensor]) -> list[Tensor | None]:
        if text not in self._calls:  # A loaded program, whose operators this process had already.
            with self._lock:
                self._calls[text] = stored.call_in(text, self._names)
        static = self._calls[text]
        with named_errors(static.call.op.name):
            arrays = list(map(self._adapter.to_numpy, tensors))
        outputs = kernels.run(static, order, arrays)
        return [None if each is None else self._adapter.from_numpy(each) for each in outputs]
