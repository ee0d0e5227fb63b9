"""A table file whose cells are all loaded in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from equiclass.messages import Message
from equiclass.tables.read_options import ReadOptions

_NUMERIC_TYPES = {float, int, type(None)}


@dataclass
class InMemorySheet:
    """The cells of a loaded file; `cells[v]` is the column `names[v]`.

    `orders` holds the levels of the columns that the file declares ordered, in ascending order.
    `code_orders` holds the value labels of each labelled column, in the order of their codes.
    """

    names: list[str]
    cells: Sequence[Sequence[Any]]
    options: ReadOptions
    notes: list[Message]
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    code_orders: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def read_columns(self, names: Sequence[str], text_columns: Collection[str]) -> dict[str, Any]:
        """Return the columns `names` as arrays: float if numeric and not in `text_columns`."""
        cells, columns = dict(zip(self.names, self.cells)), {}
        for name in names:
            is_numeric = name not in text_columns and set(map(type, cells[name])) <= _NUMERIC_TYPES
            columns[name] = np.array(cells[name], float if is_numeric else object)
        return columns
