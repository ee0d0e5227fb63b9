"""Re-reading of a saved result's data with its saved types, levels and cleaning rules.

The table must equal the original even if the current version would infer something else.
"""

from collections.abc import Mapping
from dataclasses import replace

from equiclass.input_types import TableLike
from equiclass.messages import Message, SavedText
from equiclass.tables.cleaning import drop_duplicate_rows
from equiclass.tables.column_types import are_numeric_levels, reorder_levels
from equiclass.tables.data_summary import DataSummary
from equiclass.tables.missing_values import handle_missing_values, select_complete_cases
from equiclass.tables.prepare import read_table
from equiclass.tables.read_options import CLEANING_RULES
from equiclass.tables.redundancy import drop_redundant_columns
from equiclass.tables.table import Table


def restore_table(
    data: TableLike,
    summary: DataSummary,
    reading: Mapping[str, object] | None,
    time: str | None,
    weights: str | None = None,
    survival: Mapping[str, str] | None = None,
) -> Table:
    """Read `data` with the types, levels, exclusions and cleaning rules in `summary`."""
    columns = [*summary.types, *summary.set_aside]
    types = {**summary.types, **dict.fromkeys(summary.levels, "categorical")}
    numeric_names = [name for name, levels in summary.levels.items() if are_numeric_levels(levels)]
    # Sentinels are detected only in columns that are not declared categorical.
    types |= {
        name: "ordinal"
        for name in numeric_names
        if summary.types[name] == "ordinal" or len(summary.levels[name]) == 2
    }
    reading = {**(reading or {}), "keep": set(CLEANING_RULES).difference(summary.cleaned)}
    reading["sample_size"] = summary.rows if summary.is_covariance else 0
    text_columns = summary.levels.keys() - numeric_names | set(summary.free_text_columns)
    if summary.footer_row_count:
        reading["footer"] = summary.footer_row_count
    table = read_table(
        data,
        columns,
        types,
        summary.group_columns or summary.group,
        summary.experiment,
        reading,
        text_columns,
        (),
        time=time,
        weights=weights,
        survival=survival,
    )
    if "duplicates" in set(summary.cleaned) - table.applied_rules:  # saved in format 2
        table = drop_duplicate_rows(table, trusts_common_factor=True)
    reasons: dict[str, Message] = {
        name: SavedText(text) for name, text in summary.set_aside.items()
    }
    table = table.exclude_columns(
        {n: reasons[n] for n in table.names if n in summary.non_variables}
    )
    table = handle_missing_values(_restore_levels(table, summary))
    if table.row_count > summary.rows:
        table = select_complete_cases(table)
    if excluded_names := [name for name in table.names if name not in summary.types]:
        # Effects depend on the typed reasons, of which only the text is saved.
        ranked_table = replace(table, knowledge_ranks=dict.fromkeys(summary.types, -1))
        reasons |= drop_redundant_columns(ranked_table).excluded_columns
    return table.exclude_columns({name: reasons[name] for name in excluded_names})


def _restore_levels(table: Table, summary: DataSummary) -> Table:
    """Return `table` with the order of levels and the ordinal columns of `summary`."""
    levels = dict(table.levels)
    for name, order in summary.levels.items():
        # "-" and "*" are missing values, unless the column is declared categorical.
        if {*order} <= {*levels.get(name, ())} <= {*order, "-", "*"}:
            reorder_levels(table.values[table.get_column_index(name)], levels[name], order)
            levels[name] = order
    ordinal = frozenset(name for name in levels if summary.types.get(name) == "ordinal")
    return replace(
        table, levels=levels, ordinal=ordinal, declared_ordinal=ordinal & set(summary.ordered)
    )
