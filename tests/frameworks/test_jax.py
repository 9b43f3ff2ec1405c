import subprocess

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import opsdk
from frameworks import zoo
from frameworks.jax_releases import enable_x64
from opsdk import Optional, ops
from opsdk.call.op import invoke
from opsdk.native.build.compiler import find_compiler
from support import ROOT, assert_same_bits, declare, make_op, run_python, values

cubes = pytest.mark.parametrize("cube", zoo.CUBES, ids=["c", "python"])


def floats(*shape):
    return jnp.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


def without_python(function, *args):
    """The jitted function's result, once its program is seen to hold no callback."""
    lowered = jax.jit(function).lower(*args)
    assert "@opsdk" in lowered.as_text()
    assert "callback" not in lowered.as_text()
    return lowered.compile()(*args)


def test_a_c_kernel_and_its_gradient_run_with_no_python():
    x = jnp.array([1.0, 2])
    assert values(without_python(jax.grad(lambda x: zoo.c_cube(x, k=2).sum()), x)) == [6, 24]


def test_every_form_goes_through_the_handler():
    x = jnp.array([1.0, 2])
    assert values(without_python(lambda x: zoo.spread([x, x[:0]]), x)) == [[[2, 4], []], 3, 2]
    assert values(without_python(lambda x: zoo.spread([x], 10), x)) == [[[10, 20]], 3, 1]
    assert values(without_python(lambda x: zoo.every_attr(x, *zoo.EVERY_ATTR), x)) == [120.5, 123.5]
    assert values(without_python(lambda x: zoo.multiply(x[:, None], x), x)) == [[1, 2], [2, 4]]
    assert without_python(zoo.c_cube, x.astype(jnp.bfloat16)).dtype == jnp.bfloat16


def test_attrs_that_compare_equal_are_compiled_apart():
    def signs(x):
        return [jnp.signbit(zoo.c_cube(x, k)) for k in (0.0, -0.0)]

    assert values(jax.jit(signs)(1.0)) == [False, True]


def test_a_traced_number_still_takes_the_arrays_dtype():
    x = jnp.array([1, 2], jnp.bfloat16)
    assert values(jax.jit(ops.less_than)(x, 1.5)) == [True, False]


@pytest.mark.parametrize("op", [zoo.c_cube, zoo.py_cube])
def test_x64_is_honoured(op):
    with enable_x64():
        out = jax.jit(op)(jnp.array([1 + 2**-40]))
        assert values(out - 1) == pytest.approx([3 * 2**-40])


def test_a_c_kernel_keeps_subnormals():
    tiny = np.array([1e-40, 2e-40], np.float32)
    out = without_python(lambda x: zoo.multiply(x, 2), tiny)
    assert_same_bits(np.asarray(out), tiny * 2)


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_an_in_place_op_gives_a_new_array(wrap):
    x = jnp.array([2.0, 3])
    assert values(wrap(lambda x: (zoo.scale_(x, x), x))(x)) == [[4, 9], [2, 3]]
    state = wrap(lambda x: zoo.adam(x, x, x, x, 0.1, 0.9, 0.5))(x)
    expected = zoo.adam(*(np.array(x) for _ in range(4)), 0.1, 0.9, 0.5)
    assert values([*state, x]) == values([*expected, np.array([2, 3])])
    with pytest.raises(ValueError, match="immutable"):
        zoo.c_cube(x, out=x)


@cubes
def test_vmap_nests_and_composes_with_grad(cube):
    x = floats(2, 3, 4)
    assert_allclose(jax.vmap(jax.vmap(cube), 1, 1)(x), x**3, rtol=1e-6)
    gradient = jax.vmap(jax.vmap(jax.grad(lambda x: cube(x).sum())))
    assert_allclose(jax.jit(gradient)(x), 3 * x**2, rtol=1e-6)
    assert_allclose(jax.grad(lambda x: jax.vmap(cube)(x).sum())(x), 3 * x**2, rtol=1e-6)
    assert jax.jacrev(jax.jacrev(cube))(2.0) == 12


