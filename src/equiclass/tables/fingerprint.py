"""A content hash that identifies the data of a table."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from equiclass.tables.sorting import compute_canonical_row_order
from equiclass.tables.table import Table


def compute_fingerprint(table: Table) -> str:
    """Return a SHA-256 digest of `table` that is invariant to row and column order.

    For a streamed table, the row count and the correlations are hashed instead of the values.
    """
    for name, (times, is_event, is_competing) in table.follow_up.items():
        if name in table.names:  # its scores omit the times, so hash those, negative if censored
            table = replace(table, values=table.values.copy())
            signed_times = np.where(is_event, times, (-1 - times) * (1 + is_competing))
            table.values[table.get_column_index(name)] = signed_times
    label_columns = table.row_labels
    header = [
        table.row_count,
        table.names,
        sorted(table.levels.items()),
        [labels.labels for labels in label_columns],
    ]
    digest = hashlib.sha256(json.dumps(header).encode())
    columns: Iterable[Any]
    if table.values.shape[1] < table.row_count:
        columns = table.correlation.round(6)
    else:
        order = compute_canonical_row_order(table)
        label_codes = [labels.codes for labels in label_columns]
        columns = (column[order] for column in (*label_codes, *table.values))
    for column in columns:
        # Canonicalise the bits: -0.0 becomes 0.0, and every NaN pattern becomes infinity.
        digest.update(np.nan_to_num(column + 0.0, nan=np.inf).astype("<f8").tobytes())
    if table.weights_name is not None:
        digest.update(
            np.sort(table.excluded_data[table.weights_name].values).astype("<f8").tobytes()
        )
    return f"sha256:{digest.hexdigest()}"
