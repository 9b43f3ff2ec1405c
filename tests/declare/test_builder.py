import inspect
import pickle
import pydoc

import numpy as np
import pytest

import opsdk
from opsdk import Grad, LoD, Optional, Vec, c_kernel
from opsdk.errors import OpError
from support import declare, gradients, make_op, values


def copy(x):
    return x.copy()


def grad_op(inputs=(), outputs=(), attrs=()):
    return make_op(
        None, inputs or ["X", Grad("Out")], outputs or [Grad("X")], attrs, name="op_grad"
    )


def test_an_op_has_a_real_signature():
    op = make_op(
        None, ["X", Optional("RepeatTimes")], attrs=["axes: list[int] = [0]", "a: float = 1"]
    )
    signature = "(x, repeat_times=None, axes: list[int] = [0], a: float = 1.0, *, out=None)"
    assert str(inspect.signature(op)) == signature
    assert f"op{signature}" in pydoc.render_doc(op)


@pytest.mark.parametrize(
    ("slot", "name"),
    [
        ("RepeatTimes", "repeat_times"),
        ("LSTMOut", "lstm_out"),
        ("X1", "x1"),
        ("already_snake", "already_snake"),
        (Grad(Grad("Y")), "y_grad_grad"),
        (Optional(Vec(Grad("Ys"))), "ys_grad"),
        (LoD("X"), "x_lod"),
    ],
)
def test_a_slot_goes_by_its_snake_case_name(slot, name):
    assert list(inspect.signature(make_op(None, ["X", slot])).parameters)[1] == name


def test_slots_nest_in_any_order():
    assert Grad(Vec("X")) == Vec(Grad("X"))
    assert Optional(Vec("X")) == Vec(Optional("X"))


def test_building_registers_nothing():
    first, second = make_op(lambda x: x + 1, name="again"), make_op(lambda x: x + 2, name="again")
    assert (first(0), second(0)) == (1, 2)
    assert not hasattr(opsdk.ops, "again")


