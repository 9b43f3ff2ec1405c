"""`torch.ops.opsdk`: an operator for each op, and the op that a stored program's name means."""

import itertools
import threading
from collections.abc import Iterator
from typing import Any

import torch

from opsdk.call import plugins
from opsdk.call.op import Op
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.torch import naming
from opsdk.frameworks.torch.library import Operator, refusal


class Namespace:
    """Operators last as long as the process, because compiled code may call one at any time."""

    def __init__(self, adapter: MutableAdapter) -> None:
        self._adapter = adapter
        self._lock = threading.RLock()
        self._operators: dict[Op, Operator] = {}
        self._taken: set[str] = set()
        torch.ops.opsdk.__getattr__ = self._resolve  # It is a module, and so this is PEP 562.

    def operator_for(self, op: Op) -> Operator:
        with self._lock:
            if op not in self._operators:
                # Ops that are declared alike stay apart, as their kernels may keep state.
                operator = Operator(op, self._claim(naming.names_of(op)[0]), self._adapter)
                operator.alias(self._claim(op.name))
                self._operators[op] = operator
            return self._operators[op]

    def _claim(self, stem: str) -> str:
        """Take the first of NAME, NAME_2 and so on that is free."""
        names = (stem if n == 1 else f"{stem}_{n}" for n in itertools.count(1))
        name = next(filter(self._is_free, names))
        self._taken.add(name)
        return name

    def _is_free(self, name: str) -> bool:
        is_bound = naming.BOUND_NAME.fullmatch(name)
        return name not in self._taken and bool(is_bound or not hasattr(torch.ops.opsdk, name))

    def _resolve(self, name: str) -> Any:
        """Find the operator that another process called `name`."""
        wanted = naming.BOUND_NAME.fullmatch(name)
        if wanted is None or name in self._taken:
            raise AttributeError(name)  # PyTorch goes on to ask its dispatcher.
        namesakes = list(self._ops_named(wanted["op"]))
        for op in namesakes:
            if wanted["stem"] in naming.names_of(op):
                return self.operator_for(op).packet
        with self._lock:
            return refusal(naming.mismatch(wanted, bool(namesakes)))

    def _ops_named(self, name: str) -> Iterator[Op]:
        """Yield those that are registered or published, or are the grad ops named after them."""
        for op in [*self._operators, *plugins.discover().ops.values()]:
            for _ in name:  # Grad ops need not end, but each order makes the name longer.
                if op is None or not name.startswith(op.name):
                    break
                if op.name == name:
                    yield op
                    break
                op = op.grad_op
