"""Reading of each experiment's intervention targets from a mapping or a table file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from equiclass.errors import InputError, format_list
from equiclass.input_types import to_name
from equiclass.tables.cells import MISSING_TOKENS, normalise_label
from equiclass.tables.inputs import read_source
from equiclass.tables.read_options import ReadOptions

_LABEL_HEADERS = ("experiment", "condition", "environment", "label")
_TARGET_HEADERS = ("target", "targets")
_NAME_PATTERN = re.compile(r'\s*"((?:[^"]|"")+)"\s*(?=[;,]|$)|([^;,]+)')


def read_targets(source: object, column: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return the sorted targets of each experiment label; a control has none.

    `source` is a mapping or a path. A file has a column `target`, and a label column named like
    `column`, the experiment column of the data. Several targets are given in several rows, or in
    one cell separated by `;` or `,`. A name in double quotes within a cell is read literally.
    """
    if isinstance(source, Mapping):
        entries: Iterable[tuple[Any, Any]] = source.items()
    elif isinstance(source, str | os.PathLike):
        entries = _iter_target_rows(source, column)
    else:
        raise InputError(
            "Targets must be a file, or a dict from each experiment's label to the variables it "
            f"set, not {type(source).__name__}.",
            parameter="targets",
            value=source,
        )
    targets: dict[str, set[str]] = {}
    for label, names in entries:
        if isinstance(names, str) or not isinstance(names, Iterable):
            names = [names]
        names = {to_name(name) for name in names if name is not None and name == name} - {""}
        if normalise_label(label):
            targets.setdefault(normalise_label(label), set()).update(names)
        elif names:
            raise InputError(
                f"The target {format_list(sorted(names))} has no experiment label.",
                parameter="targets",
                value=source,
            )
    return {label: tuple(sorted(targets[label])) for label in sorted(targets)}


def _iter_target_rows(
    path: str | os.PathLike[str], column: str | None
) -> Iterator[tuple[str, list[str]]]:
    options = ReadOptions.from_mapping({"missing": (), "keep": "all"})
    source = read_source(path, None, (), options, all_as_labels=True)

    def find_columns(headers: Iterable[str]) -> list[str]:
        return [name for header in headers for name in source.names if name.casefold() == header]

    def get_cells(name: str) -> list[str]:
        codes = source.values[source.names.index(name)].tolist()
        return [source.labels[name][int(code)] if code == code else "" for code in codes]

    target_columns = find_columns(_TARGET_HEADERS)
    other_columns = [name for name in source.names if name not in target_columns]
    label_columns = other_columns
    if len(other_columns) != 1:
        label_columns = find_columns([(column or "").casefold(), *_LABEL_HEADERS])
    if not target_columns or not label_columns:
        raise InputError(
            f"The targets file needs the columns {column or 'experiment'!r} and 'target', but has "
            f"{format_list(map(repr, source.names))}.",
            parameter="targets",
            value=path,
        )
    for label, cell in zip(get_cells(label_columns[0]), get_cells(target_columns[0])):
        is_empty = cell in MISSING_TOKENS or cell.casefold() in ("none", "-")
        yield label, [] if is_empty else _split_names(cell)


def _split_names(cell: str) -> list[str]:
    return [
        quoted.replace('""', '"') or plain.strip() for quoted, plain in _NAME_PATTERN.findall(cell)
    ]
