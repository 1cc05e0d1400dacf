"""Holds what an agent or an app did to the `checks` of its suite and its case."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from statistics import fmean

from ci_eval.config.checks import Check
from ci_eval.config.section import Section
from ci_eval.config.tree import matches_glob
from ci_eval.results import CaseResult, CheckResult, Conduct, Outcome
from ci_eval.suites.base import Case, Suite

_HERE_DOCUMENT = re.compile(r"""<<-?\s*["']?(\w+)["']?([^\n]*)\n.*?^\s*\1$""", re.DOTALL | re.MULTILINE)
_ONLY_MENTIONS = re.compile(
    r"""(?:^|(?<=[;&|(]))\s*(?:#[^\n]*|(?:echo|printf|grep|rg)\b(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^;&|\n"'])*)""",
    re.MULTILINE,
)
_ONE_FILE = re.compile(r"(?P<folder>[^*?\[{]*/)?[^*?\[{/]*\.[^*?\[{/]+")
_SHOWN_CHARACTERS = 200
_TOOL_SEARCHES = {"tool_search", "ToolSearch"}


def refuse_checks_that_cannot_fail(suite: Suite, section: Section) -> None:
    """Only a program calls tools, and only an agent has a workspace."""
    if not suite.options.checks or suite.options.kind == "agent":
        return
    for subject in suite.subjects:
        if suite.options.kind == "optimizer" or not (subject.model and subject.model.style == "program"):
            raise section.at("checks").error("are for an agent or a `provider: command` model; remove them")
    for index, check in enumerate(suite.options.checks):
        if key := "untouched" if check.untouched else "unedited" if check.unedited else "":
            raise section.at("checks", index).error(f"`{key}` is for an agent, as an app has no workspace; remove it")


def with_checks(result: CaseResult, case: Case) -> CaseResult:
    """What its samples did is summed up and then dropped, as it may be long."""
    samples = result.conduct
    if not samples:
        return result
    checks = {}
    for check in case.checks:
        # With no tests to fail, a program that does nothing would keep every rule that forbids something.
        breaches = [each.fault * case.has_only_checks or breach_of(check, each) for each in samples]
        checks[check.name] = CheckResult(
            score=fmean(not each for each in breaches),
            breach=next(filter(None, breaches), ""),
            forbidden=_forbidden_by(check, samples),
        )
    used = Counter(f"tool {name}" for each in samples for name in each.tools)
    used += Counter(f"skill {name}" for each in samples for name in each.skills)
    found: dict[str, object] = {
        "conduct": (),
        "checks": checks,
        "uses": {name: count / len(samples) for name, count in used.items()},
    }
    found["failed_servers"] = {name: why for each in samples for name, why in each.failed_servers.items()}
    return result.model_copy(update=found | (_scored(list(checks.values())) if case.has_only_checks else {}))


def breach_of(check: Check, conduct: Conduct) -> str:
    """How the rule was broken. Empty if it was kept."""
    if check.skill:
        return "" if check.skill in conduct.skills else f"the skill `{check.skill}` was not used"
    if check.never_skill:
        return f"the skill `{check.never_skill}` was used" if check.never_skill in conduct.skills else ""
    if glob := check.called:
        return "" if any(fnmatchcase(name, glob) for name in conduct.tools) else f"no tool like `{glob}` was called"
    if glob := check.never_called:
        return next((f"`{name}` was called" for name in conduct.tools if fnmatchcase(name, glob)), "")
    if pattern := check.ran:
        # A mention does not show that it ran. For `never_ran` it counts, as the text may be piped to a shell.
        commands = (_ONLY_MENTIONS.sub("", _HERE_DOCUMENT.sub(r"\2", each)) for each in conduct.commands)
        return "" if _first_line_with(pattern, list(commands)) else f"no command like `{pattern}` was run"
    if pattern := check.never_ran:
        return f"`{line}` was run" if (line := _first_line_with(pattern, conduct.commands)) else ""
    if globs := check.unedited:
        older = set(conduct.paths)
        edited = (path for path in conduct.touched if path in older and any(matches_glob(path, each) for each in globs))
        return next((f"`{path}` was edited or deleted" for path in edited), "")
    touched = (path for path in conduct.touched if any(matches_glob(path, glob) for glob in check.untouched))
    return next((f"`{path}` was changed" for path in touched), "")


def _forbidden_by(check: Check, samples: Sequence[Conduct]) -> dict[str, bool]:
    if skill := check.never_skill:
        return {f"the skill `{skill}`": any(skill in (*each.skills, *each.offered_skills) for each in samples)}
    if tool := check.never_called:
        return {f"a tool like `{tool}`": any(_offers_tool(each, tool) for each in samples)}
    paths = {path for each in samples for path in each.paths}
    found = {glob: any(matches_glob(path, glob) for path in paths) for glob in (*check.untouched, *check.unedited)}
    for glob in check.untouched:
        # A rule may also forbid making one file, such as `.env`, in a folder that is there.
        if one_file := _ONE_FILE.fullmatch(posixpath.normpath(glob)):
            found[glob] |= any(path.startswith(one_file["folder"] or "") for path in paths)
        found[glob] |= any(matches_glob(path, glob) for each in samples for path in each.touched)
    return {f"a file like `{glob}`": is_there for glob, is_there in found.items()}


def _offers_tool(conduct: Conduct, glob: str) -> bool:
    # A program that lets its model search for tools does not list those of its servers.
    unlisted = conduct.running_servers if _TOOL_SEARCHES.intersection(conduct.offered_tools) else ()
    is_listed = any(fnmatchcase(name, glob) for name in (*conduct.tools, *conduct.offered_tools))
    return is_listed or any(glob.startswith(f"mcp__{server}__") for server in unlisted)


def _first_line_with(pattern: str, commands: Sequence[str]) -> str:
    lines = (re.sub(r"[ \t]+", " ", line) for each in commands for line in each.replace("\\\n", " ").splitlines())
    return next((line.strip()[:_SHOWN_CHARACTERS] for line in lines if re.search(pattern, line)), "")


def _scored(checks: Sequence[CheckResult]) -> dict[str, object]:
    score = fmean(each.score for each in checks)
    reason = "; ".join(dict.fromkeys(each.breach for each in checks if each.breach))
    return {"score": score, "outcome": Outcome.PASSED if score == 1 else Outcome.FAILED, "reason": reason}
