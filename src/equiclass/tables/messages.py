"""Notes on how a table was read and cleaned, and the reasons for excluding a column."""

from typing import Literal

from equiclass.messages import Message

# Reasons for excluding a column. The text of each completes "X is excluded: ...".


class NonVariable(Message, frozen=True):
    """The base class of the reasons for which type inference excludes a column."""


class EmptyColumn(NonVariable, frozen=True):
    """The column has no observed value."""


class SamplingWeights(NonVariable, frozen=True):
    """The column holds the sampling weights."""


class EventIndicator(NonVariable, frozen=True):
    """The column is the event indicator of the time-to-event variable `time`."""

    time: str


class DateColumn(NonVariable, frozen=True):
    """The column holds dates."""


class RowNumber(NonVariable, frozen=True):
    """The column has a distinct integer in each row, or is the index of a data frame."""


class Identifier(NonVariable, frozen=True):
    """The column has the name of an ID, and integers of which few are repeated."""


class FreeText(NonVariable, frozen=True):
    """The column holds text of which few values are repeated."""


class GroupLike(NonVariable, frozen=True):
    """`column` has `group_count` repeated values, like group labels.

    `is_grouped` is true if the user has already named a group column.
    """

    column: str
    group_count: int
    is_grouped: bool
    is_date: bool = False


class ConstantColumn(Message, frozen=True):
    """The column has one distinct value."""


class SparseColumn(Message, frozen=True):
    """The column is missing in `missing_count` of `row_count` rows."""

    missing_count: int
    row_count: int


class Collinear(Message, frozen=True):
    """The column is an exact linear function of `regressors`."""

    regressors: tuple[str, ...]


class Relabelled(Message, frozen=True):
    """The column partitions the rows as the column `original` does."""

    original: str


# Notes on the input.


class CovarianceInput(Message, frozen=True):
    """The input is a covariance or correlation matrix."""


class AssumedEncoding(Message, frozen=True):
    """The file is not valid Unicode, and was decoded as `encoding`."""

    encoding: str


class SkippedPreamble(Message, frozen=True):
    """The lines above the 1-based `line_number` are not part of the table."""

    line_number: int


class MissingHeader(Message, frozen=True):
    """The file has no header, so its columns have default names."""


class StreamedFile(Message, frozen=True):
    """The correlations cover `row_count` rows, of which `sample_size` are in memory."""

    row_count: int
    sample_size: int


# Notes on parsing and type inference.


class ParsedTimes(Message, frozen=True):
    """The clock times or durations in `columns` were converted to numbers."""

    columns: tuple[str, ...]


class MissingTokens(Message, frozen=True):
    """`tokens` were read as missing in `columns`; `has_text` is true if any holds labels."""

    tokens: tuple[str, ...]
    columns: tuple[str, ...]
    has_text: bool


class RegionCodeNa(Message, frozen=True):
    """The token NA was read as a region code in `columns`."""

    columns: tuple[str, ...]


class RequestedNonVariable(Message, frozen=True):
    """`column` is used because the user selected it, despite `reason`."""

    column: str
    reason: NonVariable


class InferredOrdinal(Message, frozen=True):
    """The numeric `columns` have few distinct values, and were read as ordinal."""

    columns: tuple[str, ...]


class PossibleGroupColumn(Message, frozen=True):
    """`column` is used as a variable, but has the name of a grouping unit."""

    column: str


class TextAmongNumbers(Message, frozen=True):
    """The mostly numeric `column` was read as categorical because it contains `text`."""

    column: str
    text: str


class SimilarLabels(Message, frozen=True):
    """The two `labels` of `column` differ only in case, Unicode form or a final point."""

    column: str
    labels: tuple[str, str]


# Notes on cleaning.


class FilledLabels(Message, frozen=True):
    """The labels in `column` were forward-filled, as for merged spreadsheet cells."""

    column: str


class MaskedInfinities(Message, frozen=True):
    """The infinite values in `columns` were set to missing."""

    columns: tuple[str, ...]


class MaskedSentinels(Message, frozen=True):
    """Numeric codes were set to missing; `sentinels` holds (column, codes) pairs."""

    sentinels: tuple[tuple[str, tuple[float, ...]], ...]


class LabelledCodes(Message, frozen=True):
    """The (code, label) pairs `codes` are outside the scale of `column`, and so missing."""

    column: str
    codes: tuple[tuple[float, str], ...]


class MaskedOutliers(Message, frozen=True):
    """Outliers were set to missing; `cells` holds (column, 0-based row index, value)."""

    cells: tuple[tuple[str, int, float], ...]


class DroppedRows(Message, frozen=True):
    """`row_count` rows were excluded for `cause`.

    `columns` are those with a missing value, if known, for "unlabelled" and "incomplete" rows.
    """

    row_count: int
    cause: Literal["totals", "duplicates", "empty", "unlabelled", "incomplete"]
    columns: tuple[str, ...] = ()


class IncompleteRows(Message, frozen=True):
    """`incomplete_count` of the `row_count` rows used have missing values in `columns`."""

    incomplete_count: int
    row_count: int
    columns: tuple[str, ...]
