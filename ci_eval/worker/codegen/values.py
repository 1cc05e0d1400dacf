"""Gives the values that programs really return one form that JSON can hold. docs/internals/codegen.md lists them."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import json
import math
import numbers
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_AS_TEXT = frozenset({"UUID", "PosixPath", "PurePosixPath", "Period", "Interval"})


def plain(value: Any) -> Any:
    """What has no such form is left as it is, for the encoder to refuse."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and pandas.api.types.is_scalar(value) and pandas.isna(value):
        return None
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {_key(key): plain(each) for key, each in value.items()}
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=_order)
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    if pandas and isinstance(value, (pandas.DataFrame, pandas.Series)):
        return _table(value, pandas)
    if numpy and isinstance(value, (numpy.generic, numpy.ndarray)):
        # In nanoseconds, times would come back as plain numbers.
        unit = value.dtype.str.endswith("[ns]") and value.dtype.str.replace("[ns]", "[us]")
        return plain((value.astype(unit) if unit else value).tolist())
    if pandas and isinstance(value, (pandas.Index, pandas.api.extensions.ExtensionArray)):
        return plain(list(value))
    return _single(value)


def _single(value: Any) -> Any:
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, (Decimal, numbers.Rational)):
        return math.floor(value) if float(value).is_integer() and value == math.floor(value) else float(value)
    if isinstance(value, (bytes, bytearray)):
        return value.hex()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return str(value) if type(value).__name__ in _AS_TEXT else value


def _table(table: Any, pandas: Any) -> Any:
    """An index of unnamed whole numbers only counts the rows, also after they were filtered or sorted."""
    has_labels = any(name is not None for name in table.index.names) or table.index.dtype.kind not in "iu"
    has_labels = has_labels and not (table.empty and table.index.names == [None])
    if isinstance(table, pandas.Series):
        if not has_labels:
            return plain(table.tolist())
        if table.index.is_unique and table.index.nlevels == 1:
            return plain(table.to_dict())
        table = table.to_frame("value" if table.name is None or table.name in table.index.names else table.name)
    if not table.columns.is_unique:
        raise TypeError("the data frame has two columns of one name")
    if has_labels:
        repeated = [name for name in table.index.names if name in table.columns]
        table = table.reset_index(drop=True) if len(repeated) == table.index.nlevels else table.reset_index()
    return plain(table.to_dict("records"))


def _key(key: Any) -> Any:
    key = plain(key)
    return json.dumps(key) if isinstance(key, list) else key


def _order(item: Any) -> tuple[int, Any]:
    if isinstance(item, (int, float)):
        return 0, item
    return (1, item) if isinstance(item, str) else (2, json.dumps(item))
