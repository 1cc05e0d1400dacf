"""Completes a project's options from what its own files declare.

A workflow that runs the tests is known to work, so nothing is mixed into what it says. Without one, the project is
prepared as a developer would do it: from its Compose file or dev container, and its example of a `.env`.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ci_eval.config.section import suggest
from ci_eval.config.text import decode_leniently
from ci_eval.errors import ConfigError
from ci_eval.languages import all_languages
from ci_eval.languages.layout import MANIFESTS, describe_folders, is_under
from ci_eval.projects.declared import migrations
from ci_eval.projects.declared.compose import Composition, composition_files, find_composition
from ci_eval.projects.declared.containers import Container, kinds_named_in, services_in
from ci_eval.projects.declared.documents import why_unreadable
from ci_eval.projects.declared.env_files import EXAMPLES, FOR_TESTS, first_of, is_private, read_env_file
from ci_eval.projects.declared.migrations import Migration
from ci_eval.projects.declared.services import find_services, merged_services
from ci_eval.projects.declared.variables import Code, for_tests, stand_in, usable
from ci_eval.projects.declared.workflows import TestJob, find_test_jobs
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import WORKFLOW
from ci_eval.toolchains.finding import load_toolchain
from ci_eval.toolchains.service_options import ServiceOptions
from ci_eval.toolchains.services import servers_of

# Such code picks the workflow's database by them.
_OF_GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_WORKFLOW": "tests"}
_DEV_CONTAINER_SERVER_KEYS = re.compile(r"features|dockerComposeFile|(container|remote)Env")
_LIBRARIES = re.compile(r"lib.*|gettext|.*gdal.*|graphviz|ffmpeg|poppler.*|imagemagick|tesseract.*|tzdata")


@dataclass
class _Declared:
    origins: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    containers: Sequence[Container] = ()


def completed(project: Project) -> Project:
    """What the options say stands. Raises `ConfigError` if they name a file or a folder that is not there."""
    options, files = project.options, project.contents
    _check_workdir(project)
    job = _choose_job(project)
    composition = _composition(project, job)
    workdir = _folder(options.workdir or _find_workdir(project, job, composition))
    code = Code(files)
    followed = job if job and _tells_all(job) else None
    if followed:
        declared = _by_workflow(project, followed, composition, workdir, code)
    else:
        declared = _as_a_developer(project, composition, workdir, code)
    if path := first_of(files, _folders(workdir) if followed else _folders(workdir, "tests", "test"), FOR_TESTS):
        own = {name: value for name, value in usable(read_env_file(files, path, declared.variables)).items() if value}
        declared.variables = own | declared.variables if followed else declared.variables | own
        declared.origins.append(path)
    given = _of_env_file(project, workdir, declared.variables) | options.variables
    variables = declared.variables | given

    found = find_services(declared.containers, declared.variables, code, sets_url=not followed)
    services = merged_services(options.services, list(found), given)
    if options.services is None:
        _refuse_lost_servers(project, job, workdir, services)
    packages = [f"{each}?" for each in job.system_packages if _LIBRARIES.fullmatch(each)] if job else []
    update = {
        "workdir": workdir or options.workdir,
        "env_file": None,
        "env": (*(f"{name}={variables[name]}" for name in variables if name not in options.variables), *options.env),
        "services": tuple(services) or options.services,
        "system_packages": options.system_packages or tuple(packages if services and not options.image else ()),
    }
    project = replace(project, options=options.model_copy(update=update))
    steps: list[Migration] = []
    if options.migrate_commands is None and options.setup is None:
        scripts = []
        for step, fallback in _migrations(project, followed, found, code):
            steps.append(step)
            scripts.append(step.or_else(fallback))
        project = replace(
            project, options=project.options.model_copy(update={"migrate_commands": tuple(scripts) or None})
        )
    return replace(project, notes=tuple(_notes(project, options.workdir, declared, steps)))


def _folder(path: str | None) -> str:
    return "" if path in (None, ".") else str(path)


def _folders(workdir: str, *inner: str) -> list[str]:
    return list(dict.fromkeys((workdir, *(posixpath.join(workdir, each) for each in inner), "")))


def _check_workdir(project: Project) -> None:
    if not project.in_workdir.files:
        folders = sorted({posixpath.dirname(path) for path in project.contents if path.count("/") in (1, 2)})
        workdir = str(project.options.workdir)
        raise ConfigError(
            f"`workdir` is `{workdir}`, which {project.name} does not have; {suggest(workdir, folders[:30])}"
        )


def _refuse_lost_servers(project: Project, job: TestJob | None, workdir: str, found: Sequence[ServiceOptions]) -> None:
    """Without its server a test fails from the start and is left out, so the answers that break it would pass."""
    files = project.contents
    paths = list(filter(WORKFLOW.fullmatch, files))
    if not (job and _tells_all(job) and job.compose_files is None):
        paths += composition_files(files, workdir, (job and job.compose_files) or ())
    for path in paths:
        text = decode_leniently(files[path])
        lacks_one = set(kinds_named_in(text)) - {each.name for each in found} or ("dockerCompose" in text and not found)
        declares = _DEV_CONTAINER_SERVER_KEYS.search(text) if path.endswith(".json") else "services" in text
        if lacks_one and declares and (fault := why_unreadable(files[path], path)):
            raise ConfigError(
                f"{project.name} declares services in a file that cannot be read: {fault}. "
                "Or give the repository's `services`, which may be `[]`"
            )


def _has_servers(job: TestJob) -> bool:
    return any(each.kind for each in job.containers) or job.compose_files is not None


def _tells_all(job: TestJob) -> bool:
    """A script or a container that runs the tests may start what they need out of sight."""
    return bool(job.language or _has_servers(job)) and not job.test_command.startswith("docker")


def _composition(project: Project, job: TestJob | None) -> Composition | None:
    if not job:
        return find_composition(project.contents, _folder(project.options.workdir))
    if _tells_all(job) and (job.compose_files is None or any(each.kind for each in job.containers)):
        return None
    return find_composition(project.contents, _folder(project.options.workdir or job.folder), job.compose_files or ())


def _choose_job(project: Project) -> TestJob | None:
    options = project.options
    family = next((each.family for each in all_languages() if each.name == options.language), "")
    family = family or (load_toolchain(options.runner).language if options.runner else "")

    def fits(job: TestJob) -> bool:
        is_there = job.folder == "." or any(is_under(path, job.folder) for path in project.contents)
        is_wanted = job.folder in (".", options.workdir or job.folder)
        return is_there and is_wanted and (not family or job.language in ("", family))

    def rank(job: TestJob) -> tuple[bool, ...]:
        is_end_to_end = bool(re.search(r"(?i)e2e|end.to.end|smoke|deploy|release", f"{job.path} {job.name}"))
        return is_end_to_end, not any(each.kind for each in job.containers), not _has_servers(job), not job.language

    return min(filter(fits, find_test_jobs(project.contents)), key=rank, default=None)


def _find_workdir(project: Project, job: TestJob | None, composition: Composition | None) -> str:
    """A library's workflow may test its members one by one, so a folder is taken only where the root will not do."""
    files = project.contents
    folder = _folder(job.folder if job else None) or _folder(composition.folder if composition else None)
    is_project = any(f"{folder}/{name}" in files for name in (*MANIFESTS, "requirements.txt", "manage.py"))
    has_servers = bool(job and job.folder != "." and _has_servers(job))
    is_alone = not any(name in files for name in (*MANIFESTS, "requirements.txt")) and (
        composition is not None or sum(posixpath.basename(path) in MANIFESTS for path in files) <= 1
    )
    holds_source = not project.src_path or is_under(project.src_path, folder)
    is_users = project.options.setup is not None or project.options.runner_command or project.options.runner_extra_args
    return folder if is_project and holds_source and not is_users and (has_servers or is_alone) else ""


