"""Finds the prompt that a suite names, and how its variables are written."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from ci_eval.config.chat_files import read_chat_file
from ci_eval.config.constants import NAMED_TEXT, read_constant
from ci_eval.config.prompts import PromptTemplate, Syntax, placeholders
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError

_JINJA_SUFFIXES = (".j2", ".jinja", ".jinja2")
_SUFFIXES = (*_JINJA_SUFFIXES, ".txt", ".md", ".tmpl", ".prompt", ".prompty")
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_JINJA_TAG = re.compile(r"\{%|\{\{-?\s*[^\W\d][\w.]*\s*(?:-?\}\}|[|\[(~]| (?:if|or)\b)")


def names_a_file(text: str, tree: Tree) -> bool:
    """Not every language puts spaces between its words, so having none makes a path only of ASCII."""
    with suppress(ConfigError):
        if "\n" not in text and tree.exists(text):
            return True
    if re.search(r"\n|\{[{%]", text):
        return False
    return text.endswith(_SUFFIXES) or bool(NAMED_TEXT.fullmatch(text) or re.fullmatch(r"[!-z|~]*", text))


def load_prompt(
    place: Section, tree: Tree, syntax: Syntax | None, variables: Collection[str], *, may_be_inline: bool = False
) -> PromptTemplate:
    """`variables` are those that it could use. With no `syntax` given, that is worked out from the text."""
    value, role = str(place.value), next(key for key in reversed(place.path) if isinstance(key, str))
    is_inline = may_be_inline and not names_a_file(value, tree)
    named, line = None if is_inline else NAMED_TEXT.fullmatch(value), 1
    try:
        if is_inline:
            path, text = f"{place.file} ({role})", value
        else:
            file = named["file"] if named else value
            path, text = tree.locate(file), tree.text(file)
        if named:
            text, line = read_constant(text, path, named["name"])
        elif not (is_inline or syntax) and (chat := read_chat_file(tree, path, text, variables)):
            return chat
    except ConfigError as error:
        raise place.error(str(error)) from error
    unfilled = sorted(placeholders(text).intersection(variables))
    chosen = syntax or _likely_syntax(path, text, bool(named), role == "prompt", bool(unfilled))
    is_whole_file = not (named or is_inline)
    if chosen == "jinja":
        template = PromptTemplate.with_includes(tree, path, text, line)
    else:
        template = PromptTemplate.of_text(path, text, chosen, line)
    if not (is_inline or text.strip()):
        warning = f"`{value}` is empty, so no text is sent as the {role}; write it, or name another."
    elif is_whole_file and path.endswith(_SOURCE_SUFFIXES) and not syntax:
        warning = f"The whole source of {path} is sent as the {role}; to send one constant, write `{value}:NAME`."
    elif unfilled and chosen != "placeholders" and not syntax:
        warning = (
            f"`{{{unfilled[0]}}}` in {path} is sent unfilled; to fill it, set `{role}_format: placeholders`, "
            f"and to keep it so, `{role}_format: {chosen}`."
        )
    else:
        return template
    return replace(template, warning=warning)


def _likely_syntax(path: str, text: str, is_constant: bool, is_question: bool, has_placeholders: bool) -> Syntax:
    """A file that has been a valid template keeps its meaning, unless that asked every case the same."""
    if path.endswith(_JINJA_SUFFIXES):
        return "jinja"
    has_tags = bool(_JINJA_TAG.search(text))
    if is_question and has_placeholders and not has_tags:
        return "placeholders"
    if is_constant:
        return "jinja" if is_question and has_tags else "text"
    try:
        PromptTemplate.of_text(path, text, "jinja")
    except ConfigError:
        return "jinja" if has_tags or "{{" in text else "text"
    return "jinja"
