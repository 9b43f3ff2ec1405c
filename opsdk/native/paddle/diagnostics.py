"""Telling, from a compiler's errors, which of Paddle's APIs a source misses."""

import re

_SCOPE = r"(?P<scope>(?:paddle|phi|common|pten)\b[\w:]*)"
_MACRO = r"(?P<name>(?:PD_|PADDLE_|V?LOG\b)\w*)"
_PATTERNS = (
    # gcc
    rf"'(?P<name>\w+)' is not a member of '{_SCOPE}'",
    rf"'(?P<name>\w+)' in namespace '{_SCOPE}' does not name",
    rf"'{_SCOPE}::(?P<name>\w+)' has not been declared",
    rf"[' ]{_SCOPE}'}}? has no member named '(?P<name>\w+)'",
    rf"'{_MACRO}' was not declared",
    r"fatal error: (?P<name>paddle/\S+): No such file",
    # clang
    rf"named '(?P<name>\w+)' in (?:namespace )?'{_SCOPE}'",
    rf"undeclared identifier '{_MACRO}'",
    r"fatal error: '(?P<name>paddle/\S+)' file not found",
    # Either, for a macro at file scope.
    rf"error: (?:expected constructor|a type specifier|C\+\+ requires a type).*\n[ \d|]*{_MACRO}\(",
)


def explained(errors: str) -> str:
    """The compiler's errors, after a line that names what opsdk's header lacks, if anything."""
    plain = re.sub("[\u2018\u2019]", "'", errors)
    missing = {
        "::".join(filter(None, (found.groupdict().get("scope"), found["name"])))
        for pattern in _PATTERNS
        for found in re.finditer(pattern, plain)
    }
    if not missing:
        return errors
    return (
        f"opsdk's paddle/extension.h lacks {', '.join(sorted(missing))}. "
        f"docs/paddle.md lists what it has.\n{errors}"
    )
