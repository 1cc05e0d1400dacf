"""The Docker engine, with its faults as `SandboxError`."""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ci_eval.errors import SandboxError

if TYPE_CHECKING:
    from docker import APIClient

_CONNECTIONS = 128
_REQUEST_SECONDS = 600  # committing a large image is one request
_STREAM_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1


def connect(environ: Mapping[str, str]) -> APIClient:
    from docker import APIClient
    from docker.errors import DockerException
    from docker.utils import kwargs_from_env

    class Client(APIClient):
        def merge_environment_settings(self, *arguments: Any, **options: Any) -> Any:
            self.trust_env = False  # or REQUESTS_CA_BUNDLE would replace the engine's own certificate
            return super().merge_environment_settings(*arguments, **options)

    environ = {**environ, **_context_settings(environ)}
    host = environ.get("DOCKER_HOST") or _local_socket(environ)
    if host.startswith("ssh://"):
        raise SandboxError(
            f"the Docker engine at {host} is behind SSH; forward its socket with `ssh -L`, and set DOCKER_HOST"
        )
    try:
        if host.startswith("unix://"):
            with socket.socket(socket.AF_UNIX) as probe:  # the SDK leaks its socket when it cannot connect
                probe.connect("/" + host.removeprefix("unix://").lstrip("/"))
        settings = kwargs_from_env(environment={**environ, "DOCKER_HOST": host})
        api = Client(**settings, timeout=20, max_pool_size=_CONNECTIONS)
    except (DockerException, OSError) as error:
        cause = "permission was denied" if "Permission denied" in str(error) else "nothing answers"
        cause = f"TLS failed ({error})" if re.search("SSL|TLS|certificate", str(error)) else cause
        raise SandboxError(
            f"cannot reach a Docker engine at {host}: {cause}; start Docker or set DOCKER_HOST, "
            "or run code that you trust with `--sandbox process`, which does not isolate"
        ) from error
    api.timeout = _REQUEST_SECONDS
    if environ.get("DOCKER_CONFIG"):
        api.reload_config(f"{environ['DOCKER_CONFIG']}/config.json")
    return api


