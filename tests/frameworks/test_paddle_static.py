"""Ops under `paddle.jit.to_static`, in static programs, and in saved ones."""

import re
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle.jit.sot.utils import min_graph_size_guard, strict_mode_guard
from paddle.static import InputSpec

import opsdk
from frameworks import zoo
from opsdk import ops
from opsdk.frameworks.paddle import register_saved
from support import ROOT, declare, make_op, run_python, values

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::UserWarning:paddle")]


def leaf(data):
    return paddle.to_tensor(data, "float32", stop_gradient=False)


def with_gradients(function, data):
    leaves = list(map(leaf, data))
    out = function(*leaves)
    if not out.stop_gradient:
        out.sum().backward()
    return values([out, *(each.grad for each in leaves)])


def whole(function, specs=None):
    def call(tensors):  # Paddle cannot convert a lambda.
        return function(*tensors)

    static = paddle.jit.to_static(call, specs and [specs], full_graph=True)
    return lambda *tensors: static(list(tensors))


def with_unknown_sizes(function, data):
    specs = [InputSpec([-1] * np.ndim(each), "float32", stop_gradient=False) for each in data]
    return whole(function, specs)


def simulated(function, data):
    return min_graph_size_guard(0)(paddle.jit.to_static(function, full_graph=False))


def run(outputs, **feed):
    feed = {name: np.float32(data) for name, data in feed.items()}
    return values(paddle.static.Executor().run(feed=feed, fetch_list=outputs))


def data(name, shape, dtype="float32"):
    value = paddle.static.data(name, shape, dtype)
    value.stop_gradient = False
    return value


@pytest.fixture
def program():
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        yield paddle.static.default_main_program()
    paddle.disable_static()


def chain(x):
    return 2 * zoo.exp(zoo.c_cube(x + 1, k=0.125))


def several(a, b, scale):
    ys, total, count = zoo.spread([a, b], scale)
    return ys[1].sum() + total * count.astype("float32") + zoo.spread([a, a])[0][0].sum()


def updated(x, y):
    hidden = x + 0
    zoo.scale_(hidden, y)
    return hidden + x


def written(x):
    out = paddle.zeros_like(x)
    zoo.c_cube(x, out=out)
    return 2 * out


BOXES = [[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]]
CASES = {
    "attrs": (lambda x: zoo.every_attr(x.detach(), *zoo.EVERY_ATTR), [1]),
    "chain": (chain, [1, 2]),
    "scalar": (chain, 1),
    "empty": (chain, []),
    "broadcast": (lambda x, y: zoo.multiply(x, y), [[1], [2]], [10, 20, 30]),
    "constants": (lambda x: zoo.multiply(zoo.multiply(2.5, x), np.float32([3, 4])), [1, 2]),
    "vecs and optionals": (several, [1, 2], [[3]], 10),
    "in place": (updated, [1, 2], [10, 20]),
    "scalar in place": (updated, 2, 3),
    "out": (written, [1, 2]),
    "rows": (lambda x, weight: zoo.rms_norm(x, weight), [[3, 4]], [1, 2]),
    "size from the data": (lambda boxes, scores: zoo.nms(boxes, scores) + 1, BOXES, [8, 9, 7]),
    "lod": (lambda x: zoo.sequence_pool(x.detach(), [0, 2, 3]), [[1], [2], [3]]),
    "standard": (lambda x: ops.tile(x, [2]) * ops.less_than(x, 1.5).sum(dtype="float32"), [1, 2]),
}


@pytest.mark.parametrize("convert", [with_unknown_sizes, simulated])
@pytest.mark.parametrize("case", CASES)
def test_to_static_gives_the_values_and_gradients_of_eager_mode(case, convert):
    function, *inputs = CASES[case]
    assert with_gradients(convert(function, inputs), inputs) == with_gradients(function, inputs)


def test_sot_keeps_an_op_in_its_graph_as_sizes_and_attrs_change():
    @paddle.jit.sot.psdb.check_no_breakgraph
    def function(x, k):
        return zoo.c_cube(x + 1, k) + zoo.multiply(x, x.shape[0])

    with strict_mode_guard(True):
        static = simulated(function, ())
        for size in 1, 2, 3, 4:
            assert values(static(paddle.ones([size]), size)) == [9 * size] * size


def test_sot_leaves_a_call_on_ndarrays_to_numpy():
    def function(x, array):
        return x + 1, zoo.c_cube(array), zoo.c_cube([2.0])

    _, *results = simulated(function, ())(paddle.ones([1]), np.float32([2]))
    assert [(type(each), each.tolist()) for each in results] == [(np.ndarray, [8])] * 2


