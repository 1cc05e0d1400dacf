"""The same small project for each runner, set up in a real sandbox."""

import os
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from ci_eval.config.tree import File, Tree
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.finding import find_toolchain
from tests.support.context import make_context
from tests.support.needs import PROJECT, lacking, need_engine, need_program


@dataclass(frozen=True)
class Dialect:
    program: str
    src_path: str
    path: str  # has `a + b`
    exits: str  # each of these can stand in its place
    hangs: str
    image_variable: str | None = None  # if its tests run in Docker
    borrows: tuple[str, ...] = ()  # folders of the other projects
    options: dict = field(default_factory=dict)


_NEVER = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"
# These JVMs live for seconds, and would spend most of those on optimizing themselves.
_SHORT_LIVED = "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
DIALECTS = {
    "pytest": Dialect(
        "python3", "tally", "tally/sums.py", "__import__('os')._exit(0)", "__import__('time').sleep(1e6)"
    ),
    "cargo": Dialect("cargo", "src", "src/sums.rs", "std::process::exit(0)", "loop { std::thread::park() }"),
    "vitest": Dialect("npm", "src", "src/sums.ts", "process.exit(0)", _NEVER),
    "jest": Dialect("npm", "src", "src/sums.js", "process.exit(0)", _NEVER, "CI_EVAL_TEST_NODE_IMAGE"),
    "maven": Dialect(
        "mvn",
        "src/main/java",
        "src/main/java/tally/Sums.java",
        "((java.util.function.IntSupplier) () -> { Runtime.getRuntime().halt(0); return 0; }).getAsInt()",
        "new java.util.concurrent.SynchronousQueue<Integer>().take()",
        "CI_EVAL_TEST_JVM_IMAGE",
    ),
    "go": Dialect(
        "go", "sums", "sums/sums.go", "func() int { exit(0); return 0 }()", "func() int { sleep(1e15); return 0 }()"
    ),
    "junit": Dialect(
        "cc",
        "src",
        "src/sums.c",
        "(_exit(0), 0)",
        "pause()",
        options={
            "runner": "junit",
            "runner_command": "./check",
            "reports": "*.xml",
            "build_command": "cc",
            "build_args": ["-o", "check", "check.c", "src/sums.c"],
        },
    ),
}
DIALECTS["mocha"] = replace(DIALECTS["jest"], borrows=("jest/src",))
DIALECTS["node:test"] = replace(DIALECTS["jest"], borrows=("jest/src", "mocha/test"))
DIALECTS["gradle"] = replace(
    DIALECTS["maven"],
    program="gradle",
    image_variable=None,
    borrows=("maven/src",),
    options={"env": ["TALLY=a=b", _SHORT_LIVED]},
)


def make_project(runner, files=None, **options):
    """`files` adds or replaces text, and None removes a file."""
    found = {}
    for place in (*DIALECTS[runner].borrows, runner.replace(":", "-")):
        name, _, folder = place.partition("/")
        every = Tree.of_folder(PROJECT / "tests/projects" / f"tally-{name}").walk("")
        found |= {file.path: file for file in every if file.path.startswith(folder)}
    for path, text in (files or {}).items():
        found[path] = text and File(path, text.encode(), executable=text.startswith("#!"))
    options = ProjectOptions(**{"env": ["TALLY=a=b"], **DIALECTS[runner].options, **options})
    kept = tuple(filter(None, found.values()))
    return Project(name="tally", files=kept, options=options, src_path=DIALECTS[runner].src_path)


class Tally:
    def __init__(self, runner, project, job):
        self.runner, self.dialect, self.project, self.job = runner, DIALECTS[runner], project, job
        self.toolchain = find_toolchain(project)
        self.session = self.toolchain.open(job, project)
        self.progress = []
        self.reference = self.session.run_intact(self.progress.append)
        # As it comes back from the cache.
        self.reference = self.reference.model_validate_json(self.reference.model_dump_json())

    def filled(self, answer, old="a + b"):
        intact = self.project.contents[self.dialect.path]
        assert old.encode() in intact
        return self.dialect.path, intact.replace(old.encode(), answer.encode(), 1)

    def judge(self, answer, old="a + b", **how):
        return self.judge_files(dict([self.filled(answer, old)]), **how)

    def judge_files(self, changes, **how):
        return self.session.judge(self.reference, changes, **how)

    def decide(self, answer):
        edit = self.project.single_edit(dict([self.filled(answer)]))
        return self.toolchain.decide(self.project, self.reference, edit, fail_fast=False)

    def close(self):
        self.session.close()


@contextmanager
def open_tally(runner, folder, files=None, **options):
    dialect, kind = DIALECTS[runner], "process"
    if dialect.image_variable and dialect.image_variable in os.environ:
        need_engine()
        kind, options["image"] = "docker", os.environ[dialect.image_variable]
    elif dialect.image_variable and os.environ.get("CI_EVAL_TEST_STRICT"):
        lacking(f"{dialect.image_variable} names no image")
    else:
        need_program(dialect.program)
    project = make_project(runner, files, **options)
    with make_context(folder, kind) as context:
        environment = context.sandbox.prepare(find_toolchain(project).recipe(project))
        with closing(context.sandbox.start(environment)) as job, closing(Tally(runner, project, job)) as tally:
            yield tally
