"""Clean virtual environments, outside the checkout."""

import os
import shutil
import sys

from support import ROOT, run


def copy_checkout(destination):
    """What a commit of the working tree would hold."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, names.split("\0")):
        if os.path.lexists(ROOT / name):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, destination / name, follow_symlinks=False)
    return destination


class Environment:
    def __init__(self, folder, python=sys.executable):
        self.folder, self.bin = folder, folder / "bin"
        run(python, "-m", "venv", "--without-pip", folder)

    def pip(self, *arguments):
        return run(sys.executable, "-m", "pip", "--python", self.bin / "python", *arguments)

    def run(self, program, *arguments, compiler=True):
        """With no compiler, PATH holds nothing but this environment."""
        settings = {} if compiler else {"PATH": self.bin, "CC": "", "CXX": ""}
        cache = self.folder / "cache"
        return run(
            self.bin / program, *arguments, cwd=self.folder, OPSDK_CACHE_DIR=cache, **settings
        )
