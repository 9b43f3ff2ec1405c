"""torch.compile and torch.export."""

import io
import os

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import opsdk
from frameworks import zoo
from frameworks.torch_model import Block, layers, leaf, moments, with_gradients
from opsdk import ops
from opsdk.frameworks.torch import register
from support import declare, require_runtime, run_python, values

close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _fresh_compiler(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def backend(request):
    if request.param == "inductor":
        require_runtime(os.environ.get("CXX", "g++"), "-fopenmp")
    return request.param


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def assert_acts_like(block, function, rows):
    x = leaf(rows, 4, dtype=torch.float32)
    actual, expected = function(x), block.native(x)
    close(actual, expected)
    close(*(torch.autograd.grad(out.sum(), [x, block.weight]) for out in (actual, expected)))


@pytest.mark.once
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"], indirect=True)
@pytest.mark.slow
def test_one_graph_serves_every_batch_size(backend):
    block, counter = Block(), CompileCounterWithBackend(backend)
    function = compiled(block, counter, dynamic=True)
    for rows in 3, 5, 7:
        assert_acts_like(block, function, rows)
    assert counter.frame_count == 1


@pytest.mark.once
@pytest.mark.slow
@pytest.mark.parametrize("backend", ["inductor"], indirect=True)
def test_derived_ops_compile_with_their_gradients(backend):
    def function(x, weight, labels):
        hidden = layers.swiglu(layers.rms_norm(x.transpose(0, 1), weight), 2.0)
        total, out, count = moments(layers.linear_scan(hidden.sigmoid(), hidden))
        return layers.cross_entropy(out.transpose(0, 1), labels), total * count

    counter = CompileCounterWithBackend(backend)
    fast = compiled(function, counter, dynamic=True)
    for rows in 4, 7:
        inputs = leaf(rows, 3, 8), leaf(8), torch.randint(8, (rows, 3))
        close(with_gradients(fast, *inputs), with_gradients(function, *inputs))
    assert counter.frame_count == 1


@pytest.mark.once
def test_the_standard_ops_compile_with_dynamic_shapes():
    def function(x, y):
        total = ops.sum([x, x[:0], x])
        return ops.less_than(total, y), ops.equal(x, 1), ops.tile(y, [x.shape[0]]), ops.size(x)

    counter = CompileCounterWithBackend("aot_eager")
    fast = compiled(function, counter, dynamic=True)
    for rows, columns in (2, 3), (4, 5), (7, 6):
        x, y = torch.randn(rows, columns), torch.randn(columns)
        close(fast(x, y), function(x, y))
    assert counter.frame_count == 1


@pytest.mark.once
def test_every_form_compiles():
    def function(x, y, rate):
        ys, total, count = zoo.spread([x, y])
        zoo.scale_(y, rate)
        return ys, total, count, zoo.every_attr(x, *zoo.EVERY_ATTR), zoo.py_cube(x, k=rate)

    fast = compiled(function)
    for rate in 2.0, 3.0, 4.0:
        x, y, twin = torch.randn(2), torch.ones(3), torch.ones(3)
        close(fast(x, y, rate), function(x, twin, rate))
        assert values(y) == [rate] * 3
    assert values(compiled(zoo.c_cube)(torch.tensor([2.0]))) == [8]


@pytest.mark.once
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"], indirect=True)
def test_a_number_that_changes_is_not_compiled_for_each_value(backend):
    def function(x, rate, count):
        return zoo.multiply(x, rate), zoo.multiply(count, x), ops.less_than(x, count)

    counter, x = CompileCounterWithBackend(backend), torch.arange(5.0)
    fast = compiled(function, counter)
    for step in range(2, 14):
        close(fast(x, step / 7, step), (x * (step / 7), step * x, x < step))
    assert counter.frame_count <= 2  # The first call takes them for constants.


@pytest.mark.once
def test_lists_and_arrays_become_constants_of_the_graph():
    pool = compiled(lambda x: zoo.sequence_pool(zoo.multiply(x, np.float32([2])), [0, 2, 3]))
    assert values(pool(torch.ones(3, 1))) == [[4], [2]]


@pytest.mark.filterwarnings("error:Dynamo")
def test_a_call_without_tensors_stays_out_of_the_graph():
    def function(x, array, on_device):
        return x + 1, zoo.py_cube(array), zoo.c_cube(on_device)

    arguments = torch.ones(1), np.array([2.0]), opsdk.to_tensor([3.0], "npu")
    results = torch.compile(function, backend="eager")(*arguments)
    assert list(map(type, results)) == list(map(type, arguments))
    assert values(results) == [[2], [8], [27]]


@pytest.mark.filterwarnings("error:Dynamo")
def test_an_unknown_size_breaks_the_graph_and_leaves_the_sdk_untraced():
    op = declare(lambda x: x[x > 0]).SetInferShapeFn(lambda x: (-1,)).Build()
    counter = CompileCounterWithBackend("eager")
    function = torch.compile(lambda x: op(x * 2) + 1, backend=counter)
    assert values([function(torch.tensor(x)) for x in ([1.0, -1], [1.0, 2])]) == [[3], [3, 5]]
    assert not any("opsdk" in str(graph.graph) for graph in counter.graphs)


def test_a_kernel_is_not_traced_after_a_graph_break():
    def kernel(x):
        seen.append(torch.compiler.is_dynamo_compiling())
        return x + 1

    def function(x, array):
        for _ in range(2):  # A break in a loop leaves the whole frame to Python.
            torch._dynamo.graph_break()
            x, array = op(x), op(array)
        return x, array

    op, seen = declare(kernel).Build(), []
    assert values(torch.compile(function, backend="eager")(torch.ones(1), np.ones(1))) == [[3], [3]]
    assert seen == [False] * 4


@pytest.mark.once
def test_a_shape_function_that_needs_ints_still_compiles():
    op = declare(lambda x: x.ravel()).SetInferShapeFn(lambda x: (int(np.prod(x)),)).Build()
    fast = compiled(lambda x: op(x) + 1, dynamic=True)
    for shape in (2, 3), (4, 5):
        close(fast(torch.zeros(shape)), torch.ones(shape).ravel())


@pytest.mark.once
def test_sizes_that_depend_on_the_data_compile():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])
    best = compiled(lambda scores: zoo.c_cube(scores[zoo.nms(boxes, scores)]))
    assert values(best(torch.tensor([1.0, 3, 2]))) == [27, 8]
    tiled = compiled(lambda x, repeats: ops.tile(x, repeats))
    for repeats in [2, 1], [1, 3]:
        close(tiled(boxes, torch.tensor(repeats)), boxes.tile(repeats))


