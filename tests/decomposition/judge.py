"""Holds a body's formula to the C that the compiler emits for it, in the slots of its harness."""

import math

import numpy as np

from compiler import harness
from opsdk.compiler.c_types import DOUBLE, INDEX
from opsdk.compiler.emit import emit
from opsdk.compiler.source import InexpressibleError
from opsdk.decomposition.formula import Formula
from opsdk.decomposition.libraries import library_of
from opsdk.decomposition.printer import Bindings
from opsdk.decomposition.rows import Result, over_rows
from opsdk.errors import OpError

SHAPES = [(0, 2), (3, 0), (1, 1), (2, 3), (5, 2), (11, 3)]
KINDS = ["tied", "wild", "smooth"]


def computed(program, interface, arrays, sizes, *, is_guarded=False):
    """Return the outputs for inputs that have one leading axis, as one row of numbers for each."""
    library = library_of(list(arrays.values()) or [np.zeros(())])
    formula = Formula.of(program, has_int64=library.has(INDEX), is_guarded=is_guarded)
    rows = (len(KINDS),)
    results = [Result(each.dtype, rows) for each in interface.outputs]
    outputs = over_rows(formula, library, Bindings(arrays | sizes, rows), results)
    flat = [library.xp.reshape(it, (*rows, math.prod(it.shape[1:]))) for it in outputs]
    return library.xp.concat(flat, axis=1)


def batch(interface, rows):
    """Stack the rows' inputs."""
    return {
        each.name: np.stack([row[each.name] for row in rows]).reshape(
            len(rows), *(rows[0][size] for size in each.sizes)
        )
        for each in interface.inputs
    }


def _fault(row, program, library, run, tolerance):
    random = np.random.default_rng(0)
    for n, m in SHAPES:
        rows = [harness._drawn(random, row.interface, n, m, kind) for kind in KINDS]
        statuses, expected = zip(*(row(library, each) for each in rows), strict=True)
        try:
            actual = run(program, row.interface, batch(row.interface, rows), {"n": n, "m": m})
        except OpError as error:
            if not all(statuses):
                return f"it raises {error} for {n, m}"
            continue
        for status, wanted, found, given in zip(statuses, expected, actual, rows, strict=True):
            wanted = np.full_like(wanted, np.nan) if status else wanted
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            if not np.allclose(found, wanted, 0, tolerance * scale, equal_nan=True):
                return f"{row.name} gives {found}, and its C gives {wanted}, for {given}"
    return None


def verdicts(bodies, preamble="", *, orders=1, run=computed):
    """Return a sentence for each body, which starts with "right", "refused" or "wrong"."""
    found, traced = {}, {}
    for number, body in enumerate(bodies):
        try:
            program, interface = harness.traced(body, preamble), harness.interface_of(body)
            own = []
            for order in range(orders + 1):
                if order:
                    program, interface = harness.derived(program, interface, order)
                Formula.of(program, has_int64=True, is_guarded=False)
                row = harness.Row(f"row{number}_{order}", interface, emit(program).statements)
                own += [(row, program)] * bool(interface.outputs)
            traced[body] = own
        except InexpressibleError as error:
            found[body] = f"refused: {error}"
    rows = [row for own in traced.values() for row, _ in own]
    library = harness._library(rows, preamble, DOUBLE, harness.UNOPTIMISED)
    for body, own in traced.items():
        tolerance = 1e-4 if "float" in body else 1e-9
        faults = (_fault(row, program, library, run, tolerance) for row, program in own)
        found[body] = next((f"wrong: {each}" for each in faults if each), "right")
    return {body: found[body] for body in bodies}
