"""The notes, assumptions and orientation reasons of the interventional design."""

from equiclass.messages import Message

type VariablesByLabel = tuple[tuple[str, tuple[str, ...]], ...]
"""Pairs of an experiment's label and the names of some variables."""


class SharedGraphAssumption(Message, frozen=True):
    """Rows are independent within experiments, and all experiments have one graph."""


class RegimeMechanisms(Message, frozen=True):
    """Mechanisms change only with the experiment, and no cause acts beyond `max_lag`."""

    max_lag: int


class HardInterventionAssumption(Message, frozen=True):
    """An experiment removes the dependence of its targets on their parents."""


class TrustedTargetsAssumption(Message, frozen=True):
    """An experiment changes the mechanisms of its targets only."""


class NoCancellationAssumption(Message, frozen=True):
    """An experiment may change any mechanism, and its changes do not cancel."""


class ModelSelectedOnReference(Message, frozen=True):
    """The data model of `assumption` was selected on the rows of the experiment `label`."""

    assumption: Message
    label: str


class HomogeneousExperiments(Message, frozen=True):
    """No variable's distribution differs between the experiments."""


class SingleExperiment(Message, frozen=True):
    """All rows have the same label in `column`."""

    column: str


class UnusedTargetLabels(Message, frozen=True):
    """The targets list `labels`, which have no rows."""

    labels: tuple[str, ...]


class UndeclaredTargetLabels(Message, frozen=True):
    """The targets omit `labels`, so those experiments have no target."""

    labels: tuple[str, ...]


class ExcludedTargets(Message, frozen=True):
    """The targets `names` are not among the variables."""

    names: tuple[str, ...]


class MechanismDrift(Message, frozen=True):
    """The standard deviations with which untargeted mechanisms vary between experiments."""

    intercept_deviation: float
    slope_deviation: float


class EstimatedChanges(Message, frozen=True):
    """The variables whose mechanisms changed, other than the declared targets."""

    variables: VariablesByLabel
    are_targets_estimated: bool
    has_drift: bool


class UnchangedTargets(Message, frozen=True):
    """The declared targets whose mechanisms show no change."""

    variables: VariablesByLabel
    has_drift: bool


class DoseVariables(Message, frozen=True):
    """The variables `names` are constant within each experiment."""

    names: tuple[str, ...]


class DoseResponse(Message, frozen=True):
    """Each experiment fixes `dose`, and `response` varies with it."""

    dose: str
    response: str


class ChangeAtOneEndpoint(Message, frozen=True):
    """The experiment `label` changes the mechanism of `changed`, and not that of `invariant`."""

    label: str
    changed: str
    invariant: str
