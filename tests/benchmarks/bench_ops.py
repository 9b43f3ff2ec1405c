"""The standard ops on the simulated devices, beside NumPy, PyTorch, Paddle and jax.jit.

Data is already on the device. Output allocation and the final wait are timed.
"""

import functools
import operator
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import torch
from harness import print_table, race, readable, wanted

import opsdk

THREADS = int(os.environ["OPSDK_NUM_THREADS"])
DEVICES = ["npu", "xpu"]
PEERS = ["NumPy", "PyTorch", "Paddle", "jax.jit"]
TARGET = 0.9  # The least speed-up over the fastest peer, in every case.

rng = np.random.default_rng(0)


def add_in_place(*xs):
    """The fastest way to write a sum in NumPy and PyTorch: one allocation."""
    return functools.reduce(operator.iadd, xs[2:], xs[0] + xs[1])


def summing(count, dtype, size):
    xs = [rng.standard_normal(size, np.float32).astype(dtype) for _ in range(count)]
    expected = add_in_place(*(x.astype(np.float32) for x in xs)).astype(dtype)
    peers = add_in_place, add_in_place, lambda *xs: paddle.add_n(list(xs)), add_in_place
    return xs, expected, lambda *xs: opsdk.ops.sum(xs), peers


def tiling(shape, repeats):
    x = rng.standard_normal(shape, np.float32)
    ours, *peers = (
        lambda x, tile=library.tile: tile(x, repeats)
        for library in (opsdk.ops, np, torch, paddle, jnp)
    )
    return [x], np.tile(x, repeats), ours, peers


def comparing(*shapes):
    x, y = (rng.standard_normal(shape, np.float32) for shape in shapes)
    return [x, y], x < y, opsdk.ops.less_than, (np.less, torch.lt, paddle.less_than, jnp.less)


CASES = {
    "sum, 8 x float32 [2**22]": lambda: summing(8, np.float32, 2**22),
    "sum, 8 x float16 [2**22]": lambda: summing(8, np.float16, 2**22),
    "sum, 8 x float32 [2**16]": lambda: summing(8, np.float32, 2**16),
    "sum, 5 x float16 [1500000]": lambda: summing(5, np.float16, 1_500_000),
    "tile (512, 512) by (4, 8)": lambda: tiling((512, 512), (4, 8)),
    "tile (2**18, 3) by (1, 8)": lambda: tiling((2**18, 3), (1, 8)),
    "tile (2**19, 1) by (1, 16)": lambda: tiling((2**19, 1), (1, 16)),
    "tile (8, 8, 8, 8, 4, 4) by six 2s": lambda: tiling((8, 8, 8, 8, 4, 4), (2,) * 6),
    "less_than [2**24], [2**24]": lambda: comparing(2**24, 2**24),
    "less_than (4096, 1), (1, 4096)": lambda: comparing((4096, 1), (1, 4096)),
    "less_than (3000, 1), (1, 5001)": lambda: comparing((3000, 1), (1, 5001)),
    "less_than (2**21, 4), (4,)": lambda: comparing((2**21, 4), 4),
    "less_than (64, 64, 32, 32), (64, 1, 1)": lambda: comparing((64, 64, 32, 32), (64, 1, 1)),
}


def on_device(name, op, arrays):
    device = opsdk.device(name)
    tensors = [opsdk.to_tensor(array, device) for array in arrays]

    def run():
        result = op(*tensors)
        device.synchronize()
        return result

    return run


def contenders(arrays, ours, peers):
    in_numpy, in_torch, in_paddle, in_jax = peers
    jitted, jax_arrays = jax.jit(in_jax), [jnp.asarray(array) for array in arrays]
    return {
        **{name: on_device(name, ours, arrays) for name in DEVICES},
        "NumPy": functools.partial(in_numpy, *arrays),
        "PyTorch": functools.partial(in_torch, *map(torch.tensor, arrays)),
        "Paddle": functools.partial(in_paddle, *map(paddle.to_tensor, arrays)),
        "jax.jit": lambda: jitted(*jax_arrays).block_until_ready(),
    }


def check(runs, expected):
    for name, run in runs.items():
        result = run()
        result = result.numpy() if hasattr(result, "numpy") else np.asarray(result)
        if name in DEVICES or expected.dtype == bool:
            assert np.array_equal(result, expected), name
        else:  # Peers may add in another order, or round float16 at each step.
            assert np.allclose(result, expected, rtol=0.01, atol=0.05), name


def copy_bandwidth():
    """Bytes read and written in a second, by threads that copy 256 MiB into reused memory."""
    sources, targets = (np.split(np.ones(1 << 28, np.uint8), THREADS) for _ in range(2))
    with ThreadPoolExecutor(THREADS) as pool:
        copy = {"copy": lambda: list(pool.map(np.copyto, targets, sources))}
        return 2 * (1 << 28) / race(copy)["copy"]


def main():
    torch.set_num_threads(THREADS)
    bandwidth = copy_bandwidth()
    rows, speedups = [], {name: [] for name in DEVICES}
    for case in filter(wanted, CASES):
        arrays, expected, ours, peers = CASES[case]()
        runs = contenders(arrays, ours, peers)
        check(runs, expected)
        times = race(runs, rounds=7, pause=0.02)
        best = min(times[peer] for peer in PEERS)
        for name in DEVICES:
            speedups[name].append(best / times[name])
        traffic = expected.nbytes + sum(array.nbytes for array in arrays)
        ratios = [f"{speedups[name][-1]:.2f}x" for name in DEVICES]
        share = " / ".join(f"{traffic / times[name] / bandwidth:.0%}" for name in DEVICES)
        rows.append([case, *map(readable, times.values()), *ratios, share])

    gains = [f"{name} vs best" for name in DEVICES]
    print_table(["Case", *DEVICES, *PEERS, *gains, "Of copy bandwidth"], rows)
    print(f"This machine copies {bandwidth / 1e9:.1f} GB/s with {THREADS} threads.")
    for name, ratios in speedups.items():
        verdict = "met" if min(ratios) >= TARGET else "MISSED"
        print(f"{name}: least speed-up {min(ratios):.2f}x ({TARGET}x: {verdict})")


main()
