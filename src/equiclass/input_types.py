"""Types of the arguments of the public functions, and the conversion of labels to names."""

import os
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table, or any other that exports an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


TableLike = str | os.PathLike[str] | DataFrame | Mapping[str, ArrayLike] | NDArray[np.generic]
"""The path of a table file, a data frame, a dict of columns, or a 2-D array."""


GroupColumns = str | Sequence[str]
"""The name of one grouping column, or a list of several."""


def to_name(label: object) -> str:
    """Return the name of the variable for a frame's column `label`, such as a MultiIndex tuple."""
    if isinstance(label, tuple):
        label = tuple(
            part.item() if isinstance(part, np.number | np.bool | np.str_) else part
            for part in label
        )
    return str(label)
