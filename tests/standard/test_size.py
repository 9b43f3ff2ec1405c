import tracemalloc

import numpy as np
import pytest

import opsdk
import strategies
from opsdk import ops, to_tensor
from support import assert_same_bits, values


@pytest.mark.parametrize(("shape", "expected"), [((), 1), ((3, 0), 0), ((2, 3, 4), 24)])
def test_the_size_is_a_0d_int64_on_the_device(shape, expected, device):
    for dtype in opsdk.dtypes.ALL:
        result = ops.size(to_tensor(np.zeros(shape, dtype), device))
        assert result.device is device
        assert_same_bits(result, np.array(expected, np.int64))


def test_a_huge_broadcast_view_is_never_read():
    assert ops.size(np.broadcast_to(np.float64(0), (65536, 65537))) == 4295032832


@pytest.mark.parametrize("layout", strategies.LAYOUTS)
def test_no_layout_is_copied(layout):
    x = strategies.LAYOUTS[layout](np.zeros((512, 512)))
    ops.size(x[:1])
    tracemalloc.start()
    assert ops.size(x) == 512 * 512
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


@pytest.mark.slow
def test_ops_reach_past_2_to_the_31_elements(simulated):
    period = np.arange(251, dtype=np.uint8)
    count = 2**31 // 251 + 2
    x = ops.tile(to_tensor(period, simulated), [count])
    assert values(ops.size(x)) == 251 * count > 2**31
    assert_same_bits(ops.sum([x, x], out=x)[-251:], period * 2)
    assert_same_bits(ops.less_than(x, 100)[-251:], period * 2 < 100)
    assert_same_bits(ops.tile_grad(x[:251], x, [count]), period * np.uint8(2 * count % 256))
    del x
    simulated.empty_cache()
