import re
from collections import Counter
from html import unescape

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from ci_eval.report import summary
from ci_eval.report.comment import MAX_BYTES, render_comment
from ci_eval.report.grids import grid_tables
from ci_eval.results import CaseReport, Cell, Change, GateRules, Report, Shard, SuiteReport, Waiver
from tests.support.reports import EVERY_FRAGMENT, history, hostile_text, report, report_full_of, result, suite


def html_of(markdown):
    return MarkdownIt("gfm-like", {"linkify": False}).render(markdown)


def text_of(report):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html_of(render_comment(report)))).split())


def test_it_reads_in_order_of_importance():
    text = text_of(report(suite(broke=15, groups=("cachetools", "toolz")), suite("other", same=85)))
    parts = [
        "completion regressed: the score fell by 16.7 points",
        "What changed prompt prompts/complete.j2",
        "completion regressed 83.3% 66.7% −16.7 (−",
        "↳ toolz",
        "Total regressed 84.2% 76.3% −7.9",
        "would be blocked four times in five",
        "15 cases broke",
        "3 tests fail: tests/test_keys.py::test_hashkey",
        "The base's answer (−) and the change's (+) - return key + return",
        "ci-eval run --base aaaaaaa --suite completion --case toolz:src/keys.py:75:8",
        "kind: block",
        "Spent $0.12 of $2.00",
        "Reproduce it with ci-eval run --base aaaaaaa",
    ]
    assert re.search(".*".join(map(re.escape, parts)), text), text


@pytest.mark.parametrize(
    ("given_report", "sentence"),
    [
        (report(suite(broke=2, fixed=2)), r"No regression found; drops under [\d.]+ points may go unseen\."),
        (report(suite(same=400)), r"Passed: a drop of over 2 points is ruled out\."),
        (
            report(suite(fixed=25)),
            r"Passed: `completion` rose by 25 points, and a drop of over 2 points is ruled out\.",
        ),
        (report(suite(errored=25)), r"`completion` is unmeasured: only 75 of 100 .*503\."),
        (report(suite(broke=30), suite("b", broke=30)), r"`completion` \(and 1 other suite\) regressed: .*"),
        (report(suite(has_base=False)), r"`completion` scores 80.0%, with no baseline\."),
        (report(), r"Skipped: nothing that a suite depends on has changed\."),
        (report(suite(same=3, wrong=0, gate=GateRules(rule="paired"))), r".* too few cases ever to block\."),
        (report(suite(gate=GateRules(inconclusive="block"))), r"Blocked as inconclusive: in `completion` .*"),
        (report(suite(broke=30, gate=GateRules(advisory=True))), r"Nothing blocks, but .* `completion` regressed\."),
        (report(suite(), shard=Shard(index=2, count=4)), r"Shard 2 of 4 ran; .*"),
        (
            Report(verdict="unmeasured", cause="OPENAI_KEY is empty"),
            r"This change is unmeasured: OPENAI_KEY is empty\.",
        ),
    ],
)
def test_the_verdict_is_one_sentence_under_an_icon_that_agrees_with_the_exit_code(given_report, sentence):
    assert re.fullmatch(sentence, summary.headline(given_report))
    assert (render_comment(given_report).split()[1] in ("❌", "⚠️")) == bool(given_report.exit_code)


def test_a_suite_that_could_never_block_takes_the_green_tick_away():
    assert render_comment(report(suite())).split()[1] == "✅"
    assert render_comment(report(suite(), suite("tiny", same=2, wrong=2))).split()[1] == "➖"


def test_advice_stands_below_the_heading():
    comment = render_comment(Report(verdict="unmeasured", cause="There is no key. Comment `/ci-eval run`."))
    assert comment == "### ⚠️ This change is unmeasured: there is no key.\n\nComment `/ci-eval run`.\n"


def test_long_outputs_get_a_block_each():
    case = CaseReport(id="long", base=result(1, "old " * 99), head=result(0, ""))
    assert re.search("Base (old ){99}Change: empty", text_of(report(suite(cases=[case]))))


def test_a_run_with_no_base_shows_scores_and_failures_only():
    text = text_of(report(suite(has_base=False), base=None))
    assert "Suite Verdict Score Tests passed Cases Cost" in text
    assert "15 cases failed" in text
    assert "Base" not in text
    assert "Δ" not in text


