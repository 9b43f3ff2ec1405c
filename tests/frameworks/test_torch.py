import copy
import pickle
import weakref

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.data import DataLoader

import opsdk
from frameworks import zoo
from frameworks.torch_model import Block, Calling, layers, leaf
from opsdk import ops
from opsdk.frameworks.torch import register
from support import declare, values

cubes = pytest.mark.parametrize("cube", zoo.CUBES, ids=["c", "python"])
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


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
        opsdk.to_tensor(torch.empty(2, device="cuda"))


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


def test_torch_func_reaches_a_registered_or_exported_op():
    x, operator = torch.randn(2, 3), register(zoo.c_cube)
    exported = torch.export.export(Calling(zoo.c_cube), (x[0],)).module()
    for cube in lambda x: operator(x, 1.0), exported:
        slope = torch.func.grad(lambda x, cube=cube: cube(x).sum())
        close(torch.vmap(slope)(x), 3 * x**2)
        close(torch.func.jacrev(slope)(x[0]), torch.diag(6 * x[0]))
        close(torch.func.functionalize(slope)(x[0]), 3 * x[0] ** 2)


def test_vmap_of_a_gradient_beside_a_number_is_one_call():
    def slopes(swiglu):
        return torch.vmap(torch.func.grad(lambda x: swiglu(x, 3.0).sum() + swiglu(2, x).sum()))(x)

    x = torch.randn(4, 3)
    with opsdk.profile() as profile:
        actual = slopes(layers.swiglu)
    close(actual, slopes(lambda a, b: torch.nn.functional.silu(torch.as_tensor(a * 1.0)) * b))
    assert {it.name: it.calls for it in profile.totals()} == {"swiglu": 2, "swiglu_grad": 2}


def test_symbolic_trace_keeps_every_form_of_call():
    def function(x, y, k):
        ys, total, _ = zoo.spread(x.chunk(2), scale=np.float32(3))
        zoo.scale_(y, x.shape[0])
        return zoo.c_cube(ys[1], k=k) + zoo.multiply(total, [1.0, 2]) + y

    traced, x = torch.fx.symbolic_trace(function), leaf(4, dtype=torch.float32)
    assert {"spread", "scale_", "c_cube", "multiply"} < {it.name for it in traced.graph.nodes}
    traced.graph.eliminate_dead_code()
    traced.recompile()
    close(traced(x, torch.ones(2), 0.5), function(x, torch.ones(2), 0.5))


def test_a_traced_module_trains_and_can_be_pickled():
    block, x = Block(), torch.randn(3, 4)
    traced = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(block)))
    grads = torch.autograd.grad(traced(x).sum(), traced.weight)
    close(grads, torch.autograd.grad(block.native(x).sum(), block.weight))


def test_the_profiler_and_anomaly_mode_name_the_op():
    x = leaf(2)
    with torch.profiler.profile() as profile:
        zoo.c_cube(x).sum().backward()
        zoo.py_cube(x.detach())
    names = {event.name for event in profile.events()}
    assert {"opsdk::c_cube", "c_cubeBackward", "opsdk::c_cube_grad", "opsdk::py_cube"} < names
    with (
        torch.autograd.set_detect_anomaly(True),
        pytest.warns(UserWarning, match="Error detected in c_cubeBackward"),
        pytest.raises(RuntimeError, match="'c_cubeBackward' returned nan"),
    ):
        zoo.c_cube(x * torch.nan).sum().backward()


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


def test_a_module_that_holds_an_op_can_be_copied():
    assert copy.deepcopy(Block()).norm is zoo.rms_norm


@pytest.mark.once
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:os.fork")
def test_data_loader_workers_call_ops(method):
    data = torch.arange(3.0)[:, None].expand(3, 1 << 20)  # Enough for the thread pool.
    zoo.c_cube(data)
    options = {"num_workers": 1, "multiprocessing_context": method, "timeout": 120}
    loader = DataLoader(data, batch_size=None, collate_fn=zoo.c_cube, **options)
    close(torch.stack(list(loader)), data**3)


@pytest.mark.parametrize("left", [0, 8, 4092])
@pytest.mark.parametrize("part", [slice(None), slice(512, None), slice(1, None, 2), -1])
def test_a_view_that_its_storage_no_longer_holds_is_refused(part, left):
    view = torch.ones(1024)[part]
    sound, tracked = torch.ones(view.shape), torch.ones(view.shape, requires_grad=True)
    calls = [
        lambda: zoo.c_cube(view),
        lambda: zoo.py_cube(view),
        lambda: zoo.c_cube(sound, out=view),
        lambda: zoo.spread([sound, view]),
        lambda: zoo.multiply(tracked, view),
        lambda: zoo.c_cube(tracked, out=view),
        lambda: zoo.scale_(view, tracked),
        lambda: register(zoo.c_cube)(view, 1.0),
        lambda: opsdk.to_tensor(view, "npu"),
    ]
    zoo.c_cube(view), zoo.c_cube(sound, out=view)
    view.untyped_storage().resize_(left)
    for call in calls:
        with pytest.raises(opsdk.errors.OpError, match="storage has been freed"):
            call()
    view.untyped_storage().resize_(4096)
    assert values(zoo.c_cube(view.fill_(2))) == values(8 * sound)


def test_a_freed_storage_is_refused_behind_a_lazy_view_and_in_a_backward_pass():
    z, x = torch.ones(8, dtype=torch.complex64)[4:].conj(), leaf(8)
    saved = (x + 0)[4:]
    loss = zoo.c_cube(saved).sum()
    for tensor, call in (z, lambda: zoo.reverse(z)), (saved, loss.backward):
        tensor.untyped_storage().resize_(0)
        with pytest.raises(ValueError, match="storage has been freed"):
            call()


def test_a_conjugate_view_is_not_taken_for_the_tensor_that_came_before_it():
    op, z = declare(opsdk.elementwise("out = x;")).Build(), torch.tensor([1 + 2j])
    assert values([op(z), op(z), op(z.conj())]) == [[1 + 2j], [1 + 2j], [1 - 2j]]
