import re
from pathlib import Path

import numpy as np
import pytest

import opsdk
from opsdk.debug.evidence import gathering
from opsdk.errors import SanitizerError
from opsdk.testing import CheckError, check_op
from support import make_op

pytestmark = pytest.mark.once

FAULTS = Path(__file__).with_name("sources") / "faults.cu"
X = np.arange(64, dtype=np.float32)

# Each with its kind, and a part of its report.
ALWAYS_FOUND = {
    "different_barriers": ("barrier", r"thread \(0, 0, 0\).*thread \(16, 0, 0\)"),
    "warp_and_block_wait_for_each_other": ("barrier", "can never complete"),
    "shuffles_with_a_lane_that_left": ("barrier", r"thread \(4, 0, 0\).* lane 20"),
    "mask_leaves_the_caller_out": ("barrier", "0x0000ffff"),
    "too_many_threads": ("launch", "at most 1024 threads"),
    "beyond_launch_bounds": ("launch", "__launch_bounds__"),
    "too_tall_a_grid": ("launch", "at most 65535"),
    "too_much_shared_memory": ("launch", "cudaFuncSetAttribute"),
    "divides_by_zero": ("crash", "division by zero"),
    "fails_an_assertion": ("crash", r"block \(1, 0, 0\).*blockIdx.x == 0"),
}
FOUND_BY_THE_SANITIZER = {
    "blocks_share_an_output": ("race", "blocks_share_an_output_kernel"),
    "counts_on_lockstep": ("race", "'sums'.*__syncwarp"),
    "reuses_cubs_storage": ("race", "'storage'"),
    "reads_unset_shared_memory": ("uninitialised", "element 60 of the shared array 'staged'"),
    "counts_on_zeroed_memory": ("uninitialised", "the memory allocated at"),
    "overruns_a_shared_array": ("out_of_bounds", "element 63 of the shared array 'first'"),
    "asks_for_elements_not_bytes": ("out_of_bounds", "element 16 of the shared array 'staged'"),
    "has_no_guard": ("out_of_bounds", "element 64 of the output"),
    "loads_a_misaligned_vector": ("misaligned", "16"),
    "host_reads_the_device": ("out_of_bounds", "host"),
    "device_reads_the_host": ("out_of_bounds", "host"),
    "device_reads_the_hosts_stack": ("out_of_bounds", "host"),
    "copies_too_much": ("out_of_bounds", "past its end"),
    "overflows_its_stack": ("crash", "SIGSEGV|stack"),
    "forgets_the_tail": ("unwritten_output", r"\[60\]"),
}
EXPECTED = ALWAYS_FOUND | FOUND_BY_THE_SANITIZER


def assert_reported(run, name):
    kind, pattern = EXPECTED[name]
    with pytest.raises(SanitizerError, match=re.compile(pattern, re.DOTALL)) as raised:
        run(FAULTS.name, name, X)
    assert raised.value.kind == kind
    for number, line in enumerate(FAULTS.read_text().splitlines(), 1):
        if re.search(rf"//.* {name}\b", line):
            assert f"{FAULTS}:{number}" in str(raised.value)
    assert run(FAULTS.name, "all_write_one_value", X).tolist() == (2 * X).tolist()


@pytest.mark.parametrize("name", ALWAYS_FOUND)
def test_a_launch_that_cannot_end_well_is_an_error_and_the_device_goes_on(run, name):
    assert_reported(run, name)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_sanitizer_names_the_fault_and_its_lines(run, compiler, name):
    if (compiler, name) == ("clang++", "loads_a_misaligned_vector"):
        pytest.skip("clang does not check the alignment of a struct that it copies")
    with opsdk.sanitize():
        assert_reported(run, name)


@pytest.mark.slow
def test_a_wait_for_a_later_block_is_an_error_and_no_hang(run):
    with pytest.raises(SanitizerError, match=r"faults.cu:\d+ .* grid-wide synchronisation"):
        run(FAULTS.name, "waits_for_the_grid", X)


@pytest.mark.parametrize(
    ("name", "notes"),
    [
        ("all_write_one_value", ["several threads write one value to the same place"]),
        ("launches_no_blocks", ["a launch of no threads records an error for cudaGetLastError"]),
        ("accepts_its_race", []),
    ],
)
def test_what_is_harmless_is_a_note_and_what_is_accepted_is_nothing(run, name, notes):
    with opsdk.sanitize(), gathering() as evidence:
        assert run(FAULTS.name, name, X).tolist() == (2 * X).tolist()
    assert [text.partition(f", at {FAULTS}:")[0] for _, text in evidence.notes] == notes


def test_a_thread_that_waits_on_a_volatile_lets_the_others_run(run):
    assert run(FAULTS.name, "waits_on_a_volatile", X).tolist() == (2 * X).tolist()


def findings_of(name):
    op = make_op(opsdk.c_source(FAULTS, name))
    try:
        check_op(op, args=[X], reference=lambda x: 2 * x)
    except CheckError as error:
        return [each.kind for each in error.findings]
    return []


@pytest.mark.parametrize(
    "name", ["counts_on_lockstep", "different_barriers", "too_many_threads", "overflows_its_stack"]
)
def test_the_checker_gives_the_fault_and_not_the_mismatch(name, monkeypatch):
    monkeypatch.setattr("opsdk.native.cuda.ask_nvcc", lambda _: ("accepts", ""))
    assert findings_of(name) == [EXPECTED[name][0]]
