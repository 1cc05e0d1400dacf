import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_eval.budget import Budget
from ci_eval.errors import BudgetExhausted
from ci_eval.results import Cap, Spend


def spend_all(budget, worst, actual):
    count = 0
    while True:
        try:
            with budget.reserve(worst) as reservation:
                reservation.settle(actual())
            count += 1
        except BudgetExhausted:
            return count


@pytest.mark.parametrize(("cap", "calls"), [(Cap(usd=0.3), 3), (Cap(tokens=59), 5), (Cap(calls=7), 7), (Cap(usd=0), 0)])
def test_exactly_what_fits_is_let_through(cap, calls):
    cost = Spend(usd=0.1, tokens=10, calls=1)
    assert spend_all(Budget(cap), cost, lambda: cost) == calls


def test_many_threads_go_on_until_the_cap_and_no_further():
    budget, rng = Budget(Cap(tokens=5000)), random.Random(0)
    with ThreadPoolExecutor(16) as pool:
        list(
            pool.map(
                lambda _: spend_all(budget, Spend(tokens=900), lambda: Spend(tokens=rng.randint(1, 50))), range(16)
            )
        )
    assert 5000 - 900 < budget.spent.tokens <= 5000


def test_an_attempt_that_is_never_settled_costs_its_whole_reservation():
    budget = Budget(Cap())
    with pytest.raises(TimeoutError), budget.reserve(Spend(usd=0.5, calls=1)):
        raise TimeoutError
    assert (budget.spent.usd, budget.spent.calls) == (0.5, 1)


def test_stopping_wakes_a_sleeper_with_the_reason():
    budget = Budget(Cap())
    threading.Timer(0.01, budget.stop, ["interrupted"]).start()
    with pytest.raises(BudgetExhausted, match="interrupted"):
        budget.sleep(500)


def test_nothing_is_sent_once_the_time_is_up():
    with pytest.raises(BudgetExhausted, match=r"budget\.minutes"), Budget(Cap(minutes=0)).reserve(Spend()):
        pass
