"""The real libraries that the speed benchmarks cut holes in, and the answers that are fixed for them beforehand."""

import json
import os
import random
import re
import resource
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from ci_eval.budget import Budget
from ci_eval.cache import Cache, write_atomically
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext, RunOptions
from ci_eval.models import read_model
from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox
from ci_eval.suites.holes import suite as holes
from ci_eval.suites.holes.answers import cut_answer
from ci_eval.suites.holes.repository import Repository

LIBRARIES = {
    "cachetools": "8.0.5",
    "toolz": "1.2.0",
    "boltons": "26.2.0",
    "more-itertools": "11.2.1",
    "click": "8.5.1",
    "attrs": "26.1.0",
    "marshmallow": "4.4.0",
    "tomlkit": "0.15.3",
    "python-dotenv": "1.2.4",
    "sqlparse": "0.6.1",
    "pyjwt": "2.15.1",
    "django-filter": "26.2",
}
DEFAULT_WORK = Path(".ci-eval-cache/benchmarks")
EXACT_SHARE = 0.4
# Slips that still compile, which put selection to a harder test than `ngram`'s answers do.
SLIPS = (
    (r" == ", " != "), (r" is not ", " is "), (r" is (?!not)", " is not "), (r"\bnot ", ""), (r" < ", " <= "),
    (r" > ", " >= "), (r" \+= ", " -= "), (r" \+ ", " - "), (r" - ", " + "), (r"\b0\b", "1"), (r"\b1\b", "2"),
    (r"\bTrue\b", "False"), (r"\bFalse\b", "True"), (r" and ", " or "), (r" or ", " and "), (r"\breturn ", ""),
    (r"\byield ", "return "), (r"(?m)^( *)(?:self\.|del )[^\n]*[^:,(\n]$", r"\1pass"), (r"\((\w+), (\w+)", r"(\2, \1"),
    (r"\(([a-z_]+)\)", r"(\1 or \1)"),
)  # fmt: skip


@dataclass(frozen=True)
class Batch:
    library: str  # one of `LIBRARIES`, or any NAME==VERSION of PyPI
    holes: int
    kinds: tuple[str, ...] = ("line",)
    seed: int = 0
    exact: float = EXACT_SHARE
    slips: float = 0.0
    packages: tuple[str, ...] = ()

    @property
    def name(self):
        return "-".join(map(str, (self.library, self.holes, *self.kinds, self.seed, self.exact, self.slips)))


@dataclass(frozen=True)
class Task:
    id: str
    kind: str
    path: str
    start: int
    end: int
    answer: str
    is_exact: bool

    def contents(self, repository):
        text = repository.text(self.path)
        return text.data if self.is_exact else text.replaced(self.start, self.end, self.answer)


class Meter:
    """CPU seconds of this process and of the jobs that have ended, which a busy machine hardly changes."""

    def __init__(self, sandbox):
        self._jobs = 0.0
        self._lock = threading.Lock()
        start = sandbox.start
        if sandbox.isolates:
            sandbox.start = lambda environment: self._watch(start(environment))

    def read(self):
        children = resource.getrusage(resource.RUSAGE_CHILDREN)  # the jobs of the `process` sandbox
        return self._jobs + time.process_time() + children.ru_utime + children.ru_stime

    def _watch(self, job):
        close = job.close

        def measure_and_close():
            job.close = close
            files = ("/sys/fs/cgroup/cpuacct/cpuacct.usage", "/sys/fs/cgroup/cpu.stat")
            text = job.run(["cat", *files], timeout=60).stdout.decode()
            found = re.search(r"usage_usec (\d+)|^(\d+)", text)
            with self._lock:
                self._jobs += int(found[1]) / 1e6 if found[1] else int(found[2]) / 1e9
            close()

        job.close = measure_and_close
        return job


@contextmanager
def open_context(work, jobs, kind="docker"):
    cache = Cache(work / "cache")
    with closing(make_sandbox(SandboxOptions(kind=kind), cache, os.environ)) as sandbox:
        yield RunContext(
            budget=Budget(Cap()), cache=cache, sandbox=sandbox, environ=os.environ, options=RunOptions(jobs=jobs)
        )


def load_suite(batch, work):
    name, _, version = batch.library.partition("==")
    source = {"type": "pypi", "name": name, "version": version or LIBRARIES[name]}
    repository = {"source": source, "holes": batch.holes, "kinds": list(batch.kinds), "packages": list(batch.packages)}
    value = {"kind": "holes", "model": "ngram", "seed": batch.seed, "recheck": 0, "repositories": [repository]}
    tree = Tree.of_folder(work)
    model = read_model("ngram", Section.from_value({"provider": "ngram"}, "benchmark"), tree)
    return holes.load(Section.from_value(value, "benchmark"), tree, {"ngram": model})


def open_repository(suite, context):
    return Repository(suite.entries[0], suite.tree, context)


def fix_answers(batch, suite, evaluator, context):
    """`ngram` answers every hole. Then seeded holes get the original, until that share of all answers is exact."""
    subject, draw = suite.subjects[0], random.Random(batch.name)
    cases = draw.sample(evaluator.cases, len(evaluator.cases))
    answers = {}
    with closing(subject.model.open(context)) as model:
        for case in cases:
            reply = model.complete(evaluator.prompts(case, subject)[0], USUAL_SAMPLE)
            answers[case.id] = cut_answer(reply.text, evaluator.cut(case), case.labels["kind"], "continuation")
    wrong = [case for case in cases if answers[case.id].strip() != evaluator.cut(case).original.strip()]
    missing = max(0, int(batch.exact * len(cases)) - (len(cases) - len(wrong)))
    answers |= {case.id: evaluator.cut(case).original for case in wrong[:missing]}
    for case in wrong[missing:][: int(batch.slips * len(cases))]:
        answers[case.id] = slip(evaluator.cut(case).original, draw) or answers[case.id]
    cuts = ((case, evaluator.cut(case), answers[case.id]) for case in draw.sample(cases, len(cases)))
    return [
        Task(case.id, case.labels["kind"], cut.text.path, cut.start, cut.end, answer, answer == cut.original)
        for case, cut, answer in cuts
    ]


def load_tasks(batch, work, context):
    """Kept in `work`, as choosing the holes takes longer than judging them."""
    path = work / "tasks" / f"{batch.name}.json"
    if not path.exists():
        suite = load_suite(batch, work)
        with closing(suite.open(context)) as evaluator:
            save_tasks(batch, work, fix_answers(batch, suite, evaluator, context))
    return [Task(**fields) for fields in json.loads(path.read_text())]


def save_tasks(batch, work, tasks):
    write_atomically(work / "tasks" / f"{batch.name}.json", json.dumps([asdict(task) for task in tasks]).encode())


def slip(original, draw):
    found = [(match, replacement) for pattern, replacement in SLIPS for match in re.finditer(pattern, original)]
    if not found:
        return None
    match, replacement = draw.choice(found)
    return original[: match.start()] + match.expand(replacement) + original[match.end() :]
