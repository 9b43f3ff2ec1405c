"""An author's C within a Python file, and compiler messages that point into that file."""

import linecache
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from opsdk.errors import InvalidTypeError
from opsdk.runtime.call_site import CallSite

# A word of code. Comments and quoted text match as well, so that the words within them do not.
_WORD = re.compile(r"""//[^\n]*|/\*.*?\*/|(?P<q>["'])(?:\\.|.)*?(?P=q)|\w+""", re.DOTALL)
_MARKED = re.compile(r'#line 1 "<(body|preamble)>"\n(.*?)\n\n#line 1 "<after the \1>"', re.DOTALL)


@dataclass(frozen=True)
class Snippet:
    role: str
    text: str
    site: CallSite
    """Where it was handed to opsdk. The text is usually nearby."""

    @classmethod
    def here(cls, role: str, text: object) -> "Snippet":
        if not isinstance(text, str):
            raise InvalidTypeError(f"the {role} must be a string of C, received {text!r:.60}")
        caller = sys._getframe(2)  # Not call_site(), which would pass over a pack named opsdk_*.
        site = CallSite(caller.f_code.co_filename, caller.f_lineno)
        return cls(role, text.removeprefix("\ufeff").replace("\r\n", "\n"), site)

    def code(self) -> str:
        """The text, marked by role and not by place, so that moving it does not rebuild it."""
        # The blank line ends a last line that asks to be continued.
        return f'#line 1 "<{self.role}>"\n{self.text}\n\n#line 1 "<after the {self.role}>"'

    def mentions(self, *names: str) -> bool:
        return any(found[0] in names for found in _WORD.finditer(self.text))

    def subscripts(self) -> set[str]:
        """The names with which a subscript begins, such as `label` in `x[label + 1]`."""
        words = _WORD.finditer(self.text)
        return {it[0] for it in words if self.text[: it.start()].rstrip().endswith("[")}

    def only_assigns(self, name: str) -> bool:
        """Whether it uses a variable, but only ever as in `name = ...`."""
        uses = [found for found in _WORD.finditer(self.text) if found[0] == name]
        return bool(uses) and all(
            re.match(r"\s*=[^=]", self.text[use.end() :])
            and not self.text[: use.start()].rstrip().endswith("*")
            for use in uses
        )

    def locate(self, number: int) -> tuple[str, str]:
        """The place and the text of one of its lines."""
        own = self.text.split("\n")
        index = max(0, min(number, len(own)) - 1)
        if line := self.line_in_file(index):
            return f"{self.site.filename}:{line}", own[index].strip()
        return f"{self.site}: line {number} of the {self.role}", own[index].strip()

    def line_in_file(self, index: int) -> int | None:
        """The number in the author's file of its line `index`, if that is written there."""
        own = [line.strip() for line in self.text.split("\n")]
        lines = linecache.getlines(self.site.filename)

        def likeness(candidate: int) -> tuple[int, int]:
            start = candidate - index
            pairs = zip(own[max(0, -start) :], lines[max(0, start) :], strict=False)
            return sum(text in line for text, line in pairs), -abs(start + 1 - self.site.line)

        candidates = [n for n, line in enumerate(lines) if own[index] and own[index] in line]
        return max(candidates, key=likeness) + 1 if candidates else None


def without_marks(source: str) -> str:
    """Generated C as a person would read it."""
    return _MARKED.sub(lambda found: found[2].strip("\n").rstrip(), source)


def marked_text(source: str) -> dict[str, str]:
    """Return each snippet as it stands in generated C, by the compiler's name for it."""
    return {f"<{found[1]}>": found[2] for found in _MARKED.finditer(source)}


def with_real_lines(source: str, snippets: Sequence[Snippet]) -> str:
    """Generated C in which each line of a snippet is marked with its place in the author's file."""
    by_role = {snippet.role: snippet for snippet in snippets}

    def marked(found: re.Match[str]) -> str:
        snippet, lines = by_role[found[1]], [""]
        path = "".join(f"\\{byte:03o}" for byte in os.fsencode(snippet.site.filename))
        for index, line in enumerate(found[2].split("\n")):
            if line.strip() and not lines[-1].rstrip().endswith("\\"):
                lines.append(f'#line {snippet.line_in_file(index) or snippet.site.line} "{path}"')
            lines.append(line)
        return "\n".join([*lines, "", f'#line 1 "<after the {snippet.role}>"'])

    return _MARKED.sub(marked, source)


def relocate(message: str, snippets: Sequence[Snippet]) -> str:
    """Rewrite a compiler's message in terms of the author's own file."""
    by_role = {snippet.role: snippet for snippet in snippets}

    def rewritten(found: re.Match[str]) -> str:
        after, role, number, rest = found.groups()
        snippet = by_role[role]
        last = snippet.text.rstrip().count("\n") + 1
        place, text = snippet.locate(last if after else int(number))
        return f"{place}: {rest}\n    {text}"

    roles = "|".join(by_role)
    message = re.sub(r"^<[^>\n]*>: (In function|At top level).*\n", "", message, flags=re.M)
    pattern = rf"^<(after the )?({roles})>:(\d+):(?:\d+:)? (.*)$"
    return re.sub(pattern, rewritten, message, flags=re.M)
