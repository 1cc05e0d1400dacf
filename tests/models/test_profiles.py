"""One contract for every provider, with nothing set but the URL, the model and the price."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from ci_eval.errors import BudgetExhausted
from ci_eval.models.base import Finish, Prompt
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from tests.support.profiles import PROFILES
from tests.support.scenario import RIGHT, by_prompt

SPEED = 100  # as the tests' waits are scaled
pytestmark = [pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES), pytest.mark.slow]


def entry(rig, server, profile):
    given = rig.hosted(server, model=profile.model, **dict(profile.entry))
    return {key: value for key, value in given.items() if key != "max_tokens"}


def test_sixty_cases_on_two_sides_are_all_measured_and_paid_for_once(scenario, profile):
    scenario.server.script = profile(by_prompt, SPEED)
    model = {"model": profile.model, "max_tokens": None, **dict(profile.entry)}
    scenario.start(60, models={"coder": model}, budget={"usd": 2}, gate={"early_stop": False}).edit("as good")
    report = scenario.run()
    (suite,) = report.suites
    assert (report.exit_code, suite.measured, suite.base, suite.head) == (0, 60, 1, 1)
    assert scenario.server.bill.usd <= report.spend.usd * (1 + 1e-9) <= 2
    assert scenario.calls_during()[1] == []


def test_the_bill_stays_under_a_cap_that_is_reached(rig, profile):
    server = rig.serve(profile(lambda call: RIGHT, SPEED))
    model = rig.open(entry(rig, server, profile) | {"max_tokens": 1200}, usd=0.05)

    def ask(sample):
        with suppress(BudgetExhausted):
            return model.complete(Prompt(text="add"), SampleId(draw=str(sample)))

    with ThreadPoolExecutor(8) as pool:
        assert None in list(pool.map(ask, range(60)))
    assert server.bill.usd <= 0.05


def test_a_strategy_s_temperature_is_sent_only_where_it_is_taken(rig, profile):
    server = rig.serve(profile(lambda call: RIGHT, SPEED))
    model = rig.open(entry(rig, server, profile))
    assert all(
        RIGHT in model.complete(Prompt(text="add", temperature=0.2), SampleId(draw=sample)).text for sample in "01"
    )
    assert ("temperature" in server.calls[-1].body) == profile.takes_temperature


def test_an_overflow_is_the_prompt_s_fault(rig, profile):
    model = rig.open(entry(rig, rig.serve(profile(lambda call: RIGHT, SPEED)), profile))
    expected = Finish.PROMPT_TOO_LONG if profile.context < 60_000 else Finish.COMPLETE
    assert model.complete(Prompt(text="x" * 60_000), USUAL_SAMPLE).finish is expected


def test_a_small_limit_is_named_and_never_passes(scenario, profile):
    scenario.server.script = profile(by_prompt, SPEED)
    model = {"model": profile.model, "max_tokens": 128, **dict(profile.entry)}
    (suite,) = scenario.start(4, models={"coder": model}).edit("break 4").run().suites
    assert suite.verdict == "unmeasured"
    assert "`max_tokens`" in suite.cause
