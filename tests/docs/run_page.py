"""Run a page's snippets in order, in the current folder: `python run_page.py PAGE.md`.

A `python` or `sh` block is run, and a block titled "Output" must match what it printed, with `...`
for any text. A block titled with a file's name is written to that file.
"""

import contextlib
import doctest
import io
import os
import re
import subprocess
import sys
from pathlib import Path

FENCE = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def in_python(code, file, namespace):
    file.write_text(code)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, file, "exec"), namespace)
    return printed.getvalue()


def in_shell(code):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", code], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
    return done.stdout


def run(page):
    printed = ""
    for number, (language, title, text) in enumerate(FENCE.findall(page.read_text())):
        if title == "Output":
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            matches = doctest.OutputChecker().check_output(text, printed, flags)
            assert matches, f"the page shows\n{text}\nbut the snippet printed\n{printed}"
        elif re.fullmatch(r"\w+\.\w+", title):
            Path(title).write_text(text)
        elif language == "python":
            printed = in_python(text, Path(f"snippet_{number}.py").absolute(), NAMESPACE)
        elif language == "sh":
            printed = in_shell(text)


NAMESPACE = {"__name__": "__main__"}

if __name__ == "__main__":
    run(Path(sys.argv[1]))
