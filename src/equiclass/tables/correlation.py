"""The Pearson correlation matrix, computed in tiles.

The tile size is fixed, so that rounding errors do not depend on the thread count.
"""

from itertools import combinations_with_replacement

import numpy as np

from equiclass.jit import Float64Matrix
from equiclass.jit.executor import TaskExecutor
from equiclass.tables.column_statistics import standardise_columns

_TILE_SIZE = 384
"""The number of columns on each side of a tile."""


def compute_correlation(values: Float64Matrix, threads: int | None = None) -> Float64Matrix:
    """Return the correlation matrix of `values`, of shape (column_count, row_count)."""
    if len(values) > _TILE_SIZE:
        correlation = _multiply_tiles(values, threads)
    else:
        standardised = standardise_columns(values)
        correlation = standardised @ standardised.T
    correlation.flat[:: len(values) + 1] = 1.0
    return correlation


def _multiply_tiles(values: Float64Matrix, threads: int | None) -> Float64Matrix:
    column_count, map_tasks = len(values), TaskExecutor(threads).map_tasks
    slices = [slice(start, start + _TILE_SIZE) for start in range(0, column_count, _TILE_SIZE)]
    correlation = np.empty((column_count, column_count))
    blocks = map_tasks(lambda column_slice: standardise_columns(values[column_slice]), slices)

    def fill_tile(tile: tuple[int, int]) -> None:
        i, j = tile
        product = blocks[i] @ blocks[j].T
        correlation[slices[i], slices[j]], correlation[slices[j], slices[i]] = product, product.T

    map_tasks(fill_tile, combinations_with_replacement(range(len(slices)), 2))
    return correlation
