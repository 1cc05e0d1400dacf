"""What a test can do besides sending requests: use the project's helpers and factories, make rows, and call methods."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ..inspecting import inspectable_vars, signature_of
from ..search.expressions import write_literal
from ..search.names import snake_case
from .client_setups import required_parameters
from .field_values import NAME, PASSWORD, Account, usual_values
from .fields import Field
from .responses import SIGN_IN

_NOT_HELPERS = ("_", "test", "assert", "setup", "teardown", "pytest_")
_USERS = ("user", "other_user")  # the second is refused what the first owns
SIGNS_IN = "sign in"
# The keys of the calls that most routes need.
FIRST_CALLS = (SIGNS_IN, "user", "admin")
# By the class of a model's field. A fixed date would age.
_TIMES = {
    "datetime": "timezone.now()",
    "date": "timezone.now().date()",
    "duration": "datetime.timedelta(hours=1)",
    "timefield": "datetime.time(12)",
}
_FOR_TIMES = ("import datetime", "from django.utils import timezone")


class Call(NamedTuple):
    key: str  # the same for calls that differ only in their arguments
    source: str
    variable: str = ""  # that its result is given
    imports: tuple[str, ...] = ()
    # It sets a test up. The others are what a test is about.
    prepares: bool = True
    is_made_up: bool = False  # a row that the application itself might never make


def helper_calls(
    scope: Mapping[str, Any],
    objects: Mapping[str, Any],
    helpers: list[ModuleType],
    accounts: Sequence[Account],
    rng: random.Random,
) -> Iterator[Call]:
    """`helpers` are the project's modules of test code."""
    homes = {module.__name__ for module in helpers}
    for cls in type(scope["self"]).__mro__ if "self" in scope else ():
        for name, value in vars(cls).items() if cls.__module__ in homes else ():
            if isinstance(value, FunctionType) and not name.lower().startswith(_NOT_HELPERS):
                yield _helper_call(f"self.{name}", getattr(scope["self"], name), objects, accounts, rng)
    for module in helpers:
        for name, value in inspectable_vars(module).items():
            if getattr(value, "__module__", None) == module.__name__ and not name.lower().startswith(_NOT_HELPERS):
                imports = (f"from {module.__name__} import {name}",)
                if isinstance(value, type) and name.endswith("Factory"):
                    yield Call(name, f"{name}()", _noun(name), imports)
                elif isinstance(value, FunctionType) and not hasattr(value, "_pytestfixturefunction"):
                    yield _helper_call(name, value, objects, accounts, rng)._replace(imports=imports)


def _helper_call(
    source: str, helper: Any, objects: Mapping[str, Any], accounts: Sequence[Account], rng: random.Random
) -> Call:
    name = source.removeprefix("self.")
    if not SIGN_IN.search(name):
        return Call(name, f"{source}({_arguments(helper, objects, rng)})", _noun(name))
    parameters = signature_of(helper).parameters
    account = rng.choice([{}, *accounts]) if "password" in parameters else {}
    given = {each: value for each, value in account.items() if each in parameters}
    return Call(SIGNS_IN, f"{source}({_arguments(helper, objects, rng, given)})", _noun(name))


def django_calls(
    client: str, objects: Mapping[str, Any], is_ours: Callable[[type], bool], rng: random.Random
) -> Iterator[Call]:
    """Signing in, a row of each model whose parents are at hand, and the project's management commands."""
    user_model = sys.modules["django.contrib.auth"].get_user_model() if "django.contrib.auth" in sys.modules else None
    users = [source for source, value in objects.items() if user_model and isinstance(value, user_model)]
    if users:
        yield Call(SIGNS_IN, f"{client}.force_login({_mostly_first(users, rng)})")
    if user_model:
        names = [user_model.USERNAME_FIELD, *user_model.REQUIRED_FIELDS]
        names += [each.name for each in user_model._meta.fields if each.name == "username"]
        values = {name: usual_values(Field("data", (name,))) for name in names}
        given = "".join(f"{name}={each[len(users) % len(each)]}, " for name, each in values.items())
        makers = dict.fromkeys(_USERS[len(users) :][:1], "create_user") | {"admin": "create_superuser"}
        for name, maker in makers.items():
            source = f'get_user_model().objects.{maker}({given}password="{PASSWORD}")'
            yield Call(name, source, name, ("from django.contrib.auth import get_user_model",))
    for model in sys.modules["django.apps"].apps.get_models():
        if is_ours(model) and model is not user_model and (arguments := _row(model, objects, rng)) is not None:
            name, imports = model.__name__, (f"from {model.__module__} import {model.__name__}", *_FOR_TIMES)
            yield Call(name, f"{name}.objects.create({arguments})", f"new_{snake_case(name)}", imports, is_made_up=True)
    packages = {
        model.__module__.partition(".")[0] for model in sys.modules["django.apps"].apps.get_models() if is_ours(model)
    }
    for name, home in sys.modules["django.core.management"].get_commands().items():
        if home.partition(".")[0] in packages:
            needed = ("import io", "from django.core.management import call_command")
            source = f'call_command("{name}", stdout=io.StringIO())'
            yield Call(f"command {name}", source, "result", needed, prepares=False)


