import json
import os
import shutil
import textwrap

import pytest

from support import run_python

pytestmark = pytest.mark.once

HEAD = """
import opsdk
from opsdk.simulator import SimulatedBackend

def publish(registry, name):
    registry.add_backend(SimulatedBackend(name, count=1))
    builder = opsdk.build_op(f"{name}_op").Inputs(["X"]).Outputs(["Out"])
    registry.add_op(builder.SetKernelFn(lambda x: -x).Build())
"""
HOOK = (
    HEAD + "@opsdk.hookimpl\ndef opsdk_register(registry):\n    publish(registry, __name__)\n    "
)

# Each one's source, and what must be said of it.
BROKEN = {
    "unimportable": ("import not_installed", "No module named 'not_installed'"),
    "exits": ("raise SystemExit('no driver')", "no driver"),
    "halfway": (HOOK + "raise RuntimeError('[bold]ran out')", "RuntimeError: [bold]ran out"),
    "misspelt": (HOOK.replace("opsdk_register", "opsdk_regsiter"), "opsdk_regsiter"),
    "unmarked": (HOOK.replace("@opsdk.hookimpl", ""), "marked with @opsdk.hookimpl"),
    "a_second_npu": (
        HOOK + "registry.add_backend(SimulatedBackend('npu'))",
        "plugin npu already has the backend 'npu'",
    ),
    "a_second_sum": (
        HOOK + "registry.add_op(opsdk.build_op('sum').Inputs(['X']).Outputs(['Y']).Build())",
        "has the op 'sum'",
    ),
    "misfit": (HOOK + "registry.add_kernel('tile', 'misfit', lambda x: x)", "do not match"),
    "impatient": (HOOK + "opsdk.device('cpu')", "while plugins load"),
    "a_class": (HOOK + "registry.add_backend(SimulatedBackend)", "needs an instance"),
}
WORKING = {
    # It comes before the plugin whose op it has a kernel for.
    "early": HOOK + "registry.add_kernel('late_op', 'early', opsdk.elementwise('out = x + 1;'))\n"
    "    registry.add_kernel('absent', 'early', abs)\n"
    "    registry.add_kernel('size', 'early', lambda x: 1)",
    "late": HOOK + "registry.add_kernel('size', 'early', lambda x: 2)",
    "driverless": """
        import opsdk
        class Driverless(opsdk.Backend):
            name = "driverless"
            def devices(self):
                raise OSError("libdriver.so is missing")
        @opsdk.hookimpl
        def opsdk_register(registry):
            registry.add_backend(Driverless())
    """,
}


def install(site, name, source):
    (site / f"{name}.py").write_text(textwrap.dedent(source))
    metadata = site / f"{name}-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        f"[other]\nx = y\n\n[opsdk]\n# a = b\n{name}={name}\n"
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name, source in {**{name: each[0] for name, each in BROKEN.items()}, **WORKING}.items():
        install(folder, name, source)
    return folder


@pytest.fixture(scope="module")
def info(site):
    return json.loads(run_python("-m", "opsdk", "info", "--json", PYTHONPATH=site).stdout)


def failure(site, statement):
    return run_python(f"import opsdk; {statement}", check=False, PYTHONPATH=site).stderr


@pytest.mark.parametrize("name", BROKEN)
def test_info_gives_the_cause_of_each_failure(name, info):
    (plugin,) = (each for each in info["plugins"] if each["name"] == name)
    assert BROKEN[name][1] in plugin["failure"]


def test_a_broken_plugin_leaves_nothing_behind_and_the_rest_working(site, info):
    kinds = {device["name"].split(":")[0] for device in info["devices"]}
    assert kinds >= {"cpu", "npu", "xpu", "early", "late"}
    assert not kinds & set(BROKEN)
    published = json.loads(run_python("-m", "opsdk", "ops", "--json", PYTHONPATH=site).stdout)
    assert [name for name in published if name.endswith("_op")] == ["early_op", "late_op"]
    assert len(published["sum"]["npu"]) == 14


def test_the_tables_show_causes_as_text(site):
    printed = run_python("-m", "opsdk", "info", PYTHONPATH=site).stdout
    for text in "[bold]ran out", "libdriver.so is missing", "kernel for 'absent' is unused":
        assert text in printed


