"""The `parcels` project as a target, run by this interpreter so that nothing is installed."""

import shutil
import sys
from contextlib import closing, contextmanager

from ci_eval.config.tree import Tree
from ci_eval.sources import fetch_source
from ci_eval.suites.optimizer.embedding import LexicalEmbedder
from ci_eval.suites.optimizer.languages import open_target
from ci_eval.suites.optimizer.limits import Limits
from ci_eval.suites.optimizer.loop import Plan, optimize
from ci_eval.suites.optimizer.options import RepositoryOptions
from ci_eval.suites.optimizer.strategies import make_strategy
from ci_eval.suites.optimizer.strategies.base import Tuning
from tests.support.needs import PROJECT
from tests.support.repos import write_files
from tests.support.services import make_services

PARCELS = PROJECT / "tests/projects/depot"
LABELS = (PARCELS / "parcels/labels.py").read_text()
REPOSITORY = {
    "source": {"type": "local", "path": "project", "src_path": "parcels"},
    "runner_command": sys.executable,
    "setup_commands": [],
}


def copy_project(folder, files=None):
    shutil.copytree(PARCELS, folder / "project", ignore=shutil.ignore_patterns("__pycache__"))
    write_files(folder / "project", files or {})
    return folder / "project"


class Rig:
    def __init__(self, project, target, services):
        self.project, self.target, self.services = project, target, services

    def optimize(self, module, *, iterations=8, strategy="bandit", seed=0, reruns=0, limits=None, **fields):
        plan = Plan(
            module=f"parcels.{module}",
            strategy=make_strategy(strategy, Tuning(seed=seed)),
            limits=limits or Limits(iterations=iterations),
            seed=seed,
            reruns=reruns,
            **fields,
        )
        return optimize(self.target, plan, LexicalEmbedder(), self.services)


@contextmanager
def open_rig(folder, files=None, **fields):
    project = copy_project(folder, files)
    repository = RepositoryOptions(**REPOSITORY)
    with make_services(folder, **fields) as services:
        snapshot = fetch_source(repository.source, Tree.of_folder(folder), services.cache, services.environ)
        with closing(open_target(snapshot, repository, services)) as target:
            yield Rig(project, target, services)
