"""Inference of each column's type: continuous, ordinal, categorical or excluded."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args
from unicodedata import normalize

import numpy as np

from equiclass.errors import InputError, TooLargeError, build_unknown_name_error, format_list
from equiclass.jit import Float64Vector
from equiclass.messages import Message
from equiclass.tables.cells import normalise_label
from equiclass.tables.column_names import INDEX_COLUMN, is_date_name, is_group_name, is_id_name
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.label_columns import LabelColumns, check_distinct_roles, extract_label_columns
from equiclass.tables.messages import (
    DateColumn,
    EmptyColumn,
    FreeText,
    GroupLike,
    Identifier,
    InferredOrdinal,
    MissingTokens,
    NonVariable,
    PossibleGroupColumn,
    RegionCodeNa,
    RequestedNonVariable,
    RowNumber,
    SimilarLabels,
    TextAmongNumbers,
)
from equiclass.tables.number_parsing import is_number
from equiclass.tables.ordinal_scales import infer_scale_order
from equiclass.tables.sources import ColumnSource
from equiclass.tables.table import Table

ColumnType = Literal["continuous", "ordinal", "categorical"]
COLUMN_TYPES: tuple[ColumnType, ...] = get_args(ColumnType)
ColumnTypes = Mapping[str, ColumnType | Sequence[str]]
"""By column name, one of `COLUMN_TYPES` or the levels in ascending order."""
MAX_LEVELS = 255
"""The maximum number of levels of a categorical or ordinal column."""
MAX_NUMERIC_LEVELS = 10
"""A numeric column is discrete if it has at most this many values and 5 rows per value."""
MAX_TEXT_LEVELS = 50
"""Text with more values is treated as group labels, unless all columns are discrete."""


class _ColumnProfile(NamedTuple):
    """The statistics of one column that type inference uses.

    `distinct_values` is sorted in ascending order, and `observed_count` counts the non-missing
    cells. `labels` is None for a numeric column.
    """

    name: str
    values: Float64Vector
    distinct_values: Float64Vector
    observed_count: int
    labels: tuple[str, ...] | None

    @property
    def is_integer_valued(self) -> bool:
        """Whether every observed value is an integer."""
        return bool((self.distinct_values == np.rint(self.distinct_values)).all())

    @property
    def is_row_counter(self) -> bool:
        """Whether the values are consecutive integers that each occur once."""
        if self.labels is not None or self.observed_count < 5:
            return False
        span = self.distinct_values[-1] - self.distinct_values[0] + 1
        return len(self.distinct_values) == self.observed_count == span and self.is_integer_valued


def infer_column_types(
    source: ColumnSource,
    user_types: ColumnTypes,
    label_columns: LabelColumns,
    requested_columns: Collection[str] = (),
) -> Table:
    """Return a typed table of the variables in `source`, taking ownership of its `values`.

    `requested_columns` are not excluded for resembling IDs or group labels.
    """
    types = _parse_user_types(user_types, source.names)
    check_distinct_roles(label_columns)
    file_types = dict.fromkeys([*source.categorical_names, *source.orders], "categorical")
    declared_types = file_types | types
    label_names = set(label_columns.names) & set(source.names)
    columns = [
        column
        for column in _iter_ambiguous_columns(source, declared_types)
        if column.name not in label_names
    ]
    table = Table(
        tuple(source.names),
        source.values,
        {},
        source.values.shape[1],
        notes=source.notes,
        unselected_names=source.unselected_names,
        removed_cells=source.removed_cells,
        text_names=frozenset(source.labels),
        input_names=source.input_names,
    )
    if not (columns or source.missing_tokens or any(label_columns)):
        return table
    is_grouped = bool(label_columns.groups)
    excluded, notes = _find_non_variables(columns, source, types, requested_columns, is_grouped)
    retained = [column for column in columns if column.name not in excluded]
    categorical = {c.name: c for c in retained if _is_categorical(c, declared_types.get(c.name))}
    numeric_columns = [column for column in retained if column.name not in categorical]
    are_all_ambiguous = len(columns) + len(label_names) == len(source.names)
    if are_all_ambiguous and _are_category_codes(numeric_columns, categorical):
        for column in numeric_columns:
            if column.name not in types and len(column.distinct_values) > 1:
                categorical[column.name] = column
    else:
        for name, column in categorical.items():
            is_named_by_user = name in declared_types or name in requested_columns
            if len(column.distinct_values) > MAX_TEXT_LEVELS and not is_named_by_user:
                excluded[name] = GroupLike(name, len(column.distinct_values), is_grouped)
    discrete_columns = [categorical[name] for name in sorted(categorical.keys() - excluded.keys())]
    notes += _iter_category_notes([c for c in discrete_columns if c.name not in types], is_grouped)
    notes += _iter_missing_token_notes(source, excluded)
    levels, ordinal = _encode_discrete_columns(discrete_columns, user_types, source)
    # Numeric labels that are used on request account for no differences between their groups.
    reasons = {n.column: n.reason for n in notes if isinstance(n, RequestedNonVariable)} | excluded
    group_like_names = {
        n for n in reasons.keys() - levels.keys() if isinstance(reasons[n], GroupLike)
    }
    table = replace(
        table.add_notes(*notes),
        levels=levels,
        ordinal=ordinal,
        declared_ordinal=ordinal & {*types, *source.orders},
        group_like_columns=tuple(c.values.copy() for c in columns if c.name in group_like_names),
    )
    return extract_label_columns(table, source, label_columns).exclude_columns(excluded)


def _parse_user_types(user_types: ColumnTypes, names: Collection[str]) -> dict[str, str]:
    """Return the validated type of each column in `user_types`; a level list is "ordinal"."""
    types = {
        name: column_type if isinstance(column_type, str) else "ordinal"
        for name, column_type in user_types.items()
    }
    for name, column_type in types.items():
        if name not in names:
            raise build_unknown_name_error(name, names, "column", "types")
        if column_type not in COLUMN_TYPES:
            raise build_unknown_name_error(column_type, COLUMN_TYPES, "column type", "types")
    return types


def _find_non_variables(
    columns: list[_ColumnProfile],
    source: ColumnSource,
    typed_columns: Collection[str],
    requested_columns: Collection[str],
    is_grouped: bool,
) -> tuple[dict[str, NonVariable], list[Message]]:
    """Return the reason to exclude each non-variable, and notes on those used on request."""
    # Several permutations of consecutive integers are ranks, not row numbers.
    has_rank_columns = sum(column.is_row_counter for column in columns) > 2
    reasons = {}
    notes: list[Message] = []
    for column in columns:
        if column.name in typed_columns:
            continue
        if (reason := _get_exclusion_reason(column, source, has_rank_columns, is_grouped)) is None:
            continue
        if column.name in requested_columns and _is_usable(column, source):
            notes.append(RequestedNonVariable(column.name, reason))
        else:
            reasons[column.name] = reason
    return reasons, notes


def _encode_discrete_columns(
    columns: list[_ColumnProfile], user_types: ColumnTypes, source: ColumnSource
) -> tuple[dict[str, tuple[str, ...]], frozenset[str]]:
    """Recode `columns` in place as level indices; return their levels and the ordinal names."""
    levels = {column.name: _encode_levels(column) for column in columns}
    ordinal = set()
    for column in columns:
        name = column.name
        order = _infer_level_order(column, levels[name], user_types.get(name), source)
        if order and len(order) > 2:
            ordinal.add(name)
        elif isinstance(user_types.get(name, ""), str):
            code_order = [
                label for label in source.code_orders.get(name, ()) if label in levels[name]
            ]
            order = tuple(code_order) if len(code_order) == len(levels[name]) else order
        if order:
            reorder_levels(column.values, levels[name], order)
            levels[name] = order
    return levels, frozenset(ordinal)


def get_declared_label_columns(types: ColumnTypes) -> set[str]:
    """Return the columns whose cells `types` declares to be labels, even if numeric."""
    return {name for name in types if types[name] not in ("continuous", "ordinal")}


def _iter_ambiguous_columns(
    source: ColumnSource, declared_types: Mapping[str, str]
) -> Iterator[_ColumnProfile]:
    """Yield a profile of each column, unless its first 64 rows show it to be continuous."""
    head = np.sort(source.values[:, :64], axis=1)
    has_many_values = (head[:, 1:] > head[:, :-1]).sum(1) >= MAX_NUMERIC_LEVELS
    has_fractions = (head > np.floor(head)).any(1)
    forced_names = {*declared_types, *filter(is_date_name, source.names)}
    continuous_flags = (has_many_values & has_fractions).tolist()
    for name, values, is_continuous in zip(source.names, source.values, continuous_flags):
        if not is_continuous or name in forced_names:
            observed_values = values[~np.isnan(values)]
            labels = source.labels.get(name)
            yield _ColumnProfile(
                name, values, np.unique(observed_values), len(observed_values), labels
            )


def _get_exclusion_reason(
    column: _ColumnProfile, source: ColumnSource, has_rank_columns: bool, is_grouped: bool
) -> NonVariable | None:
    """Return the reason to exclude `column`, or None if it is a variable."""
    name, distinct_count = column.name, len(column.distinct_values)
    has_repeats = 2 * distinct_count <= column.observed_count
    if not distinct_count:
        return EmptyColumn()
    if name in source.date_columns or (is_date_name(name) and distinct_count > MAX_NUMERIC_LEVELS):
        if has_repeats and distinct_count > 1:
            return GroupLike(name, distinct_count, is_grouped, is_date=True)
        return DateColumn()
    if INDEX_COLUMN.fullmatch(name):
        return RowNumber()
    has_id_name = is_id_name(name)
    if column.labels is not None:
        if distinct_count > 2 and not has_repeats:
            return FreeText()
        if distinct_count > (MAX_TEXT_LEVELS if has_id_name else MAX_LEVELS):
            return GroupLike(name, distinct_count, is_grouped)
        return None
    if distinct_count < 5 or not column.is_integer_valued:
        return None
    is_unique = distinct_count == column.observed_count
    if is_unique and (has_id_name or (column.is_row_counter and not has_rank_columns)):
        return RowNumber()
    if distinct_count <= MAX_NUMERIC_LEVELS or not has_id_name:
        return None
    if is_group_name(name) and _is_quantitative(column, source):
        return None
    return GroupLike(name, distinct_count, is_grouped) if has_repeats else Identifier()


def _is_quantitative(column: _ColumnProfile, source: ColumnSource) -> bool:
    """Return whether the other columns depend on `column` mainly linearly.

    The linear trend must explain over half of the between-group variance. That holds for years of
    schooling, but not for school IDs, whose numbering is arbitrary.
    """
    observed_mask = ~np.isnan(column.values)
    non_quantitative = {*source.labels, *source.date_columns, *filter(is_id_name, source.names)}
    non_quantitative |= {c.name for c in _iter_ambiguous_columns(source, {}) if c.is_row_counter}
    quantitative_mask = [name not in non_quantitative for name in source.names]
    standardised = standardise_columns(source.values[quantitative_mask][:, observed_mask])
    codes = np.searchsorted(column.distinct_values, column.values[observed_mask])
    group_sizes = np.bincount(codes)
    between_group_variance = sum(
        np.square(np.bincount(codes, other_column)) @ (1 / group_sizes)
        for other_column in standardised
    )
    [standardised_column] = standardise_columns(column.values[None, observed_mask])
    linear_variance = np.square(standardised @ standardised_column).sum()
    return bool(2 * linear_variance > between_group_variance)


def _is_usable(column: _ColumnProfile, source: ColumnSource) -> bool:
    if column.labels is None:
        return column.observed_count > 0
    has_few_levels = 0 < len(column.distinct_values) <= min(MAX_LEVELS, column.observed_count / 2)
    return has_few_levels and column.name not in source.date_columns


def _is_categorical(column: _ColumnProfile, declared_type: str | None) -> bool:
    distinct_values = column.distinct_values
    if column.labels is not None:
        if declared_type == "continuous":
            raise InputError(
                f"Column {column.name!r} can't be continuous: it holds "
                f"{format_list(map(repr, column.labels), 3)}.",
                parameter="types",
                value=declared_type,
            )
        return True
    if declared_type:
        return declared_type != "continuous"
    if distinct_values[-1] - distinct_values[0] <= 1e-14 * abs(distinct_values[0]):
        return False  # constant up to rounding error
    max_level_count = min(MAX_NUMERIC_LEVELS, column.observed_count / 5)
    return len(distinct_values) == 2 or len(distinct_values) <= max_level_count


def _are_category_codes(
    numeric_columns: list[_ColumnProfile], categorical: Mapping[str, _ColumnProfile]
) -> bool:
    """Return whether the `numeric_columns` of a mostly categorical table are category codes."""
    non_constant = [column for column in numeric_columns if len(column.distinct_values) > 1]
    if len(categorical) < max(5, len(non_constant) / 2):
        return False
    zero_or_one_based_count = sum(column.distinct_values[0] <= 1 for column in non_constant)
    return 2 * zero_or_one_based_count >= len(non_constant) and all(
        map(_may_be_codes, non_constant)
    )


def _may_be_codes(column: _ColumnProfile) -> bool:
    """Return whether `column` holds repeated small integers that start near 0, unlike an age."""
    return (
        column.is_integer_valued
        and 0 <= column.distinct_values[0] < MAX_NUMERIC_LEVELS
        and column.distinct_values[-1] <= MAX_LEVELS
        and 5 * len(column.distinct_values) <= column.observed_count
    )


def _infer_level_order(
    column: _ColumnProfile,
    levels: tuple[str, ...],
    user_type: str | Sequence[str] | None,
    source: ColumnSource,
) -> tuple[str, ...] | None:
    """Return `levels` in ascending order, or None if they are unordered."""
    name = column.name
    if user_type == "categorical":
        return None
    declared_order = (
        source.orders.get(name)
        if isinstance(user_type, str | None)
        else map(normalise_label, user_type)
    )
    if declared_order is not None:
        order = tuple(level for level in dict.fromkeys(declared_order) if level in levels)
        if unlisted_levels := [level for level in levels if level not in order]:
            raise InputError(
                f"The order given for {name!r} lacks {format_list(map(repr, unlisted_levels))}.",
                parameter="types",
                value=user_type,
            )
        return order
    if column.labels is None:
        return levels
    if user_type is None:
        # Numbers with an unordered categorical dtype are nominal codes.
        is_nominal = name in source.categorical_names and are_numeric_levels(levels)
        return None if is_nominal else infer_scale_order(levels)
    if (inferred_order := infer_scale_order(levels)) is None and len(levels) > 2:
        example = json.dumps({name: ["A", "B", "C"]}, ensure_ascii=False)
        raise InputError(
            f"The order of {format_list(map(repr, levels), 5)} in {name!r} can't be inferred. "
            f"List the levels in ascending order, as in `types={example}`.",
            parameter="types",
            value=user_type,
        )
    return inferred_order


def reorder_levels(values: Float64Vector, levels: Sequence[str], order: Sequence[str]) -> None:
    """Recode `values` in place from indices into `levels` to indices into `order`.

    A level that is absent from `order` becomes NaN.
    """
    if levels != order:
        observed_mask = ~np.isnan(values)
        new_indices = [order.index(level) if level in order else np.nan for level in levels]
        values[observed_mask] = np.array(new_indices)[values[observed_mask].astype(np.intp)]


def _iter_category_notes(columns: list[_ColumnProfile], is_grouped: bool) -> Iterator[Message]:
    """Yield notes on the inferred types of the discrete `columns`.

    Binary numeric columns get no note, because their type does not affect the result.
    """
    if numeric := [c.name for c in columns if c.labels is None and len(c.distinct_values) > 2]:
        yield InferredOrdinal(tuple(numeric))
    for column in columns:
        if not is_grouped and len(column.distinct_values) > 4 and is_group_name(column.name):
            yield PossibleGroupColumn(column.name)
        labels = column.labels or ()
        non_numeric = [label for label in labels if not is_number(label)]
        if non_numeric and 2 * len(non_numeric) < len(labels) and not infer_scale_order(labels):
            yield TextAmongNumbers(column.name, non_numeric[0])
        label_by_key: dict[str, str] = {}
        for label in labels:
            key = normalize("NFKC", label).casefold().rstrip(".")
            if label_by_key.setdefault(key, label) != label:
                yield SimilarLabels(column.name, (label_by_key[key], label))
                break


def _iter_missing_token_notes(
    source: ColumnSource, excluded_columns: Collection[str]
) -> Iterator[Message]:
    tokens_by_column = {
        name: tokens
        for name, tokens in source.missing_tokens.items()
        if tokens and name not in excluded_columns
    }
    if tokens_by_column:
        yield MissingTokens(
            tokens=tuple(sorted(set().union(*tokens_by_column.values()))),
            columns=tuple(tokens_by_column),
            has_text=not source.labels.keys().isdisjoint(tokens_by_column),
        )
    region_columns = [name for name in source.missing_tokens if "NA" in source.labels.get(name, ())]
    if region_columns:
        yield RegionCodeNa(tuple(region_columns))


def _encode_levels(column: _ColumnProfile) -> tuple[str, ...]:
    """Replace the values of `column` in place by level indices, and return the levels."""
    name, values, distinct_values, _, labels = column
    if len(distinct_values) > MAX_LEVELS:
        raise TooLargeError(
            f"Column {name!r} has {len(distinct_values):,} categories; the limit is {MAX_LEVELS}."
        )
    if not np.array_equal(distinct_values, np.arange(len(distinct_values))):
        observed_mask = ~np.isnan(values)
        values[observed_mask] = np.searchsorted(distinct_values, values[observed_mask])
    if labels is not None:
        return tuple(labels[int(code)] for code in distinct_values)
    return _format_numeric_levels(distinct_values)


def _format_numeric_levels(numbers: Iterable[float]) -> tuple[str, ...]:
    return tuple(f"{number:.15g}" for number in numbers)


def parse_level_values(levels: tuple[str, ...]) -> Float64Vector | None:
    """Return the numbers that more than two ordinal `levels` stand for; None if they are labels."""
    try:
        values = np.array(levels, float)
    except ValueError:
        return None
    return values if len(values) > 2 and np.isfinite(values).all() else None


def are_numeric_levels(levels: tuple[str, ...]) -> bool:
    """Return whether `levels` are formatted and ordered like those of a numeric column."""
    try:
        return levels == _format_numeric_levels(sorted(map(float, levels)))
    except ValueError:
        return False
