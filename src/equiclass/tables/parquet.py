"""Opening of Parquet files, whose cells and metadata DuckDB reads."""

import base64
from collections.abc import Iterator
from pathlib import Path

import nanoarrow
from nanoarrow.ipc import InputStream

from equiclass.errors import InputError
from equiclass.tables.cells import normalise_label
from equiclass.tables.duckdb_scan import Connection, FileScan, open_connection, quote_sql_path
from equiclass.tables.parquet_dictionary import decode_dictionary_page
from equiclass.tables.read_options import ReadOptions

_ORDERED_FLAG = 1
"""ARROW_FLAG_DICTIONARY_ORDERED of Arrow's C data interface."""


def open_parquet(path: Path, options: ReadOptions) -> FileScan:
    """Return a scan of the Parquet file `path`, with the level orders that it declares."""
    sql_path = quote_sql_path(path)
    relation = f"read_parquet({sql_path}, hive_partitioning = false)"
    with open_connection(path.name) as connection:
        types = [row[1] for row in connection.execute(f"DESCRIBE FROM {relation}").fetchall()]
        query = f"SELECT num_rows FROM parquet_file_metadata({sql_path})"
        ((row_count,),) = connection.execute(query).fetchall()
        # Use the schema's names, because `read_parquet` renames `a` if there is also an `A`.
        columns = list(_iter_columns(connection, path))
        orders = {
            columns[index][0]: _read_levels(connection, path, columns[index][1])
            for index in _list_ordered_columns(connection, path)
        }
    relation += f" AS file({', '.join(f'c{index}' for index in range(len(types)))})"
    return FileScan(
        path.name,
        relation,
        relation,
        [name for name, _ in columns],
        types,
        options,
        max_row_count=row_count,
        orders={name: levels for name, levels in orders.items() if levels},
    )


def _iter_columns(connection: Connection, path: Path) -> Iterator[tuple[str, int]]:
    """Yield each top-level column's name and the index of its first leaf in the schema tree."""
    query = f"SELECT name, num_children FROM parquet_schema({quote_sql_path(path)})"
    leaf_count = pending_count = 0
    for name, child_count in connection.execute(query).fetchall()[1:]:  # preorder, without the root
        if not pending_count:
            yield name, leaf_count
            pending_count = 1
        pending_count += (child_count or 0) - 1
        leaf_count += not child_count


def _list_ordered_columns(connection: Connection, path: Path) -> list[int]:
    """Return the indices of the columns that the embedded Arrow schema, if any, calls ordered."""
    query = (
        f"SELECT value FROM parquet_kv_metadata({quote_sql_path(path)}) WHERE key = 'ARROW:schema'"
    )
    rows = connection.execute(query).fetchall()
    if not rows:
        return []
    try:
        with InputStream.from_readable(base64.b64decode(rows[0][0])) as stream:
            fields = nanoarrow.c_array_stream(stream).get_schema().children
            return [index for index, field in enumerate(fields) if field.flags & _ORDERED_FLAG]
    except (RuntimeError, ValueError) as error:
        raise InputError(f"Can't read the Arrow schema of {path.name}: {error}") from None


def _read_levels(connection: Connection, path: Path, leaf_index: int) -> tuple[str, ...]:
    """Return the dictionary entries of a text column, over all row groups; () for other columns."""
    query = (
        "SELECT dictionary_page_offset, data_page_offset, compression "
        f"FROM parquet_metadata({quote_sql_path(path)}) WHERE column_id = {leaf_index} "
        "AND type = 'BYTE_ARRAY' AND dictionary_page_offset > 0 AND num_values > 0 "
        "ORDER BY row_group_id"
    )
    levels: dict[str, None] = {}
    for start, end, codec in connection.execute(query).fetchall():
        try:
            with path.open("rb") as file:
                file.seek(start)
                entries = decode_dictionary_page(file.read(max(end - start, 0)), codec)
        except (OSError, ValueError) as error:
            raise InputError(f"Can't read the ordered levels in {path.name}: {error}") from None
        levels |= dict.fromkeys(map(normalise_label, entries))
    return tuple(levels)
