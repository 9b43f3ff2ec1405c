import pytest

from installing import Environment, copy_checkout
from support import ROOT, run

pytestmark = pytest.mark.slow

STANDARD_OPS = """
import sys, opsdk
assert opsdk.__file__.startswith(sys.prefix)
for device in "cpu", "npu", "xpu", "gpu":
    x = opsdk.to_tensor([1, 2], device)
    total = opsdk.ops.sum([opsdk.ops.tile(x, [2])] * 2)
    print(opsdk.ops.less_than(total, 3).numpy().tolist(), opsdk.ops.size(total).item())
"""


def check(environment):
    printed = environment.run("python", "-c", STANDARD_OPS, compiler=False)
    assert printed == "[True, False, True, False] 4\n" * 4
    assert "needs a C compiler" in environment.run("opsdk", "info", compiler=False)
    assert "30 of 30" in environment.run("python", ROOT / "docs/examples/demo.py")


def test_from_an_sdist_by_way_of_its_wheel(environment):
    check(environment)


def test_a_clone_that_hides_the_installed_package_says_so(environment, tmp_path):
    with pytest.raises(AssertionError, match="where its C has not been built") as failure:
        run(environment.bin / "python", "-c", "import opsdk", cwd=copy_checkout(tmp_path))
    assert f"found opsdk's source in {tmp_path / 'opsdk'}," in str(failure.value)


def test_from_a_git_url(tmp_path):
    source = copy_checkout(tmp_path / "source")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ["init"], ["add", "."], [*identity, "commit", "-m", "test"]:
        run("git", *command, cwd=source)
    environment = Environment(tmp_path / "environment")
    environment.pip("install", f"git+{source.as_uri()}")
    check(environment)
