"""The ways in which a test can get a client: the project's base classes and fixtures, or else a fixture of ours."""

from __future__ import annotations

import ast
import inspect
import os
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType

from ....services.running import VARIABLE
from ..inspecting import inspectable_vars, signature_of
from ..subject import WEB_FRAMEWORKS, CodeUnderTest, Definition, read_source

CLASS_NAME = "TestRoutes"
_OF_TESTS = re.compile(r"(^|/)(tests?|testing)(/|\.py$)|(^|/)(conftest|test_\w*|\w*_tests?)\.py$")
_MAKES_TEST_DATA = re.compile(r"^(from|import) (factory|faker|model_bakery|polyfactory)\b", re.MULTILINE)
_MAX_BASES, _MAX_VARIANTS, _MAX_CLIENTS, _MAX_COMPANIONS = 4, 2, 2, 6
_PLAIN = ("True", "False")
_APPLICATION = re.compile(r"(\w+_)?app(lication)?")
_OWN_FIXTURES = {
    "flask": "@pytest.fixture\ndef client():\n    application = {}\n    application.testing = True\n",
    "fastapi": "@pytest.fixture\ndef client():\n    with TestClient({}) as client:\n        yield client",
}


@dataclass(frozen=True)
class ClientSetup:
    preamble: tuple[str, ...]
    base: str = ""  # the class that its tests are methods of
    fixtures: tuple[str, ...] = ()
    marker: str = ""  # of the plugin that runs its tests, if they are coroutines
    # If not, nothing says that its database is one for tests, and nothing puts the application's globals back.
    is_projects: bool = True
    # It imports a fixture of the session, which pytest would set up again for each further file that imports it.
    needs_one_file: bool = False

    def write(self, name: str, body: str) -> str:
        parameters = ", ".join(("self",) * bool(self.base) + self.fixtures)
        start = f"@pytest.mark.{self.marker}\nasync def" if self.marker else "def"
        function = f"{start} {name}({parameters}):\n{textwrap.indent(body, '    ')}"
        return f"class {CLASS_NAME}({self.base}):\n{textwrap.indent(function, '    ')}" if self.base else function


DJANGO_TEST_CASE = ClientSetup(("from django.test import TestCase",), "TestCase")


