"""The node tests of the onnx package, whose answers were not computed here."""

import importlib
import warnings

import pytest
from onnx.backend.test.case import node

import opsdk
from opsdk import ops, to_tensor
from opsdk.declare.slots import snake_case
from support import assert_same_bits

OPS = {
    "Size": ops.size,
    "Sum": lambda *xs: ops.sum(xs),
    "Tile": ops.tile,
    "Equal": ops.equal,
    "Less": ops.less_than,
    "LessOrEqual": ops.less_equal,
    "Greater": ops.greater_than,
    "GreaterOrEqual": ops.greater_equal,
}

# Importing a module makes its cases. onnx's own collector would import all of them, which is slow.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    for op_type in OPS:
        importlib.import_module(f"{node.__name__}.{snake_case(op_type)}")

CASES = {
    case.name: case
    for case in node._NodeTestCases
    if len(case.model.graph.node) == 1
    and case.model.graph.node[0].op_type in OPS
    and all(x.dtype in opsdk.dtypes.ALL for x in case.data_sets[0][0])
}


def test_all_the_numeric_cases_are_found():
    assert len(CASES) == 47


@pytest.mark.parametrize("name", CASES)
def test_onnx_node(name, device):
    case = CASES[name]
    for inputs, (expected,) in case.data_sets:
        op = OPS[case.model.graph.node[0].op_type]
        assert_same_bits(op(*(to_tensor(x, device) for x in inputs)), expected)
