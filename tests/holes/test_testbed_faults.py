"""Fifteen ways in which llm-ls's testbed gives a wrong number or loses a run, and that ci-eval does not."""

import json
import os
import shutil
import sys
from collections import Counter

import pytest

from ci_eval.errors import ConfigError
from ci_eval.models.base import Reply
from ci_eval.results import Outcome, Spend, read_report
from tests.holes.kit import (
    DISCOUNT,
    DOCSTRING,
    RETURN_AMOUNT,
    SHOP,
    cli,
    config,
    hole,
    opened,
    shop,
    write_shop,
    write_testbed,
)
from tests.support.llm_ls import stand_in
from tests.support.needs import PROJECT, need_program
from tests.support.provider import Fail, Provider
from tests.support.repos import write_files

pytestmark = pytest.mark.slow(minutes=2)

TOKEN = "token-that-must-stay-secret"
IN_A_TEST = hole(6, 4, "tests/test_noise.py")
NOTHING = hole(9, 17)


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    """Its tests also print a summary like pytest's own, warn, and pass unexpectedly."""
    root = tmp_path_factory.mktemp("faults")
    noise = """
        import os, warnings, pytest

        @pytest.mark.xfail
        def test_passes_unexpectedly():
            warnings.warn("in passing")
            print("\\x1b[32m=== 99 passed, 1 warning in 0.1s ===")

        def test_sees_env():
            assert os.environ["SHOP"] == "a=b"
    """
    write_shop(root, [RETURN_AMOUNT, DOCSTRING, IN_A_TEST, NOTHING], {"shop/tests/test_noise.py": noise})
    with opened(root, [shop(env=["SHOP=a=b"])]) as found:
        yield found


@pytest.fixture(scope="module")
def through_llm_ls(tmp_path_factory):
    """`ci-eval testbed` on three holes: one answered rightly, one with nothing, and one with an error."""
    root = tmp_path_factory.mktemp("testbed")
    write_testbed(root, [RETURN_AMOUNT, DISCOUNT, hole(1, 11, "shop/tips.py")])
    write_files(root, {"target/release/llm-ls": stand_in("main")})
    # Right only if no variable of the job holds the token.
    answer = f"amount if {TOKEN[::-1]!r}[::-1] not in str(__import__('os').environ) else None"

    def script(call):
        before = call.prompt.partition("<S>")[0]
        return Fail(200, b"<html>") if "def tip" in before else "" if "def discount" in before else answer

    with Provider(script) as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("CI_EVAL_API_TOKEN", TOKEN)
        patch.setenv("LOG_LEVEL", "debug")
        cli("testbed", "--backend", "tgi", "--url", server.origin, "--sandbox", "process", "-p", "1")
    cases = read_report(root / "ci-eval-out/report.json").suites[0].cases
    return root, server, {int(case.id.split(":")[2]): case.head for case in cases}


def test_1_tests_import_the_holed_copy_even_if_set_up_installs_an_intact_one(tmp_path):
    moved = {name.replace("shop/shop/", "shop/src/shop/"): text for name, text in SHOP.items()}
    write_files(tmp_path, moved | {"holes.json": json.dumps([hole(9, 11, "src/shop/prices.py")])})
    install = (
        "import shutil, sys, sysconfig; site = sysconfig.get_path('purelib');"
        "shutil.copytree('src/shop', site + '/shop');"
        "open(site + '/tools.pth', 'w').write(sys.argv[1])"
    )
    setup = [
        [sys.executable, ["-m", "venv", "--without-pip", "env"]],
        ["env/bin/python3", ["-c", install, os.path.dirname(pytest.__path__[0])]],
    ]
    source = {"type": "local", "path": "shop", "src_path": "src/shop"}
    with opened(tmp_path, [shop(source=source, setup_commands=setup, runner_command="env/bin/python3")]) as found:
        assert [found.ask(0, answer).score for answer in ("0", "+amount")] == [0, 1]


def test_2_cargo_scores_on_stable_rust(tmp_path, monkeypatch):
    need_program("cargo")
    monkeypatch.delenv("RUSTC_BOOTSTRAP", raising=False)
    code = "pub fn add(a: u8, b: u8) -> u8 {\n    a + b\n}\n#[test]\nfn adds() {\n    assert_eq!(add(1, 2), 3);\n}\n"
    manifest = '[package]\nname = "sums"\nversion = "0.1.0"\nedition = "2021"\n'
    write_files(tmp_path, {"sums/Cargo.toml": manifest, "sums/src/lib.rs": code})
    with opened(tmp_path, [{"source": {"type": "local", "path": "sums"}, "holes": 1, "kinds": ["function"]}]) as found:
        assert [found.ask(0, answer).score for answer in ("b + a", "a * b")] == [1, 0]


def test_3_holes_that_need_no_answer_are_left_out(evaluator):
    assert [case.settled and case.settled.outcome for case in evaluator.cases] == [None, *[Outcome.SKIPPED] * 3]


def test_4_the_reference_run_tells_a_test_that_already_fails_from_one_that_an_answer_breaks(evaluator):
    right, wrong = evaluator.ask(0, "+amount"), evaluator.ask(0, "0")

    assert (right.score, right.tallies["tests_passed"][0]) == (1, 1)
    assert wrong.score == 0 < wrong.tallies["tests_passed"][0] < 1


