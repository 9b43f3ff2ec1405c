import copy
import gc
import io
import weakref

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.data import DataLoader

import opsdk
from frameworks import zoo
from opsdk import ops
from opsdk.frameworks.torch import register
from support import declare, run_python, values

cubes = pytest.mark.parametrize("cube", zoo.CUBES, ids=["c", "python"])
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _fresh_compiler(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.manual_seed(0)
    torch.compiler.reset()


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.norm = torch.nn.Parameter(torch.randn(4)), zoo.rms_norm

    def forward(self, x):
        y = self.norm(x, self.weight, epsilon=1e-3)
        return ops.tile(zoo.multiply(zoo.swiglu(y, self.weight), 2.0), [2, 1])

    def native(self, x):
        y = torch.nn.functional.rms_norm(x, [4], self.weight, 1e-3)
        return (torch.nn.functional.silu(y) * self.weight * 2).tile(2, 1)


def assert_acts_like(block, function, rows):
    x = leaf(rows, 4, dtype=torch.float32)
    actual, expected = function(x), block.native(x)
    close(actual, expected)
    close(*(torch.autograd.grad(out.sum(), [x, block.weight]) for out in (actual, expected)))


@cubes
def test_gradcheck_passes_to_the_second_order(cube):
    assert gradcheck(cube, (leaf(2, 3), 0.5), check_batched_grad=True)
    assert gradgradcheck(cube, (leaf(2, 3), 0.5))


def test_gradcheck_passes_for_every_form():
    def spread(a, b, scale):
        ys, total, _ = zoo.spread([a, b], scale)
        return *ys, total

    assert gradcheck(spread, (leaf(2), leaf(1, 3), leaf()))
    assert gradcheck(zoo.square, leaf(3, dtype=torch.complex128))
    assert gradgradcheck(lambda x: ops.sum([ops.tile(x, [2]), torch.ones(0), x.tile(2)]), leaf(2))


@pytest.mark.once
def test_opcheck_passes():
    torch.library.opcheck(register(zoo.rms_norm).default, (leaf(3, 4), leaf(4), 1e-6))
    form = '[["tensor", "tensor"], null]'
    torch.library.opcheck(register(zoo.spread).flat, ([leaf(2), leaf(3, 2)], form))
    torch.library.opcheck(register(zoo.scale_).default, (leaf(3), leaf(3)))
    torch.library.opcheck(register(zoo.nms).default, (torch.rand(5, 4), torch.rand(5), 0.5))


def test_bfloat16_is_shared_and_differentiated():
    spy, seen = zoo.address_spy()
    x = torch.tensor([1, 2], dtype=torch.bfloat16, requires_grad=True)
    out = spy(x)
    assert seen == [(x.data_ptr(), out.data_ptr())]
    zoo.c_cube(x).sum().backward()
    close(x.grad, torch.tensor([3, 12], dtype=torch.bfloat16))


def test_lazy_views_give_right_answers():
    z = torch.tensor([1 + 2j, 3 - 4j])
    for view in z, z.conj(), z.imag, z.conj().imag, torch._efficientzerotensor(2):
        close(zoo.reverse(view), view.flip(0))
    negated = z.conj().imag
    assert negated.is_neg()
    assert values(opsdk.to_tensor(negated, "npu")) == [-2, 4]
    zoo.scale_(negated, 10)
    assert values(z) == [1 + 20j, 3 - 40j]


def test_writes_advance_the_version_counter():
    x, out = torch.ones(2), torch.ones(2)
    for version in 1, 2, 3:
        zoo.scale_(x, torch.ones(2))
        zoo.c_cube(x, out=out)
        assert (x._version, out._version) == (version, version)


def test_a_leaf_is_updated_in_place_only_without_grad():
    weight = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(RuntimeError, match="leaf Variable that requires grad"):
        zoo.scale_(weight, 2)
    with torch.no_grad():
        assert zoo.scale_(weight, 2) is weight
        assert not zoo.c_cube(weight).requires_grad
    with torch.inference_mode():
        assert values(zoo.scale_(zoo.c_cube(weight), 2)) == [16, 16]


def test_only_what_the_grad_op_names_is_saved():
    x = leaf(2)
    middle = x + 0
    gone, out = weakref.ref(middle), zoo.exp(middle)
    middle.zero_()
    del middle
    zoo.c_cube(out).mul_(2).sum().backward()
    close(x.grad, 6 * (3 * x).exp())
    assert gone() is None


def test_a_result_frees_its_memory_without_the_cycle_collector():
    made = []

    def kernel(x):
        out = np.exp(x)
        made.append(weakref.ref(out))
        return out

    op = declare(kernel).SetGradOp(zoo.exp.grad_op).Build()
    gc.disable()
    try:
        out = op(leaf(2))
        assert made[0]() is not None
        del out
        assert made[0]() is None
    finally:
        gc.enable()


def test_forward_mode_is_refused_and_not_dropped():
    x = torch.ones(2)
    zoo.c_cube(x)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="reverse-mode"):
        zoo.c_cube(forward_ad.make_dual(x, x))