def read_test_modules(subject: CodeUnderTest) -> dict[str, ast.Module]:
    """The project's tests and their helpers, by the names that import them. Empty without a framework."""
    found = {}
    roots = sorted({*subject.import_roots, subject.root}, key=len, reverse=True)
    for folder, inner, names in os.walk(subject.root) if any(each in sys.modules for each in WEB_FRAMEWORKS) else ():
        inner[:] = sorted(name for name in inner if name.isidentifier() and name not in ("node_modules", "venv"))
        for path in (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")):
            if _OF_TESTS.search(os.path.relpath(path, subject.root)) or _is_test_factories(path):
                root = next(each for each in roots if path.startswith(os.path.join(each, "")))
                name = os.path.relpath(path, root).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                with suppress(SyntaxError, ValueError, OSError):
                    found[name] = ast.parse(read_source(path))
    return found


def _is_test_factories(path: str) -> bool:
    """An application may have factories of its own under the same name."""
    with suppress(SyntaxError, ValueError, OSError):
        return path.endswith("/factories.py") and bool(_MAKES_TEST_DATA.search(read_source(path)))
    return False


def find_setups(subject: CodeUnderTest, modules: Mapping[str, ast.Module]) -> list[ClientSetup]:
    """Candidates, of which some will turn out to give no client."""
    by_base = {each.base: each for each in _from_bases(modules)}
    return [*by_base.values(), *_from_fixtures(modules), *_own(subject)]


def _from_bases(modules: Mapping[str, ast.Module]) -> Iterator[ClientSetup]:
    classes = [(name, node) for name, tree in modules.items() for node in tree.body if isinstance(node, ast.ClassDef)]
    with_tests = [
        node for _, node in classes if any(getattr(each, "name", "").startswith("test") for each in node.body)
    ]
    uses = Counter(ast.unparse(base).rpartition(".")[2] for node in with_tests for base in node.bases)
    bases = [(module, node) for module, node in classes if uses[node.name] and node not in with_tests]
    # One that a more used base class builds on lacks that one's settings, such as turning CSRF checks off.
    outdone = {name for _, node in bases for name in map(ast.unparse, node.bases) if uses[name] <= uses[node.name]}
    bases = [(module, node) for module, node in bases if node.name not in outdone]
    for module, node in sorted(bases, key=lambda pair: -uses[pair[1].name])[:_MAX_BASES]:
        fixtures = _fixtures_for(module, modules)
        preamble, one_file = (*_imports(fixtures), f"from {module} import {node.name}"), _has_shared(fixtures)
        heirs = [pair for pair in classes if pair[1] in with_tests and node.name in map(ast.unparse, pair[1].bases)]
        # A mixin with factories gives no client by itself, so it comes with the bases that it is mostly used with.
        lists = Counter(", ".join(map(ast.unparse, heir.bases)) for _, heir in heirs)
        base = max(lists, key=lists.__getitem__, default=node.name)
        trees = [modules[home] for home, heir in heirs if ", ".join(map(ast.unparse, heir.bases)) == base]
        others = [_import_of(name, trees[0], classes) for name in base.split(", ") if name != node.name]
        base, preamble = (base, (*preamble, *others)) if all(others) else (node.name, preamble)
        yield ClientSetup(preamble, base, needs_one_file=one_file)
        variants = {settings: home for home, heir in heirs if (settings := _settings_of(heir))}
        for number, (settings, home) in enumerate(list(variants.items())[:_MAX_VARIANTS], 2):
            named = [
                f"from {home} import {name}" for name in re.findall(r"= (\w+)$", settings, re.M) if name not in _PLAIN
            ]
            variant = f"class {node.name}{number}({base}):\n{textwrap.indent(settings, '    ')}"
            yield ClientSetup((*preamble, *named, variant), f"{node.name}{number}", needs_one_file=one_file)


def _import_of(base: str, tree: ast.Module, classes: Sequence[tuple[str, ast.ClassDef]]) -> str:
    """The statement that lets another file name what a module has as a base class; empty if none is known."""
    name = base.partition(".")[0]
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in (each for each in node.names if (each.asname or each.name) == name):
                start = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                return f"{start}import {ast.unparse(alias)}"
    return next((f"from {module} import {name}" for module, node in classes if node.name == name), "")


def _settings_of(cls: ast.ClassDef) -> str:
    """What a class of tests sets for its base class to read, such as `config = WithAuthentication`."""
    assignments = (each for each in cls.body if isinstance(each, ast.Assign))
    plain = (each for each in assignments if isinstance(each.value, ast.Name) or _is_switch(each.value))
    return "\n".join(map(ast.unparse, plain))


def _is_switch(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is bool


def _from_fixtures(modules: Mapping[str, ast.Module]) -> Iterator[ClientSetup]:
    for module in (name for name in modules if name.rpartition(".")[2] == "conftest"):
        fixtures = _fixtures_for(module, modules)
        homes, one_file = _with_its_imports(module, modules), _has_shared(fixtures)
        own = [name for name, (home, _) in fixtures.items() if home in homes]
        clients = dict.fromkeys(sorted((name for name in own if "client" in name), key=len), tuple[str, ...]())
        if not clients and "flask" in sys.modules and (app := next(filter(_APPLICATION.fullmatch, own), "")):
            clients["client"] = ("import pytest", f"@pytest.fixture\ndef client({app}):\n{_flask_client_of(app)}")
        others = _companions(fixtures)
        for client, definition in list(clients.items())[:_MAX_CLIENTS]:
            is_async = not definition and isinstance(fixtures[client][1], ast.AsyncFunctionDef)
            marker = ("anyio" if "anyio_backend" in fixtures else "asyncio") if is_async else ""
            preamble = ("import pytest",) * is_async + _imports(fixtures) + definition
            for extra in dict.fromkeys([(), *((name,) for name in others), tuple(others)]):
                yield ClientSetup(preamble, fixtures=(client, *extra), marker=marker, needs_one_file=one_file)


def _companions(fixtures: Mapping[str, tuple[str, Definition]]) -> list[str]:
    """Those worth taking beside a client: some that may sign in, and some that build on many others."""

    def needs(name: str) -> set[str]:
        found = [name]
        for each in found:
            found += {arg.arg for arg in fixtures[each][1].args.args if arg.arg in fixtures} - {*found}
        return set(found)

    usable = [
        name
        for name, (_, node) in fixtures.items()
        if not re.search("client|event_loop|anyio", name) and not _APPLICATION.fullmatch(name)
        if not re.search("autouse=True|scope='session'", "".join(map(ast.unparse, node.decorator_list)))
    ]
    of_users = [name for name in usable if re.search("header|token|auth|user|login", name)]
    deepest = sorted(usable, key=lambda name: -len(needs(name)))
    return list(dict.fromkeys([*of_users[: _MAX_COMPANIONS - 2], *deepest]))[:_MAX_COMPANIONS]


def _fixtures_for(module: str, modules: Mapping[str, ast.Module]) -> dict[str, tuple[str, Definition]]:
    """Those of each conftest.py above a module, with their homes. Written tests lie elsewhere, so they import them."""
    packages = module.split(".")[:-1]
    homes = [".".join([*packages[:depth], "conftest"]) for depth in range(len(packages) + 1)]
    return {
        node.name: (home, node)
        for conftest in homes
        for home in _with_its_imports(conftest, modules)
        for node in modules[home].body
        if isinstance(node, Definition) and any("fixture" in ast.unparse(each) for each in node.decorator_list)
    }


def _with_its_imports(conftest: str, modules: Mapping[str, ast.Module]) -> list[str]:
    """The modules whose fixtures it offers: those that it imports from or lists as plugins, and then itself."""
    found = []
    for node in modules[conftest].body if conftest in modules else ():
        if isinstance(node, ast.ImportFrom):
            package = conftest.split(".")[: -node.level] if node.level else []
            found.append(".".join(filter(None, [*package, node.module])))
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "pytest_plugins":
            found += [str(each.value) for each in ast.walk(node.value) if isinstance(each, ast.Constant)]
    return [name for name in (*_with_star_imports(found, modules), conftest) if name in modules]


def _with_star_imports(names: Sequence[str], modules: Mapping[str, ast.Module]) -> list[str]:
    """A package of fixtures often gathers those of its modules with `from .users import *`."""
    found = list(names)
    for name in found:
        parts = (
            f"{name}.__init__".split(".") if any(each.startswith(f"{name}.") for each in modules) else name.split(".")
        )
        for node in modules[name].body if name in modules else ():
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                home = ".".join(filter(None, [*parts[: -node.level], node.module]))
                found += [home] * (home not in found)
    return found


def _has_shared(fixtures: Mapping[str, tuple[str, Definition]]) -> bool:
    decorators = (ast.unparse(each) for _, node in fixtures.values() for each in node.decorator_list)
    return any(re.search("scope='(session|package)'", each) for each in decorators)


def _imports(fixtures: Mapping[str, tuple[str, Definition]]) -> tuple[str, ...]:
    return tuple(f"from {home} import {name}" for name, (home, _) in fixtures.items())


def _own(subject: CodeUnderTest) -> Iterator[ClientSetup]:
    if "DJANGO_SETTINGS_MODULE" in os.environ and getattr(sys.modules["django.conf"].settings, "ROOT_URLCONF", None):
        yield DJANGO_TEST_CASE
    found: dict[int, ClientSetup] = {}
    # With a server at hand, a test that has none of the project's fixtures would write to the developer's own data.
    for module in () if VARIABLE in os.environ else subject.project:
        for name, value in inspectable_vars(module).items():
            is_factory = isinstance(value, FunctionType) and value.__module__ == module.__name__
            if is_factory and not (re.search("app(lication)?$", name) and not required_parameters(value)):
                continue
            words = value.__code__.co_names if is_factory else [cls.__name__ for cls in type(value).__mro__]
            if framework := next((each.lower() for each in ("Flask", "FastAPI") if each in words), None):
                imports = ["import pytest", f"from {module.__name__} import {name}"]
                imports += ["from fastapi.testclient import TestClient"] * (framework == "fastapi")
                fixture = _OWN_FIXTURES[framework].format(name + "()" * is_factory)
                fixture += _flask_client_of("application") * (framework == "flask")
                found.setdefault(id(value), ClientSetup((*imports, fixture), fixtures=("client",), is_projects=False))
    yield from list(found.values())[:_MAX_CLIENTS]


def _flask_client_of(application: str) -> str:
    """The end of a fixture. A form's token is drawn at random and hidden in a page, so no test would send it."""
    setting = f'    {application}.config["WTF_CSRF_ENABLED"] = False\n' * ("flask_wtf" in sys.modules)
    return f"{setting}    return {application}.test_client()"


def required_parameters(function: object) -> Sequence[inspect.Parameter]:
    every = signature_of(function).parameters.values()
    return [each for each in every if each.default is each.empty and "VAR" not in each.kind.name]
