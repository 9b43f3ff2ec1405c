"""The way to the fixtures that 0.1.0 left."""

from pathlib import Path

RELEASED = Path(__file__).with_name("v0_1_0")


def entries(name):
    """The lines of one of its lists, without the comments."""
    lines = (RELEASED / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]
