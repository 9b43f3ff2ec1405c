"""Paddle sources with .cu files, on gpu and elsewhere."""

import pickle
import shutil

import numpy as np
import pytest

import opsdk
from opsdk import errors, to_tensor
from opsdk.native.cuda import ask_nvcc
from support import ROOT, assert_same_bits, require_nvcc, run_python, values

pytestmark = pytest.mark.once

X = np.float32([1, 2, 3])
SQUARE = [ROOT / "docs/examples/paddle_square.cc", ROOT / "docs/examples/paddle_square.cu"]
DOUBLE = """
    #include "paddle/extension.h"
    std::vector<paddle::Tensor> Double(const paddle::Tensor& x) { return {x * 2}; }
"""
REGISTER = 'PD_BUILD_OP({}).Inputs({{"X"}}).Outputs({{"Out"}}).SetKernelFn(PD_KERNEL(Double));'


@pytest.fixture(scope="module")
def square():
    return opsdk.load("square", SQUARE, ["-O0"]).custom_square


@pytest.fixture(scope="module")
def places(sources):
    nvcc_flags = ["-D", "STEP=1", "-arch=sm_80", "--use_fast_math"]
    return opsdk.load("places", [sources / "places.cu"], ["-O0"], nvcc_flags, ["-lcudart"])


@pytest.fixture
def load(tmp_path):
    def load(cc, cu):
        (tmp_path / "op.cc").write_text(cc)
        (tmp_path / "op.cu").write_text(cu)
        return opsdk.load("ops", [tmp_path / "op.cc", tmp_path / "op.cu"], ["-O0"])

    return load


@pytest.mark.parametrize("device", ["cpu", "npu", "gpu"])
def test_an_op_and_its_gradient_run_on_every_device(square, device):
    x = to_tensor(X, device)
    assert values([square(x), square.grad_op(x, x)]) == [[1, 4, 9], [2, 8, 18]]


def test_only_gpu_takes_the_cuda_path(square):
    assert values(square(to_tensor([3], "npu"))) == [9]
    with pytest.raises(NotImplementedError, match=r"int64.*paddle_square\.cu"):
        square(to_tensor([3], "gpu"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("place", np.float32(3)),
        *((name, X + 1) for name in ("launch", "half", "old_style", "context", "static")),
        ("maths", np.float32([-4, -1, 4])),
        ("select", np.float32([3, 4])),
        ("atomics", np.int64(13)),
        ("round_trip", np.float32([11, 3, 4])),
        # Philox4x32-10's published answer for a key and a counter of zero.
        ("curand", np.uint32([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])),
    ],
)
def test_a_source_gets_what_paddle_gives_on_a_gpu(places, name, expected):
    x = to_tensor(X, "gpu")
    out = places.habit(x, name)
    assert out.device is x.device
    assert_same_bits(out, expected)
    with opsdk.sanitize():
        assert_same_bits(places.habit(x, name), expected)
    assert_same_bits(x, X)


def test_an_input_is_updated_in_place(places):
    places.bump(x := to_tensor(X, "gpu"))
    assert values(x) == [2, 3, 4]


def test_an_op_in_a_cu_takes_its_cpu_path_or_says_that_it_has_none(places):
    assert places.habit(X, "place") == 0
    with pytest.raises(NotImplementedError, match="no CPU path"):
        places.habit(X, "launch")
    with pytest.raises(RuntimeError, match=r"asked for memory on Place\(gpu\)"):
        places.habit(to_tensor(X, "npu"), "old_style")


def test_a_cuda_error_that_the_source_enforces_is_raised_with_its_line(places):
    with pytest.raises(errors.ExternalError, match=r"invalid configuration.*places\.cu:\d+"):
        places.habit(to_tensor(X, "gpu"), "no_threads")


@pytest.mark.parametrize("name", ["host_reads_device", "device_reads_host"])
def test_memory_of_the_other_place_is_out_of_bounds(places, name):
    with opsdk.sanitize(), pytest.raises(errors.SanitizerError, match=r"places\.cu") as caught:
        places.habit(to_tensor(X, "gpu"), name)
    assert caught.value.kind == "out_of_bounds"


