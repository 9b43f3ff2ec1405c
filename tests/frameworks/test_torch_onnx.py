"""torch.onnx.export, with ONNX Runtime to run what it makes."""

import io
import runpy

import onnxruntime
import pytest
import torch
from onnxscript import opset18

import opsdk
from frameworks import zoo
from frameworks.torch_model import Calling, layer_inputs, layers, moments
from opsdk.frameworks.torch import register
from support import ROOT, make_op

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:# The axis name")]
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def batched(inputs):
    """The dynamic shapes for `Calling`, of inputs whose batch size is 4."""
    batch = torch.export.Dim("batch")
    return (tuple({0: batch} if len(each) == 4 else None for each in inputs),)


def exported(*args, **options):
    """Return a function that runs the model in ONNX Runtime."""
    model = torch.onnx.export(*args, verbose=False, **options).model_proto
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(*inputs):
        feed = {it.name: x.numpy() for it, x in zip(session.get_inputs(), inputs, strict=True)}
        return list(map(torch.from_numpy, session.run(None, feed)))

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", layer_inputs(1))
def test_a_layer_runs_at_other_batch_sizes(name):
    op, example = getattr(layers, name), layer_inputs(4)[name]
    run = exported(Calling(op), example, dynamic_shapes=batched(example))
    for rows in 1, 7:
        inputs = layer_inputs(rows)[name]
        close(run(*inputs), [op(*inputs)])


@pytest.mark.slow
def test_a_constant_that_is_nearly_0_or_1_is_kept():
    op = make_op(opsdk.elementwise("out = x * 1.000001f + 1e-12f;"))
    x = torch.tensor([0.0, 1.0])
    close(exported(Calling(op), (x,))(x), [op(x)], rtol=0, atol=0)


@pytest.mark.slow
def test_the_llama_example_has_eager_modes_logits(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "plugins/layers")
    llama = runpy.run_path(str(ROOT / "docs/examples/llama.py"))
    model, (example, _), (tokens, _) = llama["Llama"]().eval(), *map(llama["batch"], (2, 5))
    run = exported(model, (example,), dynamic_shapes=[{0: "batch"}])
    close(run(tokens), [model(tokens)])


def test_a_program_that_was_exported_and_stored_before_becomes_onnx():
    def function(x):
        total, out, count = moments(zoo.scale_(x + 1, 2.0), k=0.5)
        return [total, out, count]

    example, x = (torch.ones(4, 3),), torch.randn(6, 3)
    program = torch.export.export(Calling(function), example, dynamic_shapes=batched(example))
    torch.export.save(program, saved := io.BytesIO())
    with torch.inference_mode():
        close(exported(torch.export.load(saved))(x), function(x))


def test_an_op_that_cannot_be_decomposed_needs_a_translation():
    model, x = Calling(zoo.checked), torch.ones(3)
    with pytest.raises(torch.onnx.OnnxExporterError, match="checked: cannot be exported to ONNX"):
        exported(model, (x,))
    table = {register(zoo.checked).default: lambda x: opset18.Neg(x)}
    close(exported(model, (x,), custom_translation_table=table)(x), [-x])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_older_exporter_is_refused_unless_it_has_a_translation():
    model, x = Calling(zoo.times(2)), torch.ones(3)
    with pytest.raises(NotImplementedError, match=r"times: .* leave out dynamo=False"):
        torch.onnx.export(model, (x,), io.BytesIO(), dynamo=False)
    name = register(model.function).default.name()
    torch.onnx.register_custom_op_symbolic(name, lambda graph, x: graph.op("Add", x, x), 9)
    torch.onnx.export(model, (x,), saved := io.BytesIO(), dynamo=False, input_names=["x"])
    session = onnxruntime.InferenceSession(saved.getvalue())
    assert session.run(None, {"x": x.numpy()})[0].tolist() == [2, 2, 2]