def test_vmap_takes_every_form():
    x = jnp.arange(6.0).reshape(3, 2)
    assert values(jax.vmap(lambda row: zoo.multiply(row, x))(x)) == values(x[:, None] * x)
    ys, total, _ = jax.vmap(lambda scale: zoo.spread([x[1]], scale))(x[:, 0])
    assert values([ys, total]) == [[[[0, 0], [4, 6], [8, 12]]], [5, 5, 5]]
    assert jax.vmap(lambda row: ops.tile(row, [2]))(x[:0]).shape == (0, 4)


def test_vmap_keeps_each_examples_gradient_apart():
    def grads(norm):
        gradient = jax.grad(lambda weight, x: norm(x, weight).sum())
        return jax.vmap(gradient, (None, 0))(floats(4), floats(3, 2, 4))

    native = grads(lambda x, w: x * w / jnp.sqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6))
    assert_allclose(grads(zoo.rms_norm), native, rtol=1e-5)


@cubes
def test_scan_and_checkpoint_are_differentiated(cube):
    def total(cube, x):
        step = jax.checkpoint(lambda carry, each: (cube(carry) / 2 + each, carry))
        return jax.lax.scan(step, x[0], x)[1].sum()

    x = floats(4, 3) / 2
    actual, expected = (jax.grad(total, 1)(each, x) for each in (cube, lambda x: x**3))
    assert_allclose(actual, expected, rtol=1e-5)


def test_shard_map_knows_what_an_output_varies_over():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "i"), jax.sharding.PartitionSpec
    mapped = jax.shard_map(
        zoo.multiply, mesh=mesh, in_specs=(spec(), spec("i")), out_specs=spec("i")
    )
    gradient = jax.grad(lambda x, y: mapped(x, y).sum(), (0, 1))
    for function in gradient, jax.jit(gradient):
        assert values(function(jnp.array([2.0]), jnp.array([3.0, 4]))) == [[7], [2, 2]]


def test_a_gradient_is_sharded_as_its_input_is():
    with jax.set_mesh(jax.make_mesh([1], ["i"])):
        x = jax.device_put(jnp.array([1.0, 2]), jax.sharding.PartitionSpec("i"))
        gradient = jax.jit(jax.grad(lambda x: zoo.c_cube(x).sum()))(x)
        assert (values(gradient), jax.typeof(gradient)) == ([3, 12], jax.typeof(x))


def test_stop_gradient_shields_an_op_with_no_grad_op():
    gradient = jax.grad(lambda x: (x * jax.lax.stop_gradient(zoo.reverse(x))).sum())
    for function in gradient, jax.jit(gradient):
        assert values(function(jnp.array([1.0, 2]))) == [2, 1]


def test_complex_gradients_follow_jaxs_convention():
    check_grads(zoo.square, (jnp.array([1 + 2j, 3 - 1j]),), 1, ["rev"], eps=1e-2)


@pytest.mark.parametrize("op", [zoo.checked, zoo.py_checked])
def test_a_kernels_message_comes_out_of_jit(op):
    with pytest.raises(Exception, match="element 1 is negative"):
        jax.jit(op)(jnp.array([1.0, -1])).block_until_ready()


def test_lod_offsets_are_checked_under_jit():
    x = jnp.array([[1.0], [2], [3]])
    assert values(without_python(zoo.sequence_pool, x, jnp.array([0, 2, 3]))) == [[3], [3]]
    for offsets, reason in (
        ([1, 2, 3], "start at 0"),
        ([0, 9, 3], "not decrease"),
        ([0, 2, 9], "end at 3"),
    ):
        with pytest.raises(Exception, match=f"sequence_pool: .* must {reason}"):
            jax.jit(zoo.sequence_pool)(x, jnp.array(offsets)).block_until_ready()
    with pytest.raises(ValueError, match="1-d integer offsets"):
        jax.jit(zoo.sequence_pool)(x, jnp.array([0.0, 3]))


