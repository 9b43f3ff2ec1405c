"""Plugins: the only way in for backends, published ops, their kernels, and adapters."""
