"""Where the kernel cannot go: symbolic sizes, accelerators and exported programs."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

from frameworks import zoo
from frameworks.jax_layers import LAYERS, assert_close, floats, load
from frameworks.jax_releases import enable_x64
from opsdk import Grad, Optional, elementwise, ops
from opsdk.errors import InvalidArgumentError, UnimplementedError
from opsdk.frameworks.jax import eager
from support import declare, make_op, run_python, values

pytestmark = pytest.mark.once

ACCELERATORS = "cuda", "rocm", "tpu"


def symbolic(shapes, arrays):
    scope = export.SymbolicScope()
    return [
        jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), jnp.asarray(array).dtype)
        for shape, array in zip(shapes, arrays, strict=True)
    ]


def exported(function, *inputs, **options):
    """What another process would get."""
    program = export.export(jax.jit(function), **options)(*inputs)
    return export.deserialize(program.serialize(vjp_order=1)).call


def test_eval_shape_takes_symbolic_sizes_for_any_kernel():
    rows, width = export.symbolic_shape("b, n")
    x = jax.ShapeDtypeStruct((rows, width), np.float32)
    offsets = jax.ShapeDtypeStruct((rows + 1,), np.int32)
    assert jax.eval_shape(lambda x: ops.tile(x, [2, 3]), x).shape == (2 * rows, 3 * width)
    assert jax.eval_shape(zoo.sequence_pool, x, offsets).shape == (rows, width)
    assert jax.eval_shape(lambda x: zoo.spread([x, x.T])[0][1], x).shape == (width, rows)
    for function in jax.vmap(zoo.reverse), jax.grad(lambda x: zoo.py_cube(x).sum()):
        assert jax.eval_shape(function, x).shape == (rows, width)


def test_a_symbolic_size_may_be_an_attr_or_an_input():
    def function(x):
        (size,) = x.shape
        return zoo.c_cube(x, k=size), zoo.multiply(x, size), ops.tile(x, [size, 1])

    x = np.float32([1, 2])
    call = exported(function, *symbolic(["b"], [x]))
    assert values(call(x)) == [[2, 16], [2, 4], [[1, 2], [1, 2]]]


@pytest.mark.parametrize("shape_fn", [lambda x: (int(x[0]),), lambda x: (min(x[0], 5),)])
def test_a_shape_function_that_needs_numbers_is_refused_by_name(shape_fn):
    op = declare(lambda x: x, name="head").SetInferShapeFn(shape_fn).Build()
    with pytest.raises(InvalidArgumentError, match=r"head: .* symbolic shapes \(b,\)"):
        jax.eval_shape(op, *symbolic(["b"], [floats(1)]))


@pytest.mark.slow
def test_the_layers_and_their_gradients_run_without_opsdk(tmp_path):
    cases = {}
    for name, layer in LAYERS.items():
        program = export.export(jax.jit(layer.op))(*symbolic(layer.shapes, layer.inputs(1)))
        samples = [layer.inputs(3), layer.inputs(5, width=10)]
        cases[name] = program.serialize(vjp_order=1), layer.wrt, samples
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    script = """
        import pickle, sys
        sys.modules["opsdk"] = None
        import jax, numpy as np

        results = {}
        for name, (stored, wrt, samples) in pickle.load(open("cases", "rb")).items():
            call = jax.export.deserialize(stored).call
            run = jax.jit(jax.value_and_grad(lambda *args: jax.numpy.sin(call(*args)).sum(), wrt))
            results[name] = [jax.tree.map(np.asarray, run(*each)) for each in samples]
        pickle.dump(results, open("results", "wb"))
    """
    run_python(script, cwd=tmp_path)
    results = pickle.loads((tmp_path / "results").read_bytes())
    for name, layer in LAYERS.items():
        native = jax.jit(layer.value_and_grad(layer.native))
        assert_close(results[name], [native(*each) for each in cases[name][2]])


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradient_are_jaxs_own_ops_on_an_accelerator(name):
    layer = LAYERS[name]
    traced = jax.jit(layer.value_and_grad(layer.op)).trace(*layer.inputs(2))
    for platform in ACCELERATORS:
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "custom_call" not in text
        assert "f64" not in text


def test_an_eager_call_on_an_accelerator_is_compiled_for_it(monkeypatch):
    """The CPU stands in for one, so this shows only that no array is read on the host."""
    x = jnp.array([1.0, 2])
    monkeypatch.setattr(eager, "_accelerator", lambda array: "cuda:0")
    monkeypatch.setattr(eager, "_run", None)
    assert values(jax.value_and_grad(lambda x: zoo.c_cube(x).sum())(x)) == [9, [3, 12]]
    with pytest.raises(ValueError, match=r"nms: cannot run on cuda:0, .*rowwise"):
        zoo.nms(jnp.ones((2, 4)), x)


def test_a_batch_is_no_loop_on_an_accelerator():
    traced = jax.jit(jax.vmap(load("dropout"))).trace(floats(3, 4), jnp.arange(3))
    assert "while" not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_form_is_exported(x64):
    body = "out = k * x * (has_scale ? scale : 1); quotient = count / 2;"
    op = (
        declare(
            elementwise(body), ["X", Optional("Scale"), "Count"], ["Out", "Quotient"], ["k: int"]
        )
        .SetInputDtypes({"Count": "int64"})
        .SetInferDtypeFn(lambda x, scale, count: [x, count])
        .DeriveGrad()
        .Build()
    )

    def function(x, count):
        slope = jax.jvp(lambda x: op(x, x, count, k=3)[0], (x,), (x,))[1]
        return slope, op(x, None, count, k=2), zoo.scale_(x, 2), ops.less_than(x, 0)

    with enable_x64(x64):
        inputs = jnp.array([1, -2, 3], jnp.bfloat16), jnp.array([-3, 5, 8])
        call = exported(function, *symbolic(["b", "b"], inputs), platforms=["cpu", *ACCELERATORS])
        actual, expected = call(*inputs), function(*inputs)
    assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
    assert values(actual) == values(expected)


def test_an_exported_program_has_the_gradient_that_the_author_wrote():
    grad = make_op(elementwise("x_grad = 5 * out_grad;"), ["X", Grad("Out")], [Grad("X")])
    op = declare(elementwise("out = round(x);")).SetGradOp(grad).Build()
    call = exported(op, floats(2))
    assert values(jax.grad(lambda x: call(x).sum())(floats(2))) == [5, 5]


def test_an_exported_program_marks_the_rows_that_fail():
    x, labels = floats(3, 4), np.int32([0, 4, -1])
    losses = exported(LAYERS["cross_entropy"].op, x, labels)(x, labels)
    assert values(jnp.isnan(losses)) == [False, True, True]


@pytest.mark.parametrize("op", [zoo.checked, zoo.py_checked])
def test_an_op_that_cannot_be_decomposed_is_refused_with_a_way_round(op):
    traced = jax.jit(op).trace(floats(2))
    with pytest.raises(ValueError, match=f"{op.name}: cannot run on tpu, .*rowwise"):
        traced.lower(lowering_platforms=("tpu",))
    for x in floats(2), *symbolic(["b"], [floats(2)]):
        wanted = f"{op.name}: cannot be exported, as .*rowwise"
        with pytest.raises((ValueError, UnimplementedError), match=wanted):
            export.export(jax.jit(op))(x)


def test_a_c_kernel_is_exported_for_this_process_if_jaxs_check_is_off():
    unchecked = [export.DisabledSafetyCheck.custom_call("opsdk")]
    program = export.export(jax.jit(zoo.checked), disabled_checks=unchecked)(floats(2))
    assert values(program.call(np.float32([1, 2]))) == [1, 2]
