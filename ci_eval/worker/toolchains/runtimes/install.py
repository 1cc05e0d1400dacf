"""Installs a runtime that the image lacks. Copied into the project as a script, so it imports nothing of ours.

Its argument names the JSON file beside it that says what is wanted. Only a retry can fail: the tests may well pass
on the image's own version, so it leaves a warning, which comes first in whatever is said of the project.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

FAILURE_FILE = "download-failed.txt"  # beside the script, if another try may go better
RETRY_VARIABLE = "CI_EVAL_RUNTIME_RETRY"
_OWN_FOLDER = Path(__file__).parent
_CONDA_CLIENT = "py-rattler>=0.30,<0.31"
# They are Java programs, and run on the JDK that the project asks for.
_WITHOUT_DEPENDENCIES = ("gradle", "maven")
_SOLVING_SECONDS = 180  # a firewall may drop the requests without a word
_FIRST_GO_THAT_SWITCHES = [1, 21]


def main(name: str) -> None:
    wanted = json.loads((_OWN_FOLDER / f"{name}.json").read_bytes())
    title, asked, found = wanted["title"], wanted["asked"], _version(wanted["probe"])
    if _fits(found, wanted):
        _say(f"{title} {_dotted(found)} is here.")
        return
    obstacle = wanted["obstacle"]
    if not obstacle:
        _say(f"Installing {title} {_dotted(wanted['to_install'][0][0]).removesuffix('.0')}")
        try:
            origin = _install(wanted, Path.home() / ".ci-eval/runtimes" / name)
        except Exception as error:  # the client of conda has no class of errors in common
            _say(str(error))
            obstacle = "it could not be installed"
            if type(error).__name__ != "SolverError":  # that one says that there is no such version
                _record(FAILURE_FILE, f"{title} could not be downloaded.")
                if os.environ.get(RETRY_VARIABLE):
                    os._exit(1)
        else:
            if _fits(found := _version(wanted["probe"]), wanted):
                why = f"it asks for {asked}, which the image lacks" if asked else f"the image has no {title}"
                _record("notes.txt", f"{why}, so {title} {_dotted(found)} was installed from {origin}.")
                return
            obstacle = "another comes first on the PATH"
    if asked:
        has = f"gets {title} {_dotted(found)}" if found else "the image has none"
        _record("warnings.txt", f"it asks for {asked} but {has}, as {obstacle}; {wanted['fix']}.")


def _version(probe: Sequence[str]) -> list[int]:
    try:
        # Outside the project, whose files could have a tool switch to another version.
        done = subprocess.run(probe, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    except OSError:
        return []
    found = re.search(
        r"(?m)^(?:Python |v|go version go|javac (?:1\.(?=\d\.))?|Gradle |\S*Apache Maven )(\d+(\.\d+)*)", done.stdout
    )
    return [int(each) for each in found[1].split(".")] if found else []


def _fits(version: list[int], wanted: dict[str, Any]) -> bool:
    if not version or not wanted["asked"]:
        return bool(version)
    return any(low <= [*version, 0, 0] < high for low, high in wanted["accepted"])


def _dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def _install(wanted: dict[str, Any], folder: Path) -> str:
    """Returns where it came from."""
    package, ranges = wanted["package"], wanted["to_install"]
    if package == "go":
        _from_go_proxy(_dotted(ranges[0][0]), folder)
        return "the Go module proxy"
    specs = [f"{package} >={_dotted(low)},<{_dotted(high)}.0a0" for low, high in ranges]
    if package == "openjdk":
        from_conda_forge(specs, folder.with_name(package))
        folder.unlink(missing_ok=True)
        folder.symlink_to(f"{package}/lib/jvm")
    else:
        from_conda_forge(specs, folder)
    if package == "nodejs":  # native modules are built against these headers, which need no download
        (folder / "etc").mkdir(exist_ok=True)
        (folder / "etc/npmrc").write_text(f"nodedir={folder}\n")
    return "conda-forge"


def _from_go_proxy(version: str, folder: Path) -> None:
    """Go fetches its own releases, and checks them against its database of checksums."""
    go, scratch = "go", Path(os.environ["CI_EVAL_SCRATCH"])
    if _version(["go", "version"]) < _FIRST_GO_THAT_SWITCHES:
        from_conda_forge([f"go-nocgo >={_dotted(_FIRST_GO_THAT_SWITCHES)}"], scratch / "go")
        go = str(scratch / "go/bin/go")
    environ = os.environ | {"GOTOOLCHAIN": f"go{version}", "GOMODCACHE": str(scratch / "go-modules")}
    root = subprocess.check_output([go, "env", "GOROOT"], cwd="/", env=environ, text=True).strip()
    shutil.copytree(root, folder)


def from_conda_forge(specs: Sequence[str], folder: Path, beside: Sequence[str] = ()) -> None:
    """Installs the first of `specs` that can be had, with the packages `beside` it."""
    scratch = Path(os.environ["CI_EVAL_SCRATCH"], "conda")
    if not (scratch / "client").exists():
        subprocess.check_call([sys.executable, "-m", "venv", scratch / "venv"])
        pip = [f"{scratch}/venv/bin/pip", "install", "--quiet", "--only-binary=:all:"]
        subprocess.check_call([*pip, "--target", f"{scratch}/client", _CONDA_CLIENT])
    sys.path.append(str(scratch / "client"))
    asyncio.run(_solve_and_install(specs, folder, scratch / "cache", beside))


async def _solve_and_install(specs: Sequence[str], folder: Path, cache: Path, beside: Sequence[str]) -> None:
    import rattler
    from rattler.exceptions import SolverError

    gateway, machine = rattler.Gateway(cache_dir=cache), rattler.VirtualPackage.detect()
    for spec in specs:
        try:
            solving = rattler.solve(["conda-forge"], [spec, *beside], gateway=gateway, virtual_packages=machine)
            records = await asyncio.wait_for(solving, _SOLVING_SECONDS)
            break
        except SolverError:
            if spec == specs[-1]:
                raise
    if (package := spec.split()[0]) in _WITHOUT_DEPENDENCIES:
        records = [each for each in records if each.name.normalized == package]
    await rattler.install(records, folder, cache_dir=cache, show_progress=False)


def _say(text: str) -> None:
    os.write(1, f"{text}\n".encode(errors="replace"))


def _record(file: str, text: str) -> None:
    _say(text)
    with (_OWN_FOLDER / file).open("a", encoding="utf-8") as kept:
        kept.write(f"{text}\n")


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)  # the threads of conda's client can crash an interpreter that is shutting down
