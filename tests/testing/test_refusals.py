"""The checker tells a kernel that turns an input down from one that trips over it."""

import pytest

from opsdk.testing import CheckError, check_op
from support import make_op

pytestmark = pytest.mark.once

KERNEL = "def kernel(x):\n    if x.ndim == 2:\n        {}\n    return -x\n"


def verdict(statement, file=None):
    """Check a kernel that runs `statement` for a matrix. Without a `file`, it has no source."""
    source, names = KERNEL.format(statement), {}
    if file:
        file.write_text(source)
    exec(compile(source, str(file or "<stdin>"), "exec"), names)
    try:
        report = check_op(
            make_op(names["kernel"]), devices=["cpu"], dtypes=["float32"], cases=["8", "3x5"]
        )
    except CheckError as error:
        return [finding.kind for finding in error.findings]
    return ["refused" for skip in report.skipped if skip.what == "case 3x5"]


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("raise RuntimeError('no matrices')", "refused"),
        ("assert not x.size", "refused"),
        ("{}['missing']", "crash"),
        ("x.misspelt", "crash"),
        ("undefined", "crash"),
        ("1 // 0", "crash"),
    ],
)
def test_a_raise_is_a_refusal_and_a_slip_is_a_crash(tmp_path, has_source, statement, expected):
    found = verdict(statement, tmp_path / "kernel.py" if has_source else None)
    assert found == [expected]


def test_with_a_source_any_kind_of_error_may_be_raised_on_purpose(tmp_path):
    assert verdict("raise KeyError('matrix')", tmp_path / "kernel.py") == ["refused"]
