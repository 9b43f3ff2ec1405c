"""Holds a body's formula to the C that the compiler emits for it, in the slots of its harness."""

import functools
import math

import array_api_strict
import jax
import numpy as np
import torch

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
    return _joined(library.xp, outputs)


def _joined(xp, arrays):
    flat = [xp.reshape(each, (len(KINDS), math.prod(each.shape[1:]))) for each in arrays]
    return xp.concat(flat, axis=1)


def batch(interface, rows):
    """Stack the rows' inputs."""
    return {
        each.name: np.stack([row[each.name] for row in rows]).reshape(
            len(rows), *(rows[0][size] for size in each.sizes)
        )
        for each in interface.inputs
    }


def by_numpy(programs, order, arrays, sizes):
    return computed(*programs[order], arrays, sizes)


def by_strict(programs, order, arrays, sizes):
    own = {name: array_api_strict.asarray(each) for name, each in arrays.items()}
    return np.asarray(computed(*programs[order], own, sizes))


def by_autograd(programs, order, arrays, sizes):
    """PyTorch's own gradient of the formula of the order before."""
    (program, interface), tensors = programs[max(order - 1, 0)], {}
    for each in interface.inputs:
        tensors[each.name] = torch.tensor(arrays[each.name], requires_grad=each.dtype.kind == "f")
    outputs = torch.as_tensor(computed(program, interface, tensors, sizes, is_guarded=True))
    if not order:
        return outputs.detach().numpy()
    seeds = [torch.tensor(arrays[f"{each.name}_seed"]) for each in interface.outputs]
    reals = [each for each in tensors.values() if each.requires_grad]
    loss = (outputs * _joined(torch, seeds)).sum() + sum(each[:0].sum() for each in reals)
    return _joined(torch, torch.autograd.grad(loss, reals)).numpy()


@functools.lru_cache(maxsize=4)
def _exported(programs, order):
    program, interface = programs[order]
    sizes = dict(zip("nm", jax.export.symbolic_shape("n, m"), strict=True))
    specs = {
        each.name: jax.ShapeDtypeStruct((len(KINDS), *map(sizes.get, each.sizes)), each.dtype)
        for each in interface.inputs
    }
    whole = jax.ShapeDtypeStruct(tuple(sizes.values()), float)
    function = jax.jit(lambda arrays, whole: computed(program, interface, arrays, sizes))
    return jax.export.export(function)(specs, whole)


def by_symbols(programs, order, arrays, sizes):
    """A program that JAX has exported for any sizes from 1 on."""
    if 0 in sizes.values():
        return by_numpy(programs, order, arrays, sizes)
    with jax.enable_x64():
        return np.asarray(_exported(programs, order).call(arrays, np.zeros(tuple(sizes.values()))))


class _Orders(list):
    """A body's program and interface, and then those of its gradients."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def _fault(row, library, run, shapes, tolerance):
    random = np.random.default_rng(0)
    for n, m in shapes:
        rows = [harness._drawn(random, row.interface, n, m, kind) for kind in KINDS]
        statuses, expected = zip(*(row(library, each) for each in rows), strict=True)
        try:
            actual = run(batch(row.interface, rows), {"n": n, "m": m})
        except OpError as error:
            if not all(statuses):
                return f"it raises {error} for {n, m}"
            continue
        for status, wanted, found, given in zip(statuses, expected, actual, rows, strict=True):
            if run.func is by_autograd and (status or np.isnan(np.hstack([*given.values()])).any()):
                continue  # Which inputs a NaN reaches depends on the order of the products.
            wanted = np.full_like(wanted, np.nan) if status else wanted
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            if not np.allclose(found, wanted, 0, tolerance * scale, equal_nan=True):
                return f"{row.name} gives {found}, and its C gives {wanted}, for {given}"
    return None


def _orders(body, preamble, orders):
    programs = _Orders([(harness.traced(body, preamble), harness.interface_of(body))])
    for order in range(1, orders + 1):
        programs.append(harness.derived(*programs[-1], order))
    for program, _ in programs:
        Formula.of(program, has_int64=True, is_guarded=False)
    return programs


def verdicts(bodies, preamble="", *, by=by_numpy, orders=1, shapes=SHAPES):
    """Return for each named body a sentence that starts with "right", "refused" or "wrong"."""
    found, programs, rows = {}, {}, {}
    for number, (name, body) in enumerate(bodies.items()):
        try:
            programs[name] = _orders(body, preamble, orders)
        except InexpressibleError as error:
            found[name] = f"refused: {error}"
            continue
        for order, (program, interface) in enumerate(programs[name]):
            if interface.outputs:
                statements = emit(program).statements
                rows[name, order] = harness.Row(f"row{number}_{order}", interface, statements)
    library = harness._library(rows.values(), preamble, DOUBLE, harness.UNOPTIMISED)
    for (name, order), row in rows.items():
        run = functools.partial(by, programs[name], order)
        try:
            fault = _fault(row, library, run, shapes, 1e-4 if "float" in bodies[name] else 1e-9)
        except InexpressibleError as error:
            found.setdefault(name, f"refused: {error}")
        else:
            found |= {name: f"wrong: {fault}"} if fault else {}
    return {name: found.get(name, "right") for name in bodies}
