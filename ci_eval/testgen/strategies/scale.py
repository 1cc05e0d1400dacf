"""Makes the rewards of a run's batches comparable, so that there is something to learn from them."""

from __future__ import annotations

import math
from collections import deque
from statistics import median

from ci_eval.testgen.strategies.base import Feedback

_MEMORY = 7
# A batch that happens to end at once must not look a hundred times as good as the others.
_MAX_THRIFT = 3.0


class Scale:
    def __init__(self) -> None:
        self._shares: deque[float] = deque(maxlen=_MEMORY)
        self._sizes: deque[float] = deque(maxlen=_MEMORY)

    def worth(self, feedback: Feedback) -> float:
        """The reward at the usual cost of a batch, on a log scale where the latest ones are about 1."""
        reward = feedback.reward
        if feedback.share > 0:
            # Under a budget, a gain for half the cost is worth twice as much: it leaves room for another.
            self._shares.append(feedback.share)
            thrift = round(median(self._shares) / feedback.share, 6)  # so that equal shares give exactly 1
            reward += feedback.gain * (min(_MAX_THRIFT, thrift) - 1)
        self._sizes.append(abs(reward))
        # The first batches earn a hundred times what later ones do, whatever their arms. Against a mean, which they
        # would rule for most of a run, all later rewards would look like zero.
        usual = median(self._sizes) or max(self._sizes) or 1.0
        return math.copysign(math.log2(1 + abs(reward) / usual), reward)