WRONG = {
    "name is not valid": declare(name="leaky relu"),
    "no Python keyword": declare(inputs=["Lambda"]),
    "not a valid name": declare(inputs=["X; abort()"]),
    "duplicate name": declare(inputs=["X", "x"]),
    "would all be 'x'": declare(attrs=["x: int"]),
    "would all be 'out'": declare(inputs=["Out"]),
    "'ctx' is reserved": declare(attrs=["ctx: int"]),
    "no outputs": declare(outputs=[]),
    r"write Inputs\(\[...\]\)": declare(inputs="X"),
    "expected a slot": declare(inputs=[3]),
    'write "name: type"': declare(attrs=["alpha"]),
    "unknown type 'tensor'": declare(attrs=["alpha: tensor"]),
    "default of attr 'n'": declare(attrs=["n: int = 1.5"]),
    "default of attr 's'": declare(attrs=["s: str = __import__('os')"]),
    r"write it as <lambda>\(x\)": declare(lambda x, y: x),
    r"write it as copy\(x, \*, a\)": declare(copy, attrs=["a: int"]),
    "'y' would receive the input 'x'": declare(lambda y, x: x, ["X", "Y"]),
    r"wrap C source in opsdk.c_kernel": declare("out[0] = 1;"),
    "given to SetInferShapeFn": declare().SetInferShapeFn(lambda x, missing: x),
    "given to SetInferDtypeFn": declare().SetInferDtypeFn(lambda: int),
    "needs SetInferShapeFn and": declare(inputs=[]),
    "how many tensors": declare(outputs=[Vec("Outs")]),
    'SetDispatchInput names "Y"': declare().SetDispatchInput("Y"),
    "which is not an output": declare().SetShareLoD({"X": "Y"}),
    "which is not an input": declare(inputs=["X", LoD("Y")]),
    "cannot be one buffer": declare(inputs=[Vec("X")]).SetInplaceMap({"X": "Out"}),
    "twice": declare(inputs=["X", "Y"]).SetInplaceMap({"X": "Out", "Y": "Out"}),
    "layout must be": declare().SetKernelFn(copy, layout="packed"),
    "a backend's name": declare().SetKernelFn(copy, "npu:0"),
    "tie for bool.*copy.*<lambda>": declare(copy).SetKernelFn(lambda x: x),
    "tie for float32": declare(c_kernel("")).SetKernelFn(
        opsdk.dispatch_floating_types(c_kernel(""))
    ),
    "needs an op that Build": declare().SetGradOp(declare()),
    r'Grad\("Y"\) of the grad op op_grad names nothing': declare().SetGradOp(
        grad_op(["X", Grad("Y")])
    ),
    r'output Grad\("Z"\) .* choose from \[Grad\("X"\)\]': declare().SetGradOp(
        grad_op(outputs=[Grad("Z")])
    ),
    "declare it on both": declare(attrs=["a: int"]).SetGradOp(grad_op(attrs=["a: float"])),
    "make both a Vec": declare(inputs=[Vec("X")]).SetGradOp(grad_op()),
    "takes no output's gradient": declare().SetGradOp(grad_op(["X"])),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_declaration_is_refused_with_a_remedy(message):
    with pytest.raises(OpError, match=f"^cannot build the op .*{message}"):
        WRONG[message].Build()


def test_a_grad_op_is_wired_by_name_whatever_the_order():
    backward = make_op(
        lambda b_grad, x, a_grad, k: a_grad * x + k * b_grad,
        [Grad("B"), "X", Grad("A")],
        [Grad("X")],
        ["k: int"],
    )
    op = declare(None, ["N", "X"], ["A", "B"], ["j: int", "k: int"]).SetGradOp(backward).Build()
    x = np.array([2.0, 3.0])
    assert op.grad_op is backward
    assert gradients(op, [0, x], [x, x], [np.full(2, 10.0), np.ones(2)], [0, 7]) == {1: [27, 37]}


def test_a_second_order_op_may_take_and_give_one_gradient():
    def step(statements, inputs, outputs, grad_op=None):
        kernel = opsdk.dispatch_types("float64")(opsdk.elementwise(statements))
        return declare(kernel, inputs, outputs).SetGradOp(grad_op).Build()

    second = step(
        "out_grad_new = -2 * out * out_grad * x_grad_grad;"
        "out_grad_grad = (1 - out * out) * x_grad_grad;",
        ["Out", Grad("Out"), Grad(Grad("X"))],
        [Grad("Out"), Grad(Grad("Out"))],
    )
    first = step("x_grad = (1 - out * out) * out_grad;", ["Out", Grad("Out")], [Grad("X")], second)
    tanh = step("out = tanh(x);", ["X"], ["Out"], first)
    assert values(pickle.loads(pickle.dumps(second))(0.5, 2.0, 3.0)) == [-6, 2.25]
    assert opsdk.testing.check_op(tanh, devices=["cpu"], cases=["18"]).ok


def test_a_broadcast_shaped_gradient_is_summed():
    op = make_op(lambda x, y, out_grad: out_grad * x, ["X", "Y", Grad("Out")], [Grad("Y")])
    x = np.arange(6.0).reshape(2, 3)
    assert values(op(x, np.ones(3), np.ones((2, 3)))) == [3, 5, 7]
    assert values(op(x, np.ones((2, 1)), np.ones((2, 3)))) == [[3], [12]]


def test_calling_a_builder_points_to_build():
    with pytest.raises(TypeError, match=r"op is not an op yet; end its declaration with .Build"):
        declare(abs)(np.ones(1))


def test_an_error_in_a_shape_function_says_what_it_was_given():
    op = declare(abs).SetInferShapeFn(lambda x: x.shape).Build()
    with pytest.raises(AttributeError, match=r"shape function of op gets shapes: \[\(3,\)\]"):
        op(np.ones(3))
