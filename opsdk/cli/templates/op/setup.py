"""Prebuilt kernels tie a wheel to this platform, though to no version of Python."""

import sysconfig
from pathlib import Path

from setuptools import setup

is_prebuilt = any(Path().glob("opsdk_*/**/_prebuilt/*.so"))
setup(options={"bdist_wheel": {"plat_name": sysconfig.get_platform()}} if is_prebuilt else {})
