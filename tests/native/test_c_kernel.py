import numpy as np
import pytest

import opsdk
from opsdk import Optional, Vec, c_kernel, to_tensor
from opsdk.errors import CompileError, InferenceError
from support import assert_same_bits, declare, make_op, run_python, values

EACH = "for (int64_t i = 0; i < x_numel; ++i)"


def test_a_body_sees_the_shape_of_each_slot(device):
    body = "out[0] = x_numel; out[1] = x_ndim; out[2] = x_shape[1]; out[3] = out_numel;"
    op = declare(c_kernel(body)).SetInferShapeFn(lambda x: (4,)).Build()
    assert values(op(to_tensor(np.zeros((3, 5)), device))) == [15, 2, 5, 4]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8", "complex64"])
def test_load_and_store_convert_half_types(dtype):
    op = make_op(c_kernel(f"{EACH} {{ acc_t v = OPSDK_LOAD(x, i); OPSDK_STORE(out, i, v * 3); }}"))
    x = np.arange(-20, 20).astype(opsdk.dtypes.as_dtype(dtype))
    assert_same_bits(op(x), (np.arange(-20, 20) * 3).astype(x.dtype))


def test_load_evaluates_its_index_once():
    op = make_op(
        c_kernel(
            "int64_t i = 0, o = 0; while (i < x_numel) OPSDK_STORE(out, o++, OPSDK_LOAD(x, i++));"
        )
    )
    assert values(op(np.array([1, 2, 3], np.float16))) == [1, 2, 3]


@pytest.mark.parametrize("statement", ["out[i] = x[i] + x[i];", "out[i] = 1;", "out[i] = -x[i];"])
def test_arithmetic_on_the_bits_of_a_half_does_not_compile(statement):
    with pytest.raises(CompileError, match="float16"):
        make_op(c_kernel(f"{EACH} {statement}"))(np.ones(2, np.float16))


def test_attrs_of_every_type_arrive(device):
    body = """
        double all[] = {flag, n, scale, strlen(name), name_size, axes_size, axes[1], weights[0],
                        masks[1], tags_size, tags[1][0], none_size};
        memcpy(out, all, sizeof all);
    """
    attrs = ["flag: bool", "n: int", "scale: float", "name: str", "axes: list[int]"]
    attrs += [
        "weights: list[float]",
        "masks: list[bool]",
        "tags: list[str]",
        "none: list[int] = []",
    ]
    op = declare(c_kernel(body), attrs=attrs).SetInferShapeFn(lambda x: (12,)).Build()
    arguments = True, 2**40, 0.5, 'é"%s\\', [4, -5], [1.5], [False, True], ["a", "b"]
    expected = [1, 2**40, 0.5, 6, 6, 2, -5, 1.5, 1, 2, ord("b"), 0]
    assert values(op(to_tensor(0.0, device), *arguments)) == expected


def test_queued_attrs_keep_their_values(simulated):
    op = make_op(c_kernel(f"{EACH} out[i] = x[i] + shift[0];"), attrs=["shift: list[int]"])
    x, shift, results = to_tensor([0], simulated), [0], []
    for shift[0] in range(3):
        results.append(op(x, shift))
    assert values(results) == [[0], [1], [2]]


def test_vec_and_optional_slots(device):
    body = """
        for (int64_t k = 0; k < xs_size; ++k)
            for (int64_t i = 0; i < xs_numel[k]; ++i)
                ys[k][i] = xs[k][i] * xs_shape[k][0] + (bias ? bias[0] : bias_numel);
    """
    op = make_op(c_kernel(body), [Vec("Xs"), Optional("Bias")], [Vec("Ys")])
    xs = [to_tensor([1, 2], device), to_tensor([5], device)]
    assert values(op(xs)) == [[2, 4], [5]]
    assert values(op(xs, to_tensor([10], device))) == [[12, 14], [15]]
    with pytest.raises(TypeError, match="'xs' must have one dtype"):
        op([xs[0], to_tensor([1.0], device)])


