"""Adds to a project's recipe what its options ask for around it: system packages, servers and their data."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from ci_eval.errors import ConfigError
from ci_eval.sandbox import servers
from ci_eval.sandbox.base import Recipe, SystemPackage, titled
from ci_eval.sandbox.services import Service, beside_services, with_services
from ci_eval.toolchains.addresses import LOCAL_HOSTS, addresses_of
from ci_eval.toolchains.base import SetupOptions
from ci_eval.toolchains.service_options import KINDS, ServiceOptions
from ci_eval.worker.services.running import HOST

_BUILDERS = {name: getattr(servers, name) for name in KINDS}
# The project's own programs, in `workdir` or in the root.
_OWN_PROGRAMS = ":".join(
    f"{top}/{folder}" for top in ("$PWD", "$top") for folder in (".ci-eval/venv/bin", "node_modules/.bin")
)


@dataclass(frozen=True)
class Server:
    """One of the options' services, with what the project's variables say of it."""

    service: Service
    variables: Mapping[str, str]  # that tell the project where it is
    description: str


def equip(recipe: Recipe, options: SetupOptions) -> Recipe:
    if options.system_packages:
        recipe = replace(recipe, system_packages=(*recipe.system_packages, _packages(options.system_packages)))
    migrations = [
        titled(f"`{each.splitlines()[0].removeprefix('# ')}`", "sh", "-ec", _in_workdir(options, each))
        for each in options.migrate_commands or ()
    ]
    if not (found := servers_of(options)):
        return replace(recipe, offline_commands=tuple(migrations))
    # A server that the project's own command starts may not be installed before set-up is over.
    can_start_early = all(each.service.program for each in found)
    own = options.setup if options.setup and can_start_early else ()
    commands = [
        beside_services(command, keep=True) if any(command[-len(each) :] == each for each in own) else command
        for command in recipe.commands
    ]
    recipe = replace(
        recipe,
        commands=tuple(commands),
        dependencies=None if own else recipe.dependencies,
        # With nothing to migrate, this still shows that every server starts.
        offline_commands=tuple(
            beside_services(each, keep=True) for each in migrations or [titled("starting the services", "true")]
        ),
        env={**{name: value for each in reversed(found) for name, value in each.variables.items()}, **recipe.env},
    )
    return with_services(recipe, [each.service for each in found])


def servers_of(options: SetupOptions) -> list[Server]:
    """Raises `ConfigError` if two of them want one port."""
    found: list[Server] = []
    for given in options.servers:
        server = _own_server(given, options) if given.command else _known_server(given, options)
        service = server.service
        if service.port and any(service.port == each.service.port for each in found):
            raise ConfigError(f"two `services` have port {service.port}; give one of them another `port`")
        if any(service.name == each.service.name for each in found):
            server = replace(server, service=replace(service, name=f"{service.name}-{len(found)}"))
        found.append(server)
    return found


def _own_server(given: ServiceOptions, options: SetupOptions) -> Server:
    service = Service(
        name=given.name,
        port=given.port or 0,
        can_move=False,
        hosts=tuple(each for each in dict.fromkeys((given.name, *given.hosts)) if each not in LOCAL_HOSTS),
        start=_in_workdir(options, given.command or ""),
        ready=_in_workdir(options, given.ready) if given.ready else "",
    )
    return Server(service, {}, given.name + (f" on port {given.port}" if given.port else ""))


def _known_server(given: ServiceOptions, options: SetupOptions) -> Server:
    kind = KINDS[given.name]
    taken = {each.port for each in options.servers if each is not given and each.port != given.port}
    addresses = [each for each in addresses_of(given.name, options.variables) if each.port not in taken - {None}]
    port = given.port or next((each.port for each in addresses if each.port), kind.port)
    addresses = [each for each in addresses if (each.port or kind.port) == port]
    first = addresses[0] if addresses else None
    user = given.user or (first and first.user) or kind.user
    password = given.password if given.password is not None else first.password if first else kind.password
    database = given.database or (first and first.database) or kind.database
    accounts = {"root": given.root_password} if given.root_password is not None else {}
    accounts |= {each.user: each.password for each in reversed(addresses) if each.user or each.password}
    accounts |= {user: password} if user or password else {}
    contents = servers.Contents(
        version=given.version or "",
        extensions=given.extensions,
        accounts=tuple(each for each in accounts.items() if each[0] or given.name == "redis"),
        databases=tuple(filter(None, dict.fromkeys((database, *(each.database for each in addresses))))),
    )
    hosts = tuple(each for each in dict.fromkeys((*given.hosts, *(each.host for each in addresses))))
    hosts = tuple(each for each in hosts if each not in LOCAL_HOSTS)
    can_move = not given.port and all(each.port for each in addresses)
    service = replace(_BUILDERS[given.name](contents), port=port, hosts=hosts, can_move=can_move)

    login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    scheme = "mysql" if given.name == "mariadb" else given.name
    url = f"{scheme}://{login and f'{login}@'}{HOST}:{port}/{quote(database, safe='') or 0}"
    variables = dict.fromkeys(kind.url_variables if given.sets_url else (), url)
    if given.name == "postgresql":
        variables |= {"PGHOST": HOST, "PGPORT": str(port), "PGUSER": user, "PGPASSWORD": password}
        variables |= {"PGDATABASE": database}
    elif scheme == "mysql":  # its clients take `localhost` to mean a socket
        variables |= {"MYSQL_UNIX_PORT": servers.MYSQL_SOCKET, "MYSQL_TCP_PORT": str(port)}
    facts = [f"user `{user}`"] * bool(user) + [f"database `{database}`"] * bool(database)
    facts += [f"host `{each}`" for each in hosts]
    return Server(service, variables, f"{given.name} on port {port}" + (f" ({', '.join(facts)})" if facts else ""))


def _in_workdir(options: SetupOptions, script: str) -> str:
    """It finds the project's own programs first. A worker may have been started in `workdir` already."""
    enter = f'top=${{CI_EVAL_TOP:-$CI_EVAL_ROOT}}; cd "$top"/{shlex.quote(options.workdir or ".")}'
    return f'{enter}; export PATH="{_OWN_PROGRAMS}:$PATH"\n{script}'


def _packages(names: Sequence[str]) -> SystemPackage:
    """Only apt is given them all at once. One whose name ends in `?` may be missing."""
    plain = [each.removesuffix("?") for each in names]
    singly = (f"{{ add_package {each.removesuffix('?')}{' || true' * each.endswith('?')}; }}" for each in names)
    install = f"{{ command -v apt-get && add_package {' '.join(plain)}; }} || {{ {' && '.join(singly)}; }}"
    return SystemPackage(" or ".join(each for each in names if not each.endswith("?")), install=install)
