"""One network, with a custom RMSNorm and a custom activation, trained in PyTorch, JAX and Paddle.

In each framework its losses match those of the same network built from native ops.
"""

import jax
import numpy as np
import paddle
import torch
from rms_norm import rms_norm
from swiglu import swiglu

STEPS, RATE = 40, 0.1

rng = np.random.default_rng(0)
X = rng.standard_normal((64, 8), np.float32)
Y = np.sin(X[:, :1]) * X[:, 1:2]
SHAPES = (8, 16), (16,), (16, 32), (16, 32), (32, 1)
WEIGHTS = [rng.standard_normal(shape, np.float32) * shape[0] ** -0.5 for shape in SHAPES]


def network(norm, activation):
    """The loss, in operators that all three frameworks spell alike."""

    def loss(weights, x, y):
        embed, scale, gate, up, down = weights
        hidden = norm(x @ embed, 1 + scale)
        return ((activation(hidden @ gate, hidden @ up) @ down - y) ** 2).mean()

    return loss


def native(silu):
    def norm(x, weight):
        return x * ((x * x).mean(-1)[:, None] + 1e-6) ** -0.5 * weight

    return network(norm, lambda gate, up: silu(gate) * up)


def train_in_torch(loss):
    weights = [torch.tensor(each, requires_grad=True) for each in WEIGHTS]
    optimizer = torch.optim.SGD(weights, RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = loss(weights, torch.tensor(X), torch.tensor(Y))
        value.backward()
        optimizer.step()
        yield value.item()


def train_in_jax(loss):
    weights, value_and_grad = WEIGHTS, jax.jit(jax.value_and_grad(loss))
    for _ in range(STEPS):
        value, grads = value_and_grad(weights, X, Y)
        weights = jax.tree.map(lambda weight, grad: weight - RATE * grad, weights, grads)
        yield value.item()


def train_in_paddle(loss):
    weights = [paddle.to_tensor(each, stop_gradient=False) for each in WEIGHTS]
    optimizer = paddle.optimizer.SGD(RATE, weights)
    for _ in range(STEPS):
        optimizer.clear_grad()
        value = loss(weights, paddle.to_tensor(X), paddle.to_tensor(Y))
        value.backward()
        optimizer.step()
        yield value.item()


FRAMEWORKS = {
    "torch": (train_in_torch, torch.nn.functional.silu),
    "jax": (train_in_jax, jax.nn.silu),
    "paddle": (train_in_paddle, paddle.nn.functional.silu),
}


def losses(framework):
    """Each step's loss with the custom ops, and with native ones."""
    train, silu = FRAMEWORKS[framework]
    return [np.array(list(train(loss))) for loss in (network(rms_norm, swiglu), native(silu))]


if __name__ == "__main__":
    for framework in FRAMEWORKS:
        custom, expected = losses(framework)
        gap = np.max(np.abs(custom / expected - 1))
        print(
            f"{framework:6}  loss {custom[0]:.4f} -> {custom[-1]:.4f}, within {gap:.1e} of native"
        )
