"""The jobs in which a project's own workflows run its tests."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from ci_eval.projects.declared.containers import Container, kind_named_in
from ci_eval.projects.declared.documents import listed, text_of, yaml_table
from ci_eval.projects.declared.env_files import Files
from ci_eval.projects.declared.expressions import Context
from ci_eval.projects.declared.scripts import LAUNCHER, called_by, commands_of
from ci_eval.toolchains.declared import WORKFLOW, table
from ci_eval.toolchains.service_options import SQL_KINDS

_BEFORE = rf"(?:\w+=\S* |{LAUNCHER}|npx |xvfb-run |(?:python[\d.]* -m )?coverage run(?: --\S+)* |python[\d.]* |-m )*"
_TESTS = {
    "python": r"py\.?test|tox|nox|unittest|\S*manage\.py test|django(-admin)? test",
    "typescript": r"jest|vitest|mocha"
    r"|(npm|yarn|pnpm|bun)( -\S+( [^-\s]\S*(?= (run )?test))?)*( run)? (test|cov|ci\S)\S*",
    "go": r"go test|gotestsum",
    "java": r"\S*(mvnw?|gradlew?) (.* )?(test|verify|install|package|build|check)",
    "rust": r"cargo( \+\S+)? (test|nextest)",
    "": r"(make|just|task|\./[\w./-]+) (.* )?(\S*test|cover|ci)\S*"
    r"|((ba)?sh )?[\w./-]*test[\w./-]*\.(sh|py)|docker.compose .*test\S*",
}
_OF_BROWSERS = re.compile(r"playwright|cypress", re.IGNORECASE)
_STARTS_SERVER = re.compile(r"(?:systemctl (?:start|restart)|service) (\w+)")
_APT = re.compile(r"apt(?:-get)? (?:-\S+ )*install (.*)")
_EXPORTED = re.compile(r"""echo ["']?(\w+)=(.*?)["']? *>> *["']?\$\{?GITHUB_ENV\}?["']?|export (\w+)=["']?(.*?)["']?""")


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    script: str
    folder: str
    env: Mapping[str, str]  # its own

    @property
    def commands(self) -> list[str]:
        return commands_of(self.script)


@dataclass(frozen=True, kw_only=True)
class TestJob:
    __test__ = False

    path: str
    name: str
    language: str  # empty if a script or a container runs the tests
    folder: str  # "." for the root, or if it differs between the job's runs
    variables: Mapping[str, str | None]  # None for one that cannot be known, such as a secret
    containers: Sequence[Container]
    before: Sequence[Step]  # the last is the part of the tests' own step that leads up to them
    test_command: str

    @property
    def commands(self) -> list[str]:
        return [*(command for step in self.before for command in step.commands), self.test_command]

    @property
    def compose_files(self) -> list[str] | None:
        """Those that it names; None unless it starts anything with Compose."""
        calls = [each for each in self.commands if re.search(r"docker.compose\b.* (up|run|start)\b", each)]
        named = (path for each in calls for path in re.findall(r" (?:-f|--file)[ =](\S+)", each))
        return list(dict.fromkeys(map(posixpath.normpath, named))) if calls else None

    @property
    def system_packages(self) -> list[str]:
        words = (word for each in self.commands if (found := _APT.search(each)) for word in found[1].split())
        return [word for word in words if re.fullmatch(r"[a-z0-9][a-z0-9.+-]+", word)]


def find_test_jobs(files: Files) -> Iterator[TestJob]:
    for path in filter(WORKFLOW.fullmatch, files):
        workflow = yaml_table(files[path])
        for name, job in table(workflow, "jobs").items():
            is_elsewhere = re.search("windows|macos", text_of(table(job).get("runs-on"))) or _OF_BROWSERS.search(name)
            # A script with "test" in its name may only prepare for a runner that is named later.
            readings = (_read_job(files, path, name, workflow, table(job), is_runner) for is_runner in (True, False))
            yield from () if is_elsewhere else islice(filter(None, readings), 1)


def _read_job(
    files: Files, path: str, name: str, workflow: Mapping[str, Any], job: Mapping[str, Any], is_runner: bool
) -> TestJob | None:
    """Up to its first command that runs tests, or that `is_runner` itself."""
    context = Context(job)
    variables: dict[str, str | None] = {}
    for holder in (workflow, job, table(job, "container")):
        variables |= _variables(table(holder, "env"), context)
        context.env = _known(variables)
    containers = [_container(key, each, context) for key, each in table(job, "services").items()]
    usual = (table(workflow, "defaults", "run") | table(job, "defaults", "run")).get("working-directory")
    before: list[Step] = []
    for given in map(table, listed(job.get("steps"))):
        if not context.may_hold(given.get("if")):
            continue
        own, script = _variables(table(given, "env"), context), text_of(given.get("run"))
        written = text_of(given.get("working-directory", usual))
        folder = "" if "matrix." in written else context.fill_in(written) or ""
        script = _leading_to_tests(context.fill_in_known(script), files, folder)
        step = Step(name=text_of(given.get("name")), script=script, folder=folder, env=_known(own))
        containers += _started_by(given, step, context)
        for index, command in enumerate(step.commands):
            if found := _EXPORTED.fullmatch(command):
                key, value = (found[1], found[2]) if found[1] else (found[3], found[4])
                (variables if found[1] else own)[key] = None if "$" in value else value
            elif found := re.fullmatch(r"cd ([\w./-]+)", command):
                folder = posixpath.join(folder, found[1])
            elif (language := _language_tested_by(command)) is not None and (language or not is_runner):
                assigned = takewhile(lambda word: re.fullmatch(r"\w+=[^$'\"]*", word), command.split())
                own |= {word.partition("=")[0]: word.partition("=")[2] for word in assigned}
                leading = "\n".join(step.commands[:index])
                is_on_sqlite = any(str(each).startswith("sqlite") for each in context.matrix.values())
                return TestJob(
                    path=path,
                    name=name,
                    language=language,
                    folder=posixpath.normpath(folder),
                    variables=variables | own,
                    containers=[each for each in containers if not (is_on_sqlite and each.kind in SQL_KINDS)],
                    before=[*before, Step(name="", script=leading, folder=step.folder, env=step.env)],
                    test_command=command,
                )
        before.append(step)
    return None


def _leading_to_tests(script: str, files: Files, folder: str) -> str:
    """A script of the project's, or a target of `make`, that runs the tests gives way to its own commands."""
    commands = commands_of(script)
    for index, command in enumerate(commands):
        if _language_tested_by(command):
            break
        inner = list(called_by(command, files, folder))
        if any(map(_language_tested_by, inner)):
            return "\n".join((*commands[:index], *inner))
    return script


