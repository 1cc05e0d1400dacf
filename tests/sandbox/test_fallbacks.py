"""What the worker does on a kernel that lacks something."""

import subprocess

import pytest

from ci_eval.worker.core import processes
from ci_eval.worker.core.watch import Watch


@pytest.mark.parametrize("lists_children", [True, False])
def test_grandchildren_are_found_with_or_without_the_kernels_list(monkeypatch, lists_children):
    monkeypatch.setattr(processes, "_LISTS_CHILDREN", lists_children and processes._LISTS_CHILDREN)
    command = ["sh", "-c", "sh -c 'echo $$; read line'; true"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        family = [child.pid, int(child.stdout.readline())]
        assert [pid for pid in processes.descendants() if pid in family] == family
        assert not set(family) & set(processes.descendants(spare=[child.pid]))


def test_once_a_folder_cannot_be_watched_any_may_have_changed(tmp_path):
    watch = Watch()
    watch.add(str(tmp_path))
    (tmp_path / "new").touch()
    assert (watch.changed(), watch.changed()) == ({str(tmp_path)}, set())
    watch.add(str(tmp_path / "absent"))
    watch.add(str(tmp_path))
    assert watch.changed() is None
    watch.close()
