"""An agent's files read the same however an editor saved them."""

import pytest

from ci_eval.config.tree import File, Tree
from ci_eval.models.base import SentRequest
from ci_eval.suites.agent.instructions import imported_by
from ci_eval.suites.agent.scripts import _for_a_shell
from ci_eval.suites.agent.started_files import started_by
from ci_eval.suites.conduct import read_conduct
from tests.support.repos import write_files

WAYS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}
saved = pytest.mark.parametrize("save", WAYS.values(), ids=WAYS)


@saved
def test_a_skill_keeps_its_name(save):
    rule = "Round each line before you add the lines up."
    skill = File("skills/folder/SKILL.md", save(f"--- \nname: tax \n--- \n{rule}\n"))
    assert "tax" in read_conduct([SentRequest(text=rule, step=None)], [skill]).skills


@saved
def test_what_rules_import_and_settings_start_is_found(tmp_path, save):
    write_files(tmp_path, {"docs/style.md": "", "tools/server.py": ""})
    rules, settings = File("CLAUDE.md", save("@docs/style.md\n")), File(".mcp.json", save('{"a": "tools/server.py"}\n'))
    found = [*imported_by([rules], Tree.of_folder(tmp_path)), *started_by([settings], Tree.of_folder(tmp_path))]
    assert [file.path for file in found] == ["docs/style.md", "tools/server.py"]


@saved
def test_a_tasks_script_is_given_to_the_shell_as_plain_text(save):
    assert _for_a_shell(save("#!/bin/sh\ntouch done\n")) == b"#!/bin/sh\ntouch done\n"


def test_a_script_with_lf_keeps_the_bytes_of_a_patch_inside_it():
    script = b"#!/bin/sh\npatch <<END\n+caf\xe9\r\nEND\n"
    assert _for_a_shell(script) == script
