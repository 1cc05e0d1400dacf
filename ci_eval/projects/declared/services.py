"""Makes one list of services from a project's containers, its variables and its config."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial

from ci_eval.projects.declared.containers import Container, services_in
from ci_eval.projects.declared.variables import Code
from ci_eval.toolchains.addresses import addresses_of
from ci_eval.toolchains.service_options import KINDS, ServiceOptions


def find_services(
    containers: Sequence[Container], variables: Mapping[str, str], code: Code, *, sets_url: bool
) -> dict[ServiceOptions, Container | None]:
    """One for each port, with the container that it stands in for."""
    pointed_at = list(services_in(variables))
    hosts = {each.host for kind in KINDS for each in addresses_of(kind, variables)}
    hosts |= {host for each in pointed_at for host in each.hosts}

    def is_published_port_used(container: Container, port: int) -> bool:
        """A project that calls it by its name is another container, and so uses the inner port."""
        return container.name not in hosts or any(re.search(rf"\b{port}\b", each) for each in variables.values())

    found: dict[ServiceOptions, Container | None] = {}
    for container in sorted(containers, key=lambda each: "test" not in each.name):
        service = container.service(partial(is_published_port_used, container))
        if service and all(each.port != service.port for each in found):
            service = _filled(service, [each for each in pointed_at if each.port == service.port])
            has_own_url = code.has(rf"(?:{KINDS[service.name].schemes})(\+\w+)?://")
            found[service.model_copy(update={"sets_url": sets_url and not has_own_url})] = container
    for service in pointed_at:
        if not any(each.port == service.port or (found[each] and _are_alike(each, service)) for each in found):
            found[service] = None
    return found


def merged_services(
    named: Sequence[ServiceOptions] | None, found: Sequence[ServiceOptions], variables: Mapping[str, str]
) -> list[ServiceOptions]:
    """Those that the config names, or else all. What it says of them, in its own `variables` too, comes first."""
    services = list(found) if named is None else [_filled(each, found) for each in named]
    for index, service in enumerate(services):
        if not service.command and not (named and named[index].port):
            ports = [each.port for each in addresses_of(service.name, variables) if each.port]
            if ports and not any(each.port in ports for each in services):
                services[index] = service.model_copy(update={"port": ports[0]})
    return services


def _are_alike(one: ServiceOptions, other: ServiceOptions) -> bool:
    """As MySQL and MariaDB are."""
    return not one.command and KINDS[one.name].port == KINDS[other.name].port


def _filled(service: ServiceOptions, found: Sequence[ServiceOptions]) -> ServiceOptions:
    """With what it does not say itself, from the first of those that is a server of its kind."""
    if (other := next((each for each in found if _are_alike(service, each)), None)) is None:
        return service
    unsaid = {key: value for key, value in other if getattr(service, key) in (None, ())}
    if other.name != service.name:
        unsaid.pop("version", None)
    return service.model_copy(update=unsaid | {"hosts": tuple(dict.fromkeys((*service.hosts, *other.hosts)))})
