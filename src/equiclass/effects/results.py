"""Public result types of effect estimation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from equiclass.effects.estimators.estimate import Overlap
from equiclass.effects.estimators.robustness import Robustness
from equiclass.effects.output import EstimateOutput
from equiclass.formats.data_frames import build_data_frame
from equiclass.graphs.graph import NamePair

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]

EffectBasis = Literal["graph", "fit", "randomised"]
"""The graphs under which an effect is estimated; see `Effect.basis`."""
WarningProvider = Callable[[], tuple[str, ...]]
"""Callable that returns the result's warnings, so that checks run only on demand."""


@dataclass(frozen=True, repr=False)
class UncleanedEstimate:
    """An estimate that includes the cells removed as outliers or missing-value codes.

    Attributes
    ----------
    value, low, high : float
        The point estimate and the bounds of its confidence interval.
    columns : tuple of str
        The columns whose removed cells are included.
    is_covered : bool
        Whether the effect's interval covers this one. It is False if the cells are a few isolated
        outliers, or negative codes in a nonnegative column.
    """

    value: float
    low: float
    high: float
    columns: tuple[str, ...]
    is_covered: bool

    def __repr__(self) -> str:
        return f"<UncleanedEstimate: {self.value:.3g} ({self.low:.3g} to {self.high:.3g})>"


@dataclass(frozen=True, repr=False)
class EffectEstimate:
    """The estimate of an effect under one subset of the candidate graphs.

    Attributes
    ----------
    value : float
        The point estimate.
    error : float
        Its standard error.
    low, high : float
        The bounds of its confidence interval.
    weight : Fraction
        The proportion of the graphs to which the estimate applies.
    adjustment : tuple of str or None
        The adjustment set, or None if those graphs imply that there is no effect.
    optimal : bool
        Whether `adjustment` is the optimal adjustment set.
    rows : int
        The number of rows used.
    method : str or None
        "regression", "means", "doubly robust", "instrument", "front door", "g-formula" or
        "mediation formula". None if nothing was estimated.
    through : tuple of str
        The instruments, the mediators, or the intermediate variables of a g-formula.
    overlap : Overlap or None
        The propensity score diagnostics of an adjusted contrast.
    robustness : Robustness or None
        The sensitivity of the estimate to unmeasured confounding.
    uncleaned : UncleanedEstimate or None
        The estimate with the cells that cleaning removed, if they change it.
    unsupported_fraction : float
        For given values of a numeric cause, the largest fraction of rows for which one is an
        extrapolation, given their covariates; otherwise 0.
    """

    value: float
    error: float
    low: float
    high: float
    weight: Fraction
    adjustment: tuple[str, ...] | None
    optimal: bool
    rows: int
    method: str | None = None
    through: tuple[str, ...] = ()
    overlap: Overlap | None = None
    robustness: Robustness | None = None
    uncleaned: UncleanedEstimate | None = None
    unsupported_fraction: float = 0.0

    def __repr__(self) -> str:
        return (
            f"<EffectEstimate: {self.value:.3g} ({self.low:.3g} to {self.high:.3g}), "
            f"weight {float(self.weight):.2f}>"
        )


@dataclass(frozen=True)
class StableEffect:
    """An effect pooled over the equivalence classes of all stability replicates.

    Attributes
    ----------
    mean : float
        The weighted mean of the estimates.
    low, high : float
        The bounds of an interval that covers sampling error and graph uncertainty.
    zero_share : float
        The proportion of the DAGs with no directed path from the cause to the outcome.
    """

    mean: float
    low: float
    high: float
    zero_share: float


class _WarningsMixin:
    """Mixin that evaluates its providers on access, and before pickling."""

    warning_provider: WarningProvider
    failed_check_provider: WarningProvider

    @property
    def warnings(self) -> tuple[str, ...]:
        """The discovery result's failed checks, with advice, and its notes on the table."""
        return self.warning_provider()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "warning_provider": partial(tuple, self.warning_provider()),
            "failed_check_provider": partial(tuple, self.failed_check_provider()),
        }


