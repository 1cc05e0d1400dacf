"""What the importers that write a whole suite share."""

from __future__ import annotations

import json
from typing import Any

import yaml


def as_yaml(value: Any) -> str:
    plain = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))  # with no shared values
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, which people can review."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML leaves `1e3` and `0o7` bare, which YAML 1.2 reads as numbers.
    style = "|" if "\n" in text else "'" if text.lstrip("+-.")[:1].isdigit() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
