from pathlib import Path

import pytest

from opsdk.cli import main

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", ["op", "backend"])
def test_the_name_replaces_every_placeholder(kind):
    Path("thing2").mkdir()
    assert main(["new", kind, "thing2"]) == 0
    files = [file for file in Path("thing2").rglob("*") if file.is_file()]
    assert Path("thing2/opsdk_thing2/__init__.py") in files
    assert not any("my_name" in file.read_text() for file in files)


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        *(
            ("op", name, "not a valid name")
            for name in ["", "my-op", "MyOp", "aB", "2x", "x_", "class", "../x", "é"]
        ),
        ("op", "Soft-plus", "soft_plus would do"),
        ("op", "x" * 300, "32 characters"),
        ("op", "sum", "already one op"),
        ("backend", "npu", "already one backend"),
        ("op", "npu", "would replace a package"),
        ("op", "numpy", "would replace a package"),
    ],
)
def test_a_bad_name_is_refused(kind, name, message, capsys):
    assert main(["new", kind, name]) == 1
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("existing", ["thing", "thing/README.md"])
def test_nothing_is_overwritten(existing, capsys):
    Path(existing).parent.mkdir(exist_ok=True)
    Path(existing).write_text("mine")
    assert main(["new", "op", "thing"]) == 1
    assert "not an empty folder" in capsys.readouterr().err
    assert [file.read_text() for file in Path().rglob("*") if file.is_file()] == ["mine"]
