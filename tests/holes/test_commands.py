import json
import re

import pytest

from ci_eval.cli.holes.llm_ls import llm_ls_model
from ci_eval.cli.holes.targets import from_testbed
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.results import read_report
from ci_eval.suites.holes.options import ConfiguredRepository
from ci_eval.suites.holes.testbed import read_testbed
from tests.holes.kit import (
    DISCOUNT,
    DOCSTRING,
    PRICES,
    RETURN_AMOUNT,
    cli,
    config,
    hole,
    load_suite,
    shop,
    write_shop,
    write_testbed,
)
from tests.support.needs import need_shared
from tests.support.repos import write_files

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_generated_holes_pass_the_check_and_follow_their_lines(tmp_path, capsys):
    write_shop(tmp_path, files={"ci-eval.yml": config([shop(holes=20, holes_file="h/shop.json")])})

    assert cli("holes", "generate", "--kind", "block", "--kind", "function") == 0
    written = json.loads((tmp_path / "h/shop.json").read_text())
    assert [(each["kind"], each["cursor"]["line"]) for each in written] == [
        ("function", 5),
        ("block", 7),
        ("function", 13),
        ("function", 1),
    ]
    write_files(tmp_path, {"shop/shop/prices.py": "# A new line.\n" + PRICES})
    assert cli("holes", "check") == 0
    assert "shop:shop/prices.py:7:8: moved to shop/prices.py:8:8" in capsys.readouterr().out


def test_check_lists_each_flaw_and_fix_drops_them(tmp_path, capsys):
    holes = [RETURN_AMOUNT, RETURN_AMOUNT, DOCSTRING, hole(99, 0), hole(0, 0, "gone.py"), hole(1, 0, hash="ab")]
    write_shop(tmp_path, [*holes, hole(0, 0, kind="block")], {"ci-eval.yml": config()})

    assert cli("holes", "check", "holes.json") == 1
    assert re.search(r"shop +7 +0 +1 +3 +1 +1\n", capsys.readouterr().out)
    assert cli("holes", "generate") == 2
    assert "--force" in capsys.readouterr().err
    assert cli("holes", "check", "--fix") == 0
    [kept] = json.loads((tmp_path / "holes.json").read_text())
    assert (kept["cursor"], len(kept["hash"])) == (RETURN_AMOUNT["cursor"], 16)


def test_a_repository_that_cannot_be_tested_is_still_checked_as_far_as_it_can_be(tmp_path, capsys):
    write_testbed(tmp_path, [DISCOUNT, DISCOUNT], setup_commands=[["false", []]])

    assert cli("holes", "check", "--testbed", "crates/testbed/repositories.yaml", "--sandbox", "process") == 3
    assert re.search(r"shop +2 +0 +0 +0 +1 +\?\n", capsys.readouterr().out)
    assert cli("testbed", "-g", "--sandbox", "process") == 3
    assert cli("testbed", "--answer", "original", "--sandbox", "process") == 3
    assert "errored" in capsys.readouterr().out
    assert json.loads((tmp_path / "crates/testbed/holes/shop.json").read_text()) == [DISCOUNT, DISCOUNT]


def test_testbed_scores_every_hole_of_a_local_copy(tmp_path, capsys):
    github = {"type": "github", "owner": "acme", "name": "shop", "revision": "v1", "colour": "red"}
    write_testbed(tmp_path, [RETURN_AMOUNT, RETURN_AMOUNT, DOCSTRING, DISCOUNT], source=github)
    arguments = ("testbed", "--source", "acme/shop=crates/testbed/repositories/shop", "--sandbox", "process")

    assert cli(*arguments, "--answer", "original") == 0
    assert read_report(tmp_path / "ci-eval-out/report.json").suites[0].cases[0].head.details["route"] == "whole suite"
    [entry] = json.loads((tmp_path / "results.json").read_text())
    assert re.fullmatch(r"\d+\.\d{3}", entry.pop("avg_hole_completion_time_ms"))
    assert entry == {"repo_name": "acme/shop", "source_type": "github", "pass_percentage": "100.00"}
    assert cli(*arguments, "--answer", "empty") == 0
    printed = capsys.readouterr()
    assert re.search(r"Total +4 .* 68\.75% +25\.00%", printed.out)  # (2 + 2 + 4 + 3) of 16 tests
    assert "1 of 4 holes need no answer" in printed.out
    assert re.search(r"repositories.yaml:\d+: .*colour: is not a key", printed.err)


