"""The ops that are mutated, and an oracle that owes nothing to the checker."""

import os
import signal
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np

from opsdk.call.op import Op
from opsdk.dtypes import FLOATING
from support import ROOT

sys.path += [str(ROOT / "plugins" / "layers"), str(ROOT / "docs" / "examples")]

_CALLS = 200


def _boxes(rng, draw, rows, width):
    corners = draw(4 * width, 2)
    boxes = np.hstack([corners, corners + np.abs(draw(4 * width, 2))])
    return boxes, draw(4 * width), rng.choice([0, 0.25, 0.5])


def _sequences(rng, draw, rows, width):
    offsets = np.cumsum([0, *rng.integers(0, 5, rows)])
    return draw(offsets[-1], width), offsets, str(rng.choice(["sum", "mean", "max"]))


def _labelled(rng, draw, rows, width):
    return draw(rows, width), rng.choice([-100, *range(width)], rows)


def _adam(rng, draw, rows, width):
    return *(draw(width) for _ in range(3)), np.abs(draw(width)), *rng.uniform(0.01, 1, 6)


def _tensors(*kinds):
    """Each is "x" for a matrix, "2x" for one twice as wide, or "w" for a vector."""

    def call(rng, draw, rows, width):
        shapes = {"x": (rows, width), "w": (width,), "2x": (rows, 2 * width)}
        return [draw(*shapes[kind]) for kind in kinds]

    return call


LAYERS = {
    "cross_entropy": _labelled,
    "dropout": lambda rng, draw, *shape: (draw(*shape), 7, rng.choice([0, 0.1, 0.5, 1])),
    "gelu": _tensors("x"),
    "layer_norm": _tensors("x", "w", "w"),
    "linear_scan": _tensors("x", "x"),
    "nms": _boxes,
    "rms_norm": _tensors("x", "w"),
    "rope": _tensors("2x", "w", "w"),
    "sequence_pool": _sequences,
    "softmax": _tensors("x"),
    "swiglu": _tensors("x", "x"),
}


def _in_doubles(op):
    (own,) = op.declaration.kernels
    kernels = (replace(own, kernel=replace(own.kernel, dtypes=FLOATING)),)
    return Op(replace(op.declaration, kernels=kernels))


def subjects():
    """Yield each op, with a function that draws a call of it."""
    for name, call in LAYERS.items():
        yield getattr(import_module(f"opsdk_layers.{name}"), name), call
    yield import_module("adam").adam, _adam
    yield import_module("demo").leaky_relu, _tensors("x")
    yield import_module("dispatch_ops").dispatch_test_float_and_integer, _tensors("x")
    yield _in_doubles(import_module("catch_a_bug").leaky_relu_with("i < x_numel")), _tensors("x")


def _outcome(op, arguments):
    try:
        result = op(*(np.copy(it) if isinstance(it, np.ndarray) else it for it in arguments))
    except Exception:
        return None
    return np.concatenate([np.ravel(it) for it in (result if type(result) is tuple else [result])])


def recorded_calls(op, call):
    """Random calls that the op takes, at several scales and with ties, and what it gives."""
    rng, calls = np.random.default_rng(1), []
    for number in range(_CALLS):

        def draw(*shape, kind=number % 6):
            x = rng.standard_normal(shape)
            masked = np.where(rng.random(shape) < 0.05, np.nan, x)
            return [x, np.rint(2 * x), x * 1e-4, x * 500, x - 2000, masked][kind]

        arguments = call(rng, draw, int(rng.integers(1, 5)), int(rng.choice([1, 2, 5, 12])))
        if (result := _outcome(op, arguments)) is not None:
            calls.append((arguments, result))
    return calls


def changes_behaviour(mutant, calls):
    """Whether it crashes, hangs, refuses a call, or differs by more than rounding could."""
    if not (pid := os.fork()):
        signal.setitimer(signal.ITIMER_VIRTUAL, 2)
        for arguments, expected in calls:
            result = _outcome(mutant, arguments)
            is_alike = result is not None and result.shape == expected.shape
            if not (is_alike and np.allclose(result, expected, 1e-7, 1e-13, equal_nan=True)):
                os._exit(1)
        os._exit(0)
    return bool(os.waitpid(pid, 0)[1])
