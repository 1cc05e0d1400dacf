"""Which of a project's files count as instructions because its AGENTS.md names them."""

import pytest

from ci_eval.config.tree import Tree
from ci_eval.suites.agent.instructions import project_instructions
from tests.support.repos import write_files

DOCUMENTS = ["style.txt", "CHANGELOG.md", "HACKING", "docs/our style.md", "docs/rules/a.rst", "docs/rules/b.yml"]
OTHERS = ["requirements-dev.txt", "shop/prices.py", "package.json", "tests/out.txt", "asks/a/task.toml", "asks/a/b.md"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Follow style.txt.", ["style.txt"]),
        ("Use nothing that CHANGELOG.md deprecates; see HACKING", ["CHANGELOG.md", "HACKING"]),
        ("Follow `docs/our style.md`", ["docs/our style.md"]),
        ("Follow [it](docs/our%20style.md#names)", ["docs/our style.md"]),
        ("Read all of docs/rules/ first", ["docs/rules/a.rst", "docs/rules/b.yml"]),
        ("Start at index.md", ["index.md", "style.txt"]),
        ("Keep docs, requirements-dev.txt, shop/prices.py and package.json short / see tests/ and asks/", []),
    ],
)
def test_a_named_document_is_an_instruction_and_the_projects_code_is_not(tmp_path, text, named):
    files = dict.fromkeys([*DOCUMENTS, *OTHERS], "Calm.") | {"AGENTS.md": text, "index.md": "See style.txt, index.md"}
    write_files(tmp_path, files)
    assert sorted(project_instructions("", Tree.of_folder(tmp_path), (), ())) == ["AGENTS.md", *named]