def _by_workflow(
    project: Project, job: TestJob, composition: Composition | None, workdir: str, code: Code
) -> _Declared:
    files = project.contents
    path = first_of(files, _folders(workdir), EXAMPLES)
    example = for_tests(read_env_file(files, path, {})) if path else {}
    variables = {name: value for name, value in example.items() if code.requires(name)}
    origins = [job.path, *(composition.paths if composition else ()), *([str(path)] if variables else ())]
    has_servers = _has_servers(job) or any(services_in({name: value or "" for name, value in job.variables.items()}))
    for name, value in job.variables.items():
        value = example.get(name) or stand_in(name) or None if value is None else value
        if value is not None and (has_servers or code.names(name)):
            variables |= usable({name: value})
    if has_servers:
        variables = {name: value for name, value in _OF_GITHUB.items() if code.names(name)} | variables
    containers = [*job.containers, *(_started(job, composition) if composition else ())]
    return _Declared(origins, variables, containers)


def _started(job: TestJob, composition: Composition) -> Sequence[Container]:
    """Those that it names, if it names any server."""
    words = {word for command in job.commands if "compose" in command for word in command.split()}
    named = [each for each in composition.containers if each.name in words]
    return named if any(each.kind for each in named) else composition.containers


def _as_a_developer(project: Project, composition: Composition | None, workdir: str, code: Code) -> _Declared:
    files = project.contents
    declared = _Declared(list(composition.paths), {}, composition.containers) if composition else _Declared()
    for names in (EXAMPLES, [".env"] if composition else []):
        if path := first_of(files, _folders(workdir), names):
            declared.variables |= for_tests(read_env_file(files, path, declared.variables))
            declared.origins.append(path)
    declared.variables |= for_tests(composition.variables) if composition else {}
    return declared


