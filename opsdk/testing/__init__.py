"""Proving an op right, and a backend.

```python
opsdk.testing.check_op(leaky_relu)
opsdk.testing.conformance("npu")
```
"""

from opsdk.testing.check import check_op
from opsdk.testing.report import CheckError, Finding, Report, Skip
from opsdk.testing.suite import ConformanceError, ConformanceReport, Result, conformance

__all__ = [
    "CheckError",
    "ConformanceError",
    "ConformanceReport",
    "Finding",
    "Report",
    "Result",
    "Skip",
    "check_op",
    "conformance",
]