def _language_tested_by(command: str) -> str | None:
    if _OF_BROWSERS.search(command) or re.search(r"skipTests|-x test|--no-run|--version", command):
        return None
    return next((name for name, test in _TESTS.items() if re.match(rf"{_BEFORE}({test})(\s|$)", command)), None)


def _variables(given: Mapping[str, Any], context: Context) -> dict[str, str | None]:
    return {name: context.fill_in(text_of(value)) for name, value in given.items()}


def _known(variables: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if value is not None}


def _container(name: str, given: Any, context: Context) -> Container:
    image = text_of(given) or text_of(table(given).get("image"))
    return Container(
        name=name,
        image=context.fill_in_known(image) or image,
        env=_known(_variables(table(given, "env"), context)),
        ports=[context.fill_in(text_of(each)) or "" for each in listed(table(given).get("ports"))],
    )


def _started_by(given: Mapping[str, Any], step: Step, context: Context) -> Iterator[Container]:
    """By an action, by the runner's own services, or by `docker run`."""
    if kind := kind_named_in(text_of(given.get("uses")).partition("@")[0].partition("/")[2]):
        inputs = _known(_variables(table(given, "with"), context))
        prefix = {"postgresql": "POSTGRES", "mongodb": "MONGODB"}.get(kind, kind.upper())
        short = {re.sub(rf"^({prefix}(QL)?)?_", "", re.sub(r"\W", "_", key.upper())): inputs[key] for key in inputs}
        env = {f"{prefix}_{key}": value for key, value in short.items()}
        yield Container(name=kind, image=f"{kind}:{short.get('VERSION', '')}", env=env)
    for command in step.commands:
        if (found := _STARTS_SERVER.search(command)) and (kind := kind_named_in(found[1])):
            # The password is that of GitHub's runners.
            yield Container(name=kind, image=kind, env={"MYSQL_ROOT_PASSWORD": "root"})
        elif command.startswith("docker run "):
            env = dict(re.findall(r"""(?:-e|--env)[ =]["']?(\w+)=["']?([^\s"']*)""", command))
            ports = re.findall(r"(?:-p|--publish)[ =](\S+)", command)
            words = re.sub(r"--name[ =]\S+", "", command).split()
            started = (Container(name="localhost", image=word, env=env, ports=ports) for word in words)
            yield from [each for each in started if each.kind][:1]