@dataclass(frozen=True, repr=False)
class Effect(_WarningsMixin, EstimateOutput):
    """The total effect of one variable on another, over all candidate graphs.

    Attributes
    ----------
    cause, outcome : str
        The names of the two variables.
    meaning : str
        A description of the estimand, such as "change in Y per unit of X".
    possibilities : tuple of EffectEstimate
        The distinct estimates, in descending order of weight.
    confidence : float
        The confidence level of the intervals.
    notes : tuple of str
        Caveats on the estimation.
    stable : StableEffect or None
        The effect over the replicates, once stability has been computed.
    basis : {"graph", "fit", "randomised"}
        "graph" if one graph was assumed true, "fit" for the posterior over graphs, or "randomised".
    ratio : bool
        Whether the values are ratios instead of differences.
    undecided : tuple of str
        The variables whose causal order relative to `cause` would identify the effect.
    subgroups : dict of str to Effect
        The effect at each level, or in each tertile, of the column passed as `within`.
    assumptions : str or None
        What an identified effect rests on; None if it is not identified.
    modification_p_value : float or None
        The p-value of the test that the effects in `subgroups` are equal; None if not tested.
    warning_provider, failed_check_provider : callable
        Internal sources of `warnings`, and of the names of the failed checks.
    """

    cause: str
    outcome: str
    meaning: str
    possibilities: tuple[EffectEstimate, ...]
    confidence: float
    notes: tuple[str, ...] = ()
    stable: StableEffect | None = None
    basis: EffectBasis = "graph"
    ratio: bool = False
    undecided: tuple[str, ...] = ()
    subgroups: dict[str, Effect] = field(default_factory=dict, hash=False)
    assumptions: str | None = None
    modification_p_value: float | None = None
    warning_provider: WarningProvider = field(default=tuple, compare=False)
    failed_check_provider: WarningProvider = field(default=tuple, compare=False)

    @property
    def identified(self) -> bool:
        """Whether all candidate graphs give the same estimate."""
        return len(self.possibilities) == 1

    @property
    def experiment(self) -> tuple[str, ...]:
        """The intervention targets that are guaranteed to identify the effect."""
        return () if self.identified else (self.cause,)

    @property
    def values(self) -> tuple[float, ...]:
        """The point estimate of each entry of `possibilities`."""
        return tuple(estimate.value for estimate in self.possibilities)

    @property
    def weights(self) -> tuple[Fraction, ...]:
        """The weight of each estimate: posterior mass, or an exact fraction of a class."""
        return tuple(estimate.weight for estimate in self.possibilities)

    @property
    def mean(self) -> float:
        """The mean of `values`, weighted by `weights`."""
        return sum(estimate.value * float(estimate.weight) for estimate in self.possibilities)

    @property
    def bounds(self) -> tuple[float, float]:
        """The minimum and the maximum of `values`."""
        return min(self.values), max(self.values)

    @property
    def interval(self) -> tuple[float, float]:
        """The smallest interval that contains the confidence interval of every estimate."""
        low = min(estimate.low for estimate in self.possibilities)
        return low, max(estimate.high for estimate in self.possibilities)

    @property
    def robustness(self) -> Robustness | None:
        """The `Robustness` of the highest-weight estimate that has one, or None."""
        return next(
            (estimate.robustness for estimate in self.possibilities if estimate.robustness), None
        )

    @property
    def overlap(self) -> Overlap | None:
        """The `Overlap` of the highest-weight estimate that has one, or None."""
        return next((estimate.overlap for estimate in self.possibilities if estimate.overlap), None)

    def to_frame(self) -> pandas.DataFrame:
        """Return the estimates as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per entry of `possibilities`, followed by the rows of each subgroup.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        return build_data_frame(_ESTIMATE_COLUMNS, self._iter_rows(None))

    def _iter_rows(self, subgroup: str | None) -> Iterator[tuple[object, ...]]:
        for estimate in self.possibilities:
            statistics = (
                float(estimate.weight),
                estimate.value,
                estimate.error,
                estimate.low,
                estimate.high,
            )
            details = (
                estimate.method,
                estimate.adjustment,
                estimate.rows,
                estimate.robustness and estimate.robustness.value,
            )
            yield self.cause, self.outcome, self.meaning, subgroup, *statistics, *details
        for level, effect in self.subgroups.items():
            yield from effect._iter_rows(level)

    def __str__(self) -> str:
        from equiclass.views.effects import format_effect

        return format_effect(self, self.failed_check_provider())

    def __repr__(self) -> str:
        return f"<Effect of {self.cause!r} on {self.outcome!r}: {self.mean:.3g}>"

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_effect

        return render_effect(self)


class Effects(dict[NamePair, Effect], _WarningsMixin):
    """A dictionary from `(cause, outcome)` to `Effect`.

    Attributes
    ----------
    refused : dict of (str, str) to str
        The reason for each pair whose effect could not be estimated.
    complete : bool
        True if all other requested pairs have no effect; False if some were not evaluated.
    """

    def __init__(self) -> None:
        self.refused: dict[NamePair, str] = {}
        self.complete = True
        self.warning_provider = self.failed_check_provider = tuple

    def to_frame(self) -> pandas.DataFrame:
        """Return the effects as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per `(cause, outcome)` pair.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        rows = (
            (
                *pair,
                effect.meaning,
                effect.identified,
                effect.mean,
                *effect.interval,
                *effect.bounds,
                effect.robustness and effect.robustness.value,
            )
            for pair, effect in self.items()
        )
        return build_data_frame(_EFFECT_COLUMNS, rows)

    def __str__(self) -> str:
        from equiclass.views.effects import format_effects

        return format_effects(self, self.failed_check_provider())

    def __repr__(self) -> str:
        return f"<Effects of {len(self):,} pairs>"

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_effects

        return render_effects(self)


_ESTIMATE_COLUMNS = (
    *("cause", "outcome", "meaning", "subgroup", "weight", "value", "error", "low", "high"),
    *("method", "adjustment", "rows", "robustness"),
)
_EFFECT_COLUMNS = (
    *("cause", "outcome", "meaning", "identified", "mean", "low", "high", "least", "greatest"),
    "robustness",
)
