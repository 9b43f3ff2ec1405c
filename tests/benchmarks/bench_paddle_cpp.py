"""One Paddle C++ source, built and called by opsdk and by Paddle."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import paddle
from harness import Scorecard, race, wanted
from paddle.utils import cpp_extension

import opsdk

SOURCE = str(Path(__file__).parents[2] / "docs/examples/paddle_relu.cc")
CASES = "cold build of a Paddle source", "call of a Paddle source on 8 elements"


def timed(load, **options):
    start = time.perf_counter()
    module = load("relu", [SOURCE], **options)
    return module, time.perf_counter() - start


def cold_load():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OPSDK_CACHE_DIR"] = cache
        return timed(opsdk.load)


def main():
    # Ours go on both sides of Paddle's one build, in case the machine's speed drifts.
    builds = [cold_load(), cold_load()]
    with tempfile.TemporaryDirectory() as folder:
        theirs, their_build = timed(cpp_extension.load, build_directory=folder)
    builds += [cold_load(), cold_load()]

    x = np.linspace(-1, 1, 8, dtype=np.float32)
    names = {"ours": builds[0][0].custom_relu, "theirs": theirs.custom_relu}
    names |= {"x": x, "tensor": paddle.to_tensor(x)}
    for result in names["ours"](x), names["theirs"](names["tensor"]).numpy():
        np.testing.assert_array_equal(result, np.maximum(x, 0), strict=True)
    calls = race({"ours": "ours(x)", "theirs": "theirs(tensor)"}, namespace=names)

    card = Scorecard()
    build = statistics.median(seconds for _, seconds in builds)
    card.cost(CASES[0], build, "Paddle", their_build, at_most=1 / 6)
    card.cost(CASES[1], calls["ours"], "Paddle", calls["theirs"], at_most=0.5)
    card.print()


if __name__ == "__main__" and any(map(wanted, CASES)):
    main()
