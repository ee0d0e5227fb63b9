"""The ranking of all variables as causes of one outcome."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import TYPE_CHECKING, NamedTuple, overload

from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.identification.posterior_graphs import PosteriorGraphs
from equiclass.effects.impulse_response import ImpulseResponse
from equiclass.effects.query import GraphSource
from equiclass.effects.standardisation import compute_standardising_factor
from equiclass.effects.total_effect import estimate_all_effects
from equiclass.errors import InputError, validate_parameter
from equiclass.formats.data_frames import build_data_frame
from equiclass.messages import Message
from equiclass.pipeline import messages
from equiclass.pipeline.fit import DagFit, Fit, PagFit
from equiclass.posterior.outcome_roles import compute_dag_roles, compute_mag_roles

if TYPE_CHECKING:
    import pandas

_MAX_PARENT_SET_COUNT = 8
"""The number of sampled adjustment sets per effect; a ranking estimates many effects."""
_MAX_REASON_COUNT = 3
"""The number of missing effects whose reason is noted."""


@dataclass(frozen=True, repr=False)
class RankedCause:
    """One variable's relation to the outcome of a `CauseRanking`.

    Attributes
    ----------
    variable : str
        The name of the variable.
    lag : int
        The number of time steps by which it precedes the outcome; 0 without time.
    cause : float
        The posterior probability that it is an ancestor of the outcome.
    direct_cause : float
        The posterior probability that it is a parent of the outcome.
    markov_blanket : float
        The posterior probability that it is in the Markov blanket of the outcome.
    effect : float or None
        Its total effect, in standard deviations of the outcome per standard deviation of the
        variable, averaged over the graphs. None if it was not estimated.
    low, high : float or None
        The bounds of an interval for `effect` that covers the uncertainty about the graph.
    """

    variable: str
    lag: int
    cause: float
    direct_cause: float
    markov_blanket: float
    effect: float | None = None
    low: float | None = None
    high: float | None = None

    def __repr__(self) -> str:
        lag_text = f" at lag {self.lag}" if self.lag else ""
        return f"<RankedCause {self.variable!r}{lag_text}: probability {self.cause:.2f}>"


@dataclass(frozen=True, repr=False)
class CauseRanking:
    """A sequence of `RankedCause` records, with the most probable cause first.

    Attributes
    ----------
    outcome : str
        The name of the outcome.
    causes : tuple of RankedCause
        The records, by descending `cause`, then `direct_cause`, then absolute `effect`.
    confidence : float
        The coverage of the intervals.
    notes : tuple of str
        How to read the ranking, and why any effect is missing.
    """

    outcome: str
    causes: tuple[RankedCause, ...]
    confidence: float
    notes: tuple[str, ...]

    def to_frame(self) -> pandas.DataFrame:
        """Return the ranking as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per record, and one column per attribute; `lag` only for a time series.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        columns = [field.name for field in fields(RankedCause)]
        frame = build_data_frame(columns, map(astuple, self.causes))
        frame = frame.astype(dict.fromkeys(["effect", "low", "high"], float))
        return frame if any(row.lag for row in self.causes) else frame.drop(columns="lag")

    @overload
    def __getitem__(self, index: int) -> RankedCause: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[RankedCause, ...]: ...
    def __getitem__(self, index: int | slice) -> RankedCause | tuple[RankedCause, ...]:
        return self.causes[index]

    def __iter__(self) -> Iterator[RankedCause]:
        return iter(self.causes)

    def __len__(self) -> int:
        return len(self.causes)

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_cause_ranking

        return render_cause_ranking(self)

    def __str__(self) -> str:
        from equiclass.views.cause_ranking import format_cause_ranking

        return format_cause_ranking(self)

    def __repr__(self) -> str:
        return f"<CauseRanking of {len(self):,} candidate causes of {self.outcome!r}>"


class StandardisedEffect(NamedTuple):
    """A standardised total effect, and the bounds of its interval."""

    value: float
    low: float
    high: float


type EffectEstimator = Callable[[str], Sequence[StandardisedEffect] | Message]
"""A function from a variable to its effect at each lag, or to the reason that there is none."""


