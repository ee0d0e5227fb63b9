"""Construction of pandas data frames, with pandas imported on demand."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

from equiclass.errors import InputError


def build_data_frame(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Any:
    """Return a pandas frame of `rows`; raise `InputError` if pandas is not installed."""
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise InputError("A frame needs pandas: pip install pandas.") from None
    return pandas.DataFrame(list(rows), columns=list(columns))
