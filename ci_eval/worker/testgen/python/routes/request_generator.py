"""Draws and varies the requests to one route, by what the route has accepted so far."""

from __future__ import annotations

import random
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..search.expressions import write_literal
from ..search.search_memory import keep_some
from .field_values import NAME, ODD, PASSWORD, Account, AtHand, fitting_values, usual_values
from .fields import Field, ValidationWatcher
from .requests import Credentials, Request, Slot
from .responses import SIGN_IN, Response
from .route_table import PLACEHOLDER, Route

_MAX_KEPT = 8
_LOGINS = ("username", "email", "id")  # the columns by which a row may sign in
_SIGN_IN_FIELDS = ("login", "user", "identity", "username")  # which may take a name or an address
_OBJECTIONS = (400, 422)


@dataclass
class RouteKnowledge:
    fields: dict[Slot, Field] = field(default_factory=dict)
    accepted: dict[Slot, list[str]] = field(default_factory=lambda: defaultdict(list))
    rejected: dict[Slot, set[str]] = field(default_factory=lambda: defaultdict(set))
    kept: list[Request] = field(default_factory=list)  # that succeeded, and did something new
    constants: list[str] = field(default_factory=list)  # of the functions that it runs, as source
    takes_form: bool | None = None
    was_refused: bool = False  # last time, for its credentials
    has_succeeded: bool = False

    def add(self, fields: Sequence[Field]) -> bool:
        """Whether any is new."""
        before = len(self.fields)
        for each in fields:
            if each.kind or (each.place, each.path) not in self.fields:
                self.fields[each.place, each.path] = each
        return len(self.fields) > before

    def learn(self, request: Request, response: Response, watcher: ValidationWatcher, rng: random.Random) -> None:
        is_objection = response.status in _OBJECTIONS
        complaints = {*re.findall(r"\w+", watcher.complaints + response.text[:2000] * is_objection)}
        if watcher.fields and (watcher.saw_form or self.takes_form is None):
            self.takes_form = watcher.saw_form
        for slot, each in self.fields.items():
            value, is_named = request.values.get(slot), each.place != "path" and each.path[-1] in complaints
            if is_named and value is None:
                self.fields[slot] = each._replace(required=True)
            elif is_named and value is not None:
                self.rejected[slot].add(value)
            elif value is not None and value not in ODD and value not in self.accepted[slot]:
                is_passed = response.status < 400 or (is_objection and watcher.fields)
                if is_passed and (each.place != "path" or response.status < 300):
                    keep_some(self.accepted[slot], value, rng, _MAX_KEPT)


class RequestGenerator:
    def __init__(self, by_name: Mapping[str, Sequence[str]], accounts: Sequence[Account], rng: random.Random) -> None:
        """`by_name` has the source of the values that the project gives each name."""
        self._by_name, self._accounts, self._rng = by_name, accounts, rng

    def draw(self, route: Route, known: RouteKnowledge, at_hand: Sequence[AtHand], credentials: Credentials) -> Request:
        rng = self._rng
        if not known.fields:
            known.add([Field("path", (name,), kind) for kind, name in PLACEHOLDER.findall(route.path)])
            known.add(route.fields)
        is_form = known.takes_form if known.takes_form is not None else rng.random() < 0.3 + 0.3 * route.takes_form
        if known.kept and known.fields and rng.random() < 0.5:
            values = dict(rng.choice(known.kept).values)
            for slot in rng.choices(list(known.fields), k=rng.choice((0, 1, 1, 2))):
                values[slot] = self._unusual(known.fields[slot], route, known, at_hand)
                if slot[0] != "path" and rng.random() < 0.15:
                    del values[slot]
            return Request(route, values, credentials, is_form)
        appetite = rng.choice((0.0, 0.3, 1.0))
        values = {
            slot: self._likely(each, route, known, at_hand)
            for slot, each in known.fields.items()
            if each.required or each.place == "path" or rng.random() < appetite
        }
        if self._accounts and SIGN_IN.search(route.path) and rng.random() < 0.6:
            account = rng.choice(self._accounts)
            given = {**dict.fromkeys(_SIGN_IN_FIELDS, next(iter(account.values()))), **account}
            values |= {slot: given[slot[1][-1]] for slot in known.fields if slot[1][-1] in given}
        if route.method not in ("get", "delete") and not any(place == "data" for place, _ in known.fields):
            values["data", ("name",)] = write_literal(NAME)  # an empty form is not validated, and so shows no fields
        return Request(route, values, credentials, is_form)

    def credentials(
        self, objects: Mapping[str, Any], at_hand: Sequence[AtHand], accepted: Collection[Credentials]
    ) -> Credentials:
        """Mostly some that a route has `accepted` before."""
        rng = self._rng
        given = [
            Credentials(source)
            for source, value in objects.items()
            if type(value) is dict and value and ("header" in source or "Authorization" in value)
        ]
        tokens = [
            Credentials(f'{{"Authorization": f"{scheme} {{{each.source}}}"}}')
            for each in at_hand
            if re.search("token|access", each.name) and "refresh" not in each.name and each.kind is str
            for scheme in ("Bearer", "Bearer", "Token")
        ]
        names, passwords = (
            [each.strip("\"'") for key in keys for each in self._by_name.get(key, ())[:2]]
            for keys in (("username", "email"), ("password",))
        )
        made = [each.source.strip('"') for each in at_hand if each.name in _LOGINS and each.source.startswith('"')]
        name = rng.choice(made if made and rng.random() < 0.8 else [NAME, NAME, *names])
        login = Credentials(login=(name, rng.choice([PASSWORD, name, *passwords])))
        known = [each for each in accepted if each.login or each in given or each in tokens]
        return rng.choice(known if known and rng.random() < 0.7 else [*given * 4, *tokens, login, login, Credentials()])

    def _likely(self, field: Field, route: Route, known: RouteKnowledge, at_hand: Sequence[AtHand]) -> str:
        rng, slot = self._rng, (field.place, field.path)
        fitting = fitting_values(field, route.path, at_hand)
        sources = {each.source for each in at_hand}
        accepted = [each for each in known.accepted[slot] if each in sources or not re.match(r"[a-z_]", each)]
        if accepted and rng.random() < 0.7:
            return accepted[0] if rng.random() < 0.5 else rng.choice(accepted)
        if fitting and rng.random() < (0.85 if field.place in ("path", "header") or "key" in slot[1][-1] else 0.3):
            return rng.choices([source for source, _ in fitting], [weight**3 for _, weight in fitting])[0]
        usual, named = usual_values(field), self._named(field)
        untried = [each for each in usual if each not in known.rejected[slot]]
        if untried and rng.random() < (0.6 if named else 0.8):
            return untried[0] if rng.random() < 0.7 else rng.choice(untried)
        return rng.choice(named or [*usual, *known.constants])

    def _unusual(self, field: Field, route: Route, known: RouteKnowledge, at_hand: Sequence[AtHand]) -> str:
        fitting = [source for source, _ in fitting_values(field, route.path, at_hand)]
        pools = (usual_values(field), self._named(field), fitting, known.constants, ODD)
        return self._rng.choice(self._rng.choice([each for each in pools if each]))

    def _named(self, field: Field) -> Sequence[str]:
        found = self._by_name.get(field.path[-1]) or self._by_name.get(field.path[-1].rpartition("_")[2], ())
        return [each for each in found if each.isdigit() or not field.kind.startswith("int")]
