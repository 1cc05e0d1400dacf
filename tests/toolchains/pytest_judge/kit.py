"""Small Python projects, judged with the real pytest of this environment in the `process` sandbox."""

import os
import sys
import textwrap
from contextlib import closing, contextmanager

from ci_eval.config.tree import File
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.finding import find_toolchain
from tests.support.context import make_context

# Another Python, which has pytest, tries the worker on that version.
PYTHON = os.environ.get("CI_EVAL_TEST_PYTHON", sys.executable)
NO_SETUP = {"runner_command": PYTHON, "setup_commands": (), "env": ("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1",)}


def make_project(files, src_path="lib", *, installs=False, **options):
    files = tuple(File(path, textwrap.dedent(text).encode()) for path, text in files.items())
    options = ProjectOptions(**({} if installs else NO_SETUP) | options)
    return Project(name="sample", files=files, options=options, src_path=src_path)


class OpenProject:
    def __init__(self, project, job):
        self.project, self.job = project, job
        self.toolchain = find_toolchain(project)
        self.session = self.toolchain.open(job, project)
        self.progress = []
        stored = self.session.run_intact(self.progress.append)
        self.reference = type(stored).model_validate_json(stored.model_dump_json())

    def edited(self, path, old, new):
        text = self.project.contents[path].decode()
        assert old in text
        return text.replace(old, new, 1).encode()

    def quick(self, path, contents, fail_fast=False):
        edit = self.project.single_edit({path: contents})
        decided = self.toolchain.decide(self.project, self.reference, edit, fail_fast=fail_fast)
        return decided or self.session.judge(self.reference, {path: contents}, fail_fast=fail_fast)

    def seek_failure(self, path, contents):
        return self.session.judge(self.reference, {path: contents}, fail_fast=True, seeks_failure=True)

    def whole(self, path, contents, **manner):
        return self.session.judge(self.reference, {path: contents}, exhaustive=True, **manner)


@contextmanager
def opened(folder, project, kind="process", **context):
    with make_context(folder, kind, **context) as made:
        environment = made.sandbox.prepare(find_toolchain(project).recipe(project))
        with closing(made.sandbox.start(environment)) as job:
            evaluator = OpenProject(project, job)
            with closing(evaluator.session):
                yield evaluator
