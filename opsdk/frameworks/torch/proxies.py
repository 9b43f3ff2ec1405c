"""A call under `torch.fx.symbolic_trace`, whose proxies have no dtypes and no shapes.

A proxy may stand for a tensor, a list or a number, so the graph gets the call as it was written.
"""

from collections.abc import Callable, Iterable, Sequence

from torch.fx import Proxy
from torch.fx.proxy import TracerBase

from opsdk.call.op import Op


def tracer_among(values: Iterable[object]) -> TracerBase | None:
    return next((each.tracer for each in values if isinstance(each, Proxy)), None)


def add_node(
    tracer: TracerBase, op: Op, target: Callable[..., object], args: Sequence[object], out: object
) -> object:
    """Put `target(*args)` in the graph under the op's name, and return what the op would."""
    keywords = {} if out is None else {"out": out}
    result = tracer.create_proxy("call_function", target, tuple(args), keywords, name=op.name)
    count = len(op.schema.outputs)
    return result if count == 1 else tuple(result[index] for index in range(count))
