"""Tensors that are not on the CPU: fake CUDA ones, and PyTorch's lazy ones, which have values."""

import numpy as np
import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._lazy import ts_backend
from torch._subclasses import FakeTensorMode
from torch.func import grad, hessian
from torch.fx.experimental.proxy_tensor import make_fx

import opsdk
from frameworks import zoo
from frameworks.torch_model import Calling, layer_inputs, layers, moments, rounded, with_gradients
from opsdk import ops
from opsdk.frameworks.torch import decomposed, register
from support import make_op

pytestmark = pytest.mark.once
close = torch.testing.assert_close
every_layer = pytest.mark.parametrize("name", layer_inputs(1))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def _lazy_backend():
    ts_backend.init()


@pytest.fixture
def assert_acts_as_on_cpu(_lazy_backend):
    def check(function, *inputs):
        with opsdk.profile() as profile:
            actual = function(*(each.to("lazy") for each in inputs))
        assert not profile.totals()
        assert {each.device.type for each in actual} == {"lazy"}
        close([each.cpu() for each in actual], list(function(*inputs)))

    with torch.autograd.set_multithreading_enabled(False):  # It has no thread for a late device.
        yield check


def on_cuda(tensors):
    return [torch.empty(it.shape, dtype=it.dtype, device="cuda") for it in tensors]


def namespaces(graph):
    return {node.target.namespace for node in graph.nodes if hasattr(node.target, "namespace")}


@every_layer
def test_a_layer_has_its_kernels_values_and_gradients(assert_acts_as_on_cpu, name):
    op = getattr(layers, name)
    assert_acts_as_on_cpu(lambda *inputs: with_gradients(op, *inputs), *layer_inputs(4)[name])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, weight: moments(x, weight, k=0.5),
        lambda x, weight: moments(x)[0] * zoo.multiply(weight, np.float32([1, 2, 3])),
        lambda x, weight: zoo.scale_(zoo.multiply(x, 2.0), weight),
        lambda x, weight: rounded(x) * weight,
        lambda x, weight: layers.dropout(x, torch.tensor(7)) * ops.less_than(x, weight),
        lambda x, weight: register(layers.rms_norm)(x, weight, 1e-6),
    ],
    ids=["attr", "absent", "in place", "grad op by hand", "scalar on the cpu", "operator"],
)
def test_every_form_of_call_runs(assert_acts_as_on_cpu, function):
    inputs = torch.randn(3, 3), torch.randn(3)
    assert_acts_as_on_cpu(lambda *inputs: with_gradients(function, *inputs), *inputs)


@pytest.mark.slow
def test_transforms_use_the_grad_op(assert_acts_as_on_cpu):
    def derivatives(x):
        slopes = torch.vmap(grad(lambda x: (rounded(x) * zoo.c_cube(x)).sum()))(x)
        return slopes, hessian(lambda x: layers.softmax(x)[0])(x[0])

    assert_acts_as_on_cpu(derivatives, torch.randn(2, 3))


@every_layer
def test_a_layer_and_its_grad_op_become_pytorchs_operators_on_cuda(name):
    op, inputs = getattr(layers, name), layer_inputs(4)[name]
    inputs = [it.bfloat16() if it.is_floating_point() else it for it in inputs]
    with FakeTensorMode():
        traced = make_fx(lambda *args: op.grad_op(*args, op(*args)))(*on_cuda(inputs))
    made = [node.meta["val"] for node in traced.graph.nodes if node.op == "call_function"]
    assert {each.device.type for each in made if torch.is_tensor(each)} == {"cuda"}
    assert namespaces(traced.graph) == {"aten"}


def compiled(function, graphs):
    def keep(graph, inputs):
        graphs.append(graph.graph)
        return make_boxed_func(graph.forward)

    torch.compiler.reset()
    backend = aot_autograd(fw_compiler=keep)
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=True)


def test_a_compiler_gets_operators_that_it_can_fuse():
    graphs, inputs = [], layer_inputs(4)["layer_norm"]
    with FakeTensorMode(allow_non_fake_inputs=True):
        out = compiled(lambda *args: layers.layer_norm(*args), graphs)(*on_cuda(inputs))
    assert (out.shape, out.device.type) == (inputs[0].shape, "cuda")
    assert list(map(namespaces, graphs)) == [{"aten"}]


@pytest.mark.slow
def test_compiled_gradients_are_the_grad_ops(monkeypatch):
    """PyTorch differentiates no fake CUDA tensor and compiles no lazy one, so the CPU stands in."""

    def function(x, weight):
        return rounded(layers.rms_norm(x, weight)) * x

    graphs = []
    monkeypatch.setattr(decomposed, "needs_accelerator", lambda overload, tensors: True)
    fast = compiled(function, graphs)
    for rows in 4, 7:
        inputs = layer_inputs(rows)["rms_norm"]
        close(with_gradients(fast, *inputs), with_gradients(function, *inputs))
    assert list(map(namespaces, graphs)) == [{"aten"}, {"aten"}]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_an_exported_program_keeps_the_op_until_it_is_lowered(mode):
    inputs = layer_inputs(4)["rms_norm"]
    with FakeTensorMode():
        inputs = tuple(on_cuda(inputs))
    with mode():
        program = torch.export.export(Calling(layers.rms_norm), inputs)
        assert namespaces(program.graph) == {"opsdk"}
        assert namespaces(program.run_decompositions().graph) == {"aten"}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_an_op_that_cannot_be_decomposed_is_refused(mode):
    with FakeTensorMode(), mode():
        x = torch.empty(2, device="cuda")
        with pytest.raises(NotImplementedError, match=r"(?s)checked: cannot run on cuda:0, .*cpu"):
            zoo.checked(x)
        with pytest.raises(ValueError, match=r"multiply: .* on cuda:0 and another is on cpu"):
            zoo.multiply(x, torch.ones(2))


@pytest.mark.usefixtures("_lazy_backend")
def test_a_kernel_that_its_user_gives_the_operator_wins():
    op = make_op(lambda x: x + 1)
    torch.library.register_kernel(register(op).default, "lazy", lambda x: x + 2)
    assert op(torch.zeros(1).to("lazy")).tolist() == [2]
