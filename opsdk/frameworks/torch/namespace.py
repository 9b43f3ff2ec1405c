"""`torch.ops.opsdk`: an operator for each op, and the op that a stored program's name means."""

import itertools
import threading
from typing import Any

import torch

from opsdk.call.op import Op
from opsdk.errors import NotFoundError
from opsdk.frameworks import naming
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.torch.library import Operator, refusal

_ADVICE = "pass it to opsdk.frameworks.torch.register before loading"


class Namespace:
    """Operators last as long as the process, because compiled code may call one at any time."""

    def __init__(self, adapter: MutableAdapter) -> None:
        self._adapter = adapter
        self._lock = threading.RLock()
        self._operators: dict[Op, Operator] = {}
        self._ops: dict[str, Op] = {}
        torch.ops.opsdk.__getattr__ = self._resolve  # It is a module, and so this is PEP 562.

    def operator_for(self, op: Op) -> Operator:
        with self._lock:
            if op not in self._operators:
                # Ops that are declared alike stay apart, as their kernels may keep state.
                operator = Operator(op, self._claim(naming.names_of(op)[0], op), self._adapter)
                operator.alias(self._claim(op.name, op))
                self._operators[op] = operator
            return self._operators[op]

    def op_for(self, name: str) -> Op:
        """Return the op whose operator has this name, or had it in another process."""
        return self._ops.get(name) or naming.find(name, self._operators, _ADVICE)

    def _claim(self, stem: str, op: Op) -> str:
        """Take the first of NAME, NAME_2 and so on that is free."""
        names = (stem if n == 1 else f"{stem}_{n}" for n in itertools.count(1))
        name = next(filter(self._is_free, names))
        self._ops[name] = op
        return name

    def _is_free(self, name: str) -> bool:
        is_bound = naming.BOUND_NAME.fullmatch(name)
        return name not in self._ops and bool(is_bound or not hasattr(torch.ops.opsdk, name))

    def _resolve(self, name: str) -> Any:
        """Find the operator that another process called `name`."""
        if name in self._ops or not naming.BOUND_NAME.fullmatch(name):
            raise AttributeError(name)  # PyTorch goes on to ask its dispatcher.
        with self._lock:
            try:
                return self.operator_for(self.op_for(name)).packet
            except NotFoundError as error:
                return refusal(str(error))
