"""Prebuilt kernels tie a wheel to this platform, though to no version of Python."""

import sys
import sysconfig
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import setup

options = {}
for listing in Path().glob("opsdk_*/_prebuilt/SOURCES") if "bdist_wheel" in sys.argv else ():
    options["bdist_wheel"] = {"plat_name": sysconfig.get_platform()}
    for line in listing.read_text(encoding="utf-8").splitlines():
        digest, _, name = line.partition("  ")
        source = listing.parents[1] / name
        if not source.exists() or sha256(source.read_bytes()).hexdigest() != digest:
            sys.exit(f"{source} has changed since `opsdk prebuild`; run that again")

with TemporaryDirectory() as fresh:  # A folder that is kept would hold earlier builds' libraries.
    setup(options={"build": {"build_base": fresh}, **options})
