import re

import numpy as np
import pytest

import opsdk
from gpu.classics import CLASSICS
from opsdk.errors import SanitizerError
from opsdk.testing import check_op
from support import ROOT, run_python

pytestmark = pytest.mark.once

SAFEGUARD = re.compile(r"__syncthreads\(\)|__syncwarp\(\)|atomicAdd\((.*), (.*)\)")


def on_gpu(op, inputs):
    return op(*(opsdk.to_tensor(each, "gpu") for each in inputs)).numpy()


def mutants():
    """Each kernel, with each of its barriers and atomics in turn."""
    for classic in CLASSICS:
        for number, match in enumerate(SAFEGUARD.finditer(classic.source.read_text())):
            marks = [pytest.mark.slow] * (classic.name != "matmul")
            yield pytest.param(classic, match, id=f"{classic.name}-{number}", marks=marks)


@pytest.mark.parametrize("classic", CLASSICS, ids=lambda it: it.name)
def test_a_right_kernel_agrees_with_numpy_and_has_no_fault(classic, compiler):
    op, inputs = classic.op(), classic.inputs()
    np.testing.assert_allclose(on_gpu(op, inputs), classic.reference(*inputs), rtol=1e-5)
    with opsdk.sanitize():
        np.testing.assert_allclose(on_gpu(op, inputs), classic.reference(*inputs), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("classic", CLASSICS, ids=lambda it: it.name)
def test_a_right_kernel_passes_the_checker(classic):
    assert check_op(classic.op()).ok


@pytest.mark.parametrize(("classic", "safeguard"), list(mutants()))
def test_a_missing_barrier_or_atomic_is_a_race_on_every_run(classic, safeguard, tmp_path):
    plain = "*({}) += {}".format(*safeguard.groups()) if safeguard[1] else ""
    text = safeguard.string
    source = tmp_path / classic.source.name
    source.write_text(text[: safeguard.start()] + plain + text[safeguard.end() :])
    op, inputs, reports = classic.op(source), classic.inputs(), set()
    for values in inputs, inputs, [np.ones_like(each) for each in inputs]:
        with opsdk.sanitize(), pytest.raises(SanitizerError) as raised:
            on_gpu(op, values)
        assert raised.value.kind == "race"
        assert raised.value.reason.count(f"{source}:") >= 2
        reports.add(raised.value.reason)
    assert len(reports) <= 2


def test_many_blocks_on_many_threads_give_the_same_counts():
    histogram = CLASSICS[4]
    (x,) = histogram.inputs([(1 << 20,)])
    assert on_gpu(histogram.op(), [x]).tolist() == histogram.reference(x).tolist()


def test_memory_does_not_grow_with_the_number_of_threads():
    code = f"""
        import resource, sys
        sys.path.insert(0, {str(ROOT / "tests")!r})
        import numpy as np, opsdk
        from gpu.classics import CLASSICS

        op, x = CLASSICS[0].op(), opsdk.to_tensor(np.ones(1 << 20, "f"), "gpu")
        for count in 1 << 14, 1 << 20:
            print(op(x[:count]).item(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    """
    printed = run_python(code, OPSDK_NUM_THREADS=2).stdout.split()
    few, before, million, after = map(float, printed)
    assert (few, million) == (1 << 14, 1 << 20)
    assert after - before < 8  # MiB
