"""A script that ends an agent's set-up. It copies this Python, with the libraries that it loads, into the folder given.

The agent then runs in any task's image, whichever Python and C library that has.
"""

from __future__ import annotations

import compileall
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_START = """#!/bin/sh
here=$(dirname "$0")
exec "$here/libraries/{loader}" --library-path "$here/libraries" "$here/bin/python3" -E -s "$@"
"""
_SITE = """import os, site, sys
top = os.path.dirname(os.path.dirname(sys.executable))
sys.executable = top + "/python3"
site.addsitedir(top + "/packages")
site.addsitedir(top + "/lib/python%d.%d/site-packages" % sys.version_info[:2])
"""
_NOT_NEEDED = ("site-packages", "dist-packages", "test", "config-*", "idlelib", "sitecustomize.*")


def pack(top: Path) -> None:
    library = top / f"{sys.platlibdir}/python{sys.version_info.major}.{sys.version_info.minor}"
    ignore = shutil.ignore_patterns(*_NOT_NEEDED)
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=ignore, dirs_exist_ok=True)
    (library / "sitecustomize.py").write_text(_SITE)
    compileall.compile_dir(library, quiet=2)  # a job cannot write bytecode here
    for name in ("bin", "libraries"):
        (top / name).mkdir(exist_ok=True)
    shutil.copy(sys.executable, top / "bin/python3")
    binaries = [os.path.realpath(sys.executable), *map(str, top.rglob("*.so"))]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    needed = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing) if not path.startswith(f"{top}/")}
    for path in needed:
        shutil.copy(path, top / "libraries")
    loader = next(path.name for path in needed if path.name.startswith("ld-"))
    (top / "python3").write_text(_START.format(loader=loader))
    (top / "python3").chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]).resolve())