def _of_env_file(project: Project, workdir: str, known: Mapping[str, str]) -> dict[str, str]:
    files, name = project.contents, project.options.env_file
    if name is None:
        return {}
    paths = [posixpath.join(folder, name) for folder in _folders(workdir)]
    if not (path := next((each for each in paths if each in files and not is_private(files, each)), None)):
        raise ConfigError(
            f"`env_file` is `{name}`, which {project.name} does not have, or which git ignores; commit a file of "
            "values for tests, such as .env.test, and name that"
        )
    return read_env_file(files, path, {**known, **project.options.variables}, is_strict=True)


def _migrations(
    project: Project, job: TestJob | None, found: Mapping[ServiceOptions, Container | None], code: Code
) -> Iterator[tuple[Migration, Migration | None]]:
    """Each with what to try if it fails, as one does that needs Docker."""
    services, workdir = project.options.servers, _folder(project.options.workdir)
    for service, container in found.items():
        if container and any(each.name == service.name for each in services):
            yield from ((each, None) for each in migrations.of_container(container, service, workdir))
    usual = migrations.by_convention(project.in_workdir.contents, services)
    if job:
        steps = list(migrations.of_workflow(job, workdir, has_servers=bool(services)))
        first = next(filter(migrations.fills_database, steps), None)
        yield from ((each, usual if each is first else None) for each in steps)
        # A script or a container that runs the tests may also be what migrates.
        is_hidden = not job.language or any(re.search(r"docker.*migrat", each) for each in job.commands)
        if first or not (is_hidden or not found):
            return
    else:
        files = project.in_workdir.contents
        if ".env" not in files and (path := first_of(files, [""], EXAMPLES)) and code.has(r"dotenv|\.env\b['\"]"):
            yield Migration(f"cp {path} .env", f"cp {shlex.quote(path)} .env"), None
    if usual:
        yield usual, None


def _notes(
    project: Project, given_workdir: str | None, declared: _Declared, steps: Sequence[Migration]
) -> Iterator[str]:
    options = project.options
    if servers := servers_of(options):
        yield f"{project.name}: its tests have {' and '.join(each.description for each in servers)}."
    facts = [f"the folder `{options.workdir}`"] * (options.workdir != given_workdir)
    facts += ["its services"] * bool(servers and (declared.containers or any(services_in(declared.variables))))
    facts += [f"the variables {describe_folders(declared.variables)}"] * bool(declared.variables)
    facts += [f"the set-up steps {describe_folders(each.title for each in steps)}"] * bool(steps)
    if facts:
        origins = describe_folders(dict.fromkeys(declared.origins)) or "its files"
        yield f"{project.name}: found in {origins}: {'; '.join(facts)}."
    others = [each.image for each in declared.containers if each.image and not each.kind]
    if others and options.services != ():
        fix = "if the tests need one, add it to `services` with a `command`"
        yield f"{project.name}: nothing stands in for {describe_folders(others)}; {fix}."