def test_testbed_generates_holes(tmp_path):
    write_testbed(tmp_path, [DOCSTRING])

    assert cli("testbed", "-g", "-n", "2", "--sandbox", "process") == 0
    assert len(json.loads((tmp_path / "crates/testbed/holes/shop.json").read_text())) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("testbed", "--url"),
        ("testbed -r none.yaml", "there is no none.yaml"),
        ("testbed -H . --answer empty", r"repositories.yaml:\d+: .*holes_file: there is no file"),
        ("testbed --source shop", "a folder that exists"),
        ("testbed --source other=.", "matches no repository"),
        ("holes generate --config none.yml", "--project"),
        ("holes generate --project none", "there is no folder"),
        ("holes generate --project shop --src none --sandbox process", "`src_path` is `none`"),
        ("holes generate --src shop", "--src is for --project"),
        ("holes generate --suite t", "no holes suite `t`"),
        ("holes generate --out one.json", "choose one with --filter"),
        ("holes check --source a=b", "--testbed"),
        ("holes check", "no repository has a `holes_file`"),
        ("holes check none.json", "there is no file"),
        ("holes check holes.json", "which repository"),
    ],
)
def test_bad_usage_names_the_fix(tmp_path, capsys, arguments, message):
    write_testbed(tmp_path, [DISCOUNT])
    write_shop(tmp_path, [DISCOUNT], {"ci-eval.yml": config([shop(holes=1), shop(holes=1, name="b")])})

    assert cli(*arguments.split()) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_suite_takes_its_repositories_and_unset_request_settings_from_testbed(tmp_path):
    write_testbed(tmp_path, [DISCOUNT], top={"context_window": 777})
    model = {"provider": "llm-ls", "model": "mine", "url": "http://127.0.0.1:9", "backend": "openai"}

    suite = load_suite(tmp_path, model=model, testbed="crates/testbed/repositories.yaml")

    [entry], settings = suite.entries, suite.subjects[0].model.settings
    assert (entry.options.label, entry.options.source.path) == ("shop", "crates/testbed/repositories/shop")
    assert (settings["model"], settings["context_window"]) == ("mine", 777)


@pytest.mark.parametrize(
    ("top", "meant"), [({"context_windw": 777}, "context_window"), ({"fim": {"enabled": True, "prefx": "<"}}, "prefix")]
)
def test_a_suite_refuses_an_unknown_key_in_testbeds_file(tmp_path, top, meant):
    write_testbed(tmp_path, [DISCOUNT], top=top)
    with pytest.raises(ConfigError, match=rf"repositories.yaml:\d+: .*did you mean `{meant}`"):
        load_suite(tmp_path, testbed="crates/testbed/repositories.yaml")


@pytest.mark.parametrize(("name", "holes"), [("repositories.yaml", 1210), ("repositories-ci.yaml", 130)])
def test_the_files_that_testbed_ships_load_unchanged(name, holes):
    tree = Tree.of_folder(need_shared("testbed"))

    testbed = read_testbed(tree, name, "holes", "repositories")

    assert (len(testbed.repositories), testbed.ignored) == (13, ())
    assert sum(len(ConfiguredRepository.load(*each, tree).listed) for each in testbed.repositories) == holes


@pytest.mark.parametrize(("flags", "sent"), [({}, "saved"), ({"url": "http://127.0.0.1:9"}, "")])
def test_the_saved_token_does_not_follow_a_url_given_as_a_flag(tmp_path, flags, sent):
    top = {"url": "http://127.0.0.1:8", "tokenizer_config": {"repository": "acme/coder", "api_token": "inner"}}
    write_testbed(tmp_path, [DISCOUNT], top=top)
    write_files(tmp_path, {".cache/huggingface/token": "saved\n"})
    targets, testbed = from_testbed(tmp_path / "crates/testbed/repositories.yaml", tmp_path, tmp_path, ())

    model, environ = llm_ls_model(testbed, targets, flags, None, {"HOME": str(tmp_path)})

    assert environ.get(model.get("api_key_env"), "") == sent
    assert environ[model["tokenizer_config"]["api_key_env"]] == "inner"
    assert "inner" not in str(model)
