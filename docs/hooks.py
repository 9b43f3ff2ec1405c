"""Fills in the parts of the site that are generated. A page asks for one with `<!-- NAME -->`."""

import contextlib
import html
import io
import os
import re
from typing import Any

from opsdk import cli


def _printed(*arguments: str) -> str:
    os.environ["COLUMNS"] = "88"
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        cli.main(arguments)
    return output.getvalue()


def support_matrix(page: str) -> str:
    headings, _, *rows = (
        re.split(r"\s{2,}", line.strip()) for line in _printed("ops").splitlines()
    )
    rows = [[f"`{name}`", *cells] for name, *cells in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def usage(page: str) -> str:
    sections = (
        f"### opsdk {name}\n\n```text\n{_printed(name, '--help')}```" for name in cli.COMMANDS
    )
    return "\n\n".join(sections)


def chart(page: str) -> str:
    """Bars for the page's table of standard ops, so that each figure is written once."""
    rows = re.findall(r"^\| `((?:sum|tile|less_than).*?)` \|.*?\| ([\d.]+)x \|", page, re.MULTILINE)
    longest = max(float(ratio) for _, ratio in rows)
    bars = "".join(
        f"<span>{html.escape(case)}</span>"
        f'<div><i style="width: {float(ratio) / longest:.1%}">{ratio}x</i></div>'
        for case, ratio in rows
    )
    return f'<div class="chart" style="--one: {1 / longest:.1%}">{bars}</div>'


def on_page_markdown(markdown: str, **_: Any) -> str:
    for part in support_matrix, usage, chart:
        if (marker := f"<!-- {part.__name__} -->") in markdown:
            markdown = markdown.replace(marker, part(markdown))
    return re.sub(r"(?<=\d) (?=[mµn]?s \|)", "&nbsp;", markdown)  # A cell's time keeps its unit.
