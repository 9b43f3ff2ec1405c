"""Fusing multiplies into adds. It is done on the graph, so every loop that needs a value agrees."""

from collections import Counter

from opsdk.compiler.graph import Node, apply, walk
from opsdk.compiler.program import Program
from opsdk.compiler.tensors import rebuilt


def fused(program: Program) -> Program:
    """A product with two uses stays: `x * s - max(x * s)` has to be 0 at the max."""
    order = walk(program.roots())
    uses = Counter([*program.roots(), *(operand for node in order for operand in node.args)])
    new: dict[Node, Node] = {}
    for node in order:
        node.graph.line = node.line
        args = [new[each] for each in node.args]
        products = [
            position
            for position, each in enumerate(node.args)
            if new[each].op == "*" and uses[each] == 1 and len(each.axes) == len(node.axes)
        ]
        if node.op in ("+", "-") and node.is_real and products:
            (a, b), other = args[products[-1]].args, args[1 - products[-1]]
            if node.op == "-":
                a, other = (-a, other) if products[-1] else (a, -other)
            new[node] = apply("fma", a, b, other)
        else:
            new[node] = node if node.op == "axis" else rebuilt(node, args)
    return program.map(new.__getitem__)
