"""The names by which what PyTorch stores, in exported programs and in its caches, finds an op."""

import re
from functools import cache

import torch

import opsdk
from opsdk.call import plugins
from opsdk.call.op import Op, grad_chain
from opsdk.frameworks.identity import declaration_digest, schema_digest

# A stored format: the op's name, the kind of digest, its version, the digest, and a twin's number.
BOUND_NAME = re.compile(
    r"(?P<stem>(?P<op>\w+)__(?P<kind>[ds])(?P<version>\d+)_[0-9a-f]{16})(?:_\d+)?"
)
_VERSION = "1"
_TAG = re.compile(r"\+opsdk-[^[]*\[([0-9a-f:]+)\]")

_digest = cache(declaration_digest)  # The variables of an op's functions may change later.


def is_published(op: Op) -> bool:
    return any(op in grad_chain(each, derived=2) for each in plugins.discover().ops.values())


def names_of(op: Op) -> list[str]:
    """Return the names that an op answers to. A new program gets the first.

    A published op outlives the releases of its package, so its schema is all that has to match.
    """
    by_schema = f"{op.name}__s{_VERSION}_{schema_digest(op.schema)}"
    by_declaration = f"{op.name}__d{_VERSION}_{_digest(op)}"
    return [by_schema, by_declaration] if is_published(op) else [by_declaration]


def key_caches_by(op: Op) -> None:
    """Put an op's whole declaration into the keys of the compiler's caches.

    They know an operator only by its name, and they store what its inference and its grad op gave.
    """
    config = torch.compiler.config
    if _digest(op) not in (tag := config.cache_key_tag):
        ours = _TAG.search(tag)
        digests = [*(ours[1].split(":") if ours else ()), _digest(op)]
        config.cache_key_tag = (
            f"{_TAG.sub('', tag)}+opsdk-{opsdk.__version__}[{':'.join(sorted(digests))}]"
        )


def mismatch(wanted: re.Match[str], has_namesakes: bool) -> str:
    """Say why no op answers to a name."""
    if wanted["version"] != _VERSION:
        cause = "a later opsdk exported it; upgrade opsdk"
    elif wanted["kind"] == "s" and has_namesakes:
        cause = (
            "no published op of that name has the same slots and attrs; install the release of "
            "its package that the program was exported with, or export the program again"
        )
    elif wanted["kind"] == "s":
        cause = "no plugin publishes it here; install its package"
    elif has_namesakes:
        cause = (
            "no op of that name has the same declaration, which includes the code of its functions "
            "and the variables that they use; register the op as it was, under the same version "
            "of Python, or export the program again"
        )
    else:
        cause = "it is not registered; pass it to opsdk.frameworks.torch.register before loading"
    return f"the program calls the op {wanted['op']!r}, but {cause}"
