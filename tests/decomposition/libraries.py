"""Running an op's decomposition on NumPy's arrays, by way of each library and device."""

import array_api_strict
import jax
import ml_dtypes
import numpy as np
import onnxruntime
import torch

import opsdk


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def narrowed(array):
    dtype = array.dtype
    return array.astype(f"{dtype.kind}4") if dtype.itemsize == 8 else array


def to_torch(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array)


def from_torch(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.numpy()


def by_numpy(function, *arrays):
    return listed(function(*arrays))


def by_torch(function, *arrays):
    return list(map(from_torch, listed(function(*map(to_torch, arrays)))))


def by_jax(function, *arrays):
    with jax.enable_x64():
        return list(map(np.asarray, listed(jax.jit(function)(*arrays))))


def by_jax32(function, *arrays):
    return list(map(np.asarray, listed(jax.jit(function)(*map(narrowed, arrays)))))


def _by_strict(name, function, arrays):
    device = array_api_strict.Device(name)
    outputs = listed(function(*(array_api_strict.asarray(it, device=device) for it in arrays)))
    assert {each.device for each in outputs} == {device}
    return [np.asarray(each.to_device(array_api_strict.Device())) for each in outputs]


def by_strict(function, *arrays):
    return _by_strict("device1", function, arrays)


def by_strict32(function, *arrays):
    return _by_strict("no_x64", function, map(narrowed, arrays))


def to_onnx(function, arrays, dynamic=None):
    """Return a function that runs the exported model in ONNX Runtime."""

    class Module(torch.nn.Module):
        def forward(self, *tensors):
            return function(*tensors)

    shapes = dynamic and (tuple(dynamic),)
    tensors = tuple(map(to_torch, arrays))
    program = torch.onnx.export(Module().eval(), tensors, dynamic_shapes=shapes, verbose=False)
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    return lambda *given: session.run(None, dict(zip(names, given, strict=True)))


def by_onnx(function, *arrays):
    return to_onnx(function, arrays)(*arrays)


def assert_same(by, op, *arrays, rtol=0.0, atol=0.0, **attrs):
    """Hold the decomposition to the kernel. A device without 64 bits gives narrower outputs."""
    function = opsdk.decompose(op)
    actual = by(lambda *given: function(*given, **attrs), *arrays)
    expected = listed(op(*arrays, **attrs))
    for slot, found, wanted in zip(op.schema.outputs, actual, expected, strict=True):
        wanted = narrowed(wanted) if by in (by_jax32, by_strict32) else wanted
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), slot
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(found, wanted, err_msg=slot.name)
        else:
            pair = found.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(*pair, rtol, atol, err_msg=slot.name)
