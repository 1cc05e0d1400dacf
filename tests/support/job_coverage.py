"""The pytest plugin of `make coverage`, which follows ci_eval where coverage.py alone cannot.

Workers are killed, run on a Python without coverage.py, and have tracers of their own. So jobs of the `process` sandbox
get a copy of them that leaves marks in a shared file, and the marks are saved as one more data file for
`coverage combine`. Jobs in Docker, and those that another process starts, get the plain copy and count for nothing.
"""

import os
from pathlib import Path

import coverage
import pytest

from tests.support.marks import Marker

_OPEN_MARKS = """
import mmap
with open({path!r}, "r+b") as file:
    _marks = mmap.mmap(file.fileno(), 0)
"""


@pytest.fixture(scope="session", autouse=True)
def follow_jobs(tmp_path_factory):
    from ci_eval import worker
    from ci_eval.sandbox import process
    from ci_eval.sandbox.base import WORKER_PACKAGE
    from ci_eval.sandbox.layout import worker_files

    marker, marks = Marker(), tmp_path_factory.mktemp("coverage") / "marks"
    files = dict(worker_files(("codegen", "relay", "testgen", "toolchains")))
    for name in files:
        if name.endswith(".py"):
            path = str(Path(worker.__file__).parent / name.partition("/")[2])
            files[name] = marker.rewrite(path, files[name], f"from {WORKER_PACKAGE}._marks import _marks").encode()
    files[f"{WORKER_PACKAGE}/_marks.py"] = _OPEN_MARKS.format(path=str(marks)).encode()
    marks.write_bytes(bytes(marker.size))
    data = coverage.CoverageData(os.path.abspath(coverage.Coverage.current().get_option("run:data_file")), suffix=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "worker_files", lambda packages: files)
        yield
    data.add_arcs(marker.arcs(marks.read_bytes()))
    data.write()
