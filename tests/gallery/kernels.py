"""Broken ops, each beside its corrected twin."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import opsdk
from opsdk import Grad
from support import declare

single = opsdk.dispatch_types("float32")


class Exhibit(NamedTuple):
    kind: str
    build: Callable
    wrong: object
    right: object
    options: dict

    def broken(self):
        return self.build(self.wrong)

    def twin(self):
        return self.build(self.right)

    def options_on(self, device):
        """For `check_op`. A Python kernel, and a fault of layout, can only show on the CPU."""
        has_kernel = any(each.serves(opsdk.device(device)) for each in self.broken().kernels)
        return {
            "devices": [device if has_kernel and self.kind != "layout" else "cpu"]
        } | self.options


def leaky(x, alpha):
    return np.where(x > 0, x, alpha * x).astype(x.dtype)


def declare_leaky(kernel, dispatch=single, layout="contiguous"):
    builder = declare(attrs=["alpha: float = 0.01"], name="leaky_relu").SetReferenceFn(leaky)
    return builder.SetKernelFn(dispatch(kernel), layout=layout)


EACH = "for (int64_t i = 0; i < x_numel; ++i)"
LEAKY = "x[i] > 0 ? x[i] : alpha * x[i]"
LOOP = f"{EACH} out[i] = {LEAKY};"


def in_c(body):
    return declare_leaky(opsdk.c_kernel(body)).Build()


def after_the_loop(statement):
    return in_c(f"{LOOP} {statement};")


def in_python(function):
    return declare_leaky(function).Build()


def per_element(statements):
    return declare_leaky(opsdk.elementwise(statements), opsdk.dispatch_floating_types).Build()


def in_half(body):
    return declare_leaky(opsdk.c_kernel(body), opsdk.dispatch_types("float16", "float32")).Build()


def with_layout(layout, kernel):
    return declare_leaky(kernel, layout=layout).Build()


def with_shape(function):
    return declare_leaky(opsdk.c_kernel(LOOP)).SetInferShapeFn(function).Build()


def with_gradient(kernel, dispatch=single):
    backward = declare(
        dispatch(kernel), ["X", Grad("Out")], [Grad("X")], ["alpha: float"], "leaky_relu_grad"
    )
    return declare_leaky(leaky, dispatch).SetGradOp(backward.Build()).Build()


def scaled_gradient(factor):
    return with_gradient(
        lambda x, out_grad, alpha: factor * np.where(x > 0, out_grad, alpha * out_grad)
    )


def gradient_in_c(body):
    return with_gradient(opsdk.c_kernel(body))


def cube(factor):
    """`factor` is the 6 in the second derivative."""
    double = opsdk.dispatch_types("float64")
    second = declare(
        double(
            lambda x, out_grad, x_grad_grad: (
                factor * x * out_grad * x_grad_grad,
                3 * x * x * x_grad_grad,
            )
        ),
        ["X", Grad("Out"), Grad(Grad("X"))],
        [Grad("X"), Grad(Grad("Out"))],
        name="cube_grad_grad",
    )
    first = declare(
        double(lambda x, out_grad: 3 * x * x * out_grad),
        ["X", Grad("Out")],
        [Grad("X")],
        name="cube_grad",
    )
    first.SetGradOp(second.Build())
    return declare(double(lambda x: x**3), name="cube").SetGradOp(first.Build()).Build()


def product(backward):
    grad = declare(
        single(backward), ["X", "Y", Grad("Out")], [Grad("X"), Grad("Y")], name="product_grad"
    )
    return (
        declare(single(lambda x, y: x * y), ["X", "Y"], name="product")
        .SetGradOp(grad.Build())
        .Build()
    )


def total(body):
    builder = declare(single(opsdk.c_kernel(body)), name="total").SetInferShapeFn(lambda x: ())
    return builder.SetReferenceFn(np.sum).Build()


def positives(size):
    body = f"""int64_t n = 0;
        {EACH} n += x[i] > 0;
        OPSDK_ALLOC(out, {size});
        n = 0;
        {EACH} if (x[i] > 0) out[n++] = x[i];"""
    builder = declare(single(opsdk.c_kernel(body)), name="positives")
    return builder.SetInferShapeFn(lambda x: (-1,)).Build()


def is_positive(dtype):
    kernel = single(opsdk.elementwise("out = x > 0;"))
    builder = declare(kernel, name="is_positive").SetReferenceFn(lambda x: x > 0)
    return builder.SetInferDtypeFn(lambda x: dtype).Build()


def on_npu(statements):
    """There is no reference: only the CPU can tell."""
    builder = declare(single(lambda x: 2 * x), name="double")
    return builder.SetKernelFn(single(opsdk.elementwise(statements)), "npu").Build()


def leaves_the_last(x, alpha):
    out = np.empty_like(x)
    out.reshape(-1)[:-1] = leaky(x, alpha).reshape(-1)[:-1]
    return out


def overwrites_its_input(x, alpha):
    x[x < 0] *= alpha
    return x


def reuses_its_output(x, alpha, buffers={}):  # noqa: B006
    out = buffers.setdefault(x.shape, np.empty_like(x))
    out[...] = leaky(x, alpha)
    return out


def drifts(x, alpha, calls=itertools.count()):  # noqa: B008
    return leaky(x, alpha) + np.float32(next(calls) % 7 * 1e-6)


def ignores_order(x, alpha):
    return leaky(x.ravel("K"), alpha).reshape(x.shape)


def clears_first(x, alpha, ctx):
    (out,) = ctx.outputs
    out[...] = 0
    out += leaky(x, alpha)


def adds_to(start):
    def kernel(x, alpha, ctx):
        (out,) = ctx.outputs
        if start is not None:
            out[...] = start
        out += leaky(x, alpha)

    return in_python(kernel)


def _exhibits():
    def exhibit(kind, build, wrong, right, **options):
        return Exhibit(kind, build, wrong, right, options)

    read, write = "(void)((const volatile data_t *)x)[{}]", "((volatile data_t *)out)[{}] = out[{}]"
    for size in 1, 8, 18, 1024, 1030:
        args = (np.linspace(-1, 2, size, dtype=np.float32),)
        for side, outside, inside in ("before", "-1", "0"), ("after", "x_numel", "x_numel - 1"):
            wrong, right = read.format(outside), read.format(inside)
            yield (
                f"read_{side}_{size}",
                exhibit("out_of_bounds", after_the_loop, wrong, right, args=args),
            )
            wrong, right = write.format(outside, inside), write.format(inside, inside)
            yield (
                f"write_{side}_{size}",
                exhibit("out_of_bounds", after_the_loop, wrong, right, args=args),
            )

    blocks = "for (int64_t i = 0; i < {}; ++i) out[i] = " + LEAKY + ";"
    scratch = f"data_t *t = OPSDK_SCRATCH(data_t, {{}}); {EACH} t[i] = {{}}; {EACH} out[i] = t[i];"
    right_scratch = scratch.format("x_numel", LEAKY)
    halves = f"{EACH} OPSDK_STORE(out, i, OPSDK_LOAD(x, i) * (OPSDK_LOAD(x, i) > 0 ? 1 : {{}}));"
    backward = f"{EACH} x_grad[i] = {{}} ? out_grad[i] : alpha * out_grad[i];"
    right_backward = backward.format("x[i] > 0")
    element = "out = x > 0 ? x : alpha * x;"
    threaded = f"OPSDK_PARALLEL_FOR(i, x_numel) out[i] = {{}}({LEAKY});"
    yield from {
        "tail_rounded_up": exhibit(
            "out_of_bounds", in_c, blocks.format("(x_numel + 7) / 8 * 8"), LOOP
        ),
        "scratch_too_small": exhibit(
            "out_of_bounds", in_c, scratch.format("x_numel - 1", LEAKY), right_scratch
        ),
        "sized_output_too_small": exhibit("out_of_bounds", positives, "n - (n > 0)", "n"),
        "pointer_kept": exhibit(
            "out_of_bounds",
            after_the_loop,
            "static const volatile data_t *old; if (old) (void)*old; old = x",
            "",
        ),
        "gradient_overrun": exhibit(
            "out_of_bounds", gradient_in_c, right_backward.replace("<", "<="), right_backward
        ),
        "vector_tail": exhibit(
            "unwritten_output",
            in_c,
            blocks.format("(x_numel < 8 ? x_numel : x_numel / 8 * 8)"),
            LOOP,
        ),
        "last_element": exhibit("unwritten_output", in_c, blocks.format("x_numel - 1"), LOOP),
        "last_element_in_python": exhibit("unwritten_output", in_python, leaves_the_last, leaky),
        "never_zeroed": exhibit(
            "unwritten_output", total, f"{EACH} *out += x[i];", f"*out = 0; {EACH} *out += x[i];"
        ),
        "never_zeroed_in_python": exhibit("unwritten_output", adds_to, None, 0),
        "scratch_never_zeroed": exhibit(
            "unwritten_output", in_c, scratch.format("x_numel", f"t[i] + ({LEAKY})"), right_scratch
        ),
        "sized_output_too_large": exhibit("unwritten_output", positives, "n + 1", "n"),
        "reads_another_threads_part": exhibit(
            "race",
            in_c,
            threaded.format("(i && isfinite(x[i - 1]) ? 0 * out[i - 1] : 0) + "),
            threaded.format(""),
        ),
        "input_written": exhibit("input_modified", after_the_loop, "((data_t *)x)[0] = out[0]", ""),
        "input_written_in_python": exhibit(
            "input_modified", in_python, overwrites_its_input, leaky
        ),
        "float64_only": exhibit(
            "mismatch", per_element, element + "if (sizeof x == 8) out *= 1.00001;", element
        ),
        "float16_only": exhibit(
            "mismatch",
            in_half,
            halves.format("alpha * (sizeof *x == 2 ? 10 : 1)"),
            halves.format("alpha"),
        ),
        "attr_ignored": exhibit("mismatch", per_element, element.replace("alpha", "0.01"), element),
        "nan_swallowed": exhibit(
            "mismatch", per_element, "out = x > 0 ? x : x < 0 ? alpha * x : 0;", element
        ),
        "sixteen_bit_index": exhibit(
            "mismatch", in_c, f"{EACH} out[i] = {LEAKY.replace('[i]', '[(uint16_t)i]')};", LOOP
        ),
        "one_device_only": exhibit(
            "mismatch", on_npu, "out = x + 2;", "out = x + x;", devices=["npu"]
        ),
        "gradient_one_percent_off": exhibit("gradient", scaled_gradient, 1.01, 1.0),
        "gradient_sides_swapped": exhibit(
            "gradient", gradient_in_c, backward.format("x[i] < 0"), right_backward
        ),
        "gradient_of_one_element": exhibit(
            "gradient", gradient_in_c, backward.format("(x[i] > 0) != (i == 500)"), right_backward
        ),
        "gradients_exchanged": exhibit(
            "gradient",
            product,
            lambda x, y, out_grad: (x * out_grad, y * out_grad),
            lambda x, y, out_grad: (y * out_grad, x * out_grad),
        ),
        "second_order": exhibit("gradient", cube, 3, 6),
        "shape_too_large": exhibit("inference", with_shape, lambda x: (*x, 2), lambda x: x),
        "shape_transposed": exhibit("inference", with_shape, lambda x: x[::-1], lambda x: x),
        "dtype_not_inferred": exhibit("inference", is_positive, "float32", "bool"),
        "kernel_widens": exhibit(
            "inference", in_python, lambda x, alpha: leaky(x, alpha).astype(float), leaky
        ),
        "strides_ignored": exhibit(
            "layout",
            lambda layout: with_layout(layout, opsdk.c_kernel(LOOP)),
            "strided",
            "contiguous",
        ),
        "order_ignored_in_python": exhibit(
            "layout", lambda layout: with_layout(layout, ignores_order), "strided", "contiguous"
        ),
        "buffer_reused": exhibit("alias", in_python, reuses_its_output, leaky),
        "unsafe_in_place": exhibit(
            "alias", lambda layout: with_layout(layout, clears_first), "elementwise", "strided"
        ),
        "state_between_calls": exhibit(
            "race",
            after_the_loop,
            "static int calls; out[0] += ++calls % 7 * 1e-6f",
            "",
        ),
        "state_in_python": exhibit("nondeterministic", in_python, drifts, leaky),
        "null_pointer": exhibit(
            "crash", after_the_loop, "volatile data_t *volatile p = 0; *p = 1", ""
        ),
        "abort": exhibit("crash", after_the_loop, "if (x_numel > 20) abort()", ""),
        "exit": exhibit("crash", after_the_loop, "_Exit(3)", ""),
    }.items()


KERNELS = dict(_exhibits())


def findings(op, **options):
    try:
        return opsdk.testing.check_op(op, **options).findings
    except opsdk.testing.CheckError as error:
        return error.findings


def kinds(op, **options):
    return {finding.kind for finding in findings(op, **options)}