def test_a_compiled_c_kernel_passes_through_python_while_intercepted():
    def note(proceed, invocation):
        seen.append(invocation.op.name)
        return proceed(invocation)

    function, x, seen = jax.jit(lambda x: zoo.spread([zoo.scale_(x, 2)], 10)), jnp.ones(1), []
    expected = values(function(x))
    with invoke.hooked(note):
        assert values(function(x)) == expected
    assert values(function(x)) == expected == [[[20]], 2, 1]
    assert seen == ["scale_", "spread"]


def test_what_jit_cannot_know_is_refused():
    with pytest.raises(ValueError, match=r"nms: .* 'keep' depends on the data"):
        jax.jit(zoo.nms)(floats(2, 4), floats(2))
    with pytest.raises(ValueError, match=r"tile: attr 'repeat_times': .* traced"):
        jax.jit(ops.tile)(floats(2), jnp.array([2]))
    with pytest.raises(NotImplementedError, match="swiglu: no kernel for int32"):
        jax.jit(zoo.swiglu)(jnp.arange(2), jnp.arange(2))
    absent = make_op(lambda x: None, outputs=[Optional("Out")])
    with pytest.raises(Exception, match="must be as inferred"):
        jax.jit(absent)(floats(2)).block_until_ready()


def test_a_size_that_depends_on_the_data_has_an_eager_gradient():
    grad = make_op(
        lambda x, g: np.where(x > 0, g[0], 0), ["X", opsdk.Grad("Out")], [opsdk.Grad("X")]
    )
    op = declare(lambda x: x[x > 0]).SetInferShapeFn(lambda x: (-1,)).SetGradOp(grad).Build()
    assert values(jax.grad(lambda x: op(x).sum())(jnp.array([1.0, -1, 2]))) == [1, 0, 1]


@pytest.mark.once
def test_another_process_refuses_an_exported_program(tmp_path):
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("opsdk")]
    exported = jax.export.export(jax.jit(zoo.checked), disabled_checks=unchecked)(floats(2))
    (tmp_path / "program").write_bytes(exported.mlir_module_serialized)
    done = run_python(
        """
        import jax, opsdk
        from jax.extend.mlir import deserialize_portable_artifact
        from jax.interpreters.mlir import make_ir_context

        x = opsdk.ops.tile(jax.numpy.ones(1), [2])
        with make_ir_context():
            module = deserialize_portable_artifact(open("program", "rb").read())
            program = x.device.client.compile_and_load(str(module), [x.device])
        program.execute([x])[0].block_until_ready()
        """,
        check=False,
        cwd=tmp_path,
    )
    assert "runs only in the process that lowered it" in done.stderr


@pytest.mark.once
def test_the_handlers_declarations_match_jaxlibs_header():
    folders = "-I", jax.ffi.include_dir(), "-I", ROOT / "csrc"
    source = ROOT / "tests" / "frameworks" / "check_xla_abi.cc"
    command = [*find_compiler(cxx=True), "-fsyntax-only", "-w", *folders, source]
    subprocess.run(command, check=True)


@pytest.mark.once
def test_the_persistent_cache_serves_no_op_of_another_process(tmp_path):
    script = """
        import os
        import jax, opsdk

        k = int(os.environ["FACTOR"])
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for kernel in opsdk.elementwise(f"out = {k} * x;"), lambda x: k * x:
            op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()
            print(jax.jit(lambda x: op(x) + 1)(jax.numpy.ones(1)))
    """
    printed = [run_python(script, FACTOR=k, JAX_COMPILATION_CACHE_DIR=tmp_path) for k in (2, 3)]
    assert [each.stdout for each in printed] == ["[3.]\n[3.]\n", "[4.]\n[4.]\n"]
    assert any(tmp_path.iterdir())