def test_each_slot_has_its_own_dtype(device):
    body = "for (int64_t i = 0; i < index_numel; ++i) out[i] = x[index[i]];"
    op = declare(c_kernel(body), ["X", "Index"]).SetInferShapeFn(lambda x, index: index).Build()
    x = to_tensor([1.5, 2.5, 3.5], device, dtype="float32")
    for dtype in "uint8", "int64":
        assert values(op(x, to_tensor([2, 0], device, dtype=dtype))) == [3.5, 1.5]


def test_an_in_place_slot_has_both_names(device):
    op = (
        declare(c_kernel(f"{EACH} {{ x[i] += 1; out[i] *= 2; }}"))
        .SetInplaceMap({"X": "Out"})
        .Build()
    )
    x = to_tensor([1, 2], device)
    assert op(x) is x
    assert values(x) == [4, 6]


def test_writing_to_an_input_does_not_compile():
    with pytest.raises(CompileError, match=r"read-only|const"):
        make_op(c_kernel("x[0] = out[0] = 0;"))([1])


def test_a_strided_kernel_gets_strides():
    builder = declare().SetInferShapeFn(lambda x: ())
    op = builder.SetKernelFn(
        c_kernel("*out = x_strides[0] + x[x_strides[0]];"), layout="strided"
    ).Build()
    assert op(np.arange(10)[::-3]) == -3 + 6


def test_a_declared_name_beats_a_derived_one():
    op = make_op(c_kernel("out[0] = x_shape[0] + x_size;"), ["X", "XShape"], attrs=["x_size: int"])
    assert values(op([0], [40], 2)) == [42]


@pytest.mark.parametrize("name", ["Int", "Default", "OpsdkRecord"])
def test_a_name_that_c_has_taken_is_refused(name):
    with pytest.raises(ValueError, match="means something else in C"):
        make_op(c_kernel(""), [name])


POSITIVE = f'{EACH} {{ OPSDK_CHECK(x[i] > 0, "x[%d] is %g", (int)i, x[i]); out[i] = x[i]; }}'


def test_a_failed_check_raises_at_once_on_the_host():
    op = make_op(c_kernel(POSITIVE))
    with pytest.raises(ValueError, match=r"^op: x\[1\] is -2$"):
        op(np.array([1.0, -2.0]))
    assert values(op(np.array([1.0, 2.0]))) == [1, 2]


def test_a_failed_check_raises_at_the_next_wait_on_a_device(simulated):
    make_op(c_kernel(POSITIVE))(to_tensor([-2.0], simulated))
    with pytest.raises(ValueError, match=r"x\[0\] is -2\n.*queued at .*test_c_kernel.py:\d+"):
        simulated.synchronize()
    simulated.synchronize()


def test_a_check_works_in_a_helper_and_needs_no_message():
    preamble = "static data_t even(data_t v) { OPSDK_CHECK(v % 2 == 0); return v; }"
    op = make_op(c_kernel("out[0] = even(x[0]);", preamble=preamble))
    assert values(op([4])) == [4]
    with pytest.raises(ValueError, match="the check v % 2 == 0 failed"):
        op([3])


def unsized(body, shape=(-1,)):
    return declare(c_kernel(body)).SetInferShapeFn(lambda x: shape).Build()


