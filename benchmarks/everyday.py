"""What a team waits for when its own repository is the source, and each run starts on a new machine with the cache.

python -m benchmarks.everyday times CLONE [--revision COMMIT] [--holes 100] [--image NAME] [--keys JSON]
python -m benchmarks.everyday series CLONE [--revision COMMIT] [--holes 30] [--commits 10]

`times` measures a cold run, a pull request that edits the prompt, and commits of four lines. `series` follows the last
commits up to the revision with one cache, and compares each with a cold `--exhaustive` run. The model is on loopback,
and knows the right line. Pulling the base image is not counted. Only images that this run made are removed.
"""

import argparse
import json
import os
import random
import re
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.libraries import EXACT_SHARE, slip
from benchmarks.run_speed import ONE_PASS, timed
from ci_eval.sandbox import engine
from ci_eval.sandbox.containers import DEFAULT_IMAGE
from tests.support.provider import Provider, Say
from tests.support.repos import Repo
from tests.support.scenario import Scenario

IN_FLIGHT, DELAY = 8, 2
# It shows as much of the file as the default prompt does.
PROMPT = "Complete the line in <PATH>{{ path }}<CODE>{{ prefix[-6000:] }}<CURSOR>{{ suffix[:2000] }}<END>"
STATEMENT = re.compile(r"(return|raise|throw|const|let) |[\w.]+ = ")
NEW_FUNCTION = {
    ".py": "\n\ndef added_helper(value):\n    return value\n",
    ".ts": "\nexport function addedHelper(value: string) {\n  return value;\n}\n",
    ".js": "\nfunction addedHelper(value) {\n  return value;\n}\n",
}


class Machine:
    """Every image that is built on its base inherits a label, by which it is told from other people's."""

    def __init__(self, api, base):
        self._api, self._token = api, secrets.token_hex(8)
        self.image = f"ci-eval-benchmark:{self._token}"
        container = api.create_container(base, "true")
        api.commit(container, *self.image.split(":"), changes=f"LABEL ci-eval-benchmark={self._token}")
        api.remove_container(container)

    def renew(self):
        own = self._api.images(all=True, filters={"label": f"ci-eval-benchmark={self._token}"})
        for tag in {tag for image in own for tag in image["RepoTags"] or ()} - {self.image, "<none>:<none>"}:
            self._api.remove_image(tag)

    def close(self):
        self.renew()
        self._api.remove_image(self.image)


@contextmanager
def team(given, delay):
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as server,
        closing(engine.connect(os.environ)) as api,
        closing(Machine(api, given.image)) as machine,
    ):
        scenario = Scenario(Repo(Path(folder)), server)
        scenario.environ["CI_EVAL_IMAGE"] = machine.image
        source = {"type": "local", "path": "."}
        repository = {"source": source, "name": "own", "holes": given.holes, **given.keys}
        scenario.config |= {
            "sandbox": {"kind": "docker"},
            "models": {"coder": scenario.model | {"concurrency": IN_FLIGHT}},
            "suites": {"holes": {"kind": "holes", "model": "coder", "prompt": "hole.j2", "repositories": [repository]}},
            "gate": ONE_PASS,
        }
        server.script = lambda call: Say(answer(scenario.repo.root, call.prompt), delay=delay)
        scenario.repo.write({".git/info/exclude": "ci-eval-out\n.ci-eval-cache\n"})
        yield scenario, machine


def answer(root, prompt):
    """Drawn anew for each prompt: the right line, or else a slip or the end of another line."""
    path, prefix, suffix = re.search(r"(?s)<PATH>(.*?)<CODE>(.*)<CURSOR>(.*)<END>", prompt).groups()
    text, draw = (root / path).read_text(), random.Random(prompt)
    found = re.search(f"{re.escape(prefix[-300:])}(.*){re.escape(suffix[:100])}", text)
    right = found[1] if found else ""
    if draw.random() < EXACT_SHARE:
        return right
    # From the prompt and not the file, or a cached reply would differ from the one that a later commit's cold run gets.
    return slip(right, draw) or draw.choice([line.strip() for line in (prefix + suffix).splitlines() if line.strip()])


def check_out(scenario, clone, revision):
    repo = scenario.repo
    repo.git("rm", "-rq", "--ignore-unmatch", ".")
    archive = subprocess.check_output(["git", "-C", clone, "archive", revision])
    subprocess.run(["tar", "-xC", repo.root], input=archive, check=True)
    scenario.edit(files={"hole.j2": PROMPT}).repo.commit()


