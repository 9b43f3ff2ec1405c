import json

import pytest

from opsdk.cli import main

pytestmark = pytest.mark.once


def test_info_lists_devices_plugins_and_the_compiler(capsys):
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    for text in "npu:1", "simulated XPU", "8 GiB", "opsdk_cpu", "c_compiler":
        assert text in printed


def test_ops_gives_dtypes_by_op_and_device(capsys):
    assert main(["ops", "--json"]) == 0
    support = json.loads(capsys.readouterr().out)
    counts = {
        name: [len(support[name][kind]) for kind in ("cpu", "npu", "xpu")] for name in support
    }
    assert (counts["tile"], counts["sum"], counts["less_than"]) == ([15] * 3, [14] * 3, [13] * 3)
    assert main(["ops", "sum"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split()[:4] == ["sum", "all", "but", "bool"]


def test_a_failure_is_one_line_and_a_status(capsys):
    assert main(["ops", "nonesuch"]) == 1
    assert capsys.readouterr().err.startswith("opsdk ops: no plugin publishes an op 'nonesuch'")


@pytest.mark.parametrize("command", ["info", "ops", "cache"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--json" in capsys.readouterr().out
