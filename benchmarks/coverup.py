"""The optimizer beside CoverUp's published GPT-4o tests, with no model or with GPT-4o's replies replayed.

    python benchmarks/coverup.py RESULTS SOURCE --python PYTHON --work DIR [--minutes 3] [--replay] [--strategy NAME]

RESULTS is one package's folder under output/cm.gpt4o-v2 of plasma-umass/coverup-eval, and SOURCE is the package as
CoverUp was given it. PYTHON has its dependencies, pytest-mock and the optimizer's tools. Its tests are removed.
Replayed tests act on the machine that runs them, so use --replay in a container with no network.

A prompt about a function gets the reply to CoverUp's first prompt about the smallest piece of code that holds it, and a
repair gets the next reply of that dialogue. Each is billed as the log says, with the tool calls that came before it.
"""

import argparse
import ast
import json
import os
import random
import re
import shutil
import statistics
import sys
import xml.etree.ElementTree as ElementTree
from collections import Counter, defaultdict
from pathlib import Path

import mutation_kit as kit
from packages import covered

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.provider import Provider, Say

PRICES = {"input": 5, "output": 15}  # of gpt-4o-2024-05-13, for a million tokens
GENERATORS = ["model", "repair", "unit", "property", "fuzz", "mutate", "cross"]


def read_logs(results):
    """The modules, the dialogues by piece of code, and the dollars of all of them."""
    dialogues, modules, usd = defaultdict(list), [], 0.0
    for log in sorted(results.glob("coverup-log-*")):
        _, *parts = re.split(r"(?m)^---- \S+ (\S+) ----\n", log.read_text())
        modules = re.findall(r"\S+\.py\b", parts[1])
        unbilled = defaultdict(Counter)
        for piece, text in zip(parts[::2], parts[1::2], strict=True):
            entry = json.JSONDecoder().raw_decode(text)[0] if text.startswith("{") else {}
            if len(entry.get("messages", ())) == 1:
                dialogues[piece].append([])
            elif "choices" in entry:
                tokens = Counter(input=entry["usage"]["prompt_tokens"], output=entry["usage"]["completion_tokens"])
                usd += sum(tokens[side] * price for side, price in PRICES.items()) / 1e6
                unbilled[piece] += tokens
                if not (message := entry["choices"][0]["message"]).get("tool_calls"):
                    tokens = unbilled.pop(piece)
                    dialogues[piece][-1].append(Say(message["content"], tokens=(tokens["input"], tokens["output"])))
    return modules, dialogues, usd


