"""PyTorch. Importing this imports it."""

from opsdk.runtime.versions import supported

with supported("torch"):
    from opsdk.frameworks.torch.adapter import register

__all__ = ["register"]
