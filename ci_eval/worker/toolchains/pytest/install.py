"""The steps of a Python project's set-up. Copied into the project as a script, so it imports nothing of ours."""

from __future__ import annotations

import compileall
import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

_LOCKED = Path(".ci-eval/locked.txt")
_UNBUILT = _LOCKED.with_name("unbuilt.txt")
_UV_SETTINGS = {
    "PIP_INDEX_URL": "UV_INDEX_URL",
    "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST": "UV_INSECURE_HOST",
    "PIP_PROXY": "ALL_PROXY",
}
# With `exec` hidden, pytest rewrites and caches each test module without running it.
# It leaves no report of its own among the files that the tests see.
_CACHE_TESTS = """
import pytest, _pytest.assertion.rewrite as rewrite
rewrite.exec = lambda *arguments: None
class NoReports:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config):
        early_config.known_args_namespace.cov_source = []
        yield
    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config):
        config.option.xmlpath = None
pytest.main(["--collect-only", "-p", "no:cacheprovider", "--continue-on-collection-errors"], [NoReports()])
"""


def install(*requirements: str) -> int:
    """At the versions of the project's lock file, if it has one and they can be had."""
    if _LOCKED.exists():
        if not _install_anyhow(*requirements, f"-c{_LOCKED}"):
            return 0
        _LOCKED.unlink()
        _note("the versions in its lock file cannot be installed, so the newest that it allows were taken.")
    status = _install_anyhow(*requirements)
    if status and _UNBUILT.exists() and not _install_anyhow(*_UNBUILT.read_text().splitlines()):
        _note("it cannot be built, so only its dependencies were installed, and its source was put on the path.")
        return 0
    return status


def install_early(*arguments: str) -> int:
    """The required, then after `--` the optional. What fails here is left to the steps that have the code."""
    split, locked = arguments.index("--"), [f"-c{_LOCKED}"] if _LOCKED.exists() else []
    run = _uv if _has_uv() else _pip
    if not run(*arguments[:split], *locked) and arguments[split + 1 :]:
        run(*arguments[split + 1 :], *locked)
    return 0


def try_install(*requirements: str) -> int:
    locked = [f"-c{_LOCKED}"] if _LOCKED.exists() else []
    run = _uv if _has_uv() else _pip
    if not run(*requirements, *locked):
        return 0
    # One by one, and at any version if the one named cannot be had for this Python.
    singles = dict.fromkeys(line for each in requirements for line in _lines(each))
    lost = [
        each
        for each in singles
        if run(each, *locked) and run(re.split(r"\s*[<>=~!]=?\s*\d", each.partition(";")[0])[0])
    ]
    if lost:
        _note(f"set-up went on without {', '.join(lost)[:300]}, which cannot be installed.")
    return 0


def _lines(requirement: str) -> list[str]:
    if not requirement.startswith("-r"):
        return [requirement]
    lines = Path(requirement[2:]).read_text(errors="replace").splitlines()
    return [re.split(r"\s+(#|\\|--)", line)[0].strip() for line in lines if line[:1].isalnum()]


def add(*requirements: str) -> int:
    """The user's own choice of a version beats the lock file."""
    return _install_anyhow(*requirements)


def _install_anyhow(*arguments: str) -> int:
    # uv is stricter than pip about old packages.
    status = 0 if _has_uv() and not _uv(*arguments) else _pip(*arguments)
    if status and any(each.startswith("-e") for each in arguments):  # not every build backend can install in place
        status = _pip(*(each.removeprefix("-e") for each in arguments))
    return status


def _pip(*arguments: str) -> int:
    command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input", *arguments]
    return subprocess.call(command, env=_with_version())


@functools.cache
def _has_uv() -> bool:
    """It does not see the packages that an environment inherits from its image, and would install them again."""
    config = Path(sys.prefix, "pyvenv.cfg")
    if "CI_EVAL_SCRATCH" not in os.environ or not config.exists() or "site-packages = true" in config.read_text():
        return False
    return os.path.exists(_uv_folder()) or not _pip("--quiet", "--only-binary=uv", "--target", _uv_folder(), "uv")


def _uv_folder() -> str:
    return f"{os.environ['CI_EVAL_SCRATCH']}/uv"


def _uv(*arguments: str) -> int:
    environ = _with_version()
    for theirs, ours in _UV_SETTINGS.items():
        if theirs in environ:
            environ.setdefault(ours, environ[theirs])
    flags = [f"--find-links={link}" for link in environ.get("PIP_FIND_LINKS", "").split()]
    flags += ["--no-index"] if environ.get("PIP_NO_INDEX", "0").lower() in ("1", "true", "yes", "on") else []
    # Jobs write no bytecode, so without it each would compile all that it imports.
    command = [f"{_uv_folder()}/bin/uv", "pip", "install", "--compile-bytecode", "--python", sys.executable]
    return subprocess.call([*command, *flags, *arguments], env=environ)


def _with_version() -> dict[str, str]:
    """There is no .git to take a version from."""
    environ = dict(os.environ)
    if not os.path.exists("PKG-INFO"):
        for name in ("SETUPTOOLS_SCM_PRETEND", "PDM_BUILD_SCM", "PBR"):
            environ.setdefault(f"{name}_VERSION", "999.0.0")
        for name in ("POETRY", "UV"):
            environ.setdefault(f"{name}_DYNAMIC_VERSIONING_BYPASS", "999.0.0")
    return environ


def _note(text: str) -> None:
    with _LOCKED.with_name("notes.txt").open("a") as file:
        file.write(f"{text}\n")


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
        for plugin in _LOCKED.parent.glob("site/*.py"):
            compileall.compile_file(shutil.copy(plugin, site), quiet=2)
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
    steps = {"install": install, "try-install": try_install, "add": add, "activate": activate, "finish": finish}
    steps["install-early"] = install_early
    sys.exit(steps[sys.argv[1]](*sys.argv[2:]))