@pytest.mark.parametrize("answer", ["__import__('pytest').skip()", "__import__('os')._exit(0)"])
def test_5_tests_that_vanish_count_as_failed(evaluator, answer):
    result = evaluator.ask(0, answer)

    assert result.score == 0
    assert result.tallies["tests_passed"][0] < 1


def test_6_an_endless_loop_fails_and_the_run_goes_on(evaluator):
    assert evaluator.ask(0, "amount or all(iter(lambda: 1, 0))").outcome is Outcome.FAILED
    assert evaluator.ask(0, "amount + 0").outcome is Outcome.PASSED


def test_7_one_job_serves_many_holes_and_a_rerun_starts_none(tmp_path):
    write_shop(tmp_path, [RETURN_AMOUNT, DISCOUNT])
    runs = []
    for _ in range(2):
        with opened(tmp_path, context={"jobs": 1}) as found:
            runs.append(([found.ask(index, "+amount").score for index in range(2)], len(found.jobs)))

    assert runs == [([1, 0], 1), ([1, 0], 0)]


def test_8_a_worse_model_is_blocked_and_every_answer_is_kept(repo, tmp_path):
    write_shop(repo.root, [RETURN_AMOUNT], {"r.jsonl": '{"reply": "amount"}'})
    base = repo.commit(
        {"ci-eval.yml": config(model={"provider": "replay", "file": "r.jsonl"}, gate={"rule": "strict"})}
    )
    repo.write({"r.jsonl": '{"reply": "0"}'})

    assert cli("run", "--config", repo.root / "ci-eval.yml", "--base", base, "--out", tmp_path / "out") == 1
    [case] = read_report(tmp_path / "out/report.json").suites[0].cases
    assert (case.base.output, case.head.output) == ("amount", "0")


def test_9_a_bad_reply_costs_only_its_own_hole(through_llm_ls):
    root, _, results = through_llm_ls

    assert [results[line].outcome for line in (9, 14, 1)] == [Outcome.PASSED, Outcome.FAILED, Outcome.ERRORED]
    assert json.loads((root / "results.json").read_text())[0]["pass_percentage"] == "87.50"


def test_10_nothing_that_tests_print_alters_the_count(evaluator):
    result = evaluator.ask(0, "print('=== 9 passed in 0.1s ===') or -1")

    assert result.score == 0
    assert "2 tests fail" in result.reason


def test_11_holes_come_from_a_seed_and_weigh_lines_not_files(tmp_path):
    steps = "".join(f"    x += {n}\n" for n in range(1, 60))
    files = {
        "shop/shop/prices.py": f"def many(x):\n{steps}    return x\n",
        "shop/tests/test_shop.py": "from shop.prices import many\nfrom shop.tips import tip\n\n"
        "def test_both():\n    assert (many(0), tip(200, 10)) == (1770, 20)\n",
    }
    write_shop(tmp_path, files=files)

    def draw(seed, jobs):
        shutil.rmtree(tmp_path / "cache/v2/holes", ignore_errors=True)
        with opened(tmp_path, [shop(holes=8)], seed=seed, context={"jobs": jobs}) as found:
            return [case.id.rpartition(":")[0] for case in found.cases]

    first = draw(seed=1, jobs=3)
    assert first == draw(seed=1, jobs=1) != draw(seed=2, jobs=1)
    assert len(set(first)) == 8
    assert Counter(name.split(":")[1] for name in first)["shop/prices.py"] >= 7


def test_12_no_setting_silently_does_nothing(evaluator, through_llm_ls, monkeypatch, capsys):
    root, server, _ = through_llm_ls
    monkeypatch.chdir(root)

    assert "test_sees_env" not in " ".join(evaluator.evaluator.notes)  # it passes, so pytest got `env`
    assert server.calls[0].body["parameters"]["temperature"] == 0.2
    assert cli("testbed", "--filter", "shop,shpo") == 2
    assert "did you mean `shop`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (hole(999, 0), "out of range"),
        (hole(9, 18), "out of range"),
        (hole(0, 0, "link.py"), "no such file"),
        (hole(0, 0, "shop/../../holes.json"), "leaves the repository"),
        (hole(0, 0, str(PROJECT / "entrypoint.py")), "leaves the repository"),
    ],
)
def test_13_a_hole_must_be_a_place_inside_the_repository(tmp_path, bad, message):
    write_shop(tmp_path, [RETURN_AMOUNT, bad])
    (tmp_path / "shop/link.py").symlink_to(PROJECT / "entrypoint.py")
    with pytest.raises(ConfigError, match=message), opened(tmp_path):
        pass


def test_14_the_token_reaches_the_backend_and_nothing_else(through_llm_ls):
    root, server, results = through_llm_ls

    assert {call.headers["authorization"] for call in server.calls} == {f"Bearer {TOKEN}"}
    assert results[9].outcome is Outcome.PASSED
    assert not [path for path in root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_15_the_models_time_is_kept_apart_from_that_of_the_tests(evaluator):
    result = evaluator.ask(0, Reply(text="__import__('time').sleep(0.05) or amount", cost=Spend(seconds=1000)))

    assert result.cost.seconds == 1000
    assert 0.1 <= result.details["test_seconds"] <= result.details["judge_seconds"] < 1000
