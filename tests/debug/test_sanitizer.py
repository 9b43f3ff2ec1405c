from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsdk
from gallery.kernels import KERNELS, LOOP, after_the_loop, in_c, leaky
from opsdk.errors import SanitizerError
from support import ROOT, assert_same_bits, declare, make_op, run_python, values

X = np.linspace(-1, 2, 18, dtype=np.float32)


def fault(op, *args):
    with pytest.raises(SanitizerError) as caught, opsdk.sanitize():
        op(*args)
    return caught.value


@pytest.mark.parametrize(
    ("name", "kind", "slot", "element", "words"),
    [
        ("read_before_18", "out_of_bounds", "x", -1, "read element -1 of the input 'x'"),
        ("write_after_18", "out_of_bounds", "out", 18, "wrote element 18 of the output 'out'"),
        ("input_written", "input_modified", "x", 0, "SetInplaceMap"),
        ("vector_tail", "unwritten_output", "out", 16, "never wrote out[16] (2 of 18"),
        ("never_zeroed", "unwritten_output", "out", 0, "memory that the kernel never set"),
        ("pointer_kept", "use_after_free", None, None, "the input 'x' after it was freed"),
        ("null_pointer", "crash", None, None, "SIGSEGV at the address 0x0"),
    ],
)
def test_a_fault_raises_at_the_call_and_the_device_goes_on(
    device, name, kind, slot, element, words
):
    x = opsdk.to_tensor(X, device)
    error = fault(KERNELS[name].broken(), x)
    assert (error.kind, error.slot, error.element) == (kind, slot, element)
    assert words in str(error)
    assert_same_bits(x, X)
    assert_same_bits(opsdk.ops.sum([x, x]), 2 * X)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("abort()", "SIGABRT"),
        ("volatile char huge[1L << 32]; huge[0] = 1", "SIGSEGV"),
    ],
)
def test_other_crashes_are_trapped(statement, words):
    assert words in str(fault(after_the_loop(statement), X))


def test_a_fault_in_a_parallel_loop_leaves_the_pool_usable():
    big = np.ones(1 << 18, np.float32)
    op = in_c("OPSDK_PARALLEL_FOR(i, x_numel) out[i] = x[i + 1];")
    assert fault(op, big).element == big.size
    assert_same_bits(make_op(opsdk.elementwise("out = x;"))(big), big)


def test_a_python_kernel_on_a_device_is_checked(simulated):
    def forgets(x, ctx):
        ctx.stream.copy(ctx.outputs[0][1:], x[1:])

    def scribbles(x, ctx):
        ctx.stream.copy(x[:1], x[1:2])
        ctx.stream.copy(ctx.outputs[0], x)

    for kernel, kind in (forgets, "unwritten_output"), (scribbles, "input_modified"):
        op = declare().SetKernelFn(kernel, simulated.kind).Build()
        error = fault(op, opsdk.to_tensor(X, simulated))
        assert (error.kind, error.element) == (kind, 0)


def test_an_output_that_equals_the_poison_is_not_accused(device):
    x = np.array([0xFF, 0xA5], np.uint8)
    with opsdk.sanitize():
        assert_same_bits(opsdk.ops.tile(opsdk.to_tensor(x, device), [1]), x)


def test_in_place_updates_and_out_happen_once(device):
    increment = declare(opsdk.elementwise("out = x + 1;")).SetInplaceMap({"X": "Out"}).Build()
    x = opsdk.to_tensor([1.0, 2.0], device)
    with opsdk.sanitize(), opsdk.sanitize():
        assert increment(x) is x
        assert opsdk.ops.sum([x, x], out=x) is x
    assert values(x) == [4, 6]


def test_strided_inputs_and_sized_outputs_come_through(device):
    op = KERNELS["nan_swallowed"].twin()
    with opsdk.sanitize():
        for view in X[::-2], X.reshape(3, 6).T, np.broadcast_to(X, (2, 18)):
            assert_same_bits(op(view, 0.5), leaky(view, 0.5))
        positives = KERNELS["sized_output_too_small"].twin()
        assert_same_bits(positives(opsdk.to_tensor(X, device)), X[X > 0])


def test_a_sound_python_kernel_runs_once():
    calls = []
    with opsdk.sanitize():
        make_op(lambda x: calls.append(x) or x + 1)(X)
    assert len(calls) == 1


def test_a_kernels_own_error_stays_what_it_is(device):
    op = in_c(f'OPSDK_CHECK(x[0] > 0, "x[0] is negative"); {LOOP}')
    with pytest.raises(ValueError, match="is negative"), opsdk.sanitize():
        op(opsdk.to_tensor(X, device))


def test_threads_each_get_their_own_verdict():
    broken, sound = KERNELS["write_after_18"].broken(), KERNELS["write_after_18"].twin()
    with opsdk.sanitize(), ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(op, X) for op in (broken, sound) * 20]
        kinds = [getattr(future.exception(), "kind", None) for future in futures]
    assert kinds == ["out_of_bounds", None] * 20


@pytest.mark.once
def test_the_environment_turns_it_on_for_a_whole_program():
    program = """
        import numpy as np
        from gallery.kernels import KERNELS
        KERNELS["last_element_in_python"].broken()(np.ones(3, np.float32))
    """
    run_python(program, cwd=ROOT / "tests", OPSDK_SANITIZE=0)
    done = run_python(program, cwd=ROOT / "tests", check=False, OPSDK_SANITIZE=1)
    assert "SanitizerError: leaky_relu: the kernel never wrote out[2]" in done.stderr
