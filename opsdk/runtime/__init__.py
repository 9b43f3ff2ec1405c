"""Devices, streams, memory and tensors: all that is the same for every backend."""
