"""Turns the bytes of a user's file into text, however an editor saved it."""

import io
import json

from ci_eval.errors import ConfigError


def decode(data: bytes, name: str) -> str:
    """Text with LF line ends and no byte-order mark. The encodings are those that JSON has: UTF-8, 16 and 32."""
    try:
        text = _text(data, "strict")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}:{line}: this is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise ConfigError(f"{name}: this is a binary file; save it as UTF-8 text")
    return text


def decode_leniently(data: bytes) -> str:
    """For a file that is only searched. The program that it is for will say if it is no text."""
    return _text(data, "replace")


def _text(data: bytes, errors: str) -> str:
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()
