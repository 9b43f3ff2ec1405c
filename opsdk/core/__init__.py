"""Declaring an op, and the one way through a call."""
