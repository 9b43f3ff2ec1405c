"""An op in an array library's own operations: a further printer of the compiler's graph.

`passes/` rewrites a kernel's program until whole arrays can compute it, `printer.py` computes it,
and `libraries/` has what the array API standard lacks. A framework's adapter needs only the names
that are here.
"""

from opsdk.decomposition.calls import NotDecomposableError, RowAxes, compute, obstacle, row_axes
from opsdk.decomposition.rows import failure_value

__all__ = ["NotDecomposableError", "RowAxes", "compute", "failure_value", "obstacle", "row_axes"]
