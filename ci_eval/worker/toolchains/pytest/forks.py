"""Carries the probes that fire in a test's forks, such as a pool's workers, back to the recorded run."""

from __future__ import annotations

import os
import tempfile

from . import probes
from .effects import EffectWatcher
from .selection import EVERYTHING


class ForkLog:
    def __init__(self, effects: EffectWatcher) -> None:
        # By name, as a fork may close the descriptors that it inherits.
        descriptor, self._path = tempfile.mkstemp(dir=os.environ["CI_EVAL_SCRATCH"])
        os.close(descriptor)
        self._taken = 0
        path = self._path

        class Reporter:
            def __setattr__(self, name: str, value: None) -> None:
                if name not in vars(self):
                    vars(self)[name] = value
                    with open(path, "ab", buffering=0) as file:
                        file.write(os.fsencode(name) + b"\0")

        def begin() -> None:
            reporter = Reporter()
            probes.install(reporter)
            effects.on_use = lambda: setattr(reporter, EVERYTHING, None)

        os.register_at_fork(after_in_child=begin)

    def take(self) -> set[str]:
        """The probes since the last call, and `EVERYTHING` if a fork ran a program or read the source."""
        if os.stat(self._path).st_size == self._taken:
            return set()
        with open(self._path, "rb") as file:
            file.seek(self._taken)
            news = file.read()
        self._taken += len(news)
        return set(map(os.fsdecode, news.split(b"\0")[:-1]))
