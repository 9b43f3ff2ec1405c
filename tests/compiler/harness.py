"""Holds what the compiler makes of a body to plain C, and its gradients to finite differences.

Many bodies share one C file, which makes each cheap. A body has those of the slots that it names.
"""

import ctypes
import itertools
import math
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opsdk.compiler.abreast import gains_abreast
from opsdk.compiler.c_types import DOUBLE, INDEX
from opsdk.compiler.derive import derive
from opsdk.compiler.emit import emit
from opsdk.compiler.interface import Interface, Operand
from opsdk.compiler.parse import parse
from opsdk.compiler.plain import with_checked_indices
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.spelling import type_name
from opsdk.compiler.trace import trace
from opsdk.native.build.compiler import find_compiler
from opsdk.native.build.recipe import INCLUDE_DIR

INPUTS = {"x": "n", "y": "n", "w": "m", "a": "mn", "b": "mn", "s": "", "ids": "n", "label": ""}
OUTPUTS = {"out": "n", "col": "m", "mat": "mn", "r": ""}
INTEGERS = ("ids", "label")

UNOPTIMISED = ("-O0",)
OPTIMISED = ("-O3", "-march=native", "-fno-trapping-math", "-fno-math-errno")

_SHAPES = [(0, 2), (3, 0), (1, 1), (2, 3), (4, 4), (5, 2), (6, 3), (37, 2), (139, 3)]
_GUARD = 8
_STEP = 1e-6


def interface_of(body, dtype=DOUBLE):
    has_sizes = re.search(r"\b[mn]\b", body)  # The slot `a` then declares them.

    def operands(slots):
        return tuple(
            Operand(name, INDEX if name in INTEGERS else dtype, tuple(sizes))
            for name, sizes in slots.items()
            if name == "r" or re.search(rf"\b{name}\b", body) or (name == "a" and has_sizes)
        )

    return Interface(dtype, operands(INPUTS), operands(OUTPUTS))


def traced(body, preamble="", dtype=DOUBLE):
    return trace(parse(body, preamble), interface_of(body, dtype))


def derived(program, interface, order=1):
    """Return a gradient's program and interface. It names its seeds and results by their order."""
    seeds = {it.name: Operand(f"{it.name}_seed", it.dtype, it.sizes) for it in interface.outputs}
    wanted = {
        it.name: Operand(f"{it.name}_grad{order}", it.dtype, it.sizes)
        for it in interface.inputs
        if it.dtype.kind == "f"
    }
    program = derive(
        program,
        {name: (seed.name, seed.dtype) for name, seed in seeds.items()},
        {name: gradient.name for name, gradient in wanted.items()},
    )
    inputs = (*interface.inputs, *seeds.values())
    return program, Interface(interface.dtype, inputs, tuple(wanted.values()))


class Row(NamedTuple):
    """A C function for one row, or for as many as it is called with."""

    name: str
    interface: Interface
    statements: str

    def source(self):
        pointers = "".join(
            f"{type_name(it.dtype)} *{it.name} = opsdk_data[{k}];"
            f"const int64_t opsdk_step_{it.name} = opsdk_sizes[{3 + k}];"
            for k, it in enumerate(self.interface.operands)
        )
        return (
            f"void {self.name}(void **opsdk_data, const int64_t *opsdk_sizes) {{\n"
            "const int64_t n = opsdk_sizes[0], m = opsdk_sizes[1], opsdk_rows = opsdk_sizes[2];\n"
            f"{pointers}\n{self.statements}\n}}\n"
        )

    def __call__(self, library, *rows):
        """Return the status and the last row's outputs."""
        operands, values = self.interface, rows[-1]
        roomy = values | {it: max(values[it], 1) for it in "nm"}
        inputs = [np.zeros((len(rows), _count(it, roomy)), it.dtype) for it in operands.inputs]
        outputs = [
            np.full((len(rows), _count(it, roomy) + _GUARD), 777, it.dtype)
            for it in operands.outputs
        ]
        for operand, each in zip(operands.inputs, inputs, strict=True):
            each[:, : _count(operand, values)] = [np.ravel(row[operand.name]) for row in rows]
        data = np.array([each.ctypes.data for each in (*inputs, *outputs)], np.uintp)
        steps = [each.shape[1] for each in (*inputs, *outputs)]
        sizes = np.array([values["n"], values["m"], len(rows), *steps], INDEX)
        status = library.run(getattr(library, self.name), data.ctypes, sizes.ctypes)
        assert status >= 0, "it wrote past a buffer"
        assert all((each[:, -_GUARD:] == 777).all() for each in outputs), "it wrote past an output"
        pairs = zip(operands.outputs, outputs, strict=True)
        return status, np.concatenate([each[-1, : _count(it, values)] for it, each in pairs])


