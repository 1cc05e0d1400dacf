import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_eval.errors import ConfigError
from ci_eval.testgen.strategies import STRATEGIES, base, make_strategy, ppo
from ci_eval.testgen.strategies.base import Feedback, Focus, Generator, Keep, Observation, Parent, Tuning
from ci_eval.testgen.strategies.gaps import BARREN_LIMIT, FRUITLESS_LIMIT
from ci_eval.testgen.strategies.genetic import HINTS
from ci_eval.testgen.strategies.saved import MAX_POLICY_BYTES, policy_json, read_policy

pytestmark = pytest.mark.slow

LEARNERS = ["bandit", "ucb", "ppo", "bayes", "genetic"]
GENERATORS = (
    Generator(name="search", values=("plain", "edges"), fuzzes=True),
    Generator(name="property", values=("plain", "edges")),
    Generator(name="mutate", parents=1),
    Generator(name="cross", parents=2),
    Generator(name="prompt", uses_model=True),
)


def world(prefix="f", functions=4):
    sizes = {"lines": 10, "missing_lines": 5, "branches": 4, "missing_branches": 2, "mutants": 9, "survivors": 4}
    focuses = tuple(Focus(id=f"{prefix}{n}", typed=n % 2 == 0, **sizes) for n in range(functions))
    parents = tuple(Parent(id=f"{focus.id}-{n}", focus=focus.id, fitness=n) for focus in focuses for n in range(3))
    return Observation(generators=GENERATORS, focuses=focuses, templates=("unit", "laws"), parents=parents)


def play(strategy, pay, steps, observation=None, noise=0.002):
    observation, rng, actions = observation or world(), random.Random(0), []
    for step in range(steps):
        action = strategy.choose(replace(observation, spent=step / steps))
        if action is None:
            break
        strategy.learn(Feedback(reward=pay(action) + rng.gauss(0, noise), gain=pay(action)))
        actions.append(action)
    return actions


def prompting_for_laws_pays(action):
    # Every arm earns a little, so none is stopped and only learning can find the best.
    return 0.002 + 0.01 * (action.generator == "prompt") + 0.01 * (action.template == "laws")


def share(actions, test):
    return sum(map(test, actions)) / len(actions)


def is_best(action):
    return action.template == "laws"


@pytest.mark.parametrize("name", LEARNERS)
def test_learns_the_best_generator_and_template(name):
    late = [play(make_strategy(name, Tuning(seed=seed)), prompting_for_laws_pays, 100)[-30:] for seed in range(3)]
    assert np.mean([share(actions, is_best) for actions in late]) > 0.45  # chance is 0.1


@pytest.mark.parametrize("name", ["bandit", "ucb"])
def test_a_large_first_reward_does_not_drown_the_later_ones(name):
    def late_share(seed):
        strategy = make_strategy(name, Tuning(seed=seed))
        play(strategy, lambda action: 0.8, 1)
        return share(play(strategy, prompting_for_laws_pays, 30)[-15:], lambda action: action.generator == "prompt")

    assert np.mean([late_share(seed) for seed in range(5)]) > 0.6  # chance is 0.2


@pytest.mark.parametrize("name", LEARNERS)
def test_of_two_equal_gains_learns_to_take_the_cheaper(name):
    strategy, observation, chosen = make_strategy(name, Tuning()), replace(world(), generators=GENERATORS[:3:2]), []
    for _ in range(80):
        chosen.append(strategy.choose(observation).generator)
        strategy.learn(Feedback(reward=0.01, gain=0.01, share=0.002 if chosen[-1] == "mutate" else 0.01))
    assert chosen[-30:].count("mutate") > 20


def test_random_choice_learns_nothing():
    assert share(play(make_strategy("random", Tuning()), prompting_for_laws_pays, 300)[-200:], is_best) < 0.2


@pytest.mark.parametrize("name", ["bandit", "ucb", "ppo"])
def test_learns_which_generator_suits_which_function(name):
    def pay(action):
        return 0.02 if action.generator == ("search" if action.focus == "f0" else "prompt") else 0.002

    strategy, both = make_strategy(name, Tuning()), world(functions=2)
    turns = [replace(both, focuses=(focus,)) for focus in both.focuses]
    actions = [play(strategy, pay, 1, turns[step % 2])[0] for step in range(400)]
    assert share(actions[-60:], lambda action: pay(action) == 0.02) > 0.75  # blind to the context, at most 0.5


