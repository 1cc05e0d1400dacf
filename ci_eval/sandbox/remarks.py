"""What the commands of a set-up have to tell the user. They add lines to two files in the project."""

from __future__ import annotations

from dataclasses import dataclass

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import OWN_FOLDER, Job

_MAX_BYTES = 2**14


@dataclass(frozen=True)
class Remarks:
    """Whole sentences, each after the name of the recipe."""

    warnings: tuple[str, ...] = ()  # what may be the cause of any later failure, such as a wrong version of Python
    notes: tuple[str, ...] = ()  # what else was done otherwise than the project declares

    @classmethod
    def read(cls, job: Job, name: str) -> Remarks:
        def lines(file: str) -> tuple[str, ...]:
            data = job.get(f"{OWN_FOLDER}/{file}", max_bytes=_MAX_BYTES) or b""
            return tuple(f"{name}: {line}" for line in data.decode(errors="replace").splitlines())

        return cls(lines("warnings.txt"), lines("notes.txt"))

    def put_first(self, error: SetupError) -> None:
        if self.warnings and not str(error).startswith(self.warnings[0]):
            error.args = (f"{' '.join(self.warnings)} Then {error}",)
