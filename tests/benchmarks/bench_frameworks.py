"""What a call on 8 elements costs in each framework, beside that framework's own ways."""

import numpy as np
from harness import Scorecard, race, wanted

import opsdk
from opsdk import Grad

STEPS = 1000


def declare(name, statement, inputs, output):
    builder = opsdk.build_op(name).Inputs(inputs).Outputs([output])
    return builder.SetKernelFn(opsdk.elementwise(statement))


relu_grad = declare("relu_grad", "x_grad = x > 0 ? out_grad : 0;", ["X", Grad("Out")], Grad("X"))
relu = declare("relu", "out = x > 0 ? x : 0;", ["X"], "Out").SetGradOp(relu_grad.Build()).Build()
data = np.linspace(-1, 1, 8, dtype=np.float32)
expected = np.maximum(data, 0).tolist()
card = Scorecard()

if wanted("torch"):
    import torch

    # The peer's kernel is PyTorch's own, so that all it pays for beyond that is its glue.
    @torch.library.custom_op("bench::relu", mutates_args=())
    def custom_op(x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x)

    custom_op.register_autograd(
        lambda ctx, grad: grad * (ctx.saved_tensors[0] > 0),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    x, leaf, neg = torch.tensor(data), torch.tensor(data, requires_grad=True), torch.neg
    assert relu(x).tolist() == relu(leaf).tolist() == expected
    assert torch.equal(*(torch.autograd.grad(op(leaf).sum(), leaf)[0] for op in (relu, custom_op)))
    calls = ["relu(x)", "neg(x)", "relu(leaf)", "custom_op(leaf)"]
    plain, native, tracked, glued = race({it: it for it in calls}, namespace=globals()).values()
    card.cost("PyTorch tensor", plain, "torch.neg", native, at_most=2.5)
    card.cost("PyTorch, requires_grad", tracked, "torch.library.custom_op", glued, at_most=1 / 3)

if wanted("paddle"):
    import paddle

    x, own = paddle.to_tensor(data), paddle.nn.functional.relu
    leaf = paddle.to_tensor(data, stop_gradient=False)
    assert relu(x).tolist() == relu(leaf).tolist() == expected
    calls = ["relu(x)", "own(x)", "relu(leaf)", "own(leaf)"]
    plain, native, tracked, taped = race({it: it for it in calls}, namespace=globals()).values()
    card.cost("Paddle tensor", plain, "paddle's relu", native, at_most=3)
    card.cost("Paddle, with a gradient", tracked, "paddle's relu", taped, at_most=3)

if wanted("jax"):
    import jax

    def callback(x):
        return jax.pure_callback(lambda x: np.maximum(x, 0), jax.typeof(x), x)

    def looped(step):
        loop = jax.jit(lambda x: jax.lax.fori_loop(0, STEPS, lambda _, x: step(x), x))
        x = jax.numpy.asarray(data)
        assert loop(x).tolist() == expected
        return lambda: loop(x).block_until_ready()

    ours, theirs = race({"opsdk": looped(relu), "callback": looped(callback)}).values()
    card.cost("JAX, jitted loop", ours / STEPS, "jax.pure_callback", theirs / STEPS, at_most=1 / 20)

card.print()
