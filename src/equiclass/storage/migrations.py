"""Upgrades of saved results from earlier format versions."""

from equiclass.storage.schema import SavedState

_NON_VARIABLE_PREFIXES = (
    "a date",
    "a row number",
    "an ID",
    "empty",
    "free text",
    "looks like groups",
)
_TOTALS_NOTE = "The last row holds the totals of the others: left out."
_COVARIANCE_NOTE = "The data are a covariance matrix, so nothing can be checked against rows."


def migrate_state(saved: SavedState) -> None:
    """Add to `saved` what its format version lacks.

    Versions 1 and 2 record how the table was read only in the wording of their notes.
    """
    if saved.version < 3:
        data, reasons = saved.data, saved.data.excluded_columns.items()
        data.non_variables = tuple(
            n for n, why in reasons if why.startswith(_NON_VARIABLE_PREFIXES)
        )
        data.free_text_columns = tuple(n for n, why in reasons if why.startswith("free text"))
        data.is_covariance = _COVARIANCE_NOTE in data.notes
        data.footer_row_count = int(_TOTALS_NOTE in data.notes)
