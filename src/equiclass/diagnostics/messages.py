"""Findings of the assumption checks, notes on stability, and questions for an expert."""

from typing import Literal

from equiclass.messages import Message

CheckName = Literal[
    "independences",
    "hidden causes",
    "data model",
    "sample size",
    "row order",
    "fit over time",
    "unit trends",
]
UntestedReason = Literal[
    "custom_model",
    "complete_graph",
    "covariance_only",
    "not_linear_dag",
    "no_continuous_variable",
    "streamed_rows",
    "small_groups",
    "short_series",
    "time_limit",
]
Remedy = Literal[
    "review_missing_edges",
    "allow_confounders",
    "use_nonlinear_model",
    "inspect_outliers",
    "add_groups",
    "merge_levels",
    "add_rows",
    "declare_time",
    "declare_time_or_group",
    "add_lags",
    "add_waves",
]


class CheckAssumption(Message, frozen=True):
    """The assumption that the check `name` tests."""

    name: CheckName


class CheckAdvice(Message, frozen=True):
    """The suggested response to a violated assumption."""

    remedy: Remedy


class NotTested(Message, frozen=True):
    """The check does not apply."""

    reason: UntestedReason


class AffectedEdges(Message, frozen=True):
    """The variables that a violation concerns, and the earned edges incident to them."""

    variables: tuple[str, ...]
    earned_edges: tuple[tuple[str, str], ...]


class RowScope(Message, frozen=True):
    """The subset of rows that a check reads. Its text is a clause, empty for all rows."""

    is_one_per_group: bool
    experiment: str | None


class TooFewIndependentRows(Message, frozen=True):
    """There are too few rows for the independence tests."""

    row_count: int
    scope: RowScope


class ConditionalTest(Message, frozen=True):
    """A test of the independence of `a` and `b`. Its text is a clause without those names."""

    a: str
    b: str
    conditioning_set: tuple[str, ...]
    log_p_value: float


class IndependencesHold(Message, frozen=True):
    """No independence that the graph implies is rejected."""

    test_count: int
    scope: RowScope


class IndependencesRejected(Message, frozen=True):
    """Some independences that the graph implies are rejected, of which `example` is one."""

    rejected_count: int
    test_count: int
    scope: RowScope
    example: ConditionalTest
    severity: Literal["severe", "within_overdispersion", "no_affected_arrow"]


class NoConfoundingDetected(Message, frozen=True):
    """No test indicates an unmeasured confounder."""


class LatentFactors(Message, frozen=True):
    """A factor model fits `variables` better than any DAG."""

    variables: tuple[str, ...]
    factor_count: int


class ConflictingGroupEvidence(Message, frozen=True):
    """The variation between groups rejects both directions of the edge between `variables`."""

    variables: tuple[str, str]


class PathCancellation(Message, frozen=True):
    """For `variables` (a, b, c), the edge a -> c cancels the path through b."""

    variables: tuple[str, str, str]
    test: ConditionalTest


ConfoundingSign = LatentFactors | ConflictingGroupEvidence | PathCancellation


class ConfoundingDetected(Message, frozen=True):
    """There are `sign_count` signs of unmeasured confounding, of which `example` is one."""

    example: ConfoundingSign
    sign_count: int


class CoincidentalCancellation(Message, frozen=True):
    """A path cancellation that is probable by chance among the patterns tested."""

    cancellation: PathCancellation


class SaturatedModel(Message, frozen=True):
    """The categorical model places no constraint on the conditional distributions."""


class LinearModelFits(Message, frozen=True):
    """No residual shows nonlinearity or heavy tails."""

    variable_count: int
    scope: RowScope


class NonlinearDependence(Message, frozen=True):
    """The residual of `response` correlates with the square of `predictor`."""

    response: str
    predictor: str
    explained_fraction: float
    variable_count: int
    scope: RowScope


class HeavyTails(Message, frozen=True):
    """`variable_count` residuals have heavy tails, and that of `variable` has the heaviest."""

    variable: str
    kurtosis: float
    variable_count: int


class GroupCount(Message, frozen=True):
    """The number of groups, which are the independent units."""

    group_count: int
    is_sufficient: bool


class SparseCells(Message, frozen=True):
    """The contingency table of `variable` and its parents has few rows per cell."""

    variable: str
    cell_count: int
    row_count: int


class DetectionLimit(Message, frozen=True):
    """The weakest partial correlation for which the score adds an edge."""

    row_count: int
    partial_correlation: float


class NoSerialDependence(Message, frozen=True):
    """No column is autocorrelated in the first `row_count` rows."""

    row_count: int


class SerialDependence(Message, frozen=True):
    """`variable_count` columns, including `variable`, are autocorrelated at lag 1."""

    variable: str
    autocorrelation: float
    variable_count: int
    is_within_groups: bool
    can_create_edge: bool


class NoResidualAutocorrelation(Message, frozen=True):
    """No series has autocorrelated residuals at any lag up to `max_lag`."""

    max_lag: int


class ResidualAutocorrelation(Message, frozen=True):
    """`variable_count` series, including `variable`, have autocorrelated residuals."""

    variable: str
    lag: int
    autocorrelation: float
    variable_count: int


class TrendSensitiveLinks(Message, frozen=True):
    """The (cause, effect, lag) `links` that are not significant if each unit has its own trend."""

    links: tuple[tuple[str, str, int], ...]


class SubsamplingScheme(Message, frozen=True):
    """The units that a half-sample draws, and whether it is stratified by experiment."""

    unit: Literal["rows", "groups"]
    is_stratified: bool


class ReplicatesFailed(Message, frozen=True):
    """Some replicates raised an exception; `first_error` is the message of the first."""

    failure_count: int
    replicate_count: int
    first_error: str


class ReplicatesTimedOut(Message, frozen=True):
    """Some replicates reached the time limit."""

    timeout_count: int


class NoStableEffect(Message, frozen=True):
    """Estimation over the replicates raised an exception with the message `error`."""

    error: str


class OrderQuestion(Message, frozen=True):
    """The question whether `a` precedes `b`."""

    a: str
    b: str


class ExogeneityQuestion(Message, frozen=True):
    """The question whether any other variable can cause `variable`."""

    variable: str


class AnswerLabel(Message, frozen=True):
    """An answer to an `OrderQuestion` or an `ExogeneityQuestion`."""

    answer: Literal["precedes", "follows", "exogenous"]
