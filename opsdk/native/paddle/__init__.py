"""Paddle's C++ custom ops, built unchanged against csrc/include/paddle/."""

from opsdk.native.paddle.module import load
from opsdk.native.paddle.op import strict

__all__ = ["load", "strict"]
