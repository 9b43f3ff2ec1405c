"""PyTorch. Importing this imports it."""

from opsdk.frameworks.torch.adapter import register

__all__ = ["register"]