def test_asking_for_what_is_missing_gives_the_cause(site):
    assert "halfway did not load: RuntimeError" in failure(site, "opsdk.device('halfway')")
    assert "halfway did not load: RuntimeError" in failure(site, "opsdk.ops.halfway_op")
    assert "did not start: OSError: libdriver.so" in failure(site, "opsdk.device('driverless')")


def test_kernels_are_linked_whatever_the_order_of_loading(site):
    code = "import opsdk; print(opsdk.ops.late_op(opsdk.to_tensor(1, 'early')).item())"
    assert run_python(code, PYTHONPATH=site).stdout == "2\n"


def test_load_order_settles_no_tie(site):
    message = failure(site, "opsdk.ops.size(opsdk.to_tensor(1, 'early'))").splitlines()[-1]
    assert "from the plugin early, and the Python kernel <lambda> from the plugin late" in message


OWN = ["cpu", "gpu", "npu", "standard", "xpu"]


def working(*names):
    return [(name, "") for name in (*OWN, *names)]


def plugins(*path):
    """The name and the failure of each plugin, in the order of loading."""
    done = run_python("-m", "opsdk", "info", "--json", PYTHONPATH=os.pathsep.join(map(str, path)))
    return [(each["name"], each["failure"] or "") for each in json.loads(done.stdout)["plugins"]]


def test_opsdks_own_plugins_load_first_and_the_rest_by_name(info):
    assert [each["name"] for each in info["plugins"]] == [*OWN, *sorted(BROKEN | WORKING)]


def test_plugins_are_found_in_zips_and_eggs(tmp_path):
    for folder, name in ("files", "zipped"), ("laid-1.0.egg", "laid"):
        (tmp_path / folder).mkdir()
        install(tmp_path / folder, name, HOOK)
    egg = tmp_path / "laid-1.0.egg"
    (egg / "laid-1.0.dist-info").rename(egg / "EGG-INFO")
    (egg / "EGG-INFO/METADATA").rename(egg / "EGG-INFO/PKG-INFO")
    archive = shutil.make_archive(tmp_path / "plugins", "zip", tmp_path / "files")
    assert plugins(archive, egg) == working("laid", "zipped")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("entry_points.txt", b"[opsdk]\nno equals sign\n"),
        ("entry_points.txt", b"[opsdk]\n\xff = damaged\n"),
        ("METADATA", b"Name: damaged\nAuthor: \xff\n"),
        ("METADATA", b"There is no name here."),
    ],
)
def test_a_distribution_that_cannot_be_read_hides_no_other(tmp_path, file, content):
    install(tmp_path, "damaged", HOOK)
    install(tmp_path, "sound", HOOK)
    (tmp_path / "damaged-1.0.dist-info" / file).write_bytes(content)
    assert plugins(tmp_path) == working("sound")


def test_the_first_of_two_distributions_with_one_name_hides_the_second(tmp_path):
    old, new, bare = sites = [tmp_path / name for name in ("old", "new", "bare")]
    for site in sites:
        site.mkdir()
        install(site, "my_pack", HOOK)
    (new / "my_pack-1.0.dist-info/METADATA").write_text("Name: My-Pack\n")
    (new / "my_pack-1.0.dist-info/entry_points.txt").write_text("[opsdk]\nrenamed = my_pack\n")
    (bare / "my_pack-1.0.dist-info/entry_points.txt").unlink()
    assert plugins(old, new) == working("my_pack")
    assert plugins(new, old) == working("renamed")
    assert plugins(bare, old) == working()


def test_importing_opsdk_loads_no_plugin_and_nothing_heavy():
    code = """
        import sys, opsdk
        builder = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"])
        op = builder.SetKernelFn(opsdk.dispatch_floating_and_half_types(abs)).Build()
        print(*sys.modules)
        op([1.0])
        print(*sys.modules)
    """
    imported, called = (set(line.split()) for line in run_python(code).stdout.splitlines())
    assert not imported & {"opsdk_cpu", "opsdk_gpu", "opsdk_npu", "opsdk_xpu", "opsdk.simulator"}
    assert "importlib.metadata" not in imported
    assert "opsdk_cpu" in called
    assert not called & {"ml_dtypes", "rich", "pycparser", "torch", "jax", "paddle", "pytest"}
