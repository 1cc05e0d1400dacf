"""Tells from a program's log that it failed for want of a network."""

from __future__ import annotations

import re

# As the C library, musl, apt, Node.js, Java, Rust and Go say that a host's name could not be looked up.
NO_NETWORK = re.compile(
    r"failure in name resolution|Name or service not known|NameResolutionError|Could not resolve host|\[Errno -[23]\]"
    r"|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)|UnknownHostException|dial tcp: lookup|Network is unreachable"
    r"|Temporary failure resolving|unable to resolve host|dns error|code (?:EAI_AGAIN|ENOTFOUND)"
)
FETCH_IN_SET_UP = (
    "a job has no network, so fetch what it needs in `setup_commands`, into its folder or HOME. For tiktoken, give "
    '`env: {TIKTOKEN_CACHE_DIR: .tiktoken}` and the command `python3 -c "import tiktoken; '
    "tiktoken.get_encoding('cl100k_base')\"`. Calls to a model must go to OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
)


def failed_fetch(log: str) -> str | None:
    """Only if that is what ended it. Some libraries try the network, warn, and go on."""
    tracebacks = log.split("Traceback (most recent call last):")
    # Of a chain of Python's errors, each names the one before.
    chain = [tracebacks.pop()] if len(tracebacks) > 1 else [tracebacks.pop()[-2000:]]
    while tracebacks[1:] and tracebacks[-1].rstrip().endswith(("following exception:", "exception occurred:")):
        chain.append(tracebacks.pop())
    lines = (line.strip() for text in chain for line in text.splitlines() if "warn" not in line.lower())
    return next((line[:300] for line in lines if NO_NETWORK.search(line)), None)
