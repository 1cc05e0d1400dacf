"""Lets a command that was seen in one job be repeated in another, whose files may lie elsewhere."""

from __future__ import annotations

import json
import os
from typing import Any

_PLACEHOLDER = "${TOP}"


def for_any_job(value: Any) -> Any:
    return json.loads(json.dumps(value).replace(_top(), _PLACEHOLDER))


def for_this_job(value: Any) -> Any:
    return json.loads(json.dumps(value).replace(_PLACEHOLDER, _top()))


def _top() -> str:
    return json.dumps(os.path.dirname(os.environ["CI_EVAL_ROOT"]) + "/")[1:-1]
