"""Opening of delimited text files.

The separator, header and decimal mark are detected from the first rows. DuckDB then parses the
whole file with that fixed dialect.
"""

import csv
import gzip
import io
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from equiclass.errors import InputError, TooLargeError
from equiclass.tables.aligned_text import (
    convert_to_tsv,
    detect_field_pattern,
    expand_tetrad_covariance,
    parse_tetrad_sample_size,
)
from equiclass.tables.cells import MISSING_TOKENS
from equiclass.tables.duckdb_scan import FileScan, quote_sql_path, quote_sql_string
from equiclass.tables.encoding import detect_encoding
from equiclass.tables.header import (
    HEAD_ROW_COUNT,
    UNNAMED_PREFIX,
    detect_separator,
    find_header,
    split_rows,
)
from equiclass.tables.messages import AssumedEncoding
from equiclass.tables.number_parsing import detect_decimal_mark
from equiclass.tables.read_options import ReadOptions

MAX_LINE_LENGTH = 2_000_000
"""The limit on the length of a line, in characters."""
MAX_COPIED_BYTES = 200_000_000
"""Files up to this size are read from a normalised temporary copy; larger ones directly."""

_MAX_GZIP_RATIO = 1032
"""The maximum compression ratio of gzip (DEFLATE)."""


def open_delimited(path: Path | None, options: ReadOptions) -> FileScan:
    """Return a scan of the delimited text at `path`, or of standard input if it is None."""
    display_name = "standard input" if path is None else path.name
    if path and path.is_file():
        return _open_file(path, display_name, options)
    # A pipe can be read only once, so it is spooled to a file.
    with _create_temporary_file(path.suffix if path else "") as spool:
        with (
            _translate_read_errors(display_name),
            path.open("rb") if path else sys.stdin.buffer as pipe,
            spool.open("wb") as file,
        ):
            shutil.copyfileobj(pipe, file)
        scan = _open_file(spool, display_name, options, allow_direct_read=False)
    spool.unlink()
    return scan


def _open_file(
    path: Path, display_name: str, options: ReadOptions, allow_direct_read: bool = True
) -> FileScan:
    is_large, skip_count = _get_max_byte_count(path) > MAX_COPIED_BYTES, options.skip or 0
    encoding = options.encoding
    if not (encoding or is_large):
        with _translate_read_errors(display_name), _open_binary(path) as binary_file:
            encoding = detect_encoding(binary_file.read())
    with _open_lines(path, display_name, encoding) as lines:
        head = list(islice(lines, skip_count + HEAD_ROW_COUNT))
        normalised_lines: Iterator[str] = chain(head, lines)
        if sample_size := parse_tetrad_sample_size(head):
            normalised_lines = expand_tetrad_covariance(normalised_lines)
            options = replace(
                options, separator="\t", skip=0, sample_size=options.sample_size or sample_size
            )
        elif options.separator in (None, " ") and (
            field_pattern := detect_field_pattern(head[skip_count:])
        ):
            normalised_lines = convert_to_tsv(normalised_lines, field_pattern)
            options = replace(options, separator="\t")
        elif is_large and allow_direct_read and not encoding:
            return _build_scan(path, display_name, options)
        with _create_temporary_file(".csv") as copy_path:
            with copy_path.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(normalised_lines)
            scan = _build_scan(copy_path, display_name, options)
            weakref.finalize(scan, copy_path.unlink, missing_ok=True)
    if encoding == "cp1252" and not options.encoding:
        scan.notes.append(AssumedEncoding(encoding))
    return scan


@contextmanager
def _create_temporary_file(suffix: str) -> Iterator[Path]:
    """Yield the path of a private temporary file, which is deleted if the block raises."""
    descriptor, name = tempfile.mkstemp(suffix)
    try:
        os.close(descriptor)
        yield Path(name)
    except BaseException:
        os.unlink(name)
        raise


