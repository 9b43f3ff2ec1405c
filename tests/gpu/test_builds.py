import pickle

import numpy as np
import pytest

import opsdk
from opsdk.errors import CompileError, FatalError, UnimplementedError
from opsdk.native.build.nvcc import host_flags, opinion_of
from opsdk.testing import CheckError, check_op
from support import make_op, require_nvcc

pytestmark = pytest.mark.once

SOURCE = """\
#include <opsdk/kernel.h>
%s
template <class T> __global__ void kernel(T *out) {
  %s;
}
OPSDK_KERNEL(answer) {
  kernel<<<1, 1>>>((int64_t *)call->outputs[0].tensors->data);
  return OPSDK_OK;
}
"""


def write(folder, statement="*out = 42", before="", **options):
    folder.mkdir(exist_ok=True)
    (folder / "k.cu").write_text(SOURCE % (before, statement))
    return opsdk.c_source(folder / "k.cu", "answer", **options)


def answer(kernel):
    return make_op(kernel)(opsdk.to_tensor(0, "gpu")).item()


@pytest.mark.parametrize(
    ("name", "before", "statement", "lines"),
    [
        ("inline PTX", "", 'asm volatile("mov.u64 %0, %%clock64;" : "=l"(*out))', [4]),
        ("tensor cores", "#include <mma.h>", "nvcuda::wmma::fill_fragment(*out, 0)", [2, 4]),
        ("CUTLASS", '#include "cutlass/gemm/device/gemm.h"', "", [2]),
        ("cuBLAS", "#include <cublas_v2.h>", "", [2]),
        (
            "grid-wide",
            "#include <cooperative_groups.h>",
            "cooperative_groups::this_grid().sync()",
            [4],
        ),
    ],
)
def test_what_is_not_simulated_is_refused_by_name_and_line(
    tmp_path, compiler, name, before, statement, lines
):
    with pytest.raises(CompileError, match=f"does not simulate {name}") as raised:
        answer(write(tmp_path, statement, before))
    for line in lines:
        assert f"{tmp_path}/k.cu:{line}:" in str(raised.value)


@pytest.mark.parametrize(
    "statement", ["*out = nothing", "kernel<<<1, 1>>(out)", "__shared__ what a[2]"]
)
def test_a_mistake_is_reported_at_the_authors_line(tmp_path, statement):
    with pytest.raises(CompileError, match=r"k\.cu:4:.* error"):
        answer(write(tmp_path, statement))


def test_a_kernel_that_is_called_and_not_launched_is_an_error(tmp_path):
    before = "__global__ void f() {}\nOPSDK_KERNEL(calls) { return f(), OPSDK_OK; }"
    write(tmp_path, before=before)
    with pytest.raises(FatalError, match="not launched"):
        answer(opsdk.c_source(tmp_path / "k.cu", "calls"))


def test_a_cu_source_serves_only_a_device_that_runs_cuda(tmp_path):
    with pytest.raises(
        UnimplementedError, match=r"no kernel for int64 on npu:0\. It has .* on gpu"
    ):
        make_op(write(tmp_path))(opsdk.to_tensor(0, "npu"))


def test_a_cxx_file_calls_a_launcher_in_a_cu_file(tmp_path):
    (tmp_path / "k.cu").write_text(
        "__global__ void kernel(long *out) { *out = 42; }\n"
        "void launch(long *out, cudaStream_t stream) { kernel<<<1, 1, 0, stream>>>(out); }"
    )
    (tmp_path / "op.cc").write_text(
        "#include <cuda_runtime.h>\n#include <opsdk/kernel.h>\n"
        "void launch(long *, cudaStream_t);\n"
        "OPSDK_KERNEL(answer) {\n"
        "  launch((long *)call->outputs[0].tensors->data, (cudaStream_t)call->stream);\n"
        "  return cudaGetLastError();\n}"
    )
    assert answer(opsdk.c_source([tmp_path / "op.cc", tmp_path / "k.cu"], "answer")) == 42


def test_two_libraries_do_not_share_a_templates_statics(tmp_path):
    statement = "static int calls = %d; *out = ++calls"
    kernels = [write(tmp_path / f"é {n} $x", statement % n) for n in (10, 20)]
    assert list(map(answer, kernels)) == [11, 21]


def test_an_edited_header_is_noticed_and_an_op_pickles_with_it(tmp_path):
    for value in 1, 2:
        (tmp_path / "value.cuh").write_text(f"__device__ int value() {{ return {value}; }}")
        op = make_op(write(tmp_path, "*out = value()", '#include "value.cuh"'))
        assert op(opsdk.to_tensor(0, "gpu")).item() == value
    stored = pickle.dumps(op)
    (tmp_path / "value.cuh").unlink()
    assert pickle.loads(stored)(opsdk.to_tensor(np.int64(0), "gpu")).item() == 2


def test_of_nvccs_flags_only_macros_and_paths_are_kept():
    flags = "-O3 -DA=1 -D B -gencode arch=sm_80 --use_fast_math -U__C -I inc --include-path=/x"
    assert host_flags(flags.split()) == ("-DA=1", "-DB", "-U__C", "-Iinc", "-I/x")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "verdict", "reason"),
    [
        ("__device__ int value() { return VALUE; }", "accepts", ""),
        ("int value() { return VALUE; }", "refuses", "k.cu:4: calling a __host__ function"),
        ("__device__ int value() { return __shfl(VALUE, 0); }", "unknown", "__shfl"),
    ],
)
def test_nvcc_is_asked_what_the_hosts_compiler_cannot_tell(tmp_path, before, verdict, reason):
    require_nvcc()
    folder = tmp_path / "a $b"
    kernel = write(folder, "*out = value()", before, flags=["-DVALUE=(6 * 7)"], include_dirs=folder)
    assert answer(kernel) == 42
    opinion = opinion_of(kernel.recipe)
    assert opinion.verdict == verdict
    assert reason in opinion.reason


def test_with_no_nvcc_its_opinion_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert opinion_of(write(tmp_path).recipe) == ("unknown", "nvcc is not installed")


@pytest.mark.slow
def test_what_nvcc_refuses_is_a_finding(tmp_path):
    require_nvcc()
    op = make_op(write(tmp_path, "*out = value()", "int value() { return 42; }"))
    with pytest.raises(CheckError) as raised:
        check_op(op, args=[np.int64(0)], reference=lambda x: x + 42)
    assert [each.kind for each in raised.value.findings] == ["nvcc"]
