import pytest

from opsdk import to_tensor
from opsdk._native import lib
from opsdk.simulator.library import instruction_set, instruction_sets

TARGETS = ["ndarray", "xpu", *(f"npu with {name}" for name in instruction_sets())]


@pytest.fixture(params=TARGETS)
def put(request):
    """Places an array: as it is, or on a device with one of this machine's instruction sets."""
    device, _, name = request.param.partition(" with ")
    usual = instruction_set()
    lib.opsdk_select_isa(instruction_sets().index(name or usual))
    yield (lambda array: array) if device == "ndarray" else lambda array: to_tensor(array, device)
    lib.opsdk_select_isa(instruction_sets().index(usual))
