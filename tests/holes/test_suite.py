import os

import pytest

from ci_eval.cache import digest
from ci_eval.errors import ConfigError, SetupError
from ci_eval.models.base import Finish, Reply
from ci_eval.results import Outcome, read_report
from ci_eval.sandbox import pool
from ci_eval.toolchains.base import Judgement
from ci_eval.toolchains.finding import load_toolchain
from tests.holes.kit import (
    DISCOUNT,
    DOCSTRING,
    PRICES,
    RETURN_AMOUNT,
    SHOP,
    SOURCE,
    cli,
    config,
    hole,
    load_suite,
    opened,
    shop,
    write_shop,
)
from tests.support.cli import ci_eval
from tests.support.provider import Provider

pytestmark = pytest.mark.slow(minutes=1)

FAILING_SETUP = [["python3", ["-c", "raise SystemExit('no such wheel')"]]]


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    root = tmp_path_factory.mktemp("listed")
    function = hole(5, 4, kind="function")
    write_shop(root, [RETURN_AMOUNT, DOCSTRING, RETURN_AMOUNT, function, hole(9, 4, hash="0" * 16)])
    with opened(root) as found:
        yield found


def test_cases_are_named_labelled_and_settled(listed):
    assert [(case.id, case.labels["kind"], case.settled and case.settled.outcome) for case in listed.cases] == [
        ("shop:shop/prices.py:9:11", "line", None),
        ("shop:shop/prices.py:4:4", "line", Outcome.SKIPPED),
        ("shop:shop/prices.py:5:4", "function", None),
        ("shop:shop/prices.py:9:4", "line", Outcome.ERRORED),
    ]
    assert {(case.group, case.labels["language"]) for case in listed.cases} == {("shop", "python")}
    for phrase in ("1 of 5 holes need no answer", "repeat another", "are stale", "test_already_fails"):
        assert phrase in " ".join(listed.evaluator.notes)


def test_the_tests_judge_an_answer_and_its_similarity_is_told_apart(listed):
    other, wrong = listed.ask(0, "amount + 0\nmore"), listed.ask(0, "0")

    assert (other.outcome, other.score, other.output) == (Outcome.PASSED, 1, "amount + 0")
    assert (other.tallies["exact_match"], other.tallies["edit_similarity"]) == ((0, 1), (0.6, 1))
    assert (wrong.outcome, wrong.tallies["tests_passed"]) == (Outcome.FAILED, (0.75, 1))
    assert "test_total" in wrong.reason


def test_a_whole_body_is_filled(listed):
    assert listed.ask(2, "result = sum(map(abs, prices))\n    return result\n\ndef other(:").score == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(text=""), "the reply is empty"),
        (Reply(text="\namount"), "no code"),
        (Reply(text="amount", finish=Finish.REFUSED), "refused"),
        (Reply(text="", finish=Finish.PROMPT_TOO_LONG), "too long"),
        (Reply(text="max(amount,", finish=Finish.TRUNCATED), "truncated"),
    ],
)
def test_a_useless_reply_fails(listed, reply, reason):
    result = listed.ask(0, reply)

    assert result.outcome is Outcome.FAILED
    assert reason in result.reason
    assert "tests_passed" in result.tallies


def test_a_truncation_after_the_line_does_not_matter(listed):
    assert listed.ask(0, Reply(text="amount\n\ndef ot", finish=Finish.TRUNCATED)).score == 1
    assert "truncated" not in listed.ask(0, Reply(text="0\n\ndef ot", finish=Finish.TRUNCATED)).reason


def test_samples_give_pass_at_k_and_fail_fast_drops_the_share_of_tests(tmp_path):
    write_shop(tmp_path, [RETURN_AMOUNT])
    with opened(tmp_path, samples=6, fail_fast=True) as found:
        result = found.ask(0, "amount", *["0"] * 5)

    assert (result.outcome, result.score) == (Outcome.FAILED, pytest.approx(1 / 6))
    assert [result.tallies[f"pass_at_{k}"][0] for k in (1, 5, 6)] == pytest.approx([1 / 6, 5 / 6, 1])
    assert "tests_passed" not in result.tallies


def test_a_prompt_has_the_whole_file_around_the_cut_and_related_code(tmp_path):
    template = "{{ path }}|{{ language }}|{{ related }}|{{ prefix }}|{{ suffix }}"
    write_shop(tmp_path, [DISCOUNT], {"p.j2": template, "s.j2": "Write {{ language }}."})
    with opened(tmp_path, prompt="p.j2", system="s.j2") as found:
        [prompt] = found.evaluator.prompts(found.cases[0], found.subject)

    prefix, suffix = PRICES.split("amount - amount * percent // 100")
    assert prompt.text == f"shop/prices.py|python|# shop/tips.py\n{SHOP['shop/shop/tips.py']}\n|{prefix}|{suffix}"
    assert (prompt.system, prompt.gap.prefix, prompt.gap.suffix) == ("Write python.", prefix, suffix)


