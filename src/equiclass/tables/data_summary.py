"""The metadata that a result retains about its input table."""

from dataclasses import dataclass, field
from pprint import pformat

from equiclass.tables.messages import CovarianceInput, FreeText, NonVariable
from equiclass.tables.table import Table


@dataclass(frozen=True, repr=False)
class DataSummary:
    """A summary of the table after preprocessing, available as `Discovery.data`.

    Attributes
    ----------
    rows : int
        The number of rows used.
    rows_read : int
        The number of rows in the input.
    types : dict of str to str
        The type of each variable.
    set_aside : dict of str to str
        The reason for excluding each excluded column.
    notes : tuple of str
        Messages about reading and cleaning the table.
    levels : dict of str to tuple of str
        The levels of each discrete variable.
    group : str or None
        The name of the group column; of several, the outermost, or in a panel their combination.
    groups : int
        The number of groups; 0 without a group column.
    experiment : str or None
        The name of the experiment column.
    experiments : int
        The number of experiments; 0 without an experiment column.
    ordered : tuple of str
        The columns that the user or the file declared ordinal.
    cleaned : tuple of str
        The kinds of data fault that were removed.
    source : str or None
        The base name of the input file.
    non_variables, free_text_columns : tuple of str
        The excluded columns that are no variables, such as IDs, and the free text among them.
    is_covariance : bool
        Whether the input was a covariance matrix.
    footer_row_count : int
        The rows at the end of the input that format version 1 dropped as totals.
    group_columns : tuple of str
        The names of the grouping columns, if there are several.
    tier_indices : dict of str to int
        The tier of each column with no other role, if an excluded column is in a tier.
    """

    rows: int
    rows_read: int
    types: dict[str, str]
    set_aside: dict[str, str]
    notes: tuple[str, ...]
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    group: str | None = None
    groups: int = 0
    experiment: str | None = None
    experiments: int = 0
    ordered: tuple[str, ...] = ()
    cleaned: tuple[str, ...] = ()
    source: str | None = field(default=None, compare=False)
    non_variables: tuple[str, ...] = ()
    free_text_columns: tuple[str, ...] = ()
    is_covariance: bool = False
    footer_row_count: int = 0
    group_columns: tuple[str, ...] = ()
    tier_indices: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<DataSummary: {self.rows:,} rows, {len(self.types):,} variables>"

    def __str__(self) -> str:
        return pformat(vars(self), sort_dicts=False)


def summarize_table(table: Table, source: str | None = None) -> DataSummary:
    """Summarize `table`, which was read from the file named `source`, if any."""
    groups, experiments, reasons = table.groups, table.experiments, table.excluded_columns
    tier_indices = {name: rank for name, rank in sorted(table.knowledge_ranks.items()) if rank >= 0}
    return DataSummary(
        rows=table.row_count,
        rows_read=table.input_row_count,
        types=table.types,
        set_aside={name: str(reason) for name, reason in reasons.items()},
        notes=tuple(map(str, table.notes)),
        levels=dict(table.levels),
        group=groups.column if groups else None,
        groups=len(groups.labels) if groups else 0,
        experiment=experiments.column if experiments else None,
        experiments=len(experiments.labels) if experiments else 0,
        ordered=tuple(sorted(table.declared_ordinal)),
        cleaned=tuple(sorted(table.applied_rules)),
        source=source,
        non_variables=tuple(name for name in reasons if isinstance(reasons[name], NonVariable)),
        free_text_columns=tuple(name for name in reasons if isinstance(reasons[name], FreeText)),
        is_covariance=any(isinstance(note, CovarianceInput) for note in table.notes),
        group_columns=table.group_columns if len(table.group_columns) > 1 else (),
        tier_indices=tier_indices if tier_indices.keys() & reasons.keys() else {},
    )