@pytest.mark.once
def test_compiled_code_refuses_a_backward_pass_only_when_it_runs():
    out = compiled(lambda x: zoo.reverse(x) + x)(leaf(2))
    with pytest.raises(NotImplementedError, match=r"reverse: .* no grad op"):
        out.sum().backward()


@pytest.mark.once
def test_compiled_code_notices_a_redefinition():
    cell = {}
    function = compiled(lambda x: cell["op"](x))
    for factor in 2, 3:
        cell["op"], x = zoo.times(factor), torch.ones(1, requires_grad=True)
        out = function(x)
        out.backward()
        assert values([out, x.grad]) == [[factor], [factor]]


@pytest.mark.once
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_keeps_the_op_and_its_dynamic_batch(strict):
    block, shapes = Block(), [{0: torch.export.Dim("rows")}]
    program = torch.export.export(block, (torch.ones(3, 4),), dynamic_shapes=shapes, strict=strict)
    assert register(zoo.rms_norm).default in [node.target for node in program.graph.nodes]
    torch.export.save(program, saved := io.BytesIO())
    module, x = torch.export.load(saved).module(), leaf(5, 4, dtype=torch.float32)
    close(module(x), block.native(x))
    close(*(torch.autograd.grad(each(x).sum(), x) for each in (module, block.native)))


@pytest.mark.slow
def test_a_script_that_starts_compiled_is_not_served_an_old_grad_op_from_the_cache():
    script = """
        import os
        import opsdk, torch
        from opsdk import Grad

        name, slope = os.environ["GRAD"].split()
        grad = opsdk.build_op(name).Inputs([Grad("Out")]).Outputs([Grad("X")])
        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(lambda x: x)
        op = op.SetGradOp(grad.SetKernelFn(lambda g: int(slope) * g).Build()).Build()
        x = torch.ones(1, requires_grad=True)
        torch.compile(lambda x: opsdk.ops.tile(op(x), [2]), fullgraph=True)(x).sum().backward()
        print(x.grad.item())
    """
    assert [run_python(script, GRAD=it).stdout for it in ("old 2", "new 3")] == ["4.0\n", "6.0\n"]


@pytest.mark.once
def test_a_new_process_loads_an_exported_program_once_it_has_registered_the_op(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.sum([x, ops.tile(x[:1], [2])])

    torch.export.save(torch.export.export(Model(), (torch.ones(2),)), tmp_path / "model.pt2")
    run_python(
        """
        import torch
        from opsdk import ops
        from opsdk.frameworks.torch import register

        register(ops.sum), register(ops.tile)
        assert torch.export.load("model.pt2").module()(torch.tensor([1.0, 2])).tolist() == [2, 3]
        """,
        cwd=tmp_path,
    )
