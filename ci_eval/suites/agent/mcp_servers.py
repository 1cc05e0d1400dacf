"""The MCP servers that an agent's settings name, and which of them do not start in its job."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.sandbox.base import Job
from ci_eval.sandbox.worker_client import WorkerClient
from ci_eval.suites.agent.workspace import Edits

# By file: the preset that reads it, how, and the key of its servers.
_SETTINGS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    ".mcp.json": ("claude-code", json.loads, "mcpServers"),
    ".codex/config.toml": ("codex", tomllib.loads, "mcp_servers"),
}
_SECONDS = 30  # as long as claude-code waits


class _Server(BaseModel):
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "."
    enabled: bool = True


def settings_among(files: Edits, preset: str | None) -> dict[str, bytes]:
    """Those that this agent may read. Of a user's own that is not known."""
    read = (path for path, (reader, _, _) in _SETTINGS.items() if preset in (None, reader))
    return {path: file.data for path in read if (file := files.get(path))}


def try_servers(job: Job, settings: dict[str, bytes], *, has_network: bool) -> dict[str, str]:
    """Why each does not start, by its name, or by that of a file that cannot be read. Empty for one that starts."""
    faults = {}
    for path, data in settings.items():
        _, parse, key = _SETTINGS[path]
        try:
            servers = TypeAdapter(dict[str, _Server]).validate_python(parse(decode(data, path)).get(key, {}))
        except (ConfigError, ValueError, AttributeError, RecursionError) as error:
            faults[path] = f"the file is not valid: {' '.join(str(error).split()):.200}"
            continue
        enabled = {name: each for name, each in servers.items() if each.enabled}
        tried = dict.fromkeys(enabled, "" if has_network else "it is not local, and a trial has no network")
        # Twice, as a busy machine can make a server late.
        tried |= {name: _why(job, each) and _why(job, each) for name, each in enabled.items() if each.command}
        faults |= {name: why or faults.get(name, "") for name, why in tried.items()}
    return faults


def _why(job: Job, server: _Server) -> str:
    probe = WorkerClient(job, "agent.mcp")
    arguments = {"command": [server.command, *server.args], "env": server.env, "cwd": server.cwd, "seconds": _SECONDS}
    why = probe.call("why_silent", str, 2 * _SECONDS, **arguments)
    probe.close()
    return why
