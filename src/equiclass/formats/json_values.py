"""Conversion of Python and NumPy values to JSON-serialisable values."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from gmpy2 import mpq
from msgspec import Struct, structs


def format_fraction(value: Fraction) -> str:
    """Return `value` as text such as "2/3", with no limit on the number of digits."""
    return str(mpq(value.numerator, value.denominator))


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively: records to dicts, arrays to lists, NaN and inf to None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Struct):
        value = dict(zip(value.__struct_encode_fields__, structs.astuple(value)))
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return value
