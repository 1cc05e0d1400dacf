"""Jinja's sandbox keeps a template from reaching Python. This also keeps it from using up time and memory."""

from __future__ import annotations

import functools
import json
import os
import re
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sized
from types import FrameType
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_PROMPT_CHARACTERS = 16_000_000
MAX_CPU_SECONDS = 2.0
MAX_MEMORY = 256 * 2**20
_SECONDS_BETWEEN_CHECKS = 0.005
_MAX_INTEGER_BITS = 4096
_MAX_WIDTH = 10_000
# Filters and methods that make as many characters or items as a number says.
_PADDING = frozenset({"center", "ljust", "rjust", "zfill", "expandtabs", "indent", "batch", "slice", "tojson", "round"})
_WIDE_FORMAT = re.compile(r"%[^a-zA-Z%]*(\d{5}|\*)|\{[^{}]*:[^{}]*(\d{5}|\{)")


def render_within_limits(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    started = checked = time.thread_time()
    ceiling = _memory_in_use() + MAX_MEMORY

    def watch(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal checked
        if (now := time.thread_time()) > checked + _SECONDS_BETWEEN_CHECKS:
            checked = now
            if now > started + MAX_CPU_SECONDS:
                raise SecurityError(f"it ran for more than {MAX_CPU_SECONDS:g} s")
            if _memory_in_use() > ceiling:
                raise SecurityError(f"it used more than {MAX_MEMORY // 2**20} MiB of memory")
        return watch if "environment" in frame.f_globals else None  # line by line only in templates' own code

    # Tracing is per thread, and is the one way to stop a loop that yields nothing.
    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        pieces, size = [], 0
        for piece in template.generate(variables):
            size += len(piece)
            _check_size(size)
            pieces.append(piece)
    finally:
        sys.settrace(previous)
    return "".join(pieces)


def _memory_in_use() -> int:
    try:
        # Not `open`, which leaks its file if a runaway macro reaches the recursion limit inside it.
        descriptor = os.open("/proc/self/statm", os.O_RDONLY)
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS tells only the peak, in bytes
    try:
        return int(os.read(descriptor, 256).split()[1]) * resource.getpagesize()
    finally:
        os.close(descriptor)


class _CodeGenerator(jinja2.compiler.CodeGenerator):
    def visit_Concat(self, node: jinja2.nodes.Concat, frame: jinja2.compiler.Frame) -> None:
        # `~` is not among the operators that the sandbox can intercept.
        self.write("environment.concat(map(str, (")
        for operand in node.nodes:
            self.visit(operand, frame)
            self.write(", ")
        self.write(")))")


class LimitedEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})
    code_generator_class = _CodeGenerator

    def __init__(
        self, loader: jinja2.BaseLoader | None = None, links: Mapping[tuple[str, str], str] | None = None
    ) -> None:
        # Unoptimised, so that nothing is evaluated while compiling, outside the limits.
        super().__init__(loader=loader, undefined=jinja2.StrictUndefined, optimized=False)
        self._links = links or {}
        # A prompt that varies could never be replayed from the cache.
        del self.globals["lipsum"], self.filters["random"]
        self.filters["tojson"] = _to_json
        self.filters.update({name: _guarded(name, function) for name, function in self.filters.items()})

    def join_path(self, template: str, parent: str) -> str:
        return self._links.get((parent, template), template)

    @staticmethod
    def concat(pieces: Any) -> str:
        kept, size = [], 0
        for piece in pieces:
            size += len(piece)
            _check_size(size)
            kept.append(piece)
        return "".join(kept)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _MAX_INTEGER_BITS:
                raise SecurityError("a number is too large")
        elif operator == "*":
            count, repeated = (left, right) if isinstance(left, int) else (right, left)
            if isinstance(count, int) and isinstance(repeated, Sized):
                _check_size(count * _weight(repeated))
        elif operator == "%":
            _check_arguments("format", (left,))
        return _checked(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        _check_arguments(getattr(function, "__name__", ""), (owner, *args, *kwargs.values()))
        return _checked(super().call(context, function, *args, **kwargs))


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own is for HTML: it escapes `<`, `'` and other scripts, and sorts keys."""
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        _check_arguments(name, (*args, *kwargs.values()))
        return _checked(function(*args, **kwargs))

    return guarded


def _checked(value: Any) -> Any:
    _check_size(_weight(value))
    return value


def _check_arguments(name: str, arguments: tuple[Any, ...]) -> None:
    if name in _PADDING and any(isinstance(each, int) and abs(each) > _MAX_WIDTH for each in arguments):
        raise SecurityError(f"`{name}` is given a size over {_MAX_WIDTH:,}")
    if name.startswith("format") and any(isinstance(each, str) and _WIDE_FORMAT.search(each) for each in arguments[:1]):
        raise SecurityError("a format is too wide")
    if name in ("replace", "join", "indent", "wordwrap", "translate"):
        # At worst the longest argument is copied in at every place of another, or the other way round.
        weights = sorted(_weight(each) for each in arguments if isinstance(each, Sized))
        counts = sorted(len(each) for each in arguments if isinstance(each, Sized))
        if len(weights) > 1:
            _check_size(counts[-1] * weights[-2] // 64)


def _weight(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(len(item) if isinstance(item, Sized) else 1 for item in value) + len(value)
    return len(value) if isinstance(value, str | dict) else 1


def _check_size(size: int) -> None:
    if size > MAX_PROMPT_CHARACTERS:
        raise SecurityError(f"it makes more than {MAX_PROMPT_CHARACTERS:,} characters")
