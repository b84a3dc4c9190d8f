"""Classes, levels and column names as JSON, in a way that keeps their types."""

import datetime
import math
from typing import Any

import numpy as np

from ...inputs.arrays import is_pandas


def encode_label(value: Any) -> Any:
    """Return the label as JSON data. A type that JSON lacks becomes {"type": ..., "value": ...}."""
    if isinstance(value, np.number | np.bool_ | np.str_ | np.bytes_):
        value = value.item()
    is_nan = type(value) is float and math.isnan(value)  # JSON has none
    if value is None or (type(value) in (bool, int, float, str) and not is_nan):
        return value
    if type(value) is tuple:
        return [encode_label(item) for item in value]
    if type(value) is bytes:
        return {"type": "bytes", "value": value.hex()}
    if type(value) in (datetime.date, datetime.datetime):
        return {"type": type(value).__name__, "value": value.isoformat()}
    if is_pandas(value, "Timestamp"):
        return {"type": "timestamp", "value": value.isoformat()}
    if is_pandas(value, "Period"):
        return {"type": "period", "value": [str(value), value.freqstr]}
    if is_pandas(value, "Interval"):
        return {"type": "interval", "value": encode_label((value.left, value.right, value.closed))}
    raise ValueError(
        f"Cannot save the label {value!r} of type {type(value).__name__}. "
        "Convert such classes, levels or column names to text or numbers before fitting."
    )


def decode_label(item: Any) -> Any:
    """Return the label that `encode_label` was given."""
    if isinstance(item, list):
        return tuple(map(decode_label, item))
    if not isinstance(item, dict):
        return item
    import pandas as pd

    readers: dict[str, Any] = {
        "bytes": bytes.fromhex,
        "date": datetime.date.fromisoformat,
        "datetime": datetime.datetime.fromisoformat,
        "timestamp": pd.Timestamp,
        "period": lambda parts: pd.Period(*parts),
        "interval": lambda parts: pd.Interval(*parts),
    }
    return readers[item["type"]](decode_label(item["value"]))
