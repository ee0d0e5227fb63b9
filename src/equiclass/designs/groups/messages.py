"""The assumptions, notes and reasons of the design for grouped rows."""

from equiclass.messages import Message


class GroupedModel(Message, frozen=True):
    """The assumption `model`, whose parameters may vary between groups.

    `is_mixture` is true if those parameters are probability tables.
    """

    model: Message
    is_mixture: bool


class ExchangeableRows(Message, frozen=True):
    """The assumption that rows are exchangeable within each group of `column`."""

    column: str
    group_count: int


class IndependentMechanisms(Message, frozen=True):
    """The assumption that mechanisms vary independently, up to `correlation_scale`."""

    correlation_scale: float


class HomogeneousGroups(Message, frozen=True):
    """No variable's distribution differs between the groups of `column`."""

    column: str


class GroupLevelColumns(Message, frozen=True):
    """The variables `names` are constant within each of the groups of `column`."""

    column: str
    group_count: int
    names: tuple[str, ...]


class TooFewGroups(Message, frozen=True):
    """Only `group_count` groups have 2 or more rows, and a direction needs `min_group_count`."""

    group_count: int
    min_group_count: int


class NoOrientationByGroups(Message, frozen=True):
    """The groups of `column` orient no edge, for `reason`."""

    column: str
    reason: TooFewGroups


class ZeroMeanSlopes(Message, frozen=True):
    """The slopes of `pairs` vary by `column` around a mean near zero."""

    column: str
    pairs: tuple[tuple[str, str], ...]


class VaryingMechanisms(Message, frozen=True):
    """Each variable whose mechanism varies by `column`, with the parameters that vary."""

    column: str
    parameters: tuple[tuple[str, tuple[str, ...]], ...]


class ConflictingPairs(Message, frozen=True):
    """The de Finetti test rejects both directions of each of `pairs`."""

    pairs: tuple[tuple[str, str], ...]


class SerialRows(Message, frozen=True):
    """Both variables are time series within the groups, so the rows are not exchangeable."""


class MatchedDesign(Message, frozen=True):
    """The binary variable `name` has nearly the same proportion in every group."""

    name: str


class DirectionOdds(Message, frozen=True):
    """Groups favour `cause` -> `effect` by `log_odds`, which alone do not earn it."""

    cause: str
    effect: str
    log_odds: float


class SupportingOdds(Message, frozen=True):
    """Groups favour a direction by `log_odds`, and other evidence agrees."""

    log_odds: float


class DecisiveOdds(DirectionOdds, frozen=True):
    """The odds alone earn the direction.

    The reverse requires the intercept correlation `reverse_correlation`. That is None if slopes and
    noise variances reject the reverse at any correlation.
    """

    reverse_correlation: float | None


class BothDirectionsRejected(Message, frozen=True):
    """The de Finetti test rejects both directions, with `p_values`."""

    p_values: tuple[float, float]


class UndeclaredLevel(Message, frozen=True):
    """The rows form `group_count` finer groups than declared, in which `names` are constant."""

    group_count: int
    names: tuple[str, ...]
