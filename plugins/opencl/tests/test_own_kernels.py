import numpy as np
import pytest

import opsdk
from opsdk.errors import CompileError, SanitizerError
from opsdk_opencl import launch

SOURCE = """
kernel void row_sums(global const data_t *x, global data_t *out, long width, global long *signs) {
  local acc_t sums[8];
  long row = get_group_id(0), lane = get_local_id(0);
  acc_t sum = 0;
  for (long k = lane; k < width; k += 8) sum += signs[k] * OPSDK_LOAD(x, row * width + k);
  sums[lane] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane) return;
  for (int k = 1; k < 8; ++k) sum += sums[k];
  OPSDK_STORE(out, row, sum);
}
"""


def row_sums(source=SOURCE, name="row_sums", values=lambda width, signs: [np.int64(width), signs]):
    def kernel(x, ctx):
        rows, width = x.shape
        given = values(width, np.resize([1, -1], width))
        launch(ctx, source, name, [x], ctx.outputs, given, grid=[rows * 8], group=[8])

    builder = opsdk.build_op("row_sums").Inputs(["X"]).Outputs(["Out"])
    return builder.SetKernelFn(kernel, "opencl").SetInferShapeFn(lambda x: x[:1]).Build()


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_a_kernel_with_local_memory_reads_and_writes_views(dtype, on_device):
    x = np.random.default_rng(0).integers(-9, 9, (500, 20)).astype(dtype)
    whole = opsdk.to_tensor(np.full(502, 7, dtype), "opencl")
    row_sums()(on_device(x), out=whole[1:-1])
    assert whole.numpy().tolist() == [7, *(x[:, ::2] - x[:, 1::2]).sum(1), 7]


def test_a_kernel_set_for_the_wrong_device_is_refused():
    def kernel(x, ctx):
        launch(ctx, SOURCE, "row_sums", [x], ctx.outputs, grid=[1])

    op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()
    with pytest.raises(ValueError, match='row_sums is for "opencl", but was called on cpu'):
        op([1.0])


def test_the_sanitizer_sees_a_write_out_of_bounds(on_device):
    x = on_device(np.ones((2, 3), np.int32))
    with opsdk.sanitize():
        assert row_sums()(x).numpy().tolist() == [1, 1]
        overrunning = SOURCE.replace("(out, row, sum);", "(out, row, sum), out[2] = 0;")
        with pytest.raises(SanitizerError, match="wrote element 2 of the output 'out'"):
            row_sums(overrunning)(x).numpy()


@pytest.mark.parametrize("bare", ["inputs", "outputs", "grid"])
def test_a_bare_value_in_place_of_a_list_is_named(bare, on_device):
    def kernel(x, ctx):
        lists = {"inputs": [x], "outputs": ctx.outputs, "grid": [1]}
        launch(ctx, SOURCE, "row_sums", **lists | {bare: lists[bare][0]})

    op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel, "opencl").Build()
    with pytest.raises(TypeError, match="inputs, outputs and grid must each be a list"):
        op(on_device([1]))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ({"source": "\nkernel void k() { oops; }"}, CompileError, r"source:2:.*oops"),
        ({"name": "row_sum"}, ValueError, "kernel row_sum: its source has only row_sums"),
        ({"values": lambda width, signs: [width, signs]}, TypeError, r"NumPy types, received \[4"),
        ({"values": lambda width, signs: [np.int32(width), signs]}, ValueError, "'int64'.*'int32'"),
        ({"values": lambda width, signs: [np.float64(width), signs]}, ValueError, "'float64'"),
        ({"values": lambda width, signs: [signs]}, ValueError, "takes"),
        ({"values": lambda width, signs: [np.int64(width)] * 2}, ValueError, "takes"),
        ({"values": lambda width, signs: [signs, signs]}, ValueError, "takes"),
    ],
)
def test_a_mistake_is_named(mistake, error, message, on_device):
    with pytest.raises(error, match=message):
        row_sums(**mistake)(on_device(np.ones((2, 4), np.int32)))