def test_generated_holes_are_those_that_the_tests_decide(tmp_path):
    write_shop(tmp_path)
    with opened(tmp_path, [shop(holes=50)]) as found:
        places = [case.id.split(":")[1:3] for case in found.cases]

        # Not the print, which no test minds, nor the untested line, where an empty answer would fail to parse.
        assert places == [*(["shop/prices.py", str(line)] for line in (5, 6, 7, 8, 9, 14)), ["shop/tips.py", "1"]]
        assert "only 7 of the 50" in " ".join(found.evaluator.notes)
        assert {found.ask(index, "").outcome for index in range(7)} == {Outcome.FAILED}


def have_a_shortcut_pass(wrong, monkeypatch):
    toolchain = type(load_toolchain("pytest"))
    decide = toolchain.decide

    def careless(self, project, intact, edit, **options):
        is_wrong = wrong in edit.after
        return Judgement(passed=True, tests_passed=4) if is_wrong else decide(self, project, intact, edit, **options)

    monkeypatch.setattr(toolchain, "decide", careless)


def test_a_shortcut_that_disagrees_is_dropped_for_good(tmp_path, monkeypatch):
    write_shop(tmp_path, [RETURN_AMOUNT])
    have_a_shortcut_pass(b"return 4", monkeypatch)
    with opened(tmp_path, recheck=0) as found:
        assert found.ask(0, "40").score == 1
    with opened(tmp_path, context={"exhaustive": True}) as found:
        assert found.ask(0, "40").score == 0
    with opened(tmp_path, recheck=1) as found:
        assert found.ask(0, "41").score == 0
    with opened(tmp_path, recheck=0) as found:
        assert found.ask(0, "40").score == 0
        assert "judged without shortcuts" in " ".join(found.evaluator.notes)


def test_a_failing_repository_is_errored_and_the_others_run(tmp_path):
    write_shop(tmp_path, [RETURN_AMOUNT])
    broken = shop(name="broken", holes=3, setup_commands=FAILING_SETUP)
    with opened(tmp_path, [broken, shop()]) as found:
        assert [case.settled.outcome for case in found.cases[:3]] == [Outcome.ERRORED] * 3
        assert "no such wheel" in found.cases[0].settled.log
        assert found.ask(3, "amount").score == 1
    with pytest.raises(SetupError) as raised, opened(tmp_path, [broken]):
        pass
    assert "no such wheel" in raised.value.log


def test_idle_jobs_are_bounded_over_many_repositories(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "SPARE_JOBS", 0)
    write_shop(tmp_path, [RETURN_AMOUNT])
    repositories = [shop(name=name, env=[f"NAME={name}"]) for name in "ab"]
    with opened(tmp_path, repositories, context={"jobs": 1}) as found:
        assert [found.ask(index, "+amount").score for index in (1, 0)] == [1, 1]
        assert [os.path.exists(job.root) for job in found.jobs] == [False, False, True]
    assert not os.path.exists(found.jobs[-1].root)


@pytest.mark.parametrize(
    ("repositories", "keys", "message"),
    [
        ([shop(), shop()], {}, "give one of them a `name`"),
        ([shop(holes_file="none.json")], {}, r"ci-eval.yml:\d+: .*holes_file: there is no file"),
        ([shop(hole=3)], {}, "did you mean `holes`"),
        (None, {"prompt": "none.j2"}, r"prompt: there is no file"),
        (None, {"prompt": ["p.j2", "p.j2"]}, "twice"),
        (None, {"testbed": None}, "nothing to cut holes in"),
        (None, {"testbed": "holes.json"}, "list of one or more repositories"),
        ([shop(source=SOURCE | {"src_path": "shp"})], {}, "did you mean `shop`"),
    ],
)
def test_a_bad_suite_names_the_cause(tmp_path, repositories, keys, message):
    write_shop(tmp_path, [RETURN_AMOUNT])
    with pytest.raises(ConfigError, match=message), opened(tmp_path, repositories, **keys):
        pass


def test_only_what_measures_is_the_yardstick(tmp_path):
    write_shop(tmp_path, [RETURN_AMOUNT], {"a.j2": "a", "b.j2": "b"})
    plain = load_suite(tmp_path)
    grid = load_suite(tmp_path, prompt=["a.j2", "b.j2"], related=2)

    assert grid.yardstick == plain.yardstick
    assert [subject.cell for subject in grid.subjects] == [("coder", "a.j2"), ("coder", "b.j2")]
    assert plain.yardstick not in {load_suite(tmp_path, **{key: 2}).yardstick for key in ("seed", "samples")}
    write_shop(tmp_path, [DISCOUNT])
    assert load_suite(tmp_path).yardstick != plain.yardstick


