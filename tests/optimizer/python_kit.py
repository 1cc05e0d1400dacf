"""The `parcels` project as a target, run by this interpreter so that nothing is installed."""

import itertools
import shutil
from contextlib import contextmanager

from ci_eval.config.tree import Tree
from ci_eval.sandbox.base import JobLost
from ci_eval.sources import fetch_source
from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.embedding import LexicalEmbedder
from ci_eval.testgen.loop import LoopPlan, optimize, optimize_package
from ci_eval.testgen.options import TargetOptions
from ci_eval.testgen.strategies import make_strategy
from ci_eval.testgen.strategies.base import Tuning
from ci_eval.testgen.target import open_target
from tests.support.context import make_context
from tests.support.needs import OWN_PYTEST, PROJECT
from tests.support.repos import write_files

PARCELS = PROJECT / "tests/projects/depot"
LABELS = (PARCELS / "parcels/labels.py").read_text()
REPOSITORY = {
    "source": {"type": "local", "path": "project", "src_path": "parcels"},
    **OWN_PYTEST,
}


def copy_project(folder, files=None):
    shutil.copytree(PARCELS, folder / "project", ignore=shutil.ignore_patterns("__pycache__"))
    write_files(folder / "project", files or {})
    return folder / "project"


class Rig:
    def __init__(self, project, target, context):
        self.project, self.target, self.context = project, target, context

    def optimize(self, module, **fields):
        return optimize(self.target, make_plan(module=f"parcels.{module}", **fields), LexicalEmbedder(), self.context)

    def optimize_package(self, *modules, **fields):
        names = [f"parcels.{each}" for each in modules]
        return optimize_package(self.target, names, make_plan(**fields), LexicalEmbedder(), self.context)[0]


def make_plan(*, iterations=8, strategy="bandit", seed=0, reruns=0, limits=None, **fields):
    return LoopPlan(
        strategy=make_strategy(strategy, Tuning(seed=seed)),
        limits=limits or LoopLimits(iterations=iterations),
        seed=seed,
        reruns=reruns,
        **fields,
    )


@contextmanager
def open_rig(folder, files=None, **fields):
    project = copy_project(folder, files)
    repository = TargetOptions(**REPOSITORY)
    with make_context(folder, **fields) as context:
        snapshot = fetch_source(
            repository.source, Tree.of_folder(folder), context.cache, context.environ, context.trust
        )
        yield Rig(project, open_target(snapshot, repository, context), context)


def lost_once(work, times_before=0):
    """As if the cluster took its job just before it ended."""
    calls = itertools.count()

    def wrapped(*arguments):
        result = work(*arguments)
        if next(calls) == times_before:
            raise JobLost("the pod was evicted")
        return result

    return wrapped