def rank_causes(
    fit: Fit,
    outcome: str,
    estimate_effects: EffectEstimator,
    max_effect_count: int | None,
    confidence: float,
) -> CauseRanking:
    """Rank the causes of `outcome`, with effects for the first `max_effect_count` variables."""
    is_valid = max_effect_count is None or (type(max_effect_count) is int and max_effect_count >= 0)
    validate_parameter("max_effect_count", max_effect_count, is_valid, "None or an integer >= 0")
    validate_parameter("confidence", confidence, 0 < confidence < 1, "in (0, 1)")
    causes = sorted(_iter_candidate_causes(fit, outcome), key=_get_rank_key)
    names = list(dict.fromkeys(row.variable for row in causes))
    estimates = {name: estimate_effects(name) for name in names[:max_effect_count]}
    for index, row in enumerate(causes):
        effects = estimates.get(row.variable)
        if effects is not None and not isinstance(effects, Message):
            value, low, high = effects[row.lag]
            causes[index] = replace(row, effect=value, low=low, high=high)
    notes: list[Message] = []
    if isinstance(fit, PagFit):
        notes.append(messages.AncestralCauses())
    if fit.time:
        notes.append(messages.LaggedCauses())
    if 0 < len(estimates) < len(names):
        notes.append(messages.EffectCountLimited(len(estimates)))
    reasons = [reason for reason in estimates.values() if isinstance(reason, Message)]
    notes += reasons[:_MAX_REASON_COUNT]
    if len(reasons) > _MAX_REASON_COUNT:
        notes.append(messages.MissingEffects(len(reasons)))
    causes.sort(key=_get_rank_key)
    return CauseRanking(outcome, tuple(causes), confidence, tuple(dict.fromkeys(map(str, notes))))


def _get_rank_key(row: RankedCause) -> tuple[float, ...]:
    """Return the sort key; probabilities are rounded, so that Monte Carlo error breaks no tie."""
    return (
        *(-round(row.cause, 2), -round(row.direct_cause, 2), -abs(row.effect or 0)),
        *(-row.cause, -row.markov_blanket),
    )


def _iter_candidate_causes(fit: Fit, outcome: str) -> Iterator[RankedCause]:
    """Yield the probabilities of every variable at every lag, except the outcome at lag 0."""
    outcome_index = fit.graph.labelled_skeleton.get_index(outcome)
    if fit.posterior is None:
        raise InputError("This result was saved with no probabilities. Run discover again.")
    if isinstance(fit, DagFit):
        max_lag = fit.time.max_lag if fit.time else 0
        roles = compute_dag_roles(fit.posterior, outcome_index, fit.lagged_links, max_lag)
    elif fit.time is None:
        roles = compute_mag_roles(fit.posterior, outcome_index)
    else:
        raise InputError(
            "Causes can't be ranked with both `time=` and `hidden=True`, because the result does "
            "not distinguish a lagged cause from a lagged confounder."
        )
    names = fit.posterior.names
    lagged_probabilities = {
        (link.cause, link.lag): link.probability
        for link in fit.lagged_links
        if link.effect == outcome
    }
    for node_index, (ancestor, markov_blanket) in enumerate(zip(*roles)):
        lag, name = node_index // len(names), names[node_index % len(names)]
        if node_index == outcome_index:
            continue
        direct = (
            lagged_probabilities.get((name, lag), 0.0)
            if lag
            else fit.posterior.get_edge_probability(name, outcome)
        )
        # An edge probability may be exact, and then exceeds a frequency by Monte Carlo error.
        yield RankedCause(
            name, lag, float(max(ancestor, direct)), direct, float(max(markov_blanket, direct))
        )


def estimate_standardised_effect(
    graphs: GraphSource, data: EstimationData, outcome: str, confidence: float, cause: str
) -> list[StandardisedEffect] | Message:
    """Return the standardised effect of `cause`, or the reason that there is none."""
    if isinstance(graphs, PosteriorGraphs):
        graphs = replace(graphs, max_parent_set_count=_MAX_PARENT_SET_COUNT)
    try:
        effects = estimate_all_effects(graphs, data, cause, outcome, confidence)
    except InputError as error:
        return messages.EffectUnavailable(error)
    if (cause, outcome) in effects.refused:
        return messages.EffectUnavailable(effects.refused[cause, outcome])
    if (effect := effects.get((cause, outcome))) is None:
        return [StandardisedEffect(0.0, 0.0, 0.0)]
    factor = compute_standardising_factor(data, data.encoder.build_estimand(cause, outcome))
    if factor is None:
        return messages.UnorderedCause(cause)
    return [StandardisedEffect(*(factor * value for value in (effect.mean, *effect.interval)))]


def estimate_standardised_response(
    fit: Fit, estimate_response: Callable[[str], ImpulseResponse], cause: str
) -> list[StandardisedEffect] | Message:
    """Return the standardised impulse response to `cause`, or the reason that there is none."""
    try:
        response = estimate_response(cause)
    except InputError as error:
        return messages.EffectUnavailable(error)
    assert isinstance(fit, DagFit) and fit.lag_covariance is not None
    variances = dict(zip(fit.graph.nodes, fit.lag_covariance.covariance.diagonal().tolist()))
    factor = (variances[cause] / variances[response.outcome]) ** 0.5
    return [
        StandardisedEffect(factor * value, factor * low, factor * high)
        for value, low, high in zip(response.values, response.low, response.high)
    ]
