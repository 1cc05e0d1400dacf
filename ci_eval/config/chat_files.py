"""Reads the files of Prompty, GitHub Models and Dotprompt as those tools do. Their sample data is never read."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.chat_templates import ChatTemplate, Message
from ci_eval.config.document import read_yaml
from ci_eval.config.json_files import parse_json
from ci_eval.config.prompts import RENDERER, PromptTemplate
from ci_eval.config.render_child import MAX_PROMPT_CHARACTERS, ROLE_MARK
from ci_eval.config.rendering import printed_as_json
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError

_FRONT_MATTER = re.compile(r"\A((?:[ \t]*(?:#.*)?\n)*---[ \t]*\n(?:.*\n)*?)---[ \t]*(?:\n|\Z)")
# These describe the file, or serve its own tool's playground and tests. Every other key may alter a request.
_DESCRIBING = ("name", "displayName", "description", "authors", "tags", "version", "variant", "metadata", "$schema")
_SAMPLES = ("sample", "testData", "evaluators")
_OF_THE_ENDPOINT = ("type", "azure_endpoint", "api_version", "api_key", "base_url", "organization")
_PARAMETERS = {
    **dict.fromkeys(("maxTokens", "maxOutputTokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "topP": "top_p",
    "topK": "top_k",
    "stopSequences": "stop",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
}
_PROMPTY_ROLE = re.compile(
    r"(?im)^[ \t]*#?[ \t]*(system|developer|user|assistant|function|tool)(?:\[.*\])?[ \t]*:[ \t]*$"
)
_HANDLEBARS = re.compile(r"\{\{~?\s*(?:role |history\s*\}|[#>])")
_PARTIAL = re.compile(r"""\{\{~?#?>\s*["']?([^\s"'}~]+)""")
_GITHUB_VARIABLE = re.compile(r"\{\{([^{}]+)\}\}")


def read_chat_file(tree: Tree, path: str, text: str, variables: Collection[str]) -> ChatTemplate | None:
    """None if it is of none of these formats. `variables` are those that it could use."""
    name = path.lower()
    if name.endswith(".prompty"):
        return _prompty(tree, path, text)
    if name.endswith(".prompt") and "{%" not in text and (_FRONT_MATTER.match(text) or _HANDLEBARS.search(text)):
        return _dotprompt(tree, path, text)
    if name.endswith((".prompt.yml", ".prompt.yaml")) or (
        name.endswith((".yml", ".yaml")) and re.search(r"(?m)^messages:", text)
    ):
        return _github(tree, path, text, variables)
    return None


def _prompty(tree: Tree, path: str, text: str) -> ChatTemplate:
    head, body, line = _split(path, text)
    syntax = head.value.get("template", "jinja2")
    while isinstance(syntax, dict):
        syntax = syntax.get("format") or syntax.get("type") or syntax.get("kind") or "jinja2"
    if syntax != "jinja2" or "base" in head.value:
        place = head.at("base" if "base" in head.value else "template")
        raise place.error("only a Jinja template with no `base` is read; measure this one with `provider: command`")
    source = "{#" + "\n" * (line - 1) + "#}" + body  # so that an error names the file's own line
    PromptTemplate.of_text(path, source, "jinja")
    inputs = head.value.get("inputs")
    inputs = {_mapping(each).get("name"): each for each in inputs} if isinstance(inputs, list) else _mapping(inputs)
    # In the short form, the value stands for the whole description.
    defaults = {str(name): each.get("default") if isinstance(each, dict) else each for name, each in inputs.items()}
    defaults = {name: value for name, value in defaults.items() if value is not None}

    def fill(variables: dict[str, Any]) -> list[Message]:
        pieces = ["system", *_PROMPTY_ROLE.split(RENDERER.run({path: source}, {}, defaults | variables, "prompty"))]
        return [(role, content.strip()) for role, content in zip(pieces[::2], pieces[1::2], strict=True)]

    given = head.value.get("model")
    model = dict(given) if isinstance(given, dict) else {"id": given}
    endpoint = _without(model.pop("configuration", None), _OF_THE_ENDPOINT)
    names = [model.pop("id", None), *(endpoint.pop(key, None) for key in ("azure_deployment", "name", "model"))]
    settings = _parameters(model.pop("parameters", None)) | _parameters(model.pop("options", None))
    settings |= {key: model[key] for key in ("api", "apiType") if model.get(key, "chat") != "chat"}
    settings |= endpoint | _without(model, ("api", "apiType", "provider", "connection"))
    settings |= _rest(head, "model", "inputs", "template") | {"model": next(filter(None, names), None)}
    # What `${file:…}` names is a part of the setting.
    beside = Tree(tree.store, posixpath.dirname(path))
    for key, value in [*settings.items()]:
        if files := re.findall(r"(?i)\$\{file:([^}]+)\}", str(value)):
            settings[key] = f"{value} ({digest([beside.exists(each) and beside.read(each) for each in files]):.12})"
    return _template(tree, {path: text}, fill, ["prompty", body, defaults], settings)


def _dotprompt(tree: Tree, path: str, text: str) -> ChatTemplate:
    head, body, line = _split(path, text)
    body = body.strip() if line > 1 else body
    templates, links = _with_partials(tree, path, body)
    given = _mapping(head.value.get("input"))
    defaults, schema = _mapping(given.get("default")), _mapping(given.get("schema"))
    if isinstance(schema.get("properties"), dict):
        required = [str(each) for each in schema.get("required") or ()]
    else:  # Picoschema, in which `name?` is optional
        required = [found[1] for key in schema if (found := re.fullmatch(r"(\w+)(?:\(.*\))?", str(key)))]

    def fill(variables: dict[str, Any]) -> list[Message]:
        variables = defaults | variables
        if missing := [name for name in required if name not in variables]:
            raise ConfigError(f"{path} needs `{missing[0]}`; the variables here are: {', '.join(sorted(variables))}")
        # With no schema to say which are optional, none is.
        rendered = RENDERER.run(templates, links, variables, "handlebars" if schema else "strict handlebars")
        pieces = ["user", *rendered.split(ROLE_MARK)]
        return list(zip(pieces[::2], pieces[1::2], strict=True))

    settings = _parameters(head.value.get("config")) | _rest(head, "input", "config")
    if settings.get("output") == {"format": "text"}:
        del settings["output"]
    facts = ["dotprompt", [*templates.values()], defaults, required, bool(schema)]
    return _template(tree, templates | {path: text}, fill, facts, settings, links=links)


def _with_partials(tree: Tree, path: str, body: str) -> tuple[dict[str, str], dict[tuple[str, str], str]]:
    """The partial `a/b` is the file `a/_b.prompt`, in the prompt's folder or in one above it."""
    root, folders = Tree(tree.store), [posixpath.dirname(path)]
    while folders[-1]:
        folders.append(posixpath.dirname(folders[-1]))
    templates, links, pending = {path: body}, {}, [path]
    for current in pending:
        for name in _PARTIAL.findall(templates[current]):
            if name.startswith("("):
                raise ConfigError(f"{current} uses a partial whose name is computed; write each name out")
            inner, file = posixpath.split(name)
            places = (posixpath.join(folder, inner, f"_{file}.prompt") for folder in folders)
            if found := next((root.locate(each) for each in places if root.exists(each)), None):
                links[path, name] = found
                if found not in templates:
                    templates[found] = root.text(found)
                    pending.append(found)
    return templates, links


def _github(tree: Tree, path: str, text: str, variables: Collection[str]) -> ChatTemplate:
    head = _head(path, text)
    listed = head.at("messages")
    if not isinstance(listed.value, list):
        raise listed.error("must be a list, each item with a `role` and its `content`; write it so")
    messages = []
    for place in map(listed.at, range(len(listed.value))):
        if not all(isinstance(_mapping(place.value).get(key), str) for key in ("role", "content")):
            raise place.error("needs a `role` and its `content`, both as text; put quotes around them")
        messages.append((place.value["role"], place.value["content"]))
    settings = _parameters(head.value.get("modelParameters")) | _rest(head, "messages", "modelParameters")
    if (kind := settings.pop("responseFormat", "text")) != "text":
        schema = settings.pop("jsonSchema", None)
        if isinstance(schema, str):
            schema = parse_json(schema, path, "check `jsonSchema`", head.at("jsonSchema").node.line)
        settings["response_format"] = {"type": kind} | ({"json_schema": schema} if schema else {})
    samples = head.value.get("testData")
    declared = {key for each in samples for key in _mapping(each)} if isinstance(samples, list) else set()
    names = [name for _, content in messages for name in _GITHUB_VARIABLE.findall(content)]
    fill = partial(_fill_github, path, messages, [name for name in names if name in declared])
    unfilled = [name for name in names if name not in variables and name.strip().isidentifier()]
    warning = (
        f"`{{{{{unfilled[0]}}}}}` in {path} is no variable of the cases, and is sent as it stands." if unfilled else ""
    )
    return _template(tree, {path: text}, fill, ["github", messages], settings, warning=warning)


def _fill_github(path: str, messages: list[Message], required: list[str], variables: dict[str, Any]) -> list[Message]:
    if missing := [name for name in required if name not in variables]:
        raise ConfigError(f"{path} needs `{missing[0]}`; the variables here are: {', '.join(sorted(variables))}")
    texts = {name: str(printed_as_json(value)) for name, value in variables.items()}
    names = (name for _, content in messages for name in _GITHUB_VARIABLE.findall(content))
    if sum(len(texts.get(name, "")) for name in names) > MAX_PROMPT_CHARACTERS:
        raise ConfigError(f"{path} makes more than {MAX_PROMPT_CHARACTERS:,} characters; shorten it")
    return [(role, _GITHUB_VARIABLE.sub(lambda tag: texts.get(tag[1], tag[0]), content)) for role, content in messages]


def _template(
    tree: Tree,
    sources: dict[str, str],
    fill: Callable[[dict[str, Any]], list[Message]],
    facts: Any,
    settings: Mapping[str, Any],
    links: Mapping[tuple[str, str], str] | None = None,
    warning: str = "",
) -> ChatTemplate:
    return ChatTemplate(
        links=links or {},
        warning=warning,
        path=next(iter(sources)),
        sources=sources,
        fill=fill,
        facts=facts,
        words=frozenset(re.findall(r"\w+", " ".join(sources.values()))),
        settings={str(key): value for key, value in settings.items() if value not in (None, {}, [])},
        tree=tree,
    )


def _split(path: str, text: str) -> tuple[Section, str, int]:
    """The front matter, the template and its first line."""
    if found := _FRONT_MATTER.match(text):
        return _head(path, found[1]), text[found.end() :], found[0].count("\n") + 1
    if text.lstrip().startswith("---"):
        raise ConfigError(f"{path}:1: the front matter does not end; close it with a line of `---`")
    return Section.from_value({}, path), text, 1


def _head(path: str, text: str) -> Section:
    head = Section(path, read_yaml(text.encode(), path))
    if not isinstance(head.value, dict | None):
        raise head.error("must hold keys with their values; write it so")
    return head if head.value else Section.from_value({}, path)


def _rest(head: Section, *read: str) -> dict[str, Any]:
    return _without(head.value, (*_DESCRIBING, *_SAMPLES, *read))


def _parameters(given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, dict):
        return {"parameters": given}
    return {_PARAMETERS.get(key, key): value for key, value in _mapping(given).items()}


def _without(value: Any, keys: Collection[str]) -> dict[str, Any]:
    return {key: each for key, each in _mapping(value).items() if key not in keys}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