def test_bayes_finds_a_continuous_optimum():
    only_prompts = replace(world(), generators=GENERATORS[-1:])
    actions = play(make_strategy("bayes", Tuning()), lambda a: 1 - abs(a.temperature - 0.9), 60, only_prompts)
    assert np.median([abs(action.temperature - 0.9) for action in actions[-20:]]) < 0.15


def test_genetic_evolves_the_prompt_and_breeds_the_fitter_tests():
    def pay(action):
        return 0.002 + 0.005 * (action.generator == "prompt") + 0.02 * (HINTS[2] in action.hints)

    actions = play(make_strategy("genetic", Tuning()), pay, 400)
    assert share([a for a in actions[-100:] if a.generator == "prompt"], lambda a: HINTS[2] in a.hints) > 0.75
    assert {len(set(action.parents)) for action in actions if action.generator == "cross"} == {2}
    bred = Counter(action.parents[0][-1] for action in actions if action.parents)
    assert bred["2"] > 2 * bred["0"]


@pytest.mark.parametrize("name", LEARNERS)
def test_what_was_learned_carries_to_another_repository(name):
    trained = make_strategy(name, Tuning())
    play(trained, prompting_for_laws_pays, 100, world("first"))
    saved = policy_json(name, trained.learned())
    assert b"first" not in saved

    def opening(learned):
        runs = [make_strategy(name, Tuning(seed=seed, learned=learned)) for seed in range(5)]
        return share([a for run in runs for a in play(run, prompting_for_laws_pays, 8, world("second", 7))], is_best)

    assert opening(read_policy(saved, "policy.json", name)) > opening(None) + 0.1


@pytest.mark.parametrize("name", LEARNERS)
def test_a_policy_fits_other_generators_and_prompts(name):
    trained = make_strategy(name, Tuning())
    play(trained, prompting_for_laws_pays, 20)
    other = replace(world(), generators=(Generator(name="search", values=("wide",)), GENERATORS[-1]), templates=("x",))
    actions = play(make_strategy(name, Tuning(learned=trained.learned())), lambda action: 0.01, 15, other)
    assert {(action.template, action.values) for action in actions} <= {("x", None), (None, "wide")}


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_seed_replays(name):
    first, again, other = (play(make_strategy(name, Tuning(seed=s)), prompting_for_laws_pays, 20) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", [*LEARNERS, "b2", "random"])
def test_only_valid_actions_are_chosen(name):
    start = world()
    done = Focus(id="done", lines=3, mutants=2)
    limited = replace(start.focuses[1], generators=frozenset({"property"}))
    observation = replace(start, focuses=(start.focuses[0], limited, done), templates=(), parents=start.parents[:1])
    actions = play(make_strategy(name, Tuning()), lambda action: 0.01, 40, observation)
    valid = {("search", "f0"), ("property", "f0"), ("mutate", "f0"), ("property", "f1")}
    assert {(action.generator, action.focus) for action in actions} <= valid
    assert all(1 <= action.batch_size <= base.MAX_BATCH for action in actions)
    assert all(base.MIN_FUZZ_BUDGET <= action.fuzz_budget <= base.MAX_FUZZ_BUDGET for action in actions)


@pytest.mark.parametrize("name", [*LEARNERS, "random"])
def test_arms_that_keep_earning_nothing_are_stopped(name):
    actions = play(make_strategy(name, Tuning()), lambda action: 0.0, 200, world(functions=6), noise=0)
    assert len(actions) < 200
    assert max(Counter((action.generator, action.focus) for action in actions).values()) <= BARREN_LIMIT
    assert max(Counter(action.generator for action in actions).values()) == FRUITLESS_LIMIT


@pytest.mark.parametrize(("name", "keep"), [("b0", Keep.PASSING), ("b1", Keep.NEW_LINES)])
def test_prompting_baselines_make_one_pass(name, keep):
    strategy = make_strategy(name, Tuning())
    actions = play(strategy, lambda action: 0.0, 50)
    assert [(action.generator, action.focus) for action in actions] == [("prompt", f"f{n}") for n in range(4)]
    assert (strategy.keep, strategy.stops_on_plateau, strategy.learned()) == (keep, False, {})


def test_the_search_baseline_takes_turns_and_never_prompts():
    actions = play(make_strategy("b2", Tuning()), lambda action: 0.0, 80)
    assert set(Counter((action.generator, action.focus) for action in actions).values()) == {5}
    assert make_strategy("b2", Tuning()).choose(replace(world(), generators=GENERATORS[-1:])) is None


@pytest.mark.parametrize("name", LEARNERS)
def test_frozen_knobs_keep_their_defaults(name):
    actions = play(make_strategy(name, Tuning(frozen_knobs=True)), prompting_for_laws_pays, 20)
    assert {(a.batch_size, a.fuzz_budget, a.temperature, a.hints) for a in actions} == {(16, 200, None, ())}
    assert {action.template for action in actions} == {None, "unit"}


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("anneal", [1.0, 0.8, 0.6, 0.4]), ("reheat", [0.2, 0.4, 0.6, 0.8]), ("constant", [None] * 4)],
)
def test_temperature_schedules(schedule, expected):
    only_prompts = replace(world(), generators=GENERATORS[-1:])
    actions = play(make_strategy("bandit", Tuning(schedule=schedule)), lambda action: 0.0, 4, only_prompts)
    assert [action.temperature for action in actions] == expected


