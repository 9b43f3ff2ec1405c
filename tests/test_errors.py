import pytest

from opsdk import errors

BUILT_INS = {
    "InvalidArgumentError": ValueError,
    "InvalidTypeError": TypeError,
    "OutOfRangeError": IndexError,
    "ResourceExhaustedError": MemoryError,
    "UnimplementedError": NotImplementedError,
    "ExternalError": OSError,
}


@pytest.mark.parametrize(
    "name", [n for n in errors.__all__ if n.endswith("Error") and n != "OpError"]
)
def test_each_kind_is_an_op_error_and_a_built_in(name):
    kind = getattr(errors, name)
    assert issubclass(kind, errors.OpError)
    assert issubclass(kind, BUILT_INS.get(name, RuntimeError))
    assert type(kind.__new__(kind)) is kind  # As tblib, and so Dask, rebuilds an error.


@pytest.mark.parametrize(
    ("name", "passes", "fails", "shown"),
    [
        ("eq", 2, 3, "3 == 2"),
        ("ne", 3, 2, "2 != 2"),
        ("lt", 1, 2, "2 < 2"),
        ("le", 2, 3, "3 <= 2"),
        ("gt", 3, 2, "2 > 2"),
        ("ge", 2, 1, "1 >= 2"),
    ],
)
def test_a_failed_comparison_shows_both_values(name, passes, fails, shown):
    check = getattr(errors, f"enforce_{name}")
    check(passes, 2, "rank")
    with pytest.raises(errors.InvalidArgumentError, match=rf"^rank \(expected {shown}\)$"):
        check(fails, 2, "rank")
    with pytest.raises(errors.ExternalError):
        check(fails, 2, "rank", error=errors.ExternalError)


def test_plain_checks():
    assert errors.enforce_not_none(0, "missing") == 0
    with pytest.raises(ValueError, match="missing"):
        errors.enforce_not_none(None, "missing")
    with pytest.raises(IndexError, match="axis"):
        errors.enforce(False, "axis", error=errors.OutOfRangeError)