def run(scenario, *arguments):
    before = len(scenario.server.calls)
    timing = timed(scenario, "run", *arguments)
    [suite] = timing.report["suites"]
    cases = suite["cases"]
    if not cases or any(case["head"]["outcome"] == "errored" for case in cases):
        raise SystemExit(f"not all was measured: {suite.get('cause')} {suite.get('notes')} {cases[:1]}")
    told = f"{timing.seconds:.1f} s, {len(scenario.server.calls) - before} calls"
    return timing.seconds, cases, told


def four_lines_in(text, number, statement):
    """Above that line. They alter its function, and not what it does."""
    lines = text.splitlines(keepends=True)
    indent = re.match(r"[ \t]*", lines[number])[0]
    return "".join([*lines[:number], f"{indent}{statement}\n" * 4, *lines[number:]])


def times(given):
    with team(given, DELAY) as (scenario, machine):
        repo, cache = scenario.repo, scenario.repo.root / ".ci-eval-cache"
        check_out(scenario, given.clone, given.revision)
        cold, cases, told = run(scenario)
        yield "A cold run", f"{told}, {len(cases)} holes"
        holes = [case["source"] for case in cases]
        # Statements cannot go above a line that continues another.
        if not (starts := [each for each in holes if STATEMENT.match(each["text"])]):
            raise SystemExit("no hole starts a statement; raise --holes")
        hole = random.Random(0).choice([each for each in starts if each["text"].startswith("return ")] or starts)
        path, text = hole["path"], (repo.root / hole["path"]).read_text()
        edited = four_lines_in(text, hole["line"] - 1, "_ = 0" if path.endswith(".py") else "void 0;")
        commits = {
            "A pull request that edits the prompt": None,
            "Main, after 4 lines are added to a tested function": edited,
            "Main, after a function of 4 lines is added": text + NEW_FUNCTION[Path(path).suffix],
        }
        with tempfile.TemporaryDirectory() as saved:
            shutil.copytree(cache, saved, dirs_exist_ok=True)
            for work, contents in [each for number, each in enumerate(commits.items()) if number in given.rows]:
                machine.renew()
                shutil.rmtree(cache)
                shutil.copytree(saved, cache)
                repo.commit({path: (contents or text).encode(), "hole.j2": PROMPT})
                if contents is None:
                    repo.write({"hole.j2": f"Please: {PROMPT}"})
                    seconds, _, told = run(scenario, "--base", "HEAD")
                    yield work, f"{seconds / (len(cases) * DELAY / IN_FLIGHT):.2f} times the model's own time ({told})"
                else:
                    seconds, _, told = run(scenario)
                    yield work, f"{seconds / cold:.0%} of a cold run ({told})"


def verdicts(cases):
    return {(case["id"], case["head"]["outcome"], *case["head"]["tallies"]["tests_passed"]) for case in cases}


def series(given):
    listed = ["git", "-C", given.clone, "rev-list", "--first-parent", "--reverse", f"-n{given.commits + 1}"]
    first, *commits = subprocess.check_output([*listed, given.revision], text=True).split()
    with team(given, 0) as (scenario, _):
        check_out(scenario, given.clone, first)
        run(scenario)
        for commit in commits:
            check_out(scenario, given.clone, commit)
            _, warm, told = run(scenario)
            with tempfile.TemporaryDirectory() as empty:
                _, cold, _ = run(scenario, "--exhaustive", "--cache", empty)
            ours, theirs = verdicts(warm), verdicts(cold)
            yield commit[:8], f"{len(ours & theirs)} of {len(theirs)} the same ({told}) {sorted(ours ^ theirs) or ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("times", "series"))
    parser.add_argument("clone")
    parser.add_argument("--revision", default="HEAD")
    parser.add_argument("--holes", type=int, default=100)
    parser.add_argument("--commits", type=int, default=10)
    parser.add_argument("--rows", type=int, nargs="*", default=range(3), help="of `times`, after the cold run, from 0")
    parser.add_argument("--keys", type=json.loads, default={}, help="further keys of the repository")
    parser.add_argument("--image", default=os.environ.get("CI_EVAL_IMAGE", DEFAULT_IMAGE), help="one that is pulled")
    given = parser.parse_args()
    if "image" in given.keys:
        parser.error("what is built on a repository's own `image` would stay on the new machine; use --image")
    for row in {"times": times, "series": series}[given.measure](given):
        print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
