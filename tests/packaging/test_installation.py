import pytest

from installing import Environment, copy_checkout
from support import ROOT, run, run_python

pytestmark = pytest.mark.once

STANDARD_OPS = """
import sys, opsdk
assert opsdk.__file__.startswith(sys.prefix)
for device in "cpu", "npu", "xpu":
    x = opsdk.to_tensor([1, 2], device)
    total = opsdk.ops.sum([opsdk.ops.tile(x, [2])] * 2)
    print(opsdk.ops.less_than(total, 3).numpy().tolist(), opsdk.ops.size(total).item())
"""


def check(environment):
    printed = environment.run("python", "-c", STANDARD_OPS, compiler=False)
    assert printed == "[True, False, True, False] 4\n" * 3
    assert "needs a C compiler" in environment.run("opsdk", "info", compiler=False)
    assert "30 of 30" in environment.run("python", ROOT / "docs/examples/demo.py")


def test_from_an_sdist_by_way_of_its_wheel(environment):
    check(environment)


def test_a_clone_that_hides_the_installed_package_says_so(tmp_path):
    done = run_python("import opsdk", check=False, cwd=copy_checkout(tmp_path))
    assert f"source in {tmp_path / 'opsdk'}, where its C has not been built" in done.stderr


def test_from_a_git_url(tmp_path):
    source = copy_checkout(tmp_path / "source")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ["init"], ["add", "."], [*identity, "commit", "-m", "test"]:
        run("git", *command, cwd=source)
    environment = Environment(tmp_path / "environment")
    environment.pip("install", f"git+{source.as_uri()}")
    check(environment)
