"""Tests that a model writes: how each is judged, and what the model is told."""

import hashlib

import pytest

from ci_eval.models.base import Reply
from ci_eval.results import Spend
from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.options import Settings
from ci_eval.testgen.prompting import ModelConfig, built_in_templates
from ci_eval.testgen.target import RunStatus
from tests.optimizer.python_kit import open_rig

pytestmark = pytest.mark.slow

MIXED = """Here you go:
```python
from your_module import price
import nowhere

def test_right():
    assert price("letter", 1) == 100

def test_guess():
    assert price("crate", 3000) == 1

def test_misuse():
    price("letter", None)

def test_import():
    assert nowhere.thing

def test_exit():
    import os; os._exit(0)

def test_skip():
    pytest.skip("no")

@pytest.mark.parametrize("text", ["a", "b c"])
def test_fixture(text, tmp_path):
    assert decode(encode(text)) == text

class TestVan(unittest.TestCase):
    def test_empty(self):
        self.assertIsNone(Van().unload())

@given(st.integers(0, 5))
def test_guessed_property(grams):
    assert price("letter", grams) == 7

def test_cut_off():
    assert price("packet", 1) == 400
    assert price("pack
"""


class Scripted:
    """Stands in for both a model and its entry in the config."""

    def __init__(self, *replies, style="chat"):
        self.replies, self.style, self.prompts = replies, style, []

    def complete(self, prompt, sample):
        self.prompts.append(prompt)
        text = self.replies[min(len(self.prompts), len(self.replies)) - 1]
        return Reply(text=text, cost=self.worst_cost(prompt), receipts={f"call {len(self.prompts)}": 0.25})

    def worst_cost(self, prompt):
        return Spend(usd=0.25, tokens=100, calls=1)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with open_rig(tmp_path_factory.mktemp("models")) as rig:
        yield rig


def prompt_only(rig, model, generators=("model",), **fields):
    model_config = ModelConfig(spec=model, model=model, templates=built_in_templates(model.style))
    return rig.optimize("labels", model_config=model_config, settings=Settings(generators=generators), **fields)


def test_one_bad_test_costs_no_other(rig):
    with rig.target.session("parcels.labels") as session:
        tests = rig.target.syntax.split(MIXED, session.module)
        runs = dict(zip((test.name for test in tests), session.run(tests), strict=True))
        passing = [test for test in tests if runs[test.name].status is RunStatus.PASSED]
        kills = session.kills(passing, [each.id for each in session.module.mutants])
    assert [test.name for test in passing] == ["test_right", "test_fixture", "TestVan", "test_cut_off"]
    assert all(kills[:3])
    assert [name for name, run in runs.items() if run.status is RunStatus.WRONG] == [
        "test_guess",
        "test_guessed_property",
    ]
    assert not any(run.status is RunStatus.CRASHED for run in runs.values())
    assert "price('crate', 3000) == 2600" in runs["test_guess"].repaired.code
    assert "nowhere" in runs["test_import"].error


def test_guesses_are_repaired_and_earn_nothing_as_failures(rig):
    model = Scripted("def test_guess():\n    assert price('crate', 3000) == 1\n")
    result = prompt_only(rig, model, iterations=2)
    assert "== 2600" in "".join(result.files.values())
    assert [step.terms["failures"] for step in result.curve] == [0, 0]
    assert result.counts["duplicate"] == 1
    assert [each["reply"] for each in result.exchanges] == [model.replies[0]] * 2
    assert prompt_only(rig, model, iterations=1, strategy="b0").files == {}


def test_a_test_is_cut_off_where_it_breaks(rig):
    reply = "def test_a():\n    assert price('packet', 1) == 4\n    assert price('packet', 1, 2, 3) == 4\n"
    (text,) = prompt_only(rig, Scripted(reply), iterations=1).files.values()
    assert text.endswith('def test_a():\n    assert price("packet", 1) == 400\n')


def test_flaky_weak_and_needless_tests_are_dropped_and_counted(rig):
    reply = """
def test_steady():
    assert price("letter", 1) == 100
def test_alike():
    assert price("letter", 2) == 100
def test_hash_seed():
    import os
    assert encode("a b") == "a_sb" and os.environ["PYTHONHASHSEED"] == "0"
def test_says_nothing():
    mean_weight([1])
def test_peeks():
    assert Van()._load == []
"""
    result = prompt_only(rig, Scripted(reply), iterations=1, reruns=2)
    assert result.tests == 1
    assert result.counts["flaky"] == result.counts["weak: no assertion"] == result.counts["weak: private state"] == 1
    assert any("encode" in each["id"] for each in result.survivors), "a flaky test's kills are not counted"
    assert result.curve[-1].mutation_score > result.score("mutation_score")