def test_meta_tensors_need_no_kernel():
    x = torch.empty(2, 3, device="meta", requires_grad=True)
    out = ops.tile(declare().Build()(x), [2, 2])
    assert (out.shape, out.is_meta, out.requires_grad) == ((4, 6), True, True)
    with pytest.raises(ValueError, match="depends on the data"):
        zoo.nms(torch.empty(2, 4, device="meta"), torch.empty(2, device="meta"))
    with pytest.raises(ValueError, match="on meta and another is on cpu"):
        zoo.multiply(x, torch.ones(3))


def test_unsupported_tensors_are_refused_by_name():
    zoo.c_cube(torch.ones(2))
    with pytest.raises(ValueError, match=r"c_cube: .* torch\.sparse_coo"):
        zoo.c_cube(torch.ones(2).to_sparse())
    with pytest.raises(TypeError, match=r"no dtype torch\.float8_e5m2"):
        zoo.c_cube(torch.ones(2).to(torch.float8_e5m2))
    with pytest.raises(TypeError, match="stack them"):
        zoo.multiply(leaf(2), [leaf(), leaf()])
    with pytest.raises(ValueError, match="meta tensor has no values"):
        opsdk.to_tensor(torch.ones(2, device="meta"))
    with FakeTensorMode(), pytest.raises(ValueError, match="cuda:0, for which opsdk has no back"):
        zoo.c_cube(torch.empty(2, device="cuda"))


def test_a_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    out = zoo.c_cube(torch.tensor([2.0]).as_subclass(Tagged))
    assert (type(out), values(out)) == (Tagged, [8])


def test_a_tracer_of_real_tensors_sees_the_call():
    zoo.c_cube(torch.ones(2))
    graph = make_fx(lambda x: zoo.c_cube(x))(torch.ones(2))
    assert values(graph(torch.tensor([2.0, 3]))) == [8, 27]


@cubes
def test_torch_func_transforms_compose(cube):
    x = torch.randn(2, 3, 4)
    close(torch.vmap(cube, 1, 1)(x), x**3)
    close(torch.vmap(torch.vmap(torch.func.grad(lambda x: cube(x).sum())))(x), 3 * x**2)
    close(torch.func.grad(lambda x: torch.vmap(cube)(x).sum())(x), 3 * x**2)
    close(torch.func.jacrev(torch.func.jacrev(cube))(torch.tensor(2.0)), torch.tensor(12.0))
    close(torch.func.functionalize(cube)(x), x**3)
    close(torch.func.vjp(cube, x)[1](x)[0], 3 * x**3)


def test_vmap_keeps_each_examples_gradient_apart():
    block, x = Block(), torch.randn(3, 2, 4)

    def loss(weight, x):
        return torch.func.functional_call(block, {"weight": weight}, x).sum()

    actual = torch.vmap(torch.func.grad(loss), (None, 0))(block.weight, x)
    expected = [torch.autograd.grad(block.native(each).sum(), block.weight)[0] for each in x]
    close(actual, torch.stack(expected))


def test_vmap_takes_every_form():
    x = torch.arange(6.0).reshape(3, 2)
    ys, total, count = torch.vmap(lambda row: zoo.spread([row, x]))(x)
    close([*ys, total, count], [2 * x, 2 * x.expand(3, 3, 2), x.sum(1) + 15, torch.full([3], 2)])
    close(torch.vmap(lambda row: zoo.multiply(row, x))(x), x[:, None] * x)
    close(torch.vmap(zoo.scale_)(x.clone(), x), x * x)
    assert torch.vmap(lambda row: ops.tile(row, [2]))(x[:0]).shape == (0, 4)


@pytest.mark.once
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_one_graph_serves_every_batch_size(backend):
    block, counter = Block(), CompileCounterWithBackend(backend)
    function = compiled(block, counter, dynamic=True)
    for rows in 3, 5, 7:
        assert_acts_like(block, function, rows)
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


def test_a_module_that_holds_an_op_can_be_copied():
    assert copy.deepcopy(Block()).norm is zoo.rms_norm


@pytest.mark.once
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


@pytest.mark.once
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:os.fork")
def test_data_loader_workers_call_ops(method):
    data = torch.arange(3.0)[:, None].expand(3, 1 << 20)  # Enough for the thread pool.
    zoo.c_cube(data)
    options = {"num_workers": 1, "multiprocessing_context": method, "timeout": 120}
    loader = DataLoader(data, batch_size=None, collate_fn=zoo.c_cube, **options)
    close(torch.stack(list(loader)), data**3)
