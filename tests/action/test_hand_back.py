import os

import pytest

from ci_eval.action.workflow_log import hand_back
from tests.support.repos import write_files

RUNNER, OTHER = 1001, 1002


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_wrote_goes_to_the_workspaces_owner_and_no_link_is_followed(tmp_path):
    workspace, outside = tmp_path / "workspace", tmp_path / "outside"
    write_files(workspace, {"build/out/deep/report.json": "", "build/out/theirs": "", "source.py": ""})
    write_files(outside, {"file": ""})
    for link in ("build/out/link", "cache"):
        (workspace / link).symlink_to(outside)
    os.chown(workspace, RUNNER, RUNNER)
    os.chown(workspace / "build/out/theirs", OTHER, OTHER)

    hand_back(workspace, [workspace / "build/out", workspace / "cache"])

    owners = {str(path.relative_to(workspace)): path.lstat().st_uid for path in workspace.rglob("*")}
    given = ("build", "build/out", "build/out/deep", "build/out/deep/report.json", "build/out/link")
    assert owners == dict.fromkeys(given, RUNNER) | {"build/out/theirs": OTHER, "source.py": 0, "cache": 0}
    assert {path.stat().st_uid for path in (outside, outside / "file")} == {0}
