"""Non-maximum suppression: an output whose size depends on the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import opsdk
from opsdk.errors import enforce_eq

Shape = tuple[int, ...]

PREAMBLE = """
    typedef struct { double score; int64_t index; } candidate;

    static int best_first(const void *left, const void *right) {
        const candidate *a = left, *b = right;
        if (a->score != b->score) return a->score > b->score ? -1 : 1;
        return a->index < b->index ? -1 : 1;
    }

    static double area(const data_t *box) {
        return ((double)box[2] - box[0]) * ((double)box[3] - box[1]);
    }

    static bool overlap(const data_t *a, const data_t *b, double threshold) {
        double width = fmax(0, (double)fmin(a[2], b[2]) - fmax(a[0], b[0]));
        double height = fmax(0, (double)fmin(a[3], b[3]) - fmax(a[1], b[1]));
        return width * height > threshold * (area(a) + area(b) - width * height);
    }
"""

BODY = """
    candidate *order = OPSDK_SCRATCH(candidate, scores_numel);
    for (int64_t i = 0; i < scores_numel; ++i) {
        OPSDK_CHECK(!isnan(scores[i]), "score %lld is NaN", (long long)i);
        order[i] = (candidate){scores[i], i};
    }
    qsort(order, scores_numel, sizeof *order, best_first);

    int64_t kept = 0;
    for (int64_t i = 0; i < scores_numel; ++i) {
        const data_t *box = boxes + 4 * order[i].index;
        int64_t k = 0;
        while (k < kept && !overlap(box, boxes + 4 * order[k].index, threshold)) ++k;
        if (k == kept) order[kept++] = order[i];
    }

    OPSDK_ALLOC(keep, kept);
    for (int64_t k = 0; k < kept; ++k) keep[k] = order[k].index;
"""


def infer_shape(boxes: Shape, scores: Shape) -> Shape:
    enforce_eq(len(scores), 1, "scores must be 1-d")
    enforce_eq(boxes, (*scores, 4), "boxes must hold x1, y1, x2 and y2 for each score")
    return (-1,)


def reference(boxes: NDArray[Any], scores: NDArray[Any], threshold: float = 0.5) -> NDArray[Any]:
    low, high = np.split(boxes.astype(np.float64), 2, axis=1)
    areas = np.prod(high - low, axis=1)
    keep: list[int] = []
    for i in np.argsort(-scores, kind="stable"):
        sides = np.minimum(high[i], high[keep]) - np.maximum(low[i], low[keep])
        shared = np.prod(sides.clip(0), axis=1)
        if not np.any(shared > threshold * (areas[i] + areas[keep] - shared)):
            keep.append(i)
    return np.array(keep, np.int64)


def examples(rng: "np.random.Generator", dtype: DTypeLike) -> Iterator[Any]:
    for count in 0, 1, 9, 200:
        corners, sizes = rng.uniform(0, 10, (count, 2)), rng.uniform(1, 6, (count, 2))
        boxes = np.hstack([corners, corners + sizes])
        yield (boxes.astype(dtype), rng.random(count).astype(dtype)), {"threshold": 0.3}


nms = (
    opsdk.build_op("nms")
    .Inputs(["Boxes", "Scores"])
    .Outputs(["Keep"])
    .Attrs(["threshold: float = 0.5"])
    .SetKernelFn(opsdk.dispatch_floating_types(opsdk.c_kernel(BODY, preamble=PREAMBLE)))
    .SetInferShapeFn(infer_shape)
    .SetInferDtypeFn(lambda boxes, scores: np.int64)
    .SetReferenceFn(reference)
    .SetExamplesFn(examples)
    .Build()
)

if __name__ == "__main__":
    print(nms([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]], [0.8, 0.9, 0.7]))
