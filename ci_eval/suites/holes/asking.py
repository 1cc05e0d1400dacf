"""What a subject is shown of a hole, and how its reply is read."""

from __future__ import annotations

from dataclasses import replace

from ci_eval.languages import language_of
from ci_eval.models.base import InfillContext, Prompt
from ci_eval.suites.holes.answers import Manner
from ci_eval.suites.holes.hole import Kind
from ci_eval.suites.holes.repository import Repository
from ci_eval.suites.holes.text import HoleSpan
from ci_eval.suites.subjects import PromptedSubject

_USUAL_SNIPPETS = 3


def build_prompt(repository: Repository, cut: HoleSpan, kind: Kind, subject: PromptedSubject) -> Prompt:
    count = subject.settings.get("related")
    if count is None:
        count = _USUAL_SNIPPETS * any("related" in template.variables for template in subject.prompts.values())
    path = cut.text.path
    related = repository.related(cut, count)
    gap = InfillContext(
        prefix=cut.prefix, suffix=cut.suffix, path=path, language=repository.language(path), related=related
    )
    comment = language.comment if (language := language_of(path)) else "#"
    variables = {
        "prefix": gap.prefix,
        "suffix": gap.suffix,
        "path": path,
        "language": gap.language,
        "kind": kind,
        "related": "".join(f"{comment} {name}\n{snippet}\n\n" for name, snippet in related),
    }
    return replace(subject.render(variables), gap=gap, variables=variables)


def manner_of(subject: PromptedSubject) -> Manner:
    if subject.model and subject.model.cuts_answers:
        return "verbatim"
    return "chat" if subject.model and subject.model.style == "chat" else "continuation"