def test_a_cu_that_cannot_be_built_fails_only_a_call_on_gpu(load):
    ops = load(DOUBLE + REGISTER.format("twice"), "\n#include <cublas_v2.h>")
    assert values(ops.twice(X)) == [2, 4, 6]
    for _ in range(2):
        with pytest.raises(errors.CompileError, match=r"(?s)^twice: .*cuBLAS.*op\.cu:2"):
            ops.twice(to_tensor(X, "gpu"))


def test_ops_of_a_cu_that_cannot_be_built_are_left_out_with_a_warning(load):
    with pytest.warns(UserWarning, match="(?s)only the CUDA defines are left out.*cuBLAS"):
        ops = load(DOUBLE + REGISTER.format("twice"), "#include <cublas_v2.h>\nPD_BUILD_OP(more);")
    assert ops.__all__ == ["twice"]


@pytest.mark.slow
def test_an_op_that_only_the_build_for_gpu_defines_is_found(load):
    guarded = f"\n#ifdef PADDLE_WITH_CUDA\n{REGISTER.format('guarded')}\n#endif"
    ops = load(DOUBLE + REGISTER.format("twice") + guarded, "")
    x = to_tensor(X, "gpu")
    assert values([ops.twice(x), ops.guarded(x), ops.guarded(X)]) == [[2, 4, 6]] * 3


@pytest.mark.slow
def test_cxx_that_needs_cudas_headers_loads_and_then_starts_no_compiler(load, tmp_path):
    ops = load("#include <cuda.h>\n" + DOUBLE + REGISTER.format("twice"), "")
    assert values([ops.twice(X), ops.twice(to_tensor(X, "gpu"))]) == [[2, 4, 6]] * 2
    code = """
        import sys, opsdk
        started = []
        sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
        print(opsdk.load("ops", ["op.cc", "op.cu"], ["-O0"]).twice([2.0]), started)
    """
    assert run_python(code, cwd=tmp_path).stdout == "[4.] []\n"


@pytest.mark.slow
def test_cxx_that_no_longer_needs_cuda_gets_its_own_build_again(load):
    factor = "\n#ifdef PADDLE_WITH_CUDA\n#define BY 3\n#else\n%s\n#endif\n"
    source = factor + DOUBLE.replace("x * 2", "x * BY") + REGISTER.format("scale")
    assert values(load(source % "#error", "").scale(X)) == [3, 6, 9]
    for _ in range(2):
        assert values(load(source % "#define BY 2", "").scale(X)) == [2, 4, 6]


@pytest.mark.slow
def test_the_cuda_is_built_as_it_was_loaded_and_a_pickle_carries_it(tmp_path):
    files = [shutil.copy(each, tmp_path) for each in SQUARE]
    op = opsdk.load("square", files, ["-O0", "-DANOTHER_LIBRARY"]).custom_square
    stored = pickle.dumps(op.grad_op)
    shutil.rmtree(tmp_path)
    x = to_tensor(X, "gpu")
    assert values([op(x), pickle.loads(stored)(x, x)]) == [[1, 4, 9], [2, 8, 18]]


def test_a_framework_knows_an_op_by_the_same_identity_with_or_without_its_cu(square):
    without = opsdk.load("square", SQUARE[:1], ["-O0"]).custom_square
    assert without is not square
    assert without.kernels[0].kernel.fingerprint() == square.kernels[0].kernel.fingerprint()


@pytest.mark.slow
def test_nvcc_takes_the_header_so_its_opinion_is_of_the_source(load):
    require_nvcc()
    halves = """
        #include "paddle/extension.h"
        __global__ void Halves(paddle::float16* x, paddle::bfloat16* y, paddle::complex64* z) {
          *x = paddle::float16(*y * *y) + *x;
          *z *= *z + float(*x);
        }
    """
    kernel = load(DOUBLE + REGISTER.format("twice"), halves).twice.kernels[0].kernel
    assert ask_nvcc(kernel.on_gpu().source) == ("accepts", "")
