"""A small Llama-style model in PyTorch, built from the layers of plugins/layers, learns to count.

Install the pack first, with `pip install ./plugins/layers`. None of its layers has a backward pass
that was written by hand.
"""

import torch
from torch import nn

from opsdk_layers.cross_entropy import cross_entropy
from opsdk_layers.dropout import dropout
from opsdk_layers.rms_norm import rms_norm
from opsdk_layers.rope import rope
from opsdk_layers.softmax import softmax
from opsdk_layers.swiglu import swiglu

TOKENS, LENGTH, WIDTH, HEADS, DEPTH = 16, 16, 32, 2, 2
HEAD = WIDTH // HEADS
IGNORED = -100

ANGLES = torch.outer(torch.arange(LENGTH), 10_000 ** -(torch.arange(0, HEAD, 2) / HEAD))
COS, SIN = ANGLES.cos(), ANGLES.sin()
CAUSAL = torch.full((LENGTH, LENGTH), -torch.inf).triu(1)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_scale = nn.Parameter(torch.ones(WIDTH))
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.merge = nn.Linear(WIDTH, WIDTH, bias=False)
        self.feed_scale = nn.Parameter(torch.ones(WIDTH))
        self.gate_up = nn.Linear(WIDTH, 6 * WIDTH, bias=False)
        self.down = nn.Linear(3 * WIDTH, WIDTH, bias=False)

    def attend(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, HEAD)).permute(2, 0, 3, 1, 4)
        scores = rope(q, COS, SIN) @ rope(k, COS, SIN).mT / HEAD**0.5
        return self.merge((softmax(scores + CAUSAL) @ v).transpose(1, 2).flatten(2))

    def feed(self, x):
        hidden = swiglu(*self.gate_up(x).chunk(2, -1))
        seed = torch.randint(2**62, ())  # A new seed gives a new mask.
        return self.down(dropout(hidden, seed, p=0.1 if self.training else 0))

    def forward(self, x):
        x = x + self.attend(rms_norm(x, self.attention_scale))
        return x + self.feed(rms_norm(x, self.feed_scale))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(TOKENS, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.scale = nn.Parameter(torch.ones(WIDTH))
        self.head = nn.Linear(WIDTH, TOKENS, bias=False)

    def forward(self, tokens):
        return self.head(rms_norm(self.blocks(self.embed(tokens)), self.scale))


def batch(size=32):
    """Each sequence counts in a stride of its own, which only attention can find out."""
    start, stride = torch.randint(TOKENS, (size, 1)), torch.randint(1, 6, (size, 1))
    counts = (start + stride * torch.arange(LENGTH + 1)) % TOKENS
    labels = counts[:, 1:].clone()
    labels[:, 0] = IGNORED  # One token does not show the stride.
    return counts[:, :-1], labels


def train(steps):
    """Yield each step's loss."""
    torch.manual_seed(0)
    model = Llama()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(steps):
        tokens, labels = batch()
        loss = cross_entropy(model(tokens), labels).sum() / (labels != IGNORED).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


if __name__ == "__main__":
    for step, loss in enumerate(train(201)):
        if step % 20 == 0:
            print(f"step {step:3}  loss {loss:.3f}")
