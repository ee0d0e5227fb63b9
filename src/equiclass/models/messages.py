"""Records of a data model's assumption, and of the reason why the model was selected."""

from equiclass.messages import Message


class SelectedByComparison(Message, frozen=True):
    """`model` has the lowest selection criterion of `candidates`."""

    model: str
    candidates: tuple[str, ...]


class SelectedByScreening(Message, frozen=True):
    """The column types and the tests of normality and linearity leave only `model`."""

    model: str


class SelectedForWideTable(Message, frozen=True):
    """`model` is the default, because `column_count` is too large to compare models."""

    model: str
    column_count: int


class SelectedOnSubsample(Message, frozen=True):
    """`model` was selected on `row_count` rows of a longer table."""

    model: str
    row_count: int


class ModelAssumption(Message, frozen=True):
    """The assumption of the data model called `model`.

    `selection_reason` is None if no selection is reported.
    """

    model: str
    selection_reason: Message | None = None


class IndependentRows(Message, frozen=True):
    """The assumption that rows are independent and identically distributed."""
