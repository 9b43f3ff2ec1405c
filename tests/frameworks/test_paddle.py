import gc
import weakref

import numpy as np
import paddle
import pytest
from paddle.autograd import saved_tensors_hooks
from paddle.distributed.fleet.utils import recompute

import opsdk
from frameworks import zoo
from opsdk import Grad
from opsdk.frameworks.paddle import autograd, host
from support import declare, make_op, run_python, values


def leaf(data):
    return paddle.to_tensor(data, "float32", stop_gradient=False)


@pytest.fixture(params=["operator", "pylayer"])
def node(request, monkeypatch):
    """Record calls as a machine with a C++ compiler does, and as one without."""
    if request.param == "pylayer":
        monkeypatch.setattr(host, "attempt", lambda: opsdk.errors.UnavailableError("none"))
    autograd._attacher.cache_clear()
    yield request.param
    autograd._attacher.cache_clear()


def test_grad_may_ask_about_some_of_the_inputs(node):
    x, y = leaf([1, 2]), leaf([10, 20])
    loss = zoo.multiply(x, y).sum()
    assert values(paddle.grad(loss, [x], retain_graph=True)) == [[10, 20]]
    assert values(paddle.grad(loss, [y])) == [[1, 2]]


def test_a_retained_graph_serves_again(node):
    x, y = leaf([1, 2]), leaf([10, 20])
    loss = zoo.multiply(x, y).sum()
    for _ in range(2):
        assert values(paddle.grad(loss, [x, y], retain_graph=True)) == [[10, 20], [1, 2]]
    loss.backward(retain_graph=True)
    assert values([x.grad, y.grad]) == [[10, 20], [1, 2]]
    if node == "operator":
        loss.backward()
        assert values([x.grad, y.grad]) == [[20, 40], [2, 4]]
    with pytest.raises(Exception, match=r"retain_graph=True"):
        loss.backward()


def exp_spy():
    """An op that saves its output, and weak references to the memory of its outputs."""
    made = []

    def kernel(x):
        made.append(weakref.ref(out := np.exp(x)))
        return out

    return declare(kernel).SetGradOp(zoo.exp.grad_op).Build(), made


def test_a_backward_pass_frees_what_was_saved_while_the_loss_lives(node):
    exp, made = exp_spy()
    loss = (exp(leaf([1])) + 1).sum()
    assert made[0]() is not None
    loss.backward()
    assert made[0]() is None


def test_a_graph_that_is_dropped_needs_no_cycle_collector(node):
    exp, made = exp_spy()
    gc.disable()
    try:
        paddle.grad(exp(x := leaf([1])), x, create_graph=True)
        assert made[0]() is None
    finally:
        gc.enable()


def test_hooks_see_what_is_saved_and_both_orders_use_what_they_return(node):
    def pack(tensor):
        packed.append(values(tensor))
        return tensor.numpy()

    x, packed = leaf([0, 2]), []
    with saved_tensors_hooks(pack, paddle.to_tensor):
        out = zoo.c_cube(x) + zoo.exp(x * 0)
    assert packed == [[0, 2], [1, 1]]
    (first,) = paddle.grad(out, x, create_graph=True)
    assert values([first, *paddle.grad(first, x)]) == [[0, 12], [0, 12]]


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_recompute_frees_what_an_op_saves(node, use_reentrant):
    (exp, made), x = exp_spy(), leaf([0, 0])
    out = recompute(lambda x: exp(x) + 1, x, use_reentrant=use_reentrant, preserve_rng_state=False)
    assert made[0]() is None
    out.sum().backward()
    assert (len(made), values(x.grad)) == (2, [1, 1])


def test_a_double_gradient_reaches_a_retained_output(node):
    def grads(exp):
        x = leaf([0, 1])
        out = exp(x)
        out.retain_grads()
        (first,) = paddle.grad(out, x, create_graph=True)
        (3 * first).backward()
        return np.array(values([out.grad, x.grad]))

    assert grads(zoo.exp) == pytest.approx(grads(paddle.exp))


