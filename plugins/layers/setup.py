"""Prebuilt kernels tie a wheel to this platform, though to no version of Python."""

import sys
import sysconfig
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import setup


def check_current(listing: Path) -> None:
    if not listing.exists():
        sys.exit(f"`opsdk prebuild` did not finish; run it again, or delete {listing.parent}")
    for line in listing.read_text(encoding="utf-8").splitlines():
        digest, _, name = line.partition("  ")
        source = listing.parents[1] / name
        if not source.exists():
            sys.exit(f"{source} is missing; list it in package-data, or run `opsdk prebuild` again")
        if sha256(source.read_bytes()).hexdigest() != digest:
            sys.exit(f"{source} has changed since `opsdk prebuild`; run that again")


options = {}
if "bdist_wheel" in sys.argv:
    for folder in [*Path().glob("*/_prebuilt"), *Path().glob("src/*/_prebuilt")]:
        check_current(folder / "SOURCES")
        options["bdist_wheel"] = {"plat_name": sysconfig.get_platform()}

with TemporaryDirectory() as fresh:  # A folder that is kept would hold earlier builds' libraries.
    setup(options={"build": {"build_base": fresh}, **options})
