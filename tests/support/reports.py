"""Reports to render, judged by the real gate."""

from hypothesis import strategies as st

from ci_eval.gate.scores import worst_verdict
from ci_eval.results import (
    Cap,
    CaseReport,
    CaseResult,
    Cell,
    Change,
    HistoryPoint,
    Outcome,
    Report,
    Spend,
    SuiteReport,
    Waiver,
)
from ci_eval.run.verdict import judge_stored

FRAGMENTS = [
    *("@octocat", "#12", "GH-7", ":tada:", "http://evil.test/x", "www.evil.test", "a@evil.test", "$x$", "[^1]"),
    *("<img src=x onerror=alert(1)>", "</details>", "</script>", "<!--", "-->", "]]>", "&amp;", "![a](b)", "[a]: b"),
    *("**", "_", "__", "~~", "`", "``", "```", "`" * 300, "|", "\\", "\\|", "# ", "> ", "- ", "1. ", "---", "==="),
    *("\n", "\r", "\r\n", "\t", " ", "    ", "\0", "\x1b[2J", "\x85", "\u2028", "\u202e", "\ud800", "\uffff", "😀"),
    *("::", "::error::x", "##[", "##[error]x", "%0A", "%", ",", "a", "1"),
]
hostile_text = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join)
EVERY_FRAGMENT = "\n".join(FRAGMENTS)


def result(score, output="return key", **fields):
    if score is None:
        return CaseResult(outcome=Outcome.ERRORED, reason="the provider answered 503")
    fields = {
        "outcome": Outcome.PASSED if score else Outcome.FAILED,
        "reason": "" if score else "3 tests fail: tests/test_keys.py::test_hashkey",
        "cost": Spend(usd=0.0006, tokens=260, calls=1, seconds=0.4),
        "tallies": {"tests_passed": (100 if score else 97, 100), "exact_match": (score, 1)},
        **fields,
    }
    return CaseResult(score=score, output=output, **fields)


def suite(name="completion", *, same=60, wrong=15, broke=0, fixed=0, errored=0, groups=("cachetools",), **fields):
    pairs = [(1, 1)] * same + [(0, 0)] * wrong + [(1, 0)] * broke + [(0, 1)] * fixed + [(1, None)] * errored
    has_base = fields.pop("has_base", True)
    cases = [
        CaseReport(
            id=f"{groups[index % len(groups)]}:src/keys.py:{index}:8",
            group=groups[index % len(groups)],
            labels={"language": "python", "kind": "block" if index % 3 else "line"},
            base=result(base, "return key" if base else "return None") if has_base else None,
            head=result(head, "return key" if head else "return"),
        )
        for index, (base, head) in enumerate(pairs)
    ]
    prompt = Change(what="prompt", summary="prompts/complete.j2", path="prompts/complete.j2", line=1)
    fields = {"kind": "holes", "cases": cases, "changes": [prompt] if has_base else [], **fields}
    return SuiteReport(name=name, verdict="skipped", **fields)


def report(*suites, **fields):
    judged = judge_stored(suites)
    fields = {
        "verdict": worst_verdict(judged),
        "base": "a" * 40,
        "head": "b" * 40,
        "spend": Spend(usd=0.12, tokens=52000, calls=200, seconds=41),
        "cap": Cap(usd=2, minutes=20),
        "command": "ci-eval run --base aaaaaaa",
        **fields,
    }
    return Report(suites=judged, **fields)


def history(*scores, name="completion"):
    return [
        HistoryPoint(commit=f"{day:x}".ljust(40, "c"), time=f"2026-03-{day:02}T12:00:00Z", scores={name: score})
        for day, score in enumerate(scores, start=1)
    ]


def report_full_of(text, count=1):
    """A regressed report with this text in every field that holds any."""
    change = Change(what="prompt", summary=text, path=text)

    def side(score):
        return result(score, text, reason=text, log=text, tallies={text: (1, 2)}, details={text: text})

    cases = [
        CaseReport(id=f"{text}{n}", group=f"{text}{n % 2}", labels={text: f"{text}{n}"}, base=side(base), head=head)
        for n, (base, head) in enumerate(
            [(1, side(0))] * 30 + [(0, side(1)), (1, CaseResult(outcome="errored", reason=text))]
        )
    ]
    fields = {"kind": text, "changes": [change], "culprit": change, "notes": [text] * count, "proposed": cases[:2]}
    suites = [
        suite(f"{text}{n}", cases=cases, cell=Cell(suite=f"{text}{n // 2}", model=text, prompt=text), **fields)
        for n in range(2 * count)
    ]
    points = [HistoryPoint(commit=text, time=text, scores={f"{text}0": score}) for score in (0.2, 0.4)]
    return report(
        *suites,
        **dict.fromkeys(("cause", "base", "head", "config", "sandbox"), text),
        command=f"ci-eval run {text}",
        notes=[text] * count,
        waiver=Waiver(by=text, reason=text, head=text),
        history=points,
    )


def optimizer_suite(name="test-writer", **fields):
    def run(seed, reach, steps):
        scores = [round(reach * (1 - 0.6**step) - seed / 100, 3) for step in range(1, steps + 1)]
        curve = [{"mutation_score": s, "branch_coverage": s**0.6, "line_coverage": s**0.3} for s in scores]
        tests = f"def test_parse():\n    assert parse('2024-01-0{steps}').day == {steps}\n\n\ndef test_leap():\n"
        tests += "    assert is_leap(2024)\n" * (steps > 6) + "    assert not is_leap(1900)\n"
        tallies = {"mutation_score": (100 * scores[-1], 100)}
        return result(scores[-1], tests, tallies=tallies, details={"curve": curve})

    cases = [
        CaseReport(id=f"dates/parse.py:{seed}", base=run(seed, 0.8, 9), head=run(seed, 0.7 + seed / 25, 6))
        for seed in range(5)
    ]
    change = Change(what="settings", summary="iterations: 9 → 6", path="ci-eval.yml", line=20)
    return suite(name, kind="optimizer", cases=cases, changes=[change], **fields)
