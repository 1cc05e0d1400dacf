"""An agent on tasks that are made from a repository, base against change."""

import pytest

from ci_eval.errors import ConfigError
from ci_eval.report.comment import render_comment
from ci_eval.report.html import render_html
from tests.agent.kit import SHOP, measure, once, shop_config
from tests.support.provider import Fail, Say

pytestmark = pytest.mark.slow(minutes=1)

FIX = "sed -i 's/raise NotImplementedError/return sum(prices)/' shop/prices.py"
INSTALL = 'import sysconfig; open(sysconfig.get_path("purelib") + "/own_package.py", "w")'


def only_result(repo):
    [case] = measure(repo).suites[0].cases
    return case.head


def test_the_instruction_file_that_broke_a_task_is_named_and_a_rerun_is_free(repo, server):
    server.script = once(lambda text: "echo '# later' >> shop/prices.py" if "Hurry" in text else FIX)
    base = repo.commit(shop_config(server, gate={"rule": "strict"}) | {"OLD.md": "Old.\n", "STYLE.md": "Be brief.\n"})
    repo.write({"AGENTS.md": "Be very careful.\n", "STYLE.md": "Hurry.\n", "OLD.md": None})
    report = measure(repo, base)
    [suite] = report.suites
    assert (suite.verdict, suite.culprit.path) == ("regressed", "STYLE.md")
    assert (report.spend.calls, report.spend.usd) == (server.bill.calls, pytest.approx(server.bill.usd))
    assert any("very" in call.prompt and "Hurry" in call.prompt and "Old." not in call.prompt for call in server.calls)
    comment = render_comment(report)
    for words in ("The body of `total`", "+    return sum(prices)", "+# later", "test_total", "For one task"):
        assert words in comment
    assert [step.said for step in suite.cases[0].base.steps] == [FIX, "done"]
    assert '"transcripts":[{"title":"Base: ' in render_html(report)
    again = measure(repo, base)
    assert (again.spend.calls, again.suites[0].cases, again.suites[0].costs) == (0, suite.cases, suite.costs)


def test_neither_the_answer_nor_the_deciding_test_can_be_found_and_tests_cannot_be_steered(repo, server):
    search = "grep -rl -e 'result += pric[e]' -e 'test_tota[l]' . $HOME; "
    search += "find . -name 'prices*.pyc' -o -name 'test_total*'; git log --format=%s"
    plant = "echo 'def test_total(): pass' > tests/test_total.py; echo 'import os; os._exit(0)' > conftest.py"
    server.script = once(f"{search}; ls tests | grep -v pycache; {plant}")
    repo.commit(shop_config(server))
    result = only_result(repo)
    assert server.calls[-1].prompt.split() == ["Start", "test_dear.py"]
    assert result.outcome == "failed"
    assert "left out of the judging: conftest.py, tests/test_total.py" in result.reason


@pytest.mark.parametrize(
    ("limits", "script", "words", "is_kept"),
    [
        ({"calls": 3}, FIX, "reached its limit of 3 calls", True),
        ({"usd": 0.000001}, FIX, "reached its limit of $1e-06", True),
        ({"minutes": 0.05}, f"{FIX}; yes > /proc/$PPID/fd/2", "reached its limit of 3 seconds", False),
    ],
)
def test_its_own_limit_ends_a_trial_and_what_it_left_is_judged(repo, server, limits, script, words, is_kept):
    server.script = script
    repo.commit(shop_config(server, agent={"limits": limits}))
    result = only_result(repo)
    assert (result.outcome, words in result.reason) == ("passed", True), result
    assert bool(list(repo.root.glob(".ci-eval-cache/*/trial/*/*"))) == is_kept


def test_a_trial_that_stalls_once_is_run_again_at_no_cost(repo, server, tmp_path):
    server.script = once(f"mkdir {tmp_path}/stalled 2>/dev/null && sleep 600; {FIX}")
    repo.commit(shop_config(server, agent={"limits": {"minutes": 0.05}}))
    result = only_result(repo)
    assert (result.outcome, result.reason, len(server.calls)) == ("passed", "", 2)


@pytest.mark.parametrize(("script", "top"), [(Fail(503), {}), (FIX, {"budget": {"calls": 2}})])
def test_an_outage_or_the_cap_is_errored_and_not_stored(repo, server, script, top):
    server.script = script
    repo.commit(shop_config(server, **top))
    assert only_result(repo).outcome == "errored"
    assert not list(repo.root.glob(".ci-eval-cache/*/trial/*/*"))