def test_ppo_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    old = rng.normal(size=6)
    steps = []
    for _ in range(12):
        heads = [(rng.normal(size=(3, 4)), 1), (rng.normal(size=(2, 6)), 0)]
        log_probability = sum(ppo.log_softmax(matrix, old)[taken] for matrix, taken in heads)
        steps.append(ppo.Transition(rng.normal(size=5), heads, log_probability))
    rest = steps, rng.normal(size=12), rng.normal(size=12)
    weights = old + 0.2 * rng.normal(size=6)  # far enough that some ratios are clipped and some are not
    numeric = [
        (ppo.objective(weights + nudge, *rest)[0] - ppo.objective(weights - nudge, *rest)[0]) / 2e-6
        for nudge in 1e-6 * np.eye(6)
    ]
    assert ppo.objective(weights, *rest)[1] == pytest.approx(numeric, abs=1e-6)


def test_ppo_advantages_match_a_worked_example():
    steps = [
        ppo.Transition(np.zeros(0), [], value=0.5, reward=1.0),
        ppo.Transition(np.zeros(0), [], value=0.2, reward=0.0),
    ]
    # The surprises are 1 + 0.1 - 0.5 and 0 + 0.4 - 0.2, and a quarter of the second is passed back.
    assert ppo.estimate_advantages(steps, 0.8) == pytest.approx([0.65, 0.2])


def test_the_stored_sample_of_a_policy_loads():
    data = (Path(__file__).parents[1] / "fixtures/formats/policy-1.json").read_bytes()
    strategy = make_strategy("ucb", Tuning(learned=read_policy(data, "policy.json", "ucb")))
    assert strategy.choose(world()).generator == "property"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[]", "should be a mapping"),
        (b" " * (MAX_POLICY_BYTES + 1), "is over"),
        (b'{"version": 2, "new": 1}', "upgrade ci-eval"),
        (policy_json("ppo", {}), "was learned by `ppo`"),
        (policy_json("bandit", {"weights": {"gap": float("nan")}}), "learned.weights.gap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_policy_is_refused_with_its_cause(data, message):
    with pytest.raises(ConfigError, match=message):
        read_policy(data, "policy.json", "bandit")


KEYS = st.sampled_from(["weights", "variances", "trials", "generator", "reward", "gap", "depth", "batch_size"])
LEAVES = st.none() | st.floats() | st.integers() | st.just("search")
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(LEARNERS), st.dictionaries(KEYS, VALUES, max_size=1))
def test_any_policy_is_refused_or_usable(name, learned):
    try:
        read = read_policy(json.dumps({"version": 1, "strategy": name, "learned": learned}).encode(), "p.json", name)
    except ConfigError:
        return
    assert len(play(make_strategy(name, Tuning(learned=read)), lambda action: 0.01, 2)) == 2
