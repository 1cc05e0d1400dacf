"""A query, run on the database that the case's `input` gives, and compared by its rows."""

from ci_eval.suites.codegen.languages.sql.language import SqlCode

LANGUAGE = SqlCode()
