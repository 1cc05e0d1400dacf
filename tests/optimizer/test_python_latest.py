"""The optimizer under a newer Python than our own, which set-up installs."""

import pytest

from ci_eval.config.tree import Tree
from ci_eval.sources import fetch_source
from ci_eval.testgen.embedding import LexicalEmbedder
from ci_eval.testgen.loop import optimize
from ci_eval.testgen.options import TargetOptions
from ci_eval.testgen.target import open_target
from tests.optimizer.python_kit import make_plan
from tests.support.context import make_context
from tests.support.repos import write_files

FILES = {
    ".python-version": "3.14\n",
    "tills.py": """\
        from typing import TYPE_CHECKING

        if TYPE_CHECKING:
            from accounts import Clerk

        type Clerks = list[Clerk]

        def first[T: Clerk](clerks: Clerks, spare: T):
            return clerks or spare

        class Till:
            clerk: Clerk

            def __init__(self, cash: int, clerk: Clerk | None = None):
                self.cash = cash

        def is_full(till):
            if till.cash > 500:
                return "full"
            return "open"
        """,
}


@pytest.mark.slow(minutes=1)
def test_a_hint_may_name_what_only_type_checkers_import(tmp_path):
    write_files(tmp_path / "project", FILES)
    repository = TargetOptions(source={"type": "local", "path": "project"})
    with make_context(tmp_path) as context:
        tree = Tree.of_folder(tmp_path)
        source = fetch_source(repository.source, tree, context.cache, context.environ, context.trust)
        plan = make_plan(module="tills", iterations=2, strategy="b2", reruns=1)
        result = optimize(open_target(source, repository, context), plan, LexicalEmbedder(), context)
    assert result.score("branch_coverage") == 1