def test_a_derived_gradient_goes_to_any_order_and_only_when_asked(node):
    op = declare(opsdk.elementwise("out = x * x * x * x;")).DeriveGrad().Build()
    x = leaf([2])
    derivative, found = op(x), []
    for _ in range(3):
        (derivative,) = paddle.grad(derivative, x, create_graph=True)
        found += values(derivative)
    op(x).backward()
    assert (found, x.grad.stop_gradient) == ([32, 48, 48], True)


def test_an_in_place_op_leaves_the_grad_that_paddles_own_does(node):
    def grads(scale_):
        x, y = paddle.to_tensor([1.0, 2.0]), leaf([10, 20])
        scale_(x, y).backward()
        return values([x, x.grad, y.grad])

    assert grads(zoo.scale_) == grads(paddle.Tensor.multiply_) == [[10, 40], [10, 20], [1, 2]]


def test_integers_are_differentiated_if_they_are_asked_to_be(node):
    x = paddle.to_tensor([1, 2], stop_gradient=False)
    zoo.multiply(x, 3).backward()
    assert values(x.grad) == [3, 3]


def test_a_gradient_with_spare_axes_of_one_is_not_summed(node):
    x = leaf([1, 2])
    zoo.multiply(x, paddle.to_tensor([[10.0, 20.0]])).backward()
    assert values(x.grad) == [10, 20]


def test_a_saved_constant_and_an_unused_output_reach_the_grad_op(node):
    grad = make_op(lambda n, a, b: n * a + b, ["N", Grad("A"), Grad("B")], [Grad("X")])
    op = declare(lambda x: (x, x, np.full_like(x, 5)), outputs=["A", "B", "N"])
    x = leaf([1])
    op.SetNonDifferentiable(["N"]).SetGradOp(grad).Build()(x)[0].backward()
    assert values(x.grad) == [5]


@pytest.mark.slow
@pytest.mark.once
def test_with_no_compiler_only_a_whole_graph_is_refused(tmp_path):
    (script := tmp_path / "script.py").write_text("""if True:
        import opsdk, paddle

        def function(x):
            return opsdk.ops.sum([x, x]) * 3

        x = paddle.to_tensor([1.0], stop_gradient=False)
        function(x).backward()
        paddle.jit.to_static(function)(x).backward()
        print(x.grad.tolist())
        paddle.jit.to_static(function, full_graph=True)(x)
    """)
    done = run_python(script, check=False, CC="absent", CXX="absent", MIN_GRAPH_SIZE="0")
    assert done.stdout.strip() == "[12.0]"
    assert "sum: a static program needs" in done.stderr
    assert "needs a C++ compiler" in done.stderr


def test_the_second_order_passes_through_several_inputs(node):
    x, y = leaf([1, 2]), leaf([10, 20])
    (first,) = paddle.grad((opsdk.ops.sum([zoo.c_cube(x), y]) ** 2).sum(), x, create_graph=True)
    assert values(paddle.grad(first.sum(), [x, y])) == [[150, 960], [6, 24]]


def test_only_what_can_have_a_gradient_is_tracked(node):
    weight = paddle.create_parameter([2], "float32")
    (y,), total, count = zoo.spread([weight])
    assert [each.stop_gradient for each in (y, total, count)] == [False, False, True]
    with paddle.no_grad():
        assert zoo.c_cube(weight).stop_gradient


def test_a_reversed_view_gives_the_right_answer():
    assert values(zoo.c_cube(paddle.to_tensor([1.0, 2, 3])[::-1])) == [27, 8, 1]


def test_tensors_without_dense_values_are_refused():
    x = paddle.ones([2, 2])
    zoo.c_cube(x)
    with pytest.raises(ValueError, match="c_cube: expected a dense tensor"):
        zoo.c_cube(x.to_sparse_coo(2))
    x._clear_data()
    with pytest.raises(ValueError, match="c_cube: "):
        zoo.c_cube(x)


