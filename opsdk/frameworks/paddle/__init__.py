"""Paddle. Importing this imports it."""

from opsdk.runtime.versions import supported

with supported("paddle"):
    from opsdk.frameworks.paddle.adapter import register_saved

__all__ = ["register_saved"]
