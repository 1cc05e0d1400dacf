"""Progress as plain lines."""

from ci_eval.results import Spend
from ci_eval.run.progress import LineProgress


def test_the_time_left_is_guessed_only_once_there_is_a_pace():
    progress = LineProgress(print)
    assert [" left" in progress.status(done, 200, Spend()) for done in (1, 2, 10, 200)] == [False, False, True, False]