def _count(operand, values):
    return math.prod(values[size] for size in operand.sizes)


def _plain(body, interface):
    operands = interface.operands
    text = with_checked_indices("body", body, {it.name: it.sizes for it in operands if it.sizes})
    cleared = (
        f"memset({it.name}, 0, {' * '.join([*it.sizes, 'sizeof(acc_t)'])});"
        for it in interface.outputs
    )
    return "".join(cleared) + "{" + re.sub(r"\b(r|s|label)\b", r"(*\1)", text) + "\n}"


def _rows(name, body, preamble, dtype, orders):
    """Return the rows of plain C, of that with no `float` in it, of the graph and of gradients."""
    program, interface = traced(body, preamble, dtype), interface_of(body, dtype)
    rows = [
        Row(f"{name}_plain", interface, _plain(body, interface)),
        Row(f"{name}_wide", interface, _plain(re.sub(r"\bfloat\b", "double", body), interface)),
        Row(f"{name}_0", interface, emit(program).statements),
    ]
    for order in range(1, orders + 1):
        program, interface = derived(program, interface, order)
        rows.append(Row(f"{name}_{order}", interface, emit(program).statements))
    return rows


def _library(rows, preamble, dtype, flags):
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "rows.c"), Path(folder, "rows.so")
        start = f'#include "frame.h"\ntypedef {type_name(dtype)} acc_t, data_t;\n{preamble}\n'
        source.write_text(start + "".join(row.source() for row in rows))
        command = [*find_compiler(cxx=False), *flags, "-ffp-contract=off", "-fwrapv", "-w", "-fPIC"]
        command += [f"-I{INCLUDE_DIR}", f"-I{Path(__file__).parent}", "-shared"]
        subprocess.run([*command, source, "-o", library, "-lm"], check=True)
        return ctypes.CDLL(str(library))


def _drawn(random, interface, n, m, kind):
    values = {"n": n, "m": m}
    for operand in interface.inputs:
        count = _count(operand, values)
        drawn = random.uniform(-1.5, 1.5, count)
        if operand.name in INTEGERS:
            drawn = random.integers(*((-1, n + 1) if kind == "wild" else (0, max(n, 1))), count)
        elif kind != "smooth":
            drawn = np.round(drawn * 2) / 2
            drawn[random.random(count) < 0.25 * (kind == "wild")] = np.nan
        values[operand.name] = drawn
    return values


def _compare_values(library, plain, tuned, values, tolerance):
    (failure, expected), (status, actual) = plain(library, values), tuned(library, values)
    assert bool(status) == bool(failure), f"the status is {status}, and plain C's is {failure}"
    if not failure:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        is_close = np.isclose(actual, expected, 0, tolerance * scale, equal_nan=True)
        assert is_close.all(), f"it gives {actual}, and plain C gives {expected}"


def _compare_slopes(library, primal, gradient, values, random, tolerance):
    """Return whether the row was smooth enough here to judge its gradient along a direction."""
    reals = [it.name for it in primal.interface.inputs if it.dtype.kind == "f"]
    if not (reals and primal.interface.outputs):
        return False
    direction = {name: random.uniform(-1, 1, len(values[name])) for name in reals}
    seed = np.concatenate([values[f"{it.name}_seed"] for it in primal.interface.outputs])
    runs = [
        primal(library, values | {name: values[name] + step * direction[name] for name in reals})
        for step in (-_STEP, 0, _STEP)
    ]
    status, actual = gradient(library, values)
    assert bool(status) == bool(runs[1][0]), f"the gradient's status is {status}"
    if any(failure or not (np.abs(result) < 1e4).all() for failure, result in runs):
        return False
    left, right = np.diff([result @ seed for _, result in runs]) / _STEP
    if abs(left - right) > 1e-4 * (1 + abs(left)):
        return False
    found, expected = actual @ np.concatenate([*direction.values()]), (left + right) / 2
    scale = 1 + np.abs(actual).sum()
    assert abs(found - expected) <= tolerance * scale, f"{gradient.name}: {found}, not {expected}"
    return True


