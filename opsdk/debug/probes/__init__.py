"""Builds of a C kernel that report what it does, and the faults that they show."""
