"""What a study has done and paid so far, one line at a time, so that it resumes after any kill under the same cap."""

from __future__ import annotations

import fcntl
import json
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ci_eval.errors import ConfigError
from ci_eval.results import Spend
from ci_eval.study.records import STUDY_SCHEMA, StudyRun, check_schema

JOURNAL_FILE = "journal.jsonl"


class Journal:
    def __init__(self, out: Path, design: str) -> None:
        path = out / JOURNAL_FILE
        self.runs: dict[tuple[object, ...], StudyRun] = {}
        self.paid = Spend()
        self.paid_by_start: dict[str, Spend] = {}
        self._start = ""
        self._lock = threading.Lock()
        self._file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._load(path, design)
        except BlockingIOError:
            self._file.close()
            raise ConfigError(f"another study is writing to {out}; wait for it, or give another --out") from None
        except ConfigError:
            self._file.close()
            raise

    def add(self, runs: Iterable[StudyRun]) -> None:
        self._append({"runs": [run.model_dump(mode="json") for run in runs]})

    def pay(self, amount: Spend) -> None:
        """Negative to give back what was held for a call and not used."""
        self._append({"paid": amount.model_dump()})

    def close(self) -> None:
        self._file.close()

    def _load(self, path: Path, design: str) -> None:
        entries = []
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError, RecursionError):  # cut short by a kill; that run is simply done again
                entries.append(json.loads(line))
        for entry in entries:
            if isinstance(entry, dict) and "design" in entry:
                check_schema(entry.get("schema"), str(path))
                if entry["design"] != design:
                    raise ConfigError(
                        f"{path.parent} holds the runs of another study, or of this one before its settings changed; "
                        "give another folder with --out"
                    )
            with suppress(ValueError, TypeError, AttributeError):
                self._apply(entry)
        self._append({"schema": STUDY_SCHEMA, "design": design, "start": uuid.uuid4().hex})

    def _append(self, entry: dict[str, Any]) -> None:
        with self._lock:
            self._file.write(b"\n" + json.dumps(entry, separators=(",", ":")).encode())
            self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        self.runs |= {run.key: run for run in map(StudyRun.model_validate, entry.get("runs", ()))}
        self.paid += (paid := Spend(**entry.get("paid", {})))
        self._start = entry.get("start", self._start)
        self.paid_by_start[self._start] = self.paid_by_start.get(self._start, Spend()) + paid
