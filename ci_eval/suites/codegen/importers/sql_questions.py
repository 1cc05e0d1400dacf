"""What Spider and BIRD share: a file of questions, and near it a folder of SQLite databases."""

from __future__ import annotations

import glob
import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from ci_eval.config.section import Section
from ci_eval.config.tree import MAX_FILE_BYTES
from ci_eval.errors import ConfigError
from ci_eval.naming import unused_name
from ci_eval.report.numbers import plural
from ci_eval.suites.codegen.entry import FILE_KEY
from ci_eval.suites.codegen.importers.tasks import as_cases, read_tasks, text_of
from ci_eval.suites.importing import Imported

_FOLDER = "databases"
_SCHEMA = "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite^_%' ESCAPE '^'"


def import_questions(
    source: Path, out: Path, make: Callable[[Section], dict[str, Any]], known: Collection[str], timeout: int
) -> Imported:
    """The databases are copied beside the cases, as a suite's files must be in its repository."""
    rows = read_tasks(source)
    found = {name: _databases(row, name, source) for name, row in {text_of(row, "db_id"): row for row in rows}.items()}
    too_large = [name for name, paths in found.items() if any(path.stat().st_size > MAX_FILE_BYTES for path in paths)]
    numbers = {id(row): number for number, row in enumerate(rows)}
    kept = [row for row in rows if text_of(row, "db_id") not in too_large]
    ids: set[str] = set()

    def case(row: Section) -> dict[str, Any]:
        name, own = text_of(row, "db_id"), make(row)
        number = str(numbers[id(row)]) if row.at("question_id").value is None else text_of(row, "question_id")
        ids.add(case_id := unused_name(number, ids))
        pairs = [{"input": {FILE_KEY: f"{_FOLDER}/{name}/{path.name}"}} for path in found[name]]
        variables = {"schema": {FILE_KEY: f"{_FOLDER}/{name}/schema.sql"}, **own.pop("vars")}
        return {"id": case_id, "vars": variables, **own, **(pairs[0] if len(pairs) == 1 else {"pairs": pairs})}

    cases = as_cases(kept, case, known, out, f", with `language: sql` and `timeout: {timeout}`")
    files, messages = dict(cases.files), [*cases.messages, f"The databases are in {out.parent / _FOLDER}; commit them."]
    for name in found.keys() - too_large:
        copies = {path.name: path.read_bytes() for path in found[name]} | {"schema.sql": _schema(found[name][0])}
        targets = {out.parent / _FOLDER / name / file: data for file, data in copies.items()}
        # Another part of the benchmark may have brought the same file.
        files |= {path: data for path, data in targets.items() if not path.is_file() or path.read_bytes() != data}
    if too_large:
        left_out = f"Left out {plural(len(rows) - len(kept), 'question')} on {', '.join(too_large)}"
        messages.append(f"{left_out}: a database may be at most {MAX_FILE_BYTES // 2**20} MiB.")
    return Imported(files, messages)


def _databases(row: Section, name: str, source: Path) -> list[Path]:
    """Spider's test suites have further ones beside the first, on all of which a query must be right."""
    if name in ("", ".", "..") or "/" in name:
        raise row.at("db_id").error("is not the name of a folder; check that the file is of this format")
    pattern, folder = glob.escape(f"{name}/{name}.sqlite"), source.resolve().parent
    places = (path for each in ("", "*/", "*/*/", "../*/") for path in sorted(folder.glob(each + pattern)))
    if not (first := next(places, None)):
        raise row.at("db_id").error(f"there is no {name}/{name}.sqlite; unpack the databases' folder beside this file")
    return [first, *sorted(set(first.parent.glob("[!.]*.sqlite")) - {first})]


def _schema(path: Path) -> bytes:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            return "".join(f"{statement};\n" for (statement,) in database.execute(_SCHEMA)).encode()
    except sqlite3.Error as error:
        raise ConfigError(f"{path} cannot be read ({error}); download it again") from error
