"""Keeping the caches of PyTorch's compiler from serving an op that has been edited."""

import re

import torch

import opsdk
from opsdk.call.op import Op
from opsdk.frameworks.naming import digest_of

_TAG = re.compile(r"\+opsdk-[^[]*\[([0-9a-f:]+)\]")


def key_caches_by(op: Op) -> None:
    """Put an op's whole declaration into the keys of the compiler's caches.

    They know an operator only by its name, and they store what its inference and its grad op gave.
    """
    config = torch.compiler.config
    if digest_of(op) not in (tag := config.cache_key_tag):
        ours = _TAG.search(tag)
        digests = [*(ours[1].split(":") if ours else ()), digest_of(op)]
        config.cache_key_tag = (
            f"{_TAG.sub('', tag)}+opsdk-{opsdk.__version__}[{':'.join(sorted(digests))}]"
        )
