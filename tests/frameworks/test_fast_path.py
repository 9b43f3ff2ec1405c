"""With a framework's tensors too, the fast path must do just what Python alone would."""

import sys
from dataclasses import dataclass, field

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import opsdk
from frameworks import zoo
from opsdk.call.plugins import leaves
from opsdk.runtime.settings import FAST_PATH

pytestmark = [pytest.mark.once, pytest.mark.skipif(not FAST_PATH, reason="it is turned off")]


class Torch:
    kind, tensor = torch.Tensor, torch.tensor

    def track(tensor):
        tensor.requires_grad_()

    def describe(tensor):
        return tensor.requires_grad, tensor._version, tensor.detach().numpy()


class Paddle:
    kind, tensor = paddle.Tensor, paddle.to_tensor

    def track(tensor):
        tensor.stop_gradient = False

    def describe(tensor):
        return not tensor.stop_gradient, tensor.inplace_version, tensor.numpy()


frameworks = pytest.mark.parametrize("framework", [Torch, Paddle])


@dataclass(frozen=True)
class Like:
    """A tensor to be made anew for each call, since a call may change it."""

    shape: tuple = (2, 2)
    dtype: str = "float32"
    start: int = 1
    form: str = "plain"


@dataclass
class Call:
    op: opsdk.Op
    args: tuple
    kwargs: dict = field(default_factory=dict)

    def arguments(self, framework):
        """Return the args, the kwargs, and the leaves of autograd. One `Like` gives one tensor."""
        made, tracked = {}, []

        def tensor(like):
            array = like.start + np.arange(np.prod(like.shape, dtype=int)).reshape(like.shape)
            array = np.array(array, like.dtype)
            if like.form == "ndarray":
                return array
            if like.form == "strided":
                return framework.tensor(np.stack([array, -array], -1))[..., 0]
            leaf = framework.tensor(array)
            if like.form == "plain" or array.dtype.kind != "f":
                return leaf
            framework.track(leaf)
            tracked.append(leaf)
            return leaf if like.form == "leaf" else leaf * 1

        def make(value):
            if isinstance(value, list):
                return list(map(make, value))
            if isinstance(value, Like) and id(value) not in made:
                made[id(value)] = tensor(value)
            return made.get(id(value), value)

        return make(list(self.args)), {key: make(it) for key, it in self.kwargs.items()}, tracked


def outcome(framework, call, function):
    """All that a caller can see of a call and its gradients, and whether Python's path made it."""
    args, kwargs, tracked = call.arguments(framework)
    passed = list(leaves([args, *kwargs.values()]))
    entered = []

    def seen(value):
        if isinstance(value, list | tuple):
            return type(value), list(map(seen, value))
        if not isinstance(value, framework.kind | np.ndarray):
            return value
        *state, array = [value] if isinstance(value, np.ndarray) else framework.describe(value)
        return type(value), state, array.dtype, array.shape, array.tobytes()

    try:
        sys.setprofile(lambda frame, *_: entered.append(frame.f_code))
        try:
            result = function(*args, **kwargs)
        finally:
            sys.setprofile(None)
        outputs = list(leaves(result))
        visible = [seen(result), seen(passed), [[a is b for a in passed] for b in outputs]]
        tensors = [each for each in outputs if isinstance(each, framework.kind)]
        if losses := [(each * each).sum() for each in tensors if framework.describe(each)[0]]:
            sum(losses).backward()
        visible.append(seen([leaf.grad for leaf in tracked]))
    except opsdk.errors.OpError as error:
        visible = [type(error), str(error), seen(passed)]
    except (RuntimeError, ValueError, OSError) as error:  # Paddle's messages number the tensors.
        visible = [type(error), seen(passed)]
    return visible, opsdk.Op.__call__.__code__ in entered


@st.composite
def calls(draw):
    def mostly(usual, *others):
        return draw(st.sampled_from([usual] * 3 * len(others) + list(others)))

    shape = draw(st.sampled_from([(), (0,), (3,), (2, 2)]))
    dtype = mostly("float32", "float64", "int32")

    def like(*forms):
        form = draw(st.sampled_from(["plain", "plain", "strided", "leaf", "derived", *forms]))
        return Like(mostly(shape, (1,), (5,)), mostly(dtype, "float64"), mostly(2, 1, -3), form)

    x = like()
    y = draw(st.sampled_from([like("ndarray"), like("ndarray"), x, 2, 0.5, -0.0, True, 2**70]))
    out = draw(st.sampled_from([{}, {}, {"out": like("ndarray")}, {"out": x}]))
    k = {"k": mostly(2, 0.5, "2")}
    return draw(
        st.sampled_from(
            [
                Call(zoo.c_cube, (x,), k | out),
                Call(zoo.py_cube, (x,), k | out),
                Call(zoo.exp, (x,), out),
                Call(zoo.checked, (x,), out),
                Call(zoo.multiply, (x, y), out),
                Call(zoo.multiply, (y, x), out),
                Call(zoo.scale_, (x, y)),
                Call(zoo.spread, ([x, like("ndarray")], draw(st.sampled_from([None, y])))),
            ]
        )
    )


def run_both(framework, call):
    """Hold the two paths equal, and return whether the fast one kept the call to itself."""
    for _ in range(2):  # The first call finds the shortcut, and the second finds it remembered.
        fast, went_slowly = outcome(framework, call, call.op)
        assert (fast, True) == outcome(framework, call, call.op.__call__)
    return not went_slowly


@frameworks
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_both_paths_agree(framework):
    kept = []

    @settings(max_examples=200)
    @given(calls())
    def agree(call):
        kept.append(run_both(framework, call))

    agree()
    assert sum(kept) > len(kept) / 3


X, Y, LEAF = Like(), Like(start=3), Like(form="leaf")
USUAL = {
    "plain": Call(zoo.c_cube, (X, 2)),
    "python kernel": Call(zoo.py_cube, (X, 2)),
    "tracked": Call(zoo.multiply, (LEAF, Like((1,), form="derived"))),
    "strided": Call(zoo.multiply, (Like(form="strided"), Y)),
    "beside an ndarray": Call(zoo.multiply, (X, Like(form="ndarray"))),
    "in place": Call(zoo.scale_, (X, Y)),
    "out": Call(zoo.c_cube, (X,), {"out": Y}),
    "number": Call(zoo.multiply, (X, 0.5)),
    "tracked with a number": Call(zoo.multiply, (2, LEAF)),
    "vec and absent": Call(zoo.spread, ([X, LEAF], None)),
    "vec and optional": Call(zoo.spread, ([X, Y], Like((), form="leaf"))),
    "error in the kernel": Call(zoo.checked, (Like(start=-3),)),
}


@frameworks
@pytest.mark.parametrize("name", USUAL)
def test_the_fast_path_keeps_a_usual_call_to_itself(framework, name):
    zoo.c_cube(framework.tensor([1.0]))  # The first call of all loads the adapter.
    assert run_both(framework, USUAL[name])