@pytest.mark.parametrize(
    "free",
    [
        lambda x: x._clear_data(),
        lambda x: x._clear_to_zero_allocation(),
        lambda x: x.get_tensor()._set_dims([1 << 24]),
    ],
    ids=["cleared", "zero", "outgrown"],
)
@pytest.mark.parametrize("start", [0, 512])
def test_a_view_that_its_storage_no_longer_holds_is_refused(free, start):
    view = paddle.ones([1024])[start:]
    zoo.c_cube(view)
    free(view)
    for call in zoo.c_cube, opsdk.to_tensor, lambda x: zoo.scale_(x, leaf(2)):
        with pytest.raises(opsdk.errors.OpError, match="cannot read the paddle tensor"):
            call(view)


def test_a_borrowed_array_with_reversed_axes_is_not_taken_for_freed():
    array = np.arange(6.0).reshape(2, 3)
    for view in array[::-1], array[:, ::-1], array[::-1, ::-1]:
        assert values(zoo.c_cube(paddle.from_dlpack(view))) == values(view**3)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (0,), (2, 0), (1,) * 7])
def test_a_tracked_tensor_of_any_shape_is_written_to(shape):
    x, y = leaf(np.full(shape, 2)), leaf(np.full(shape, 5))
    updated, out = x * 3, paddle.zeros(shape)
    assert zoo.scale_(updated, y) is updated
    assert zoo.c_cube(updated, 0.5, out=out) is out
    out.sum().backward()
    expected = [np.full(shape, each) for each in (30, 13500, 20250, 8100)]
    assert values([updated, out, x.grad, y.grad]) == values(expected)


def test_a_tracked_write_to_a_view_reaches_its_base():
    rows, deep = paddle.zeros([2]), paddle.zeros([1] * 5 + [2, 3])
    zoo.c_cube(leaf(2), out=rows[1])
    swapped = deep.transpose([0, 1, 2, 3, 4, 6, 5])
    zoo.c_cube(leaf(np.arange(6).reshape(swapped.shape)), out=swapped)
    assert values([rows, deep.flatten()]) == [[0, 8], [0, 8, 64, 1, 27, 125]]


def test_a_tracked_scalar_that_is_a_leaf_is_not_overwritten():
    with pytest.raises(ValueError, match=r"scale_: a leaf .*no_grad"):
        zoo.scale_(leaf(2), 3)


@pytest.mark.once
@pytest.mark.parametrize("first", ["op(x + 1)", "x + x + 2 * len(opsdk.devices()[:1])"])
def test_a_first_call_under_to_static_runs_and_leaves_the_plugins_whole(first):
    script = f"""
        import opsdk, paddle

        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"])
        op = op.SetKernelFn(lambda x: 2 * x).Build()

        def function(x):
            return opsdk.ops.tile({first}, [2]) + 1

        static = paddle.jit.to_static(function)
        print([static(paddle.full([1], k)).tolist() for k in (1.0, 2.0)], op([1]))
        print(sorted({{each.kind for each in opsdk.devices()}} & {{"cpu", "npu", "xpu"}}))
    """
    printed = run_python(script).stdout.splitlines()
    assert printed == ["[[5.0, 5.0], [7.0, 7.0]] [2]", "['cpu', 'npu', 'xpu']"]


def test_gradients_pass_through_a_call_under_to_static():
    x = leaf([1, 2])
    paddle.jit.to_static(lambda x: 2 * zoo.c_cube(x + 1))(x).sum().backward()
    assert values(x.grad) == [24, 54]


@pytest.mark.once
def test_backward_frees_results_while_another_thread_makes_them():
    """Paddle frees them without the GIL, under a lock that making one takes too."""
    script = """
        import faulthandler, threading
        import paddle, opsdk

        def train():
            x = paddle.to_tensor([1.0], stop_gradient=False)
            for _ in range(200):
                (x * opsdk.ops.sum([one, one])).backward()
            print(x.grad.item())

        one = paddle.ones([1])
        opsdk.ops.sum([one, one])
        faulthandler.dump_traceback_later(60, exit=True)
        trainer = threading.Thread(target=train)
        trainer.start()
        while trainer.is_alive():
            opsdk.ops.sum([one, one])
    """
    assert run_python(script).stdout.strip() == "400.0"
