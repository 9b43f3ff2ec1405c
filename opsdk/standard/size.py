"""size(x)."""

import numpy as np

from opsdk.builder import build_op
from opsdk.call.op import Op
from opsdk.dtypes import ALL
from opsdk.standard.declaring import standard_op


class Size(Op):
    """The number of elements of x, as a 0-d int64 on its device. It reads no data."""


size = standard_op(
    build_op("size")
    .Inputs(["X"])
    .Outputs(["Out"])
    .SetInferShapeFn(lambda x: ())
    .SetInferDtypeFn(lambda x: np.int64)
    .SetReferenceFn(lambda x: np.array(x.size, np.int64)),
    ALL,
    Size,
)

OPS = (size,)
