"""Ops of every form, for the frameworks to call."""

import runpy

import numpy as np

import opsdk
from opsdk import Grad, Optional, Vec, c_kernel, elementwise
from support import ROOT, declare, make_op

adam, nms, rms_norm, sequence_pool, swiglu = (
    runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))[name]
    for name in ("adam", "nms", "rms_norm", "sequence_pool", "swiglu")
)


def _cube(name, forward, backward, second):
    """k * x**3, to the second order."""
    attrs = ["k: float = 1"]
    grad_grad = make_op(
        second,
        ["X", Grad("Out"), Grad(Grad("X"))],
        [Grad("X"), Grad(Grad("Out"))],
        attrs,
        f"{name}_grad_grad",
    )
    grad = declare(backward, ["X", Grad("Out")], [Grad("X")], attrs, f"{name}_grad")
    grad = grad.SetGradOp(grad_grad).Build()
    return declare(forward, attrs=attrs, name=name).SetGradOp(grad).Build()


c_cube = _cube(
    "c_cube",
    elementwise("out = k * x * x * x;"),
    elementwise("x_grad = 3 * k * x * x * out_grad;"),
    elementwise(
        "x_grad = 6 * k * x * out_grad * x_grad_grad; out_grad_grad = 3 * k * x * x * x_grad_grad;"
    ),
)
py_cube = _cube(
    "py_cube",
    lambda x, *, k: k * x**3,
    lambda x, g, *, k: 3 * k * x * x * g,
    lambda x, g, gg, *, k: (6 * k * x * g * gg, 3 * k * x * x * gg),
)
CUBES = [c_cube, py_cube]


def _with_grad(builder, *grad):
    return builder.SetGradOp(make_op(*grad, name=f"{builder._name}_grad")).Build()


multiply = _with_grad(
    declare(elementwise("out = x * y;"), ["X", "Y"], name="multiply"),
    elementwise("x_grad = out_grad * y; y_grad = out_grad * x;"),
    ["X", "Y", Grad("Out")],
    [Grad("X"), Grad("Y")],
)

square = _with_grad(
    declare(lambda x: x * x, name="square"),
    lambda x, g: 2 * np.conj(x) * g,
    ["X", Grad("Out")],
    [Grad("X")],
)

# Its grad op reads the output, and not the input.
_exp_grad = _with_grad(
    declare(lambda out, g: out * g, ["Out", Grad("Out")], [Grad("X")], name="exp_grad"),
    lambda out, x_grad, gg: (x_grad / out * gg, out * gg),
    ["Out", Grad("X"), Grad(Grad("X"))],
    [Grad("Out"), Grad(Grad("Out"))],
)
exp = declare(lambda x: np.exp(x), name="exp").SetGradOp(_exp_grad).Build()

# Each of xs times scale, or else times two; their total; and how many there are.
spread = _with_grad(
    declare(
        c_kernel("""
            data_t factor = scale ? scale[0] : 2;
            *total = 0, *count = xs_size;
            for (int64_t n = 0; n < xs_size; ++n)
                for (int64_t i = 0; i < xs_numel[n]; ++i)
                    ys[n][i] = factor * xs[n][i], *total += xs[n][i];
        """),
        [Vec("Xs"), Optional("Scale")],
        [Vec("Ys"), "Total", "Count"],
        name="spread",
    )
    .SetInferShapeFn(lambda xs, scale: [xs, (), ()])
    .SetInferDtypeFn(lambda xs, scale: [xs, xs[0], np.int64]),
    lambda xs, scale, gs, total_grad: (
        [g * (2 if scale is None else scale) + total_grad for g in gs],
        None if scale is None else sum(np.sum(g * x) for g, x in zip(gs, xs, strict=True)),
    ),
    [Vec("Xs"), Optional("Scale"), Grad(Vec("Ys")), Grad("Total")],
    [Grad(Vec("Xs")), Grad(Optional("Scale"))],
)

every_attr = make_op(
    c_kernel("""
        for (int64_t i = 0; i < x_numel; ++i)
            out[i] = x[i] * (flag ? count : 0) + rate + strlen(text) + sizes[1] + rates[0]
                     + flags[0] + strlen(texts[1]);
    """),
    attrs=[
        *("flag: bool", "count: int", "rate: float", "text: str"),
        *("sizes: list[int]", "rates: list[float]", "flags: list[bool]", "texts: list[str]"),
    ],
    name="every_attr",
)
EVERY_ATTR = True, 3, 0.5, "ab", [0, 10], [100.0], [True], ["", "four"]  # 3 * x + 117.5

# x *= y. Its grad op works in place too.
scale_ = (
    declare(elementwise("out = x * y;"), ["X", "Y"], name="scale_")
    .SetInplaceMap({"X": "Out"})
    .SetGradOp(
        declare(
            elementwise("y_grad = out_grad * x; x_grad = out_grad * y;"),
            ["X", "Y", Grad("Out")],
            [Grad("X"), Grad("Y")],
            name="scale_grad_",
        )
        .SetInplaceMap({Grad("Out"): Grad("X")})
        .Build()
    )
    .Build()
)

reverse = make_op(lambda x: x[::-1], name="reverse")

checked = make_op(
    c_kernel("""
        for (int64_t i = 0; i < x_numel; ++i) {
            OPSDK_CHECK(x[i] >= 0, "element %d is negative", (int)i);
            out[i] = x[i];
        }
    """),
    name="checked",
)


def _py_checked(x):
    opsdk.errors.enforce(x.min() >= 0, f"element {x.argmin()} is negative")
    return x


py_checked = make_op(_py_checked, name="py_checked")


def times(factor):
    """A new op under an old name, as a notebook's cell makes."""
    return _with_grad(
        declare(lambda x: factor * x, name="times"),
        lambda g: factor * g,
        [Grad("Out")],
        [Grad("X")],
    )


def address_spy():
    """An op that notes where its input and its output lie."""
    seen = []

    def kernel(x):
        out = x.copy()
        seen.append((x.ctypes.data, out.ctypes.data))
        return out

    return declare().SetKernelFn(kernel, layout="strided").Build(), seen