def _open_binary(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if _is_gzip(path) else path.open("rb")


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _get_max_byte_count(path: Path) -> int:
    """Return an upper bound on the uncompressed size of `path`."""
    return path.stat().st_size * (_MAX_GZIP_RATIO if _is_gzip(path) else 1)


@contextmanager
def _open_lines(path: Path, display_name: str, encoding: str | None) -> Iterator[Iterator[str]]:
    def iter_lines(text: io.TextIOWrapper) -> Iterator[str]:
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise TooLargeError(
                    f"A line of {display_name} exceeds the limit of {MAX_LINE_LENGTH:,} characters."
                )
            yield "\n" if line.isspace() else line

    with (
        _translate_read_errors(display_name, encoding),
        _open_binary(path) as binary_file,
        io.TextIOWrapper(binary_file, encoding or "utf-8-sig") as text,
    ):
        yield iter_lines(text)


@contextmanager
def _translate_read_errors(display_name: str, encoding: str | None = None) -> Iterator[None]:
    """Convert decoding and I/O errors raised in the block to `InputError`."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"Can't read {display_name}: it is not {encoding or 'UTF-8'} text. Save it as UTF-8, "
            'or name its encoding, as in `reading={"encoding": "cp1250"}`.',
            parameter="encoding",
            value=encoding,
        ) from None
    except (OSError, EOFError, LookupError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {display_name}: {cause}.") from None


def _build_scan(path: Path, display_name: str, options: ReadOptions) -> FileScan:
    skip_count = options.skip or 0
    with _open_lines(path, display_name, None) as lines:
        head = list(islice(lines, skip_count + HEAD_ROW_COUNT))
    try:
        separator = options.separator or detect_separator(head[skip_count:])
        rows = split_rows(head, separator)
        names, first_row_index, notes = find_header(rows, options.skip)
        _check_quotes(head, separator, first_row_index)
    except (InputError, csv.Error) as error:
        raise InputError(f"Can't read {display_name}: {error}") from None
    body = [row for row in rows[first_row_index:] if row]
    names = _align_names(names, body, separator, head[-1])
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(len(names)))
    arguments = (
        f"{quote_sql_path(path)}, auto_detect = false, header = false, skip = {first_row_index}, "
        f"delim = {quote_sql_string(separator)}, quote = '\"', escape = '\"', "
        f"columns = {{{columns}}}, compression = '{'gzip' if _is_gzip(path) else 'none'}', "
        "hive_partitioning = false"
    )
    null_literals = [quote_sql_string(text) for text in MISSING_TOKENS if separator not in text]
    return FileScan(
        display_name,
        relation=f"read_csv({arguments}, nullstr = [{', '.join(null_literals)}])",
        verbatim_relation=f"read_csv({arguments})",
        names=names,
        sql_types=["VARCHAR"] * len(names),
        options=replace(options, decimal=options.decimal or detect_decimal_mark(body, separator)),
        notes=notes,
        max_row_count=_get_max_byte_count(path) // len(names),
        streaming_thread_count=2,
    )


def _align_names(names: list[str], body: list[list[str]], separator: str, line: str) -> list[str]:
    """Return `names` adjusted to the field count of `body`, of which `line` is a raw row."""
    names = names.copy()
    field_count = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    has_last_field = [bool(row[-1]) for row in body]  # all False for trailing separators
    has_row_names = (separator in "\t " and all(has_last_field)) or (
        any(has_last_field) and _are_row_names(body, line)
    )
    if field_count == len(names) + 1 and has_row_names:
        names.insert(0, f"{UNNAMED_PREFIX} 1")  # R writes no header for row names
    while len(names) > field_count and names[-1].startswith(UNNAMED_PREFIX):
        names.pop()
    return names


def _are_row_names(body: list[list[str]], line: str) -> bool:
    """Return whether the first field of each row in `body` is an R row name.

    Row names are quoted or count from 1, unlike the integer part of a number split at a decimal
    comma.
    """
    first_fields = [row[0] for row in body]
    is_row_counter = first_fields == [str(index + 1) for index in range(len(body))]
    return is_row_counter or (line.startswith('"') and len({*first_fields}) == len(first_fields))


def _check_quotes(head: list[str], separator: str, first_row_index: int) -> None:
    """Raise `InputError` if a quote in or above the header is not closed.

    DuckDB would otherwise skip data rows up to the next quote.
    """
    reader = csv.reader(head, delimiter=separator)
    list(islice(reader, first_row_index))
    if "".join(head[: reader.line_num]).count('"') % 2:
        raise InputError("a quote in or above the header is never closed.")