class Replay:
    def __init__(self, project, dialogues):
        self.project, self.dialogues = project, dialogues
        self.asked, self.current, self.unanswered = Counter(), {}, 0

    def __call__(self, call):
        turns = call.body["messages"]
        about = re.search(r"This is `([\w.]+)` from the python module `([\w.]+)`", turns[0]["content"]).groups()
        if len(turns) == 1:
            recorded = self.recorded(*about)
            self.current[about] = recorded[self.asked[about] % len(recorded)] if recorded else []
            self.asked[about] += 1
        if not (replies := self.current[about]):
            self.unanswered += 1
            return "No reply was recorded."
        return replies[min(len(turns) // 2, len(replies) - 1)]

    def recorded(self, function, module):
        path = module.replace(".", "/") + ".py"
        node = ast.parse((self.project / path).read_text())
        for name in function.split("."):
            node = next((each for each in ast.walk(node) if getattr(each, "name", "") == name), node)
        spans = {piece: [*map(int, piece.partition(":")[2].split("-"))] for piece in self.dialogues if path in piece}
        holding = [piece for piece, (first, last) in spans.items() if first <= getattr(node, "lineno", 0) <= last]
        holding.sort(key=lambda piece: spans[piece][1] - spans[piece][0])
        return [dialogue for piece in holding for dialogue in self.dialogues[piece] if dialogue]


def dialogues_of(curve):
    """The dollars of each, and the share of the branches that it added."""
    found, before = defaultdict(lambda: [0.0, 0.0]), {"usd": 0, "branch_coverage": 0}
    for step in curve:
        if step["action"]["generator"] in ("model", "repair"):
            found[step["action"]["focus"]][0] += step["usd"] - before["usd"]
            found[step["action"]["focus"]][1] += step["branch_coverage"] - before["branch_coverage"]
        before = step
    return list(found.values())


def at_random(dialogues, usd):
    """What dialogues in a random order would add for so many dollars, if each added what it did in this run."""
    gains = []
    for seed in range(200):
        left, gain = usd, 0.0
        for cost, added in random.Random(seed).sample(dialogues, len(dialogues)):
            gain += added * min(1, max(0, left) / cost)
            left -= cost
        gains.append(gain)
    return statistics.mean(gains)


def share(files, modules, referee):
    """Of the branches. CoverUp's own count has those under `pragma: no cover` too, which the `referee` leaves out."""
    hit, missed = (
        sum(start not in referee[each]["excluded_lines"] for each in modules for start, _ in files[each][kind])
        for kind in ("executed_branches", "missing_branches")
    )
    return f"{hit / (hit + missed):.1%} of {hit + missed}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--python", required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--replay", action="store_true")
    parser.add_argument("--strategy")
    parser.add_argument("--random-usd", type=float, help="with b3: what asking at random would add for so much")
    options = parser.parse_args()
    modules, dialogues, usd = read_logs(options.results)
    src, work = modules[0].partition("/")[0], options.work.resolve()
    folder = work / f"{src}-{options.strategy or ('replayed' if options.replay else 'search')}"
    shutil.rmtree(folder, ignore_errors=True)
    project = shutil.copytree(options.source, folder / "project", ignore=shutil.ignore_patterns("tests"))
    names = [each.removesuffix(".py").replace("/", ".") for each in modules if "def " in (project / each).read_text()]
    source = {"type": "local", "path": "project", "src_path": src}
    repository = {"source": source, "runner_command": options.python, "setup_commands": [], "modules": names}
    suite = {"kind": "optimizer", "scope": "package", "patience": 0, "minutes": options.minutes, "scored_tests": "all"}
    suite |= {"model": "recorded", "generators": GENERATORS} if options.replay else {}
    suite |= {"strategy": options.strategy} if options.strategy else {}
    with Provider(replay := Replay(project, dialogues)) as server:
        model = {
            "provider": "openai",
            "model": "recorded",
            "base_url": server.url,
            "max_tokens": 16_000,
            "price": PRICES,
        }
        config = {"version": 1, "budget": {"usd": 100, "minutes": 30}, "models": {"recorded": model}}
        (folder / "ci-eval.yml").write_text(
            json.dumps(config | {"suites": {"tests": suite | {"repository": repository}}})
        )
        cache = folder / "cache" if options.replay else work / "cache"  # or a reply would be paid for only once
        if options.replay and (work / "cache").exists():
            shutil.copytree(work / "cache", cache, symlinks=True)  # for its mutants
        cost = kit.timed(
            [sys.executable, "-m", "ci_eval", "run", "--sandbox", "process", "--jobs", "1", "--cache", cache], folder
        )
    report = json.loads((folder / "ci-eval-out/report.json").read_text())
    cases = [case["head"] for case in report["suites"][0]["cases"] if case["head"].get("tallies")]
    if not cases:
        raise SystemExit(f"the optimizer did not run; see {folder / 'log.txt'}")
    (project / "generated").mkdir()
    for path, text in (each for case in cases for each in case["details"]["files"].items()):
        (project / "generated" / Path(path).name).write_text(text, encoding="utf-8")
    pytest = ["-m", "pytest", "-c", os.devnull, "--rootdir", ".", "-q", "-p", "no:cacheprovider"]
    ours = covered(options.python, project, src, *pytest, "--junitxml=junit.xml", "generated")["files"]
    theirs = json.loads((options.results / "final.json").read_text())["files"]
    ran, curve = ElementTree.parse(project / "junit.xml").getroot()[0].attrib, cases[0]["details"]["curve"]

    row = {"package": src, "branches": share(ours, modules, ours), "CoverUp": share(theirs, modules, ours)}
    if options.replay:
        asked = dialogues_of(curve)
        row |= {"usd": round(curve[-1]["usd"], 2), "CoverUp's usd": round(usd, 2), "calls": server.bill.calls}
        row |= {
            "with no recorded reply": replay.unanswered,
            "added by replies": f"{sum(each[1] for each in asked):.1%}",
        }
        row |= {"added at random": f"{at_random(asked, options.random_usd):.1%}"} if options.random_usd else {}
    row |= {"tests": int(ran["tests"]), "failing": int(ran["failures"]) + int(ran["errors"])}
    row |= {"suspected bugs": sum(len(case["details"]["bugs"]) for case in cases)}
    print(json.dumps(row | {"wall s in all": cost["wall"], "load": round(os.getloadavg()[0], 1)}))


if __name__ == "__main__":
    main()