def test_an_output_may_be_sized_by_the_data(device):
    op = unsized(
        "OPSDK_ALLOC(out, x[0], 2); for (int i = 0; i < out_numel; ++i) out[i] = i;", (-1, 2)
    )
    assert values(op(to_tensor([2], device))) == [[0, 1], [2, 3]]
    assert op(to_tensor([0], device)).shape == (0, 2)
    out = to_tensor([[9, 9]], device)
    assert values(op(to_tensor([1], device), out=out)) == [[0, 1]]
    with pytest.raises(ValueError, match="out must have shape"):
        op(to_tensor([3], device), out=out)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("", InferenceError, "size it with OPSDK_ALLOC"),
        ("OPSDK_ALLOC(out, 1, 1);", InferenceError, r"must be int64 \(-1,\)"),
        ("OPSDK_ALLOC(out, -3);", ValueError, "must not be negative"),
        ("OPSDK_ALLOC(out, 1LL << 62);", ValueError, "overflows"),
        ("OPSDK_ALLOC(out, 1LL << 50);", MemoryError, "out of memory"),
        ("OPSDK_ALLOC(out, 1); OPSDK_ALLOC(out, 2);", RuntimeError, "another shape already"),
    ],
)
def test_a_wrong_allocation_is_an_error(body, error, message, device):
    with pytest.raises(error, match=message):
        unsized(body)(to_tensor([1], device))


def test_scratch_lasts_for_the_call(device):
    body = "data_t *t = OPSDK_SCRATCH(data_t, n); t[n - 1] = x[0]; out[0] = t[n - 1] + 1;"
    op = make_op(c_kernel(body), attrs=["n: int"])
    x = np.array([1]) if device.is_host else to_tensor([1], device)
    before = device.memory_stats()["bytes_in_use"]
    assert values(op(x, 1 << 21)) == [2]
    assert device.memory_stats()["bytes_in_use"] - before < 8 << 21
    with pytest.raises(MemoryError):
        values(op(x, 1 << 50))
    with pytest.raises(ValueError, match="negative"):
        values(op(x, -1))


def test_a_parallel_loop_sees_local_variables_and_may_fail(compiler, device):
    body = """
        data_t shift = x_numel;
        OPSDK_PARALLEL_FOR(i, x_numel) {
            OPSDK_CHECK(x[i] >= 0, "negative at %ld", (long)i);
            out[i] = x[i] + shift;
        }
        OPSDK_PARALLEL_FOR(i, x_numel) out[i] *= 2;
    """
    op, x = make_op(c_kernel(body)), np.arange(300_001)
    assert_same_bits(op(to_tensor(x, device)), (x + x.size) * 2)
    x[299_999] = -1
    with pytest.raises(ValueError, match="negative at 299999"):
        op(to_tensor(x, device)).numpy()


@pytest.mark.once
def test_a_parallel_loop_uses_the_pool_even_in_a_forked_child():
    code = """
        import os, numpy as np, opsdk
        body = "OPSDK_PARALLEL_FOR(i, x_numel) { if (i % 4096 == 0) usleep(500);"
        body += "out[i] = pthread_self(); }"
        kernel = opsdk.c_kernel(body, preamble="#include <pthread.h>\\n#include <unistd.h>")
        op = opsdk.build_op("who").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()
        threads = lambda: len(np.unique(op(np.zeros(1 << 20, np.uint64))))
        print(threads(), flush=True)
        if os.fork() == 0:
            os._exit(threads())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, OPSDK_NUM_THREADS=2).stdout.split() == ["2", "2"]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_an_absent_input_may_be_used_as_an_index_or_a_mask(dtype):
    body = """
        const data_t *added = bias;
        for (int64_t i = 0; i < x_numel; ++i)
            if (!mask || mask[i]) out[i] = added ? *added : x[at ? at[i] : i];
    """
    op = make_op(c_kernel(body), ["X", Optional("Bias"), Optional("At"), Optional("Mask")])
    x = np.array([1, 2], dtype)
    assert values([op(x), op(x, at=[1, 0]), op(x, mask=[True] * 2)]) == [[1, 2], [2, 1], [1, 2]]
    bits = make_op(opsdk.elementwise("out = bits & 1 ? 0 : x;"), ["X", Optional("Bits")])
    assert values([bits(x), bits(x, [2, 3])]) == [[1, 2], [1, 0]]