def test_everything_else_that_a_report_can_hold_is_shown():
    model = Change(what="model", summary="model: big → small")
    added = CaseReport(id="new-case", head=result(0))
    busy = suite(broke=30, errored=1, fixed=1, stopped_early=True, culprit=model, notes=["A note."], proposed=[added])
    idle = SuiteReport(name="idle", kind="holes", verdict="skipped")
    waiver = Waiver(by="octocat", reason="it is cheaper", head="b" * 40)
    text = text_of(report(busy, idle, waiver=waiver, history=history(0.5, 0.6, 0.7), notes=["On the run."]))
    for expected in (
        "Accepted by octocat for commit bbbbbbb , until the next push: it is cheaper",
        "fixes the broken cases: model model: big → small",
        "Stopped early after 106 cases",
        "▁▅█ 50.0% → 70.0%. A note. On the run. Not affected by this change: idle.",
        "29 more cases broke in the same way",
        "1 case could not be measured",
        "passed → errored · the provider answered 503",
        "1 case improved",
        "1 case added or edited, to count once merged new-case : failed",
    ):
        assert expected in text


@pytest.mark.parametrize("upper", [-0.1, 0.04])
def test_an_early_stop_explains_an_interval_that_includes_no_change(upper):
    whole = report(suite(broke=30, stopped_early=True))
    stopped = whole.suites[0].model_copy(update={"interval": (-0.6, upper)})
    assert ("leaves its size unsure" in text_of(whole.model_copy(update={"suites": (stopped,)}))) == (upper > 0)


@pytest.mark.parametrize(("groups", "shown"), [((".",), "often. Tasks come"), ((".", "web"), "often. .: tasks come")])
def test_a_note_names_its_repository_only_among_several(groups, shown):
    assert shown in text_of(report(suite(broke=15, groups=groups, notes=[".: tasks come from here."])))


def test_a_grid_ranks_its_cells_with_cost_and_latency():
    cells = [
        suite(name, fixed=gain, cell=Cell(suite="s", model=name, prompt="p", current=("old", "p")))
        for name, gain in (("a", 0), ("b", 25))
    ]
    [grid] = grid_tables(report(*cells))
    assert [row.cells for row in grid.rows] == [
        ("old", "p", "current", "80.0%", "–", "$0.06", "400 ms"),
        ("b", "p", "better", "85.0%", "+25.0 (+17.5 to +34.3)", "$0.06", "400 ms"),
        ("a", "p", "too close to tell", "80.0%", "0.0 (−4.9 to +4.9)", "$0.06", "400 ms"),
    ]
    assert "Models and prompts of s : the current one" in text_of(report(*cells))


def test_a_collapsed_repository_keeps_its_row_among_hundreds():
    names = tuple(f"repository-{n:03}" for n in range(200))
    judged = report(suite(same=200, groups=names)).suites[0]
    groups = (*judged.groups[:-1], judged.groups[-1].model_copy(update={"regressed": True}))
    text = text_of(Report(verdict="regressed", suites=[judged.model_copy(update={"groups": groups})]))
    assert "repository-199 regressed" in text
    assert "199 more rows are in the report" in text


def markup_of(text):
    html = html_of(render_comment(report_full_of(f"x{text}x")))
    tags = Counter(re.findall(r"</?(\w+|!)", html.replace("<span>$</span>", "$")))
    return tags, re.sub(r"<code.*?</code>|<[^>]*>", " ", html, flags=re.DOTALL)


@settings(max_examples=15)
@given(hostile_text)
def test_no_text_adds_markup_or_a_mention(text):
    (tags, shown), (plain_tags, _) = markup_of(text), markup_of("")
    assert tags.keys() == plain_tags.keys()
    assert all(tags[name] == plain_tags[name] for name in ("details", "h3", "table", "td", "ul"))
    assert not re.search(r"@\w|#\d|://", unescape(shown))


@pytest.mark.parametrize("text", [EVERY_FRAGMENT * 9, "$" * 9000, "😀`" * 9000], ids=["mixed", "dollars", "wide"])
@pytest.mark.parametrize("count", [1, 8])
def test_it_always_fits_and_stays_whole(text, count):
    full = report_full_of(text, count)
    comment = render_comment(full)
    assert len(render_comment(full.model_copy(update={"waiver": None})).encode()) <= MAX_BYTES
    assert len(comment.encode()) < 65_536 - 2000
    assert html_of(comment).count("<details>") == html_of(comment).count("</details>") > 0