class Model(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter(
            [2], default_initializer=paddle.nn.initializer.Assign([1, 2])
        )
        self.register_buffer("calls", paddle.ones([1]))

    def forward(self, x):
        zoo.scale_(self.calls, 2)
        return zoo.multiply(x, zoo.c_cube(self.weight))


def test_a_layer_trains_its_parameters_and_updates_its_buffers():
    model = paddle.jit.to_static(Model(), full_graph=True)
    for _ in range(2):
        model(paddle.ones([1, 2])).sum().backward()
    assert values([model.weight.grad, model.calls]) == [[6, 24], [4]]


def test_a_call_on_a_captured_tensor_is_not_folded_into_a_constant():
    held = [paddle.ones([1])]
    zoo.c_cube(held[0])
    static = whole(lambda x: x + zoo.c_cube(*held))
    assert values(static(paddle.zeros([1]))) == [1]
    held[0].add_(held[0])
    assert values(static(paddle.zeros([1]))) == [8]


def test_ops_run_in_a_programs_branches_and_loops():
    def branch(x):
        return zoo.c_cube(x) if x.sum() > 2 else zoo.multiply(x, 2)

    def loop(x):
        while x.sum() < 100:
            x = zoo.c_cube(x) if x.sum() > 2 else zoo.multiply(x, 2)
        return x

    branch, loop = (paddle.jit.to_static(each, full_graph=True) for each in (branch, loop))
    assert with_gradients(branch, [[3]]) == [[27], [27]]
    assert values(loop(paddle.to_tensor([1.5]))) == [19683]


def test_a_program_gives_gradients_for_sizes_that_it_did_not_know(program):
    x, y = data("x", [-1, -1]), data("y", [-1])
    grads = paddle.static.gradients(zoo.multiply(zoo.py_cube(x), y), [x, y])
    assert run(grads, x=[[1], [2]], y=[10, 20]) == [[[90], [360]], [9, 9]]
    assert run(grads, x=[[1, 2]], y=[10]) == [[[30, 120]], [9]]


def test_integers_are_differentiated_if_they_are_asked_to_be(program):
    x = data("x", [2], "int64")
    feed, grads = {"x": np.int64([1, 2])}, paddle.static.gradients(zoo.multiply(x, x), x)
    assert values(paddle.static.Executor().run(feed=feed, fetch_list=grads)) == [[2, 4]]


def test_a_missing_grad_op_is_an_error_when_the_backward_pass_runs(program):
    x = data("x", [2])
    out = zoo.reverse(x) + x
    assert run([out], x=[1, 2]) == [[3, 3]]
    with pytest.raises(NotImplementedError, match=r"reverse: .* no grad op"):
        run(paddle.static.gradients(out, x), x=[1, 2])


@pytest.mark.parametrize("convert", [with_unknown_sizes, simulated])
def test_a_result_with_no_grad_op_may_stand_beside_the_loss(convert):
    x = leaf([1, 2])
    loss, _ = convert(lambda x: (zoo.c_cube(x), zoo.reverse(x)), [[1, 2]])(x)
    loss.backward()
    assert values(x.grad) == [3, 12]


@pytest.mark.parametrize("op", [zoo.checked, zoo.py_checked])
def test_a_kernels_error_keeps_its_built_in_type_and_its_message(program, op):
    with pytest.raises(ValueError, match="element 1 is negative"):
        run([op(data("x", [2]))], x=[1, -1])


def test_an_in_place_op_writes_to_its_input_and_is_not_pruned(program):
    param, *others = (paddle.full([2], each) for each in (1.0, 1.0, 0.0, 0.0))
    zoo.adam(param, *others, 0.5, 0.1, 0.001)
    assert run([param + 0])[0] == pytest.approx([0.5, 0.5], abs=1e-4)


@pytest.mark.parametrize(
    ("infer", "shapes", "expected"),
    [
        (lambda x, y: x, [(-1, 3), (5,)], [-1, 3]),
        (lambda x, y: (x[0] + y[0], x[1] * 2), [(-1, 3), (5,)], [-1, 6]),
        (lambda x, y: (x[0] - y[0],), [(-1,), (-1,)], [-1]),
        (lambda x, y: (min(x[0], 100), int(y[0])), [(-1,), (7,)], [-1, 7]),
        (lambda x, y: np.broadcast_shapes(x, y), [(-1, -1, -1), (4, 1, 8)], [4, -1, 8]),
        (lambda x, y: (x[0], y[1]) if x[1] == y[0] else 1 / 0, [(-1, -1), (8, 4)], [-1, 4]),
    ],
)
def test_an_outputs_size_is_known_only_if_no_unknown_size_bears_on_it(
    program, infer, shapes, expected
):
    op = declare(lambda x, y: x, ["X", "Y"]).SetInferShapeFn(infer).Build()
    assert op(*map(data, "xy", shapes)).shape == expected


def test_what_a_program_cannot_do_is_refused_as_it_is_built(program):
    x = data("x", [-1, 2])
    with pytest.raises(ValueError, match=r"multiply: shapes .* cannot be broadcast"):
        zoo.multiply(x, data("y", [3]))
    with pytest.raises(TypeError, match="c_cube: attr 'k' is fixed when the program is built"):
        zoo.c_cube(x, paddle.shape(x)[0])
    with pytest.raises(ValueError, match="scale_: the in-place input 'x' overlaps"):
        zoo.scale_(x, x)
    with pytest.raises(ValueError, match="c_cube: a static program can write only to"):
        zoo.c_cube(x, out=np.zeros((1, 2), np.float32))
    with pytest.raises(ValueError, match="multiply: input 'y': a static program would round"):
        zoo.multiply(x.astype("int64"), np.int64([2**53 + 1]))
    with pytest.raises(TypeError, match="has no values until the program runs"):
        opsdk.to_tensor(x)


@pytest.mark.parametrize("name", (opsdk.dtypes.ALL - ["uint16", "uint32", "uint64"]).names)
def test_each_dtype_passes_through_a_program_and_can_be_a_constant_in_it(name):
    op = make_op(lambda x, y: x[::-1] * y, ["X", "Y"])
    x, ones = paddle.to_tensor([0.0, 1.0]).astype(name), np.ones(2, opsdk.dtypes.as_dtype(name))
    out = whole(lambda x: op(x, ones))(x)
    assert (out.dtype, values(out.astype("float32"))) == (x.dtype, [1, 0])


def test_ops_that_are_declared_alike_stay_apart(program):
    class Counter:
        count = 0

        def __call__(self, x):
            self.count += 1
            return x

    counters, x = [Counter(), Counter()], data("x", [1])
    first, second = (make_op(each, name="a_grad_grad_") for each in counters)
    run([first(second(second(x)))], x=[1])
    assert [each.count for each in counters] == [1, 2]


def test_an_op_from_a_paddle_source_runs_in_a_program():
    sources = ROOT / "tests" / "native" / "paddle" / "sources"
    loaded = opsdk.load("portable", [sources / "gradients.cc", sources / "maths.cc"], ["-O0"])

    def function(x, y):
        x, y = x.astype("float64"), y.astype("float64")
        return loaded.join([loaded.growth(x, 2.0), loaded.blend(x * 3, y)])

    inputs = [0, 1], [2, 3]
    for convert in with_unknown_sizes, simulated:
        assert with_gradients(convert(function, inputs), inputs) == with_gradients(function, inputs)


OPS = """
import opsdk

grad = opsdk.build_op("double_grad").Inputs([opsdk.Grad("Out")]).Outputs([opsdk.Grad("X")])
double = opsdk.build_op("double").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(lambda x: 2 * x)
double = double.SetGradOp(grad.SetKernelFn(lambda g: 2 * g).Build()).Build()
"""


@pytest.fixture
def saved(tmp_path):
    exec(OPS, scope := {"__name__": "__main__"})
    double = scope["double"]

    def function(x):
        return ops.tile(double(x), [2])

    path = str(tmp_path / "model")
    paddle.jit.save(function, path, [InputSpec([-1], "float32")])
    return path


def test_the_stored_format_stays_as_it_is(program):
    stored = ops.tile(data("x", [-1]), [2]).get_defining_op()
    assert (stored.name(), stored.attrs()["outputs"]) == (
        "custom_op.opsdk1_tile_30838fd0",
        "10 1 -1",
    )
    assert stored.attrs()["call"] == (
        '{"opsdk": 1, "op": "tile__s1_89c2b24b7799d7de", '
        '"inputs": [{"dtype": "float32", "shape": [-1]}], "attrs": [[2]], "tracked": [true]}'
    )


def test_a_saved_program_runs_and_trains_in_a_new_process(saved):
    script = f"""{OPS}
import numpy as np, paddle
from opsdk.frameworks.paddle import register_saved

register_saved({saved!r}, double)
model, x = paddle.jit.load({saved!r}), paddle.to_tensor([1.0, 2.0], stop_gradient=False)
model.train()
model(x).sum().backward()
predictor = paddle.inference.create_predictor(paddle.inference.Config({saved!r} + ".json", ""))
print(x.grad.tolist(), predictor.run([paddle.ones([1])])[0].tolist())
"""
    assert run_python(script).stdout.strip() == "[4.0, 4.0] [2.0, 2.0]"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r'(opsdk\\": )1', r"\g<1>2", "format 2, and this opsdk reads format 1"),
        ("double__d1_", "double__d2_", "a later opsdk exported it"),
        (r"double__d1_\w{16}", "double__d1_" + "0" * 16, "no op of that name has the same decl"),
        ("double__d1_", "triple__d1_", "'triple', but it is not registered; pass it to"),
    ],
)
def test_a_saved_program_that_this_process_cannot_run_is_refused(saved, old, new, message):
    file = Path(f"{saved}.json")
    file.write_text(re.sub(old, new, file.read_text()))
    with pytest.raises(RuntimeError, match=message):
        register_saved(saved)
    with pytest.raises(RuntimeError, match=message):
        paddle.jit.load(saved)(paddle.ones([1]))


def test_a_saved_program_whose_op_is_wired_otherwise_is_refused(saved):
    file = Path(f"{saved}.json")
    file.write_text(re.sub(r"opsdk1_tile_\w{8}", "opsdk1_tile_00000000", file.read_text()))
    with pytest.raises(RuntimeError, match=r"'tile', but .* have changed since"):
        register_saved(saved)
