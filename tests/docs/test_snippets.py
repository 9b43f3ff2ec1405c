import pytest

from support import ROOT, run_python

pytestmark = pytest.mark.once

RUNNER = ROOT / "tests/docs/run_page.py"


def has_snippets(page):
    """Pages that install things are run in a clean environment, by the packaging tests."""
    text = page.read_text()
    installs = "\npip install" in text or page.stem == "opencl"
    return ("```python" in text or "```sh" in text) and not installs


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if has_snippets(page)
]


def with_marks(page):
    is_slow = page.stem in ("frameworks", "paddle", "porting")
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("page", list(map(with_marks, PAGES)))
def test_a_pages_snippets_print_what_it_shows(page, tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")  # As at the root of a clone.
    done = run_python(RUNNER, page, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stderr


def test_a_wrong_output_is_noticed(tmp_path):
    (tmp_path / "page.md").write_text(
        '```python\nprint(1)\n```\n\n```text title="Output"\n2\n```\n'
    )
    assert "the page shows" in run_python(RUNNER, "page.md", cwd=tmp_path, check=False).stderr