@pytest.mark.parametrize("sandbox", ["process", pytest.param("docker", marks=pytest.mark.docker)])
def test_a_prompt_that_loses_its_context_regresses(repo, tmp_path, sandbox):
    files = [SHOP["shop/shop/prices.py"], SHOP["shop/shop/tips.py"]]

    def answer(call):
        before = call.prompt.rpartition("<CURSOR>{")[0]
        known = next((text[len(before) :] for text in files if before and text.startswith(before)), "None")
        return "```python\n" + before.rpartition("\n")[2] + known.split("\n")[0] + "\n```"

    with Provider(answer) as server:
        model = {"provider": "openai", "model": "m", "base_url": server.url, "price": "free"}
        repository = shop(holes=7) if sandbox == "process" else {"source": SOURCE, "holes": 7}
        text = config([repository], model, prompt="p.j2")
        base = repo.commit(SHOP | {"ci-eval.yml": text, "p.j2": "{{ prefix }}<CURSOR>{"})
        repo.write({"p.j2": "Write a line of {{ path }}."})
        out = tmp_path / "out"
        code = cli("run", "--config", repo.root / "ci-eval.yml", "--base", base, "--out", out, "--sandbox", sandbox)

    [suite] = read_report(out / "report.json").suites
    assert (code, suite.verdict, suite.base, suite.head) == (1, "regressed", 1, 0)
    assert suite.metrics.base["exact_match"] == suite.metrics.base["tests_passed"] == 1


def test_an_answer_that_kills_the_worker_leaves_nothing_to_the_next(tmp_path):
    write_shop(tmp_path, [DISCOUNT])
    with opened(tmp_path, context={"jobs": 1, "exhaustive": True}) as found:
        vandal = found.ask(0, "open('left', 'w').close() or __import__('os').kill(__import__('os').getppid(), 9)")
        after = found.ask(0, "(0 if __import__('os').path.exists('left') else amount - amount * percent // 100)")
    assert (vandal.details["route"], vandal.outcome, after.outcome) == ("crash", Outcome.FAILED, Outcome.PASSED)


def test_a_shard_gets_whole_repositories_and_sets_up_no_other(tmp_path):
    write_shop(tmp_path, [RETURN_AMOUNT, DISCOUNT])
    repositories = [shop(name=name, env=[f"SHOP={name}"]) for name in ("north", "south")]
    (tmp_path / "ci-eval.yml").write_text(config(repositories))
    assert ci_eval(tmp_path, "run", "--reference").code == 0
    for number, own, other in ((1, "north", "south"), (2, "south", "north")):
        ran = ci_eval(tmp_path, "run", "--shard", f"{number}/2")
        [suite] = read_report(tmp_path / "ci-eval-out/report.json").suites
        assert [case.group for case in suite.cases] == [own, own]
        assert f"Setting up {other}" not in ran.err


@pytest.mark.parametrize("shards", [1, 2])
def test_once_a_shortcut_is_caught_none_of_its_results_decide(repo, tmp_path, monkeypatch, shards):
    write_shop(repo.root)
    with opened(repo.root, [shop(holes=7)]) as found:
        originals = {found.evaluator.cut(case).prefix: found.evaluator.cut(case).original for case in found.cases}
        # So that just one hole is rechecked.
        share = (min(int(digest("recheck", 0, case.id)[:8], 16) for case in found.cases) + 1) / 16**8
    have_a_shortcut_pass(b"0 / 0", monkeypatch)
    with Provider(lambda call: originals.get(call.prompt, "0 / 0")) as server:
        model = {"provider": "openai", "api": "completions", "model": "m", "base_url": server.url, "price": "free"}
        text = config([shop(holes=7)], model, prompt="p.j2", recheck=share, gate={"resample": False})
        base = repo.commit({"ci-eval.yml": text, "p.j2": "{{ prefix }}", ".gitignore": "cache"})
        repo.write({"p.j2": "Continue: {{ prefix }}"})
        folders = [tmp_path / f"shard-{n}" for n in range(1, shards + 1)]
        for n, folder in enumerate(folders, 1):
            part = ("--shard", f"{n}/2", "--cache", folder / "cache") if shards > 1 else ()
            code = ci_eval(repo.root, "run", "--base", base, "--out", folder, *part).code
        if shards > 1:
            assert ci_eval(tmp_path, "merge", *folders).code in (1, 3)
            code = ci_eval(repo.root, "merge", *folders, "--out", folders[0]).code
    [suite] = read_report(folders[0] / "report.json").suites
    assert (code, suite.base, suite.head) == (1, 1, 0)
