"""Which of a model's possible replies to one request is meant."""

from __future__ import annotations

from dataclasses import dataclass, replace

_USUAL_DRAW = "0"
_HASH_DIGITS = 12


@dataclass(frozen=True, kw_only=True)
class SampleId:
    """Replies are stored under `name`, so its spellings are part of the cache's format."""

    draw: str = _USUAL_DRAW  # any other name gives fresh samples
    watched: str = ""  # a hash of the watched files behind the endpoint
    modes: str = ""  # a hash of the paths of those that are executable, if any is
    round: int = 0  # of the fresh samples that the gate asks for
    position: str = ""  # among the replies that one case takes
    # The endpoint that would answer now is not the one that this sample is of.
    is_replay_only: bool = False
    # Whether it may take a reply that was stored with no record of the order of its request's keys.
    takes_unordered: bool = True
    # The same, for no record of the key that asked, or of the field that a refused limit moves to.
    takes_anonymous: bool = True

    @property
    def name(self) -> str:
        start = f"watched-{self.watched[:_HASH_DIGITS]}" if self.watched and self.draw == _USUAL_DRAW else self.draw
        start += f"-{self.modes[:_HASH_DIGITS]}" if self.modes else ""
        return start + (f"-again-{self.round}" if self.round else "") + self.position

    @property
    def is_fresh(self) -> bool:
        return self.draw != _USUAL_DRAW or bool(self.round)

    @property
    def rerun(self) -> str:
        """Names the run of a reply's code. A fresh sample runs it again, so that no flake confirms itself."""
        return self.unwatched.name if self.is_fresh else ""

    @property
    def unwatched(self) -> SampleId:
        """For a model that no file of the repository stands behind."""
        return replace(self, watched="", modes="", is_replay_only=False)

    def today(self, change: str) -> SampleId:
        """Named after a hash of the change, so that a rerun replays it and the next change does not."""
        return replace(self, draw=f"today-{change[:_HASH_DIGITS]}")

    def again(self, number: int) -> SampleId:
        return replace(self, round=number)

    def numbered(self, *numbers: int) -> SampleId:
        return replace(self, position=self.position + "".join(f":{number}" for number in numbers))

    def of_call(self, number: int) -> SampleId:
        """A program that sends one request twice wants two samples."""
        return replace(self, position=f"{self.position}#{number}")


USUAL_SAMPLE = SampleId()