def _context_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that stand for the context which Docker's own command would use."""
    folder = Path(environ.get("DOCKER_CONFIG") or Path(environ.get("HOME") or "/nonexistent", ".docker"))
    name = None if environ.get("DOCKER_HOST") else environ.get("DOCKER_CONTEXT")
    if not name and not environ.get("DOCKER_HOST"):
        with suppress(OSError, ValueError, AttributeError):
            name = json.loads((folder / "config.json").read_bytes()).get("currentContext")
    if not name or name == "default":
        return {}
    key = hashlib.sha256(name.encode()).hexdigest()
    try:
        endpoint = json.loads((folder / "contexts/meta" / key / "meta.json").read_bytes())["Endpoints"]["docker"]
        settings = {"DOCKER_HOST": endpoint["Host"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SandboxError(
            f"the Docker context `{name}` cannot be read; choose one with `docker context use`"
        ) from error
    if (certificates := folder / "contexts/tls" / key / "docker").is_dir():
        settings |= {
            "DOCKER_CERT_PATH": str(certificates),
            "DOCKER_TLS_VERIFY": "" if endpoint.get("SkipTLSVerify") else "1",
        }
    return settings


def _local_socket(environ: Mapping[str, str]) -> str:
    """The system's, or else where rootless Docker, Docker Desktop or Colima puts its own."""
    home = environ.get("HOME", "")
    paths = [
        "/var/run/docker.sock",
        f"{environ.get('XDG_RUNTIME_DIR', '/run')}/docker.sock",
        *(f"{home}/{folder}/docker.sock" for folder in (".docker/run", ".docker/desktop", ".colima/default")),
    ]
    return "unix://" + next(filter(os.path.exists, paths), paths[0])


@contextmanager
def faults(doing: str, fix: str = "check that the engine is running and has disk space") -> Iterator[None]:
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError  # the SDK reads a stream, such as a pull's, past requests' wrapping

    try:
        yield
    except (DockerException, HTTPError, OSError) as error:
        raise SandboxError(f"Docker could not {doing}: {explain(error)}; {fix}") from error


def explain(error: BaseException) -> str:
    """The engine's own words, without the request that the SDK puts before them."""
    return str(getattr(error, "explanation", None) or error)


def find_image(api: APIClient, name: str) -> str | None:
    from docker.errors import NotFound

    with faults(f"look for the image {name}", "check the name, and that the engine is running"):
        try:
            return str(api.inspect_image(name)["Id"])  # type: ignore[no-untyped-call]
        except NotFound:
            return None


def digests_of(api: APIClient, image: str) -> list[str]:
    """Those under which registries have published a local image."""
    with faults(f"read the image {image}"):
        names = api.inspect_image(image)["RepoDigests"] or ()  # type: ignore[no-untyped-call]
    return [name.partition("@")[2] for name in names]


def published_digest(api: APIClient, name: str) -> str | None:
    """What a pull would bring now. None if the registry does not say."""
    from docker.errors import DockerException

    with suppress(OSError, DockerException):
        return str(api.inspect_distribution(name)["Descriptor"]["digest"])  # type: ignore[no-untyped-call]
    return None


class Container:
    """A started container and its standard streams. When stdin closes its process ends, and the engine removes it."""

    def __init__(self, api: APIClient, archive: bytes | BinaryIO, host: dict[str, Any], **config: Any) -> None:
        self._api = api
        self._errors = b""
        self._attached: Any = None
        host = host | {"auto_remove": True, "log_config": {"type": "none"}}
        self.name = f"ci-eval-{secrets.token_hex(8)}"
        try:
            with faults("start a container"):
                host_config = api.create_host_config(**host)
                api.create_container(
                    name=self.name,
                    host_config=host_config,
                    stdin_open=True,
                    hostname="ci-eval",
                    healthcheck={"test": ["NONE"]},
                    use_config_proxy=False,
                    **config,
                )
                api.put_archive(self.name, "/", archive)
                self._attached = api.attach_socket(self.name, dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1))
                self._socket: socket.socket = getattr(self._attached, "_sock", self._attached)
                self._socket.settimeout(None)
                api.start(self.name)
        except BaseException:
            self.close()
            raise

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self) -> Iterator[bytes]:
        pending = bytearray()
        while chunk := self._socket.recv(2**18):
            pending += chunk
            while len(pending) >= _STREAM_HEADER.size:
                stream, size = _STREAM_HEADER.unpack_from(pending)
                if len(pending) < (end := _STREAM_HEADER.size + size):
                    break
                data = bytes(pending[_STREAM_HEADER.size : end])
                del pending[:end]
                if stream == _STDOUT:
                    yield data
                else:
                    self._errors = (self._errors + data)[-2000:]

    def last_words(self) -> str:
        return self._errors.decode(errors="replace")

    def join(self, network: str) -> None:
        """For one that was started with no network."""
        with faults(f"connect a job to the network {network}"):
            self._api.disconnect_container_from_network(self.name, "none")
            self._api.connect_container_to_network(self.name, network)

    def export(self, folder: str) -> Iterator[bytes]:
        """A folder at the top, as a tar file."""
        with faults("read a container's files"), closing(self._api.get_archive(self.name, folder)[0]) as chunks:
            yield from chunks

    def commit(self, image: str) -> None:
        repository, _, tag = image.partition(":")
        with faults("save an image"):
            self._api.commit(self.name, repository, tag)

    def close(self) -> None:
        from docker.errors import APIError, DockerException

        attached, self._attached = self._attached, None
        with suppress(DockerException, OSError):
            try:
                self._api.remove_container(self.name, force=True, v=True)
            except APIError as error:
                if error.status_code == 409:  # the engine is removing it already
                    self._api.wait(self.name, timeout=5, condition="removed")
        if attached is not None:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            with suppress(OSError, ValueError, AttributeError):
                attached._response.close()
            attached.close()
            self._socket.close()
