"""Proving an op right, and a backend.

```python
opsdk.testing.check_op(leaky_relu)
opsdk.testing.conformance("npu")
```
"""

from opsdk.testing.backend.suite import ConformanceError, ConformanceReport, Result, conformance
from opsdk.testing.op.check import check_op
from opsdk.testing.op.report import CheckError, Finding, Note, Report, Skip

__all__ = [
    "CheckError",
    "ConformanceError",
    "ConformanceReport",
    "Finding",
    "Note",
    "Report",
    "Result",
    "Skip",
    "check_op",
    "conformance",
]
