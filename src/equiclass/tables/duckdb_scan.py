"""Reading of columns from a CSV or Parquet file through DuckDB.

User-supplied column names never enter a query: columns are addressed by position (c0, c1 and so
on).
"""

import glob
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from equiclass.errors import InputError
from equiclass.jit import Float64Matrix
from equiclass.messages import Message
from equiclass.tables.read_options import ReadOptions

type Connection = duckdb.DuckDBPyConnection

_OFFLINE_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
}
_MAX_COLUMNS_PER_QUERY = 2500
"""The maximum columns per query; DuckDB's memory use is superlinear in their number."""
_NUMERIC_SQL_TYPES = (
    "TINYINT",
    "SMALLINT",
    "INTEGER",
    "BIGINT",
    "HUGEINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL",
)


def quote_sql_string(text: str) -> str:
    """Return `text` as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def quote_sql_path(path: Path) -> str:
    """Return `path` as an SQL literal that is absolute (no URL) and escaped (no glob)."""
    return quote_sql_string(glob.escape(str(path.absolute())))


@contextmanager
def open_connection(display_name: str) -> Iterator[Connection]:
    """Yield an offline DuckDB connection, translating its errors with `_translate_error`.

    Opening one takes tens of milliseconds, so consecutive queries share it.
    """
    try:
        with duckdb.connect(config=_OFFLINE_CONFIG) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET disable_parquet_prefetching = true")  # of entire row groups
            yield connection
    except (duckdb.Error, UnicodeError, RuntimeError) as error:
        raise _translate_error(display_name, error) from None


def _translate_error(display_name: str, error: Exception) -> BaseException:
    """Return the `KeyboardInterrupt`, `MemoryError` or `InputError` for a DuckDB `error`."""
    if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
        return KeyboardInterrupt()
    if isinstance(error, duckdb.OutOfMemoryException):
        return MemoryError()
    lines = str(error).partition("Possible ")[0].strip().splitlines()
    cause = lines[0].rpartition("Error: ")[2].replace("CSV Error on Line:", "line")
    if cause.startswith("line"):
        if "unicode" in lines[-1]:
            options = '`reading={"encoding": ...}`'
        else:
            options = '`reading={"separator": ...}` or `reading={"skip": ...}`'
        detail = lines[-1].rstrip(".")[:200]
        cause += f" is malformed. {detail}. Correct it, or use {options}."
    return InputError(f"Can't read {display_name}: {cause[:400]}")


@dataclass
class FileScan:
    """A file exposed as the SQL `relation`, whose columns have `names` and `sql_types`.

    Tokens such as NA may be NULL in `relation`, but not in `verbatim_relation`. `display_name`
    names the file in messages, and `orders` holds the levels of the columns that it declares
    ordered.
    """

    display_name: str
    relation: str
    verbatim_relation: str
    names: list[str]
    sql_types: list[str]
    options: ReadOptions
    notes: list[Message] = field(default_factory=list)
    max_row_count: int = 0
    """An upper bound on the row count that is available without reading the file."""
    streaming_thread_count: int = 1
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @property
    def row_count(self) -> int:
        """The number of rows, counted by a query on each access."""
        with open_connection(self.display_name) as connection:
            return int(connection.execute(f"SELECT count(*) FROM {self.relation}").fetchall()[0][0])

    def has_more_rows_than(self, row_count: int) -> bool:
        """Return whether the file has more than `row_count` rows, without counting all."""
        query = f"SELECT 1 FROM {self.relation} LIMIT 1 OFFSET {row_count}"
        with open_connection(self.display_name) as connection:
            return bool(connection.execute(query).fetchall())

    def read_columns(
        self, names: Sequence[str], text_columns: Collection[str], row_limit: int | None = None
    ) -> dict[str, Any]:
        """Return the first `row_limit` rows (all if None) of the columns `names`.

        A column is returned as floats if every cell is a number or missing and it is not in
        `text_columns`, and otherwise as text.
        """
        numeric_candidates = [name for name in names if name not in text_columns]
        expressions = list(map(self._build_numeric_expression, numeric_candidates))
        with open_connection(self.display_name) as connection:
            numbers = _fetch_columns(connection, expressions, self.relation, row_limit)
            columns = {
                name: column
                for name, column in zip(numeric_candidates, numbers)
                if not np.ma.is_masked(column)
            }
            text_names = [name for name in names if name not in columns]
            expressions = [
                f"coalesce(c{self._index_by_name[name]}::VARCHAR, '')" for name in text_names
            ]
            texts = _fetch_columns(connection, expressions, self.verbatim_relation, row_limit)
        return columns | dict(zip(text_names, texts))

    def iter_batches(self, names: Sequence[str]) -> Iterator[Float64Matrix | None]:
        """Yield the columns `names` as float matrices of shape (column_count, batch_size).

        A batch that contains non-numeric text is yielded as None.
        """
        import nanoarrow

        with open_connection(self.display_name) as connection:
            # Each thread buffers rows, so memory use would grow with the core count.
            connection.execute(f"SET threads = {self.streaming_thread_count}")
            expressions = list(map(self._build_numeric_expression, names))
            relation = connection.sql(_build_query(expressions, self.relation, None))
            for batch in nanoarrow.c_array_stream(relation):
                views = [child.view() for child in batch.children]
                if any(view.null_count for view in views):
                    yield None
                else:
                    columns = [np.frombuffer(view.buffer(1))[view.offset :] for view in views]
                    yield np.array([column[: len(batch)] for column in columns])

    def _build_numeric_expression(self, name: str) -> str:
        """Return SQL that casts the column `name`: NaN if missing, NULL if not numeric."""
        index = self._index_by_name[name]
        expression, sql_type = f"c{index}", self.sql_types[index]
        if sql_type.removeprefix("U").startswith(_NUMERIC_SQL_TYPES) and not sql_type.endswith("]"):
            return f"coalesce({expression}::DOUBLE, 'NaN'::DOUBLE)"
        if sql_type != "VARCHAR":
            return "NULL::DOUBLE"
        expression = f"replace(coalesce({expression}, 'NaN'), '_', 'x')"  # DuckDB parses 1_2 as 12
        if self.options.decimal == ",":
            expression = f"replace(replace({expression}, '.', 'x'), ',', '.')"
        return f"try_cast({expression} AS DOUBLE)"


def _fetch_columns(
    connection: Connection, expressions: list[str], relation: str, row_limit: int | None
) -> list[Any]:
    columns: list[Any] = []
    for start in range(0, len(expressions), _MAX_COLUMNS_PER_QUERY):
        batch = expressions[start : start + _MAX_COLUMNS_PER_QUERY]
        query = _build_query(batch, relation, row_limit)
        columns += connection.execute(query).fetchnumpy().values()
    return columns


def _build_query(expressions: list[str], relation: str, row_limit: int | None) -> str:
    select_list = ", ".join(f"{sql} AS v{i}" for i, sql in enumerate(expressions))
    return f"SELECT {select_list} FROM {relation}" + (f" LIMIT {row_limit}" if row_limit else "")