def test_the_prompt_has_the_gaps_and_the_last_error_and_the_model_can_ask_for_more(rig):
    model = Scripted("NEED: RATES, Van.load, nothing", "def test_x():\n    price()\n")
    model_config = ModelConfig(spec=model, model=model, templates=built_in_templates("chat"))
    rig.optimize(
        "labels", model_config=model_config, settings=Settings(generators=["model"], patience=0), iterations=12
    )
    first, second, *rest = model.prompts
    assert f"def {first.variables['function'].rpartition('.')[2]}(" in first.text
    assert first.variables["uncovered"] in first.text
    assert "```diff\n-" in first.text
    assert second.history[-1] == ("assistant", model.replies[0])
    for part in ('RATES = {"letter"', "the van is full", "`nothing` is not defined"):
        assert part in second.text
    assert any("went wrong: test_x: TypeError" in prompt.text for prompt in rest)


def test_a_completion_model_continues_a_test(rig):
    result = prompt_only(rig, Scripted(' encode("a b") == "a_sb"\n\nprose', style="completion"), iterations=1)
    assert result.tests == 1


def test_a_limit_in_money_is_never_passed(rig):
    result = prompt_only(rig, Scripted("no"), limits=LoopLimits(usd=0.6), strategy="b0")
    assert (result.stop, result.spend.usd) == ("money", 0.5)
    assert result.receipts == {"call 1": 0.25, "call 2": 0.25}


def test_a_failing_test_goes_back_with_its_error_twice_at_most(rig):
    broken = (f"def test_x():\n    assert Van({number}, 2, 3, 4)\n" for number in range(3))
    model = Scripted(*broken)
    result = prompt_only(rig, model, generators=("model", "repair"), strategy="b3", iterations=4)
    assert [step.action["generator"] for step in result.curve] == ["model", "repair", "repair"]
    first, second, third = model.prompts
    assert second.history == (("user", first.text), ("assistant", model.replies[0]))
    assert "test_x fails with TypeError" in second.text
    assert "assert Van(1, 2, 3, 4)" in third.text
    assert len(third.history) == 4


def test_no_address_or_temporary_folder_gets_into_a_prompt(rig):
    model = Scripted("def test_x(tmp_path):\n    assert price('packet', {}[object(), str(tmp_path)])\n", "")
    prompt_only(rig, model, generators=("model", "repair"), strategy="b3", iterations=2)
    assert "KeyError: (<object object at …>, '…" in model.prompts[1].text


def test_a_fixture_that_applies_itself_serves_its_own_reply_alone(rig):
    reply = """
@pytest.fixture(autouse=True)
def dear(monkeypatch):
    monkeypatch.setitem(RATES, "letter", 7000)
def test_patched():
    assert price("letter", 1) >= 7000
"""
    model = Scripted(reply, "def test_plain():\n    assert price('letter', 1) == 100 < price('crate', 3000)\n")
    result = prompt_only(rig, model, iterations=2, reruns=1, strategy="b0")
    assert (result.tests, len(result.files), result.counts.get("flaky")) == (2, 2, None)


SIGNED = f"""\
import hashlib

SALT = "pepper"

def _digest(text):
    return hashlib.md5((SALT + text).encode()).hexdigest()

def unlock(word: str, times: int):
    if _digest(word).startswith("{hashlib.md5(b"peppersesame seeds").hexdigest()[:12]}"):
        if times > 500:
            return "worn out"
        opened = "open"
        opened += "!"
        return opened
    return "shut"

def easy(count: int):
    if count > 3:
        return "many"
    return "few"
"""


def test_the_model_is_asked_only_where_the_search_stalls_and_the_search_varies_its_test(tmp_path):
    model = Scripted("def test_it():\n    assert unlock('sesame seeds', 1) == 'open!'\n")
    model_config = ModelConfig(spec=model, model=model, templates=built_in_templates("chat", searches=True))
    settings = Settings(generators=["model", "repair", "fuzz"])
    with open_rig(tmp_path, {"parcels/signed.py": SIGNED}) as rig:
        result = rig.optimize("signed", model_config=model_config, settings=settings, strategy="frugal", iterations=20)
    (prompt,) = model.prompts
    assert prompt.variables["function"] == "unlock"
    assert "def _digest(text):" in prompt.text
    assert [step.action["generator"] for step in result.curve][:3] == ["fuzz"] * 3
    assert "worn out" in "".join(result.files.values())
