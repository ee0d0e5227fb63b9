"""The notes on an effect, and the reasons why none is identified."""

from typing import Literal

from equiclass.effects.estimand import Estimand
from equiclass.messages import Message

IdentificationSource = Literal["randomisation", "experiment", "knowledge", "arrows", "graph"]
"""A kind of evidence on the causal order."""


class OpenNoncausalPath(Message, frozen=True):
    """No allowed set of covariates blocks every non-causal path."""


class NoUsableColumn(Message, frozen=True):
    """The node `name` has no usable column."""

    name: str


class SelectedRows(Message, frozen=True):
    """The effect applies to the population selected by `names`."""

    names: tuple[str, ...]


class UnearnedArrows(Message, frozen=True):
    """The identification may depend on `edges`, which are not earned."""

    edges: tuple[tuple[str, str], ...]


class UnaffectedSubgroups(Message, frozen=True):
    """The subgroup effects assume that `cause` does not affect `column`."""

    cause: str
    column: str


class SubgroupNotEstimable(Message, frozen=True):
    """The estimate at `column` = `level` raised `error`."""

    column: str
    level: str
    error: ValueError


class GraphsNotEstimable(Message, frozen=True):
    """The estimates for graphs with a total `probability` raised `error`."""

    probability: float
    error: ValueError


class UnmatchedNode(Message, frozen=True):
    """The node `name` has no column; `nearest` is the unused column with the closest name."""

    name: str
    nearest: str | None


class UnadjustedColumns(Message, frozen=True):
    """The excluded columns `names` could be confounders, but are not adjusted for."""

    names: tuple[str, ...]


class AllocationStrata(Message, frozen=True):
    """The randomised `cause` depends on `names`, which are treated as its strata."""

    cause: str
    names: tuple[str, ...]


class PresumedResponses(Message, frozen=True):
    """The randomised `cause` depends on `names`, which could be strata but count as responses."""

    cause: str
    names: tuple[str, ...]


class IdentificationAssumptions(Message, frozen=True):
    """The effect of `cause` is identified by `sources`; `is_zero` if by causal order alone."""

    cause: str
    sources: tuple[IdentificationSource, ...]
    is_zero: bool


class RegimeDescription(Message, frozen=True):
    """The `Effect.meaning` of `estimand`, which has an `intervention`."""

    estimand: Estimand
    is_interventional: bool


class AffectedConfounders(Message, frozen=True):
    """A cause affects `names`, which confound a mediator if `is_mediation`, or a later cause."""

    names: tuple[str, ...]
    is_mediation: bool


class GFormulaAssumptions(Message, frozen=True):
    """What an effect of `causes` through `mediators` rests on; `is_assumed` for a user's graph."""

    causes: tuple[str, ...]
    mediators: tuple[str, ...]
    is_assumed: bool


class MomentsOnly(Message, frozen=True):
    """The estimate comes from covariances instead of rows."""


class AverageSlope(Message, frozen=True):
    """The data model is nonlinear, so a slope is a weighted average."""


class NonlinearAdjustment(Message, frozen=True):
    """The models include nonlinear or product terms of the covariates `names`."""

    names: tuple[str, ...]


class RegularisedAdjustment(Message, frozen=True):
    """The covariate terms were too many for the rows, and were selected."""


class MultipleImputation(Message, frozen=True):
    """The missing values of the columns `names` were multiply imputed."""

    names: tuple[str, ...]


class RowsWithoutLevel(Message, frozen=True):
    """`row_count` rows were excluded because the nominal column `name` is missing."""

    name: str
    row_count: int


class ExcludedExperiments(Message, frozen=True):
    """The experiments `labels` change the outcome or a mediator, and were excluded."""

    labels: tuple[str, ...]


class ExperimentIntercepts(Message, frozen=True):
    """Each experiment that may shift the outcome has its own intercept."""


class NoControlRows(Message, frozen=True):
    """Every row has an intervention on a variable other than the cause."""


class WithinGroups(Message, frozen=True):
    """Each level of the column `group` has its own intercept."""

    group: str


class BetweenGroups(Message, frozen=True):
    """The column `name` is constant within each level of the column `group`."""

    name: str
    group: str


class ClusteredErrors(Message, frozen=True):
    """The standard error is clustered by the column `name`."""

    name: str


class SerialRows(Message, frozen=True):
    """The rows are autocorrelated; `is_adjusted` if the previous row is a covariate."""

    is_adjusted: bool


class PoorOverlap(Message, frozen=True):
    """For `fraction` of the rows, one level of `cause` has a probability near zero."""

    cause: str
    fraction: float


class OverlapPopulation(Message, frozen=True):
    """The effect is that in `row_count` of `total_count` rows, for lack of overlap in `cause`.

    The excluded rows differ most from the others in `covariate`.
    """

    cause: str
    row_count: int
    total_count: int
    covariate: str


class PoorPathOverlap(Message, frozen=True):
    """For `fraction` of the rows, one level of `cause` has a probability near 0 given `names`."""

    cause: str
    names: tuple[str, ...]
    fraction: float


class LocalEffect(Message, frozen=True):
    """An instrument identifies a local average treatment effect."""


class WeakInstrument(Message, frozen=True):
    """The first-stage F `statistic` is small."""

    statistic: float


class DoseModelForm(Message, frozen=True):
    """The outcome model has a polynomial of `degree` in `cause`, or a spline if `knot_count` > 0.

    `is_shift` if the effect is that of shifting every row's cause.
    """

    cause: str
    is_logistic: bool
    degree: int
    knot_count: int
    is_shift: bool


class UnsupportedDose(Message, frozen=True):
    """For `fraction` of the rows, the covariates make the value `dose` of `cause` improbable."""

    cause: str
    dose: float
    fraction: float


class UnsupportedDoses(Message, frozen=True):
    """The points of a curve at the values `doses` of `cause` are extrapolations."""

    cause: str
    doses: tuple[float, ...]


class ResolvedDoses(Message, frozen=True):
    """A contrast of percentiles of `cause` is from `reference` to `treatment`."""

    cause: str
    reference: float
    treatment: float


class CauseDeviation(Message, frozen=True):
    """The standard deviation of `cause` is `deviation`."""

    cause: str
    deviation: float


class SharedSubgroupModel(Message, frozen=True):
    """The subgroup effects come from one model that is smooth in the numeric `column`."""

    column: str


class ModificationNotTested(Message, frozen=True):
    """Some effects in the subgroups of `column` are not identified, so none are compared."""

    column: str


class WeightedEstimate(Message, frozen=True):
    """The column `name` has sampling weights, which are worth `effective_count` equal rows."""

    name: str
    effective_count: int


class IndependentCensoring(Message, frozen=True):
    """Censoring is assumed to be independent of the event time, given `names`."""

    names: tuple[str, ...]


class ProportionalHazards(Message, frozen=True):
    """A Cox model predicts the outcome; `p_value` tests it against the pseudo-outcomes.

    `is_split` if the hazard ratio of the cause may change at the horizon.
    """

    p_value: float
    is_split: bool


class CompetingEvents(Message, frozen=True):
    """The follow-up of `row_count` rows ends in a competing event."""

    row_count: int


class DefaultHorizon(Message, frozen=True):
    """No horizon was given, so it is `horizon`, the median follow-up."""

    horizon: float


class CensoredCovariate(Message, frozen=True):
    """The time-to-event variable `name` is adjusted for through its normal score."""

    name: str


class OmittedTimes(Message, frozen=True):
    """Survival is not estimable at the default `times`; `error` is the reason for the last."""

    times: tuple[float, ...]
    error: Exception