def method_calls(objects: Mapping[str, Any], is_ours: Callable[[type], bool], rng: random.Random) -> Iterator[Call]:
    """On the project's own objects, which only a test with a database can have."""
    for source, value in objects.items():
        for name, member in _members(type(value), is_ours):
            with suppress(Exception):
                call = f"({_arguments(getattr(value, name), objects, rng)})" if callable(member) else ""
                yield Call(f"{type(value).__name__} {name}", f"{source}.{name}{call}", "result", prepares=False)


def _members(cls: type, is_ours: Callable[[type], bool]) -> list[tuple[str, Any]]:
    members = (pair for each in cls.__mro__ if is_ours(each) for pair in vars(each).items() if pair[0][0] != "_")
    return [
        (name, each)
        for name, each in members
        if isinstance(each, property) or (isinstance(each, FunctionType) and each.__module__ == cls.__module__)
    ]


def _arguments(function: Any, objects: Mapping[str, Any], rng: random.Random, given: Account | None = None) -> str:
    written, left = [], dict(given or {})
    for parameter in required_parameters(function):
        hint = str(getattr(parameter.annotation, "__name__", parameter.annotation))
        named = [
            source
            for source, value in objects.items()
            if parameter.name in (source.rpartition(".")[2], snake_case(type(value).__name__))
            or (hint == type(value).__name__ and hint not in ("str", "int"))
        ]
        usual = named or usual_values(Field("data", (parameter.name,), hint))
        value = left.pop(parameter.name, None) or _mostly_first(usual, rng)
        written.append(f"{parameter.name}={value}" if parameter.kind is parameter.KEYWORD_ONLY else value)
    return ", ".join([*written, *(f"{name}={value}" for name, value in left.items())])


def _row(model: Any, objects: Mapping[str, Any], rng: random.Random) -> str | None:
    """None if it needs a row that the test does not have."""
    given, appetite = {}, rng.choice((0.0, 0.1, 0.4))
    for field in model._meta.concrete_fields:
        is_needed = not (field.null or field.has_default() or field.blank or field.empty_strings_allowed)
        kind = type(field).__name__.lower()
        if field.is_relation:
            parents = [source for source, value in objects.items() if isinstance(value, field.related_model)]
            if parents:
                given[field.name] = _mostly_first(parents, rng)
            elif not field.null:
                return None
        elif time := next((source for word, source in _TIMES.items() if word in kind), None):
            given |= {field.name: time} if is_needed else {}
        elif not field.primary_key and "uuid" not in kind:
            choices = tuple(value for value, _ in field.flatchoices if type(value) in (str, int))
            if choices and (not field.has_default() or rng.random() < 0.5):
                given[field.name] = write_literal(rng.choice(choices))
            elif is_needed or rng.random() < appetite:
                values = usual_values(Field("data", (field.name,), kind, choices))
                given[field.name] = _mostly_first(values, rng) if "binary" not in kind else f'b"{NAME}"'
    return ", ".join(f"{name}={value}" for name, value in given.items())


def _mostly_first(choices: list[str], rng: random.Random) -> str:
    return choices[0] if rng.random() < 0.75 else rng.choice(choices)


def _noun(helper: str) -> str:
    return "new_" + snake_case(helper).removesuffix("_factory").rpartition("_")[2]
