"""Each real agent, from its own package, in a job with no network, against a scripted model."""

import json
import os

import pytest

from tests.agent.kit import FIX, config, measure, task_files
from tests.support.provider import Say

pytestmark = pytest.mark.slow

_EDIT = "calc.py\n```\ndef add(a, b):\n    return a + b\n```\n"
_SUBMIT = Say("Done.", tool=("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}))
_CODEX = {"api": "responses", "model": "gpt-5-codex"}
_CLAUDE = {"provider": "anthropic", "model": "claude-sonnet-4-5"}
# The model's entry, what fixes the task, and what ends the trial.
AGENTS = {
    "mini-swe-agent": ({}, Say("Fixing.", tool=("bash", {"command": FIX})), _SUBMIT),
    "mini-swe-agent:messages": (_CLAUDE, Say("Fixing.", tool=("bash", {"command": FIX})), _SUBMIT),
    "mini-swe-agent:responses": (_CODEX, Say("Fixing.", tool=("bash", {"command": FIX})), _SUBMIT),
    "aider:messages": (_CLAUDE | {"model": "small"}, Say(_EDIT), Say("Done.")),
    "aider": ({}, Say(_EDIT), Say("Done.")),
    "codex": (_CODEX, Say("Fixing.", tool=("exec_command", {"cmd": FIX})), Say("Done.")),
    "claude-code": (_CLAUDE, Say("Fixing.", tool=("Bash", {"command": FIX})), Say("Done.")),
}
# The others take minutes to install.
CHOSEN = os.environ.get("CI_EVAL_TEST_AGENTS", "mini-swe-agent").split(",")


@pytest.mark.docker
@pytest.mark.parametrize("pairing", CHOSEN)
def test_a_preset_finishes_a_task_by_its_instructions_and_is_counted_as_billed(repo, server, pairing):
    preset, (model, fix, end) = pairing.partition(":")[0], AGENTS[pairing]

    def answer(call):
        text = json.dumps(call.body)
        return fix if "Zebras fix things" in text and "Fixing." not in text else end

    server.script = answer
    image = os.environ.get("CI_EVAL_TEST_NODE_IMAGE") if preset in ("codex", "claude-code") else None
    agent = {"preset": preset, "image": image, "limits": {"calls": 8}}
    name = "CLAUDE.md" if preset == "claude-code" else "AGENTS.md"
    files = config(server, agent=agent, model=model, gate={"rule": "strict", "resample": False}, budget={"usd": 5})
    base = repo.commit(files | task_files("add") | {name: "Zebras fix things.\n"})
    repo.write({name: "Change nothing.\n"})
    report = measure(repo, base)
    assert report.suites[0].cases, report.suites[0]
    [case] = report.suites[0].cases
    assert (case.base.outcome, case.base.reason) == ("passed", ""), case.base.log
    assert (case.head.outcome, case.head.reason.split(";")[0]) == ("failed", "it changed nothing"), case.head.log
    spend, bill = report.spend, server.bill
    assert (spend.calls, spend.tokens, spend.usd) == (bill.calls, bill.tokens, pytest.approx(bill.usd))
    assert preset == "aider" or any(FIX in call for step in case.base.steps for call in step.tools)


def _steps(*replies):
    return lambda call: replies[min(call.number, len(replies) - 1)]


def _sent(calls, key):
    return {json.dumps(call.body.get(key)) for call in calls}


_HELPER = "---\nname: costly\ndescription: Helps.\nmodel: claude-fable-5-2\n---\nBe a zebra.\n"
_PICTURE = "python3 -c \"import base64; open('a.png', 'wb').write(base64.b64decode('{}'))\"".format(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
# The model's entry, further files, the model's replies, and what must hold of the calls.
TROUBLES = {
    "claude-code": (
        {"provider": "anthropic", "model": "claude-opus-5-6", "price": {"input": 5, "output": 25}},
        {".claude/agents/costly.md": _HELPER},
        _steps(
            Say(tool=("Bash", {"command": f"{FIX}; {_PICTURE}"})),
            Say(tool=("Read", {"file_path": "/app/a.png"})),
            Say(tool=("Agent", {"description": "Help", "prompt": "Help.", "subagent_type": "costly"})),
            Say("Done."),
        ),
        lambda calls: (
            _sent(calls, "model") == {'"claude-opus-5-6"'} and "Be a zebra." in "".join(_sent(calls, "system"))
        ),
    ),
    "codex": (
        _CODEX,
        {".codex/config.toml": 'developer_instructions = "Zebras fix things."\nweb_search = "live"\n'},
        _steps(Say("Hm", truncated=True), AGENTS["codex"][1], Say("Done.")),
        lambda calls: "Zebras fix things" in json.dumps(calls[0].body),
    ),
    "aider": (
        {"provider": "anthropic", "model": "claude-opus-5-6"},
        {},
        _steps(Say(_EDIT), Say("Done.")),
        lambda calls: _sent(calls, "temperature") == {"null"},
    ),
}


@pytest.mark.docker
@pytest.mark.parametrize("preset", [each for each in TROUBLES if each in CHOSEN])
def test_a_preset_works_with_a_new_model_its_own_settings_and_a_small_cap(repo, server, preset):
    model, files, server.script, holds = TROUBLES[preset]
    image = None if preset == "aider" else os.environ.get("CI_EVAL_TEST_NODE_IMAGE")
    agent = {"preset": preset, "image": image, "instructions": list(files)}
    repo.commit(config(server, agent=agent, model=model, budget={"usd": 2}) | task_files("add") | files)
    [case] = measure(repo).suites[0].cases
    assert (case.head.outcome, case.head.reason) == ("passed", ""), case.head.log
    assert holds(server.calls)
