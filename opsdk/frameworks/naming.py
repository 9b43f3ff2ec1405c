"""The names by which a program that a framework has stored finds an op."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from opsdk.call import plugins
from opsdk.call.op import Op, grad_chain
from opsdk.errors import NotFoundError
from opsdk.frameworks.identity import declaration_digest, schema_digest

# A stored format: the op's name, the kind of digest, its version, the digest, and a twin's number.
BOUND_NAME = re.compile(
    r"(?P<stem>(?P<op>\w+)__(?P<kind>[ds])(?P<version>\d+)_[0-9a-f]{16})(?:_\d+)?"
)
_VERSION = "1"

digest_of = cache(declaration_digest)  # The variables of an op's functions may change later.


def is_published(op: Op) -> bool:
    return any(op in grad_chain(each, derived=2) for each in plugins.discover().ops.values())


def names_of(op: Op) -> list[str]:
    """Return the names that an op answers to. A new program gets the first.

    A published op outlives the releases of its package, so its schema is all that has to match.
    """
    by_schema = f"{op.name}__s{_VERSION}_{schema_digest(op.schema)}"
    by_declaration = f"{op.name}__d{_VERSION}_{digest_of(op)}"
    return [by_schema, by_declaration] if is_published(op) else [by_declaration]


def find(name: str, registered: Iterable[Op], advice: str) -> Op:
    """Return the op that a stored program means. `advice` says how to register one."""
    wanted = BOUND_NAME.fullmatch(name)
    if wanted is None:
        raise NotFoundError(f"the program calls {name!r}, which is not a name that opsdk stores")
    namesakes = list(_ops_named(wanted["op"], registered))
    for op in namesakes:
        if wanted["stem"] in names_of(op):
            return op
    raise NotFoundError(_mismatch(wanted, bool(namesakes), advice))


def _ops_named(name: str, registered: Iterable[Op]) -> Iterator[Op]:
    """Yield those that are registered or published, or are the grad ops named after them."""
    for op in [*registered, *plugins.discover().ops.values()]:
        for _ in name:  # Grad ops need not end, but each order makes the name longer.
            if op is None or not name.startswith(op.name):
                break
            if op.name == name:
                yield op
                break
            op = op.grad_op


def _mismatch(wanted: re.Match[str], has_namesakes: bool, advice: str) -> str:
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
        cause = f"it is not registered; {advice}"
    return f"the program calls the op {wanted['op']!r}, but {cause}"
