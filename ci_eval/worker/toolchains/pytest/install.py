"""The steps of a Python project's set-up. Copied into the project as a script, so it imports nothing of ours."""

from __future__ import annotations

import compileall
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

# With `exec` hidden, pytest rewrites and caches each test module without running it.
_CACHE_TESTS = """
import pytest, _pytest.assertion.rewrite as rewrite
rewrite.exec = lambda *arguments: None
pytest.main(["--collect-only", "-p", "no:cacheprovider", "--continue-on-collection-errors"])
"""


def install(*arguments: str) -> int:
    environ = dict(os.environ)
    if not os.path.exists("PKG-INFO"):  # there is no .git to take a version from
        environ.setdefault("SETUPTOOLS_SCM_PRETEND_VERSION", "999.0.0")
        environ.setdefault("PDM_BUILD_SCM_VERSION", "999.0.0")
    pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]
    status = subprocess.call([*pip, *arguments], env=environ)
    if status and "-e" in arguments:  # not every build backend can install in place
        status = subprocess.call([*pip, *(each for each in arguments if each != "-e")], env=environ)
    return status


def try_install(*arguments: str) -> int:
    install(*arguments)
    return 0


def activate(*command: str) -> int:
    """Run a user's command with this virtual environment first on the path."""
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")
    try:
        return subprocess.call(command, env={**os.environ, "PATH": path, "VIRTUAL_ENV": sys.prefix})
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}; install it first, or use an `image` that has it")


def finish(*roots: str) -> int:
    project = Path.cwd().resolve()
    site = Path(sysconfig.get_path("purelib")).resolve()
    is_ours = site.is_relative_to(project)
    if importlib.util.find_spec("pytest") is None and (not is_ours or install("pytest")):
        sys.exit(f"{sys.executable} has no pytest; install it in `setup_commands`, or correct `runner_command`")
    for root in roots:
        compileall.compile_dir(root, quiet=2, rx=re.compile(r"/\.|/site-packages/|/node_modules/"))
    if is_ours:
        _redirect_imports([project / root for root in roots], site)
        _loosen_scripts(Path(sys.executable).parent)
    with suppress(subprocess.TimeoutExpired):
        subprocess.run([sys.executable, "-c", _CACHE_TESTS], capture_output=True, timeout=300)
    return 0


def _redirect_imports(roots: list[Path], site: Path) -> None:
    """Make the environment use the project's files, by relative paths, as a job may hold them in another folder.

    Installed copies become links, which keeps what the build put beside them, such as compiled extensions.
    """
    uncopied = []
    for root in roots:
        copies = [
            (copy, original)
            for entry in site.iterdir()
            if (root / entry.name).exists()
            for copy in ([entry] if entry.suffix == ".py" else entry.rglob("*.py"))
            if (original := root / copy.relative_to(site)).is_file() and original.read_bytes() == copy.read_bytes()
        ]
        if not any(original.stat().st_size for _, original in copies):
            uncopied.append(os.path.relpath(root, site) + "\n")
            continue
        for copy, original in copies:
            copy.unlink()
            copy.symlink_to(os.path.relpath(original, copy.parent))
            compileall.compile_file(copy, quiet=2, force=True)
    # The name sorts before that of an editable install's file, which holds an absolute path.
    (site / "000-ci-eval.pth").write_text("".join(uncopied))


def _loosen_scripts(folder: Path) -> None:
    """pip writes the interpreter's absolute path into each script."""
    launcher = b"#!/bin/sh\n'''exec' \"$(dirname \"$0\")/python3\" \"$0\" \"$@\"\n' '''\n"
    for script in folder.iterdir():
        if script.is_file() and not script.is_symlink():
            first, _, rest = script.read_bytes().partition(b"\n")
            if first.startswith(b"#!" + os.fsencode(folder / "python")) and b"__future__" not in rest:
                script.write_bytes(launcher + rest)


if __name__ == "__main__":
    steps = {"install": install, "try-install": try_install, "activate": activate, "finish": finish}
    sys.exit(steps[sys.argv[1]](*sys.argv[2:]))