def _judge(library, rows, has_floats):
    plain, wide, tuned, *gradients = rows
    random, is_judged = np.random.default_rng(0), not gradients
    for n, m in _SHAPES:
        for kind in "tied", "wild", "smooth":
            values = _drawn(random, rows[-1].interface, n, m, kind)
            try:
                _compare_values(library, plain, tuned, values, 1e-3 if has_floats else 1e-9)
                primals = [wide, *gradients[: 0 if has_floats else -1]] * (kind == "smooth")
                for pair in zip(primals, gradients, strict=False):
                    tolerance = 1e-3 if has_floats else 1e-5
                    is_judged |= _compare_slopes(library, *pair, values, random, tolerance)
            except AssertionError as error:
                return f"wrong: {error}, for {values}"
    return "right" if is_judged else "right, but it has no gradient to judge"


def differ_abreast(bodies, preamble=""):
    """Return whether each body that can take two rows at once then gives the second other bits."""
    pairs = []
    for number, body in enumerate(bodies):
        first = traced(body, preamble), interface_of(body)
        for order, (program, interface) in enumerate([first, derived(*first)]):
            if interface.outputs and gains_abreast(program):
                codes = (emit(program, abreast=count).statements for count in (1, 2))
                rows = [
                    Row(f"row{number}_{order}_{k}", interface, it) for k, it in enumerate(codes)
                ]
                pairs.append((body, rows))
    library = _library([row for _, rows in pairs for row in rows], preamble, DOUBLE, UNOPTIMISED)
    random, differ = np.random.default_rng(0), dict.fromkeys((body for body, _ in pairs), False)
    for (body, (alone, abreast)), (n, m) in itertools.product(pairs, _SHAPES):
        drawn = [_drawn(random, alone.interface, n, m, kind) for kind in ("tied", "smooth")]
        (earlier, _), (later, expected) = (alone(library, values) for values in drawn)
        status, found = abreast(library, *drawn)
        differ[body] |= bool(status) != bool(earlier or later)
        differ[body] |= not status and not np.array_equal(found, expected, equal_nan=True)
    return differ


def gradients(bodies, **values):
    """Return each body's gradients here, by name, when each output's own gradient is 1."""
    rows = []
    for number, body in enumerate(bodies):
        program, interface = derived(traced(body), interface_of(body))
        rows.append(Row(f"row{number}", interface, emit(program).statements))
    library, found = _library(rows, "", DOUBLE, UNOPTIMISED), []
    for row in rows:
        given = {it.name: np.ones(_count(it, values)) for it in row.interface.inputs} | values
        status, flat = row(library, given)
        assert not status
        ends = np.cumsum([_count(it, values) for it in row.interface.outputs])
        names = (it.name.removesuffix("_grad1") for it in row.interface.outputs)
        found.append(dict(zip(names, map(list, np.split(flat, ends[:-1])), strict=True)))
    return found


def faults(bodies, preamble="", **options):
    """Return the verdicts on those of the bodies that are not wholly right."""
    return {body: it for body, it in verdicts(bodies, preamble, **options).items() if it != "right"}


def verdicts(bodies, preamble="", *, dtype=DOUBLE, orders=1, flags=UNOPTIMISED):
    """Return a sentence for each body, which starts with "right", "refused" or "wrong"."""
    found, rows = {}, {}
    for number, body in enumerate(bodies):
        try:
            rows[body] = _rows(f"row{number}", body, preamble, dtype, orders)
        except InexpressibleError as error:
            found[body] = f"refused: {error}, in {error.line}"
    library = _library([row for own in rows.values() for row in own], preamble, dtype, flags)
    for body, own in rows.items():
        found[body] = _judge(library, own, dtype != DOUBLE or "float" in body)
    return {body: found[body] for body in bodies}
