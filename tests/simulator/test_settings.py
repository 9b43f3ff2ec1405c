import pytest

from opsdk.simulator import SimulatedBackend
from opsdk.simulator.library import instruction_sets
from support import run_python

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("text", "size"), [("4096", 4096), ("64MiB", 64 << 20), (" 1.5 g ", 3 << 29)]
)
def test_count_and_memory_can_be_set(text, size, monkeypatch):
    monkeypatch.setenv("OPSDK_MINE_DEVICES", "3")
    monkeypatch.setenv("OPSDK_MINE_MEMORY", text)
    assert [device.memory for device in SimulatedBackend("mine").devices()] == [size] * 3


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("OPSDK_NPU_DEVICES", "-1"),
        ("OPSDK_NPU_MEMORY", "lots"),
        ("OPSDK_NUM_THREADS", "0"),
        ("OPSDK_ISA", "mmx"),
    ],
)
def test_a_wrong_setting_is_named_and_spares_the_host(variable, text):
    code = """
        import opsdk
        print(opsdk.ops.size([1, 2]))
        opsdk.ops.size(opsdk.to_tensor([1], "npu"))
    """
    done = run_python(code, check=False, **{variable: text})
    assert done.stdout == "2\n"
    assert f"{variable} must be" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", instruction_sets())
def test_the_instruction_set_can_be_chosen(name):
    code = """
        import opsdk, opsdk._native
        opsdk.ops.size(opsdk.to_tensor([1], "npu"))
        print(opsdk._native.lib.opsdk_selected_isa())
    """
    assert instruction_sets()[int(run_python(code, OPSDK_ISA=name).stdout)] == name
