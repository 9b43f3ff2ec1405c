"""The standard ops: what they take, infer and mean. Their kernels are the backends'."""

from opsdk.standard import compare, size, sum, tile

OPS = (*size.OPS, *sum.OPS, *tile.OPS, *compare.OPS)
