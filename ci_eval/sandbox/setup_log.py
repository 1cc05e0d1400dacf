"""Shows what a set-up is doing, and writes what it prints to a file as it comes, so that an interruption loses none."""

from __future__ import annotations

import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ci_eval.cache import Cache, digest
from ci_eval.errors import CiEvalError, SetupError
from ci_eval.masking import Secrets

_TAIL_CHARACTERS = 2**17
_FILE_CHARACTERS = 8 * 2**20
_LINE_BYTES = 2**16
# How long a step runs before it is shown, and before it is shown again with a new line, or with none.
_FIRST_SECONDS, _NEW_LINE_SECONDS, _SILENT_SECONDS = 2, 10, 60
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class SetupLogs:
    cache: Cache
    announce: Callable[[str], None] = lambda message: None
    secrets: Secrets = field(default_factory=Secrets)

    @contextmanager
    def open(self, subject: str, key: str, mask: Callable[[str], str] = str) -> Iterator[SetupLog]:
        """`key` tells apart the set-ups of one subject. An error that has no log of its own gets this one."""
        path, words = None, "-".join(re.findall(r"[A-Za-z\d]+", subject))[:60] or "project"
        with suppress(OSError):  # the cache warns of a folder that cannot be written
            path = self.cache.folder("logs") / f"{words}-{digest(subject, key)[:8]}.log"
        log = SetupLog(subject, path, self.announce, lambda text: self.secrets.mask(mask(text)))
        try:
            yield log
        except BaseException as error:
            log.close()
            if isinstance(error, CiEvalError):
                error.log = error.log or log.text
            log.tell_end("failed" if isinstance(error, SetupError) else "stopped")
            raise
        log.close()


class SetupLog:
    def __init__(
        self, subject: str, path: Path | None, announce: Callable[[str], None], mask: Callable[[str], str]
    ) -> None:
        self.text = ""  # the end of the log
        self.output = ""  # the end of what this step has printed
        self._subject, self._path, self._announce, self._mask = subject, path, announce, mask
        self._step, self._last_line, self._began = "", "", time.monotonic()
        self._unfinished: defaultdict[int, bytes] = defaultdict(bytes)
        self._stored = 0
        self._closed = threading.Event()
        self._teller = threading.Thread(target=self._tell_now_and_then, name="ci-eval-set-up", daemon=True)
        self._teller.start()

    def begin(self, step: str, command: str = "") -> None:
        self.flush()
        self._step, self._last_line, self._began, self.output = self._mask(step), "", time.monotonic(), ""
        self._store(f"$ {self._mask(command or step)}\n")

    def write(self, data: bytes, stream: int = 0) -> None:
        """Only whole lines are kept or shown, since a secret that is cut in two cannot be masked."""
        data = self._unfinished[stream] + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        end = len(data) if len(data) - end > _LINE_BYTES else end
        self._unfinished[stream] = data[end:]
        self._add(data[:end])

    def flush(self) -> None:
        while self._unfinished:
            self._add(self._unfinished.popitem()[1])

    def tell(self, message: str) -> None:
        self._announce(self._mask(f"Setting up {self._subject}: {message}"))

    def tell_end(self, how: str) -> None:
        self.tell(f"{how} at {self._status()}" + (f"\nIts log is in {self._path}" if self._path else ""))

    def close(self) -> None:
        self._closed.set()
        self._teller.join()
        self.flush()

    def _add(self, data: bytes) -> None:
        lines = self._mask(_ESCAPE.sub("", data.decode(errors="replace"))).splitlines()
        self._last_line = next((line.strip() for line in reversed(lines) if line.strip()), self._last_line)
        if text := "".join(f"{line}\n" for line in lines):
            self.output = (self.output + text)[-_TAIL_CHARACTERS:]
            self._store(text)

    def _store(self, text: str) -> None:
        self.text = (self.text + text)[-_TAIL_CHARACTERS:]
        if self._stored > _FILE_CHARACTERS:
            self._stored, text = 0, f"(the earlier lines were dropped, as there were too many)\n{self.text}"
        if self._path:
            try:
                with self._path.open("a" if self._stored else "w", encoding="utf-8", errors="replace") as file:
                    self._stored += file.write(text)
            except OSError:
                self._path = None

    def _status(self) -> str:
        return f"{self._step}, {time.monotonic() - self._began:.0f} s" + (
            self._last_line and f": {self._last_line:.160}"
        )

    def _tell_now_and_then(self) -> None:
        told, told_at = ("", ""), 0.0
        while not self._closed.wait(0.5):
            latest, now = (self._step, self._last_line), time.monotonic()
            if latest[0] != told[0]:
                is_due = now - self._began >= _FIRST_SECONDS
            else:
                is_due = now - told_at >= (_SILENT_SECONDS if latest == told else _NEW_LINE_SECONDS)
            if is_due and self._step:
                self.tell(self._status())
                told, told_at = latest, now
