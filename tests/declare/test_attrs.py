import enum
import math

import numpy as np
import pytest

from opsdk import to_tensor
from support import make_op


class Mode(str, enum.Enum):  # noqa: UP042
    SUM = "sum"


def received(declaration, *given):
    seen = []

    def kernel(x, a):
        seen.append(a)
        return x.copy()

    make_op(kernel, attrs=[declaration])(np.zeros(1), *given)
    return repr(seen[0])


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("a: bool = true", True),
        ("a:int64_t=-3", -3),
        ("a: double = 2", 2.0),
        ("a: float = -inf", -math.inf),
        ("a: float = nan", math.nan),
        ('a: std::string = "true = x: y"', "true = x: y"),
        ("a: std::vector<int> = {1, 2}", [1, 2]),
        ("a: std::vector< std::string > = {}", []),
        ("a: list[float] = (1, 2.5)", [1.0, 2.5]),
    ],
)
def test_defaults_in_pythons_and_paddles_spellings(declaration, expected):
    assert received(declaration) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("bool", np.True_, True),
        ("int", np.uint8(3), 3),
        ("int", 2**63 - 1, 2**63 - 1),
        ("float", 2, 2.0),
        ("float", 2**70, 2.0**70),
        ("float", np.float32(0.5), 0.5),
        ("float", np.array(0.5), 0.5),
        ("str", Mode.SUM, "sum"),
        ("list[int]", (1, 2), [1, 2]),
        ("list[int]", range(2), [0, 1]),
        ("list[int]", np.array([1, 2], np.int32), [1, 2]),
        ("list[int]", [1, np.array([2])], [1, 2]),
        ("list[float]", [1, 0.5], [1.0, 0.5]),
        ("list[bool]", [True], [True]),
    ],
)
def test_a_kernel_gets_exactly_the_declared_type(kind, given, expected):
    assert received(f"a: {kind}", given) == repr(expected)


def test_a_list_of_ints_takes_tensors_from_any_device(device):
    assert received("a: list[int]", to_tensor([4, 5], device)) == "[4, 5]"
    assert received("a: list[int]", [4, to_tensor([5], device)]) == "[4, 5]"


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("bool", 1),
        ("int", True),
        ("int", 2.0),
        ("int", "2"),
        ("int", np.array([1, 2])),
        ("float", None),
        ("float", 1j),
        ("float", False),
        ("str", b"x"),
        ("list[int]", 3),
        ("list[int]", [1.5]),
        ("list[int]", np.ones(2)),
        ("list[int]", np.ones((2, 2), int)),
        ("list[str]", "ab"),
    ],
)
def test_another_type_is_refused(kind, given):
    with pytest.raises(TypeError, match="op: attr 'a' must be"):
        received(f"a: {kind}", given)


@pytest.mark.parametrize(
    ("kind", "given"),
    [("int", 2**63), ("list[int]", [-(2**64)]), ("float", 10**400), ("str", "a\0")],
)
def test_a_value_that_c_cannot_hold_is_refused(kind, given):
    with pytest.raises(ValueError, match="op: attr 'a'"):
        received(f"a: {kind}", given)


def test_a_kernel_cannot_change_a_default_or_the_callers_list():
    def kernel(x, a):
        a.append(0)
        return x + len(a)

    op, mine = make_op(kernel, attrs=["a: list[int] = [1]"]), [1, 2]
    assert [op(np.array(0)), op(np.array(0)), op(np.array(0), mine)] == [2, 2, 3]
    assert mine == [1, 2]
