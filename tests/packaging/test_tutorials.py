import pytest

from support import ROOT

pytestmark = pytest.mark.slow

PAGES = [
    page for page in sorted(ROOT.glob("docs/tutorials/*.md")) if "\npip install" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_tutorial_works_in_a_clean_environment(page, environment):
    environment.pip("install", "pip")
    environment.run("python", ROOT / "tests/docs/run_page.py", page)
