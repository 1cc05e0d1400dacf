"""What every job is given: its folders, its variables, and the worker package."""

from __future__ import annotations

import functools
import json
import marshal
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path
from typing import Any

from ci_eval import worker
from ci_eval.sandbox.base import WORKER_PACKAGE

# The longest that a hosted GitHub job can run.
LIFETIME_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Layout:
    top: str
    temp: tuple[str, ...]  # the first is TMPDIR

    @property
    def root(self) -> str:
        return f"{self.top}/project"

    @property
    def home(self) -> str:
        return f"{self.top}/home"

    @property
    def scratch(self) -> str:
        return f"{self.top}/scratch"

    @property
    def tools(self) -> str:
        return f"{self.top}/tools"

    @property
    def library(self) -> str:
        return f"{self.top}/lib"

    def variables(self) -> dict[str, str]:
        return {
            "HOME": self.home,
            "CARGO_HOME": f"{self.home}/.cargo",
            "TMPDIR": self.temp[0],
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "CI_EVAL_ROOT": self.root,
            "CI_EVAL_SCRATCH": self.scratch,
            "CI_EVAL_TEMP": ":".join(self.temp),
        }

    def init_command(self, python: str, module: str = "core.init", **limits: Any) -> list[str]:
        start = f"import sys; sys.path.append(sys.argv[2]); from {WORKER_PACKAGE}.{module} import main; main()"
        limits |= {"folders": [self.root, self.home, self.scratch, *self.temp], "lifetime": LIFETIME_SECONDS}
        return [python, "-I", "-S", "-c", start, json.dumps(limits), self.library]


@functools.cache
def worker_files(packages: tuple[str, ...] = ()) -> dict[str, bytes]:
    """Those of `core` and of these packages, by their paths below a job's `library`."""
    top = Path(worker.__file__).parent
    folders = [top.joinpath(*name.split(".")) for name in ("core", *packages)]
    paths = {path for folder in folders for path in folder.rglob("*") if "__pycache__" not in path.parts}
    paths |= {parent / "__init__.py" for folder in folders for parent in folder.parents if parent.is_relative_to(top)}
    files = (path for path in sorted(paths) if path.is_file())
    return {f"{WORKER_PACKAGE}/{path.relative_to(top).as_posix()}": path.read_bytes() for path in files}


def with_bytecode(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Each process of each job would otherwise compile them again. Another Python than ours ignores the additions."""
    sources = ((name, data) for name, data in files.items() if name.endswith(".py"))
    return {**files, **{_bytecode_path(name): _bytecode(name, data) for name, data in sources}}


def _bytecode_path(name: str) -> str:
    folder, _, file = name.rpartition("/")
    return f"{folder}/__pycache__/{file.removesuffix('.py')}.{sys.implementation.cache_tag}.pyc"


@functools.cache
def _bytecode(name: str, source: bytes) -> bytes:
    """Checked by its source's hash, as PEP 552 has it, since a job's files get new times."""
    code = compile(source, name, "exec", dont_inherit=True, optimize=0)
    return MAGIC_NUMBER + (0b11).to_bytes(4, "little") + source_hash(source) + marshal.dumps(code)