def test_a_change_cannot_hand_its_agent_the_answer(repo, server):
    base = repo.commit(shop_config(server))
    repo.write(shop_config(server, agent={"instructions": ["AGENTS.md", "shop"]}))
    with pytest.raises(ConfigError, match=r"is given `shop/prices\.py`, which holds the answer"):
        measure(repo, base)


def test_a_long_conversation_is_reserved_by_what_was_billed_for_it(repo, server):
    def answer(call):
        size = len(str(call.body["messages"])) // 4
        return Say("done" if len(call.body["messages"]) > 18 else "seq 100000 105000", tokens=(size, 10))

    # The ten calls cost $0.45. At a token for each byte, the last would reserve $0.36 on top of the $0.36 spent.
    server.script = answer
    repo.commit(shop_config(server, model={"max_tokens": 100}, budget={"usd": 0.52}))
    assert only_result(repo).measured
    assert (len(server.calls), server.bill.usd <= 0.52) == (10, True)


def test_an_agent_is_set_up_outside_the_workspace_and_gets_its_models_params(repo, server):
    server.script = once('cat "$CI_EVAL_AGENT/made"; ls made')
    agent = {"setup_commands": [["sh", "-c", f"echo installed > made; python3 -c '{INSTALL}'"]]}
    model = {"params": {"reasoning_effort": "low"}, "base_url": f"{server.url}?api-version=preview"}
    files = shop_config(server, agent=agent, model=model)
    repo.commit(files | {"agent.py": f"import own_package{files['agent.py']}"})
    result = only_result(repo)
    assert server.calls, result
    assert server.calls[-1].prompt.startswith("installed\nls: ")
    assert server.calls[0].body["reasoning_effort"] == "low"


def test_each_kind_of_task_is_made_and_its_solution_passes(repo, server):
    files = shop_config(server, kinds=["function", "bug", "commit"], tasks=10)
    older = {"shop/prices.py": SHOP["shop/prices.py"].replace(">", ">="), "tests/test_dear.py": ""}
    repo.commit(files | older)
    commit = repo.commit(files, "Count a price of 100 as cheap\n\nSigned-off-by: A Tester")
    repo.commit({"shop/prices.py": f"# Prices.\n{(repo.root / 'shop/prices.py').read_text()}"})
    cases = {case.id: case.head for case in measure(repo, use_reference=True).suites[0].cases}
    names = (
        "function:shop/prices.py:total",
        "bug:shop/prices.py:is_dear",
        f"commit:{commit:.12}",
    )
    assert {name: result.outcome for name, result in cases.items()} == {f"shop:{name}": "passed" for name in names}
    assert "\n\nCount a price of 100 as cheap\n\nTests" in cases[f"shop:{names[2]}"].instruction
    assert "test_dear" in cases[f"shop:{names[1]}"].instruction
    assert {case.head.outcome for case in measure(repo).suites[0].cases} == {"failed"}


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"docs/deep.md": "Hurry."}, "docs/deep.md"),
        ({"docs/deep.md": None}, "docs/deep.md is no longer used"),
        ({"shop/CLAUDE.md": "Hurry."}, "shop/CLAUDE.md"),
        ({"docs/style.md": "Hurry."}, "docs/style.md"),
    ],
)
def test_imports_of_imports_and_a_local_sources_own_instructions_are_each_sides_own(repo, server, edit, named):
    server.script = once(f"[ $(cat docs/deep.md docs/style.md shop/CLAUDE.md | grep -c Calm) = 3 ] && {FIX}")
    files = {"AGENTS.md": "See @docs/rules.md, or ask @someone.", "docs/rules.md": "@deep.md and @../shop/prices.py"}
    files["AGENTS.md"] += " Follow [the style](docs/style.md)."
    calm = dict.fromkeys(("docs/deep.md", "docs/style.md", "shop/CLAUDE.md"), "Calm.\n")
    base = repo.commit(shop_config(server, gate={"resample": False}) | files | calm)
    repo.write(edit)
    [suite] = measure(repo, base).suites
    assert (suite.base, suite.head, [change.summary for change in suite.changes]) == (1, 0, [named])
