"""The definition of the causal quantity to estimate."""

from typing import Literal, NamedTuple

from equiclass.messages import Message

MediationPart = Literal["direct", "indirect", "total"]
"""One of the effects of a mediation analysis."""


class CauseSetting(NamedTuple):
    """The two levels or numbers that the cause `name` is set to; both None for a slope."""

    name: str
    reference: str | float | None
    treatment: str | float | None


class RegimeContrast(NamedTuple):
    """A joint intervention on `settings`, or one `part` of an effect through `mediators`."""

    settings: tuple[CauseSetting, ...]
    mediators: tuple[str, ...] = ()
    part: MediationPart | None = None


class Estimand(NamedTuple):
    """The total effect of `cause` on `outcome`, with its scale and population.

    Attributes
    ----------
    cause, outcome : str
        The column names.
    contrast : tuple of str or None
        The reference and treatment levels of a discrete cause; None for a per-unit slope.
    level : str or None
        The level of a discrete outcome whose probability is measured.
    treated : bool
        Whether the population is the rows at `contrast[1]` (ATT).
    ratio : bool
        Whether the effect is a ratio instead of a difference.
    within : str or None
        The column that defines the subgroups.
    subgroup : str or None
        One level or range of `within`, or None for all rows.
    intervention : RegimeContrast or None
        The effect that the g-formula estimates instead; `cause` is its first cause.
    subgroup_bounds : tuple of float or None
        For a continuous `within`, the exclusive lower and inclusive upper bound of `subgroup`.
    shares_model : bool
        Whether the effect within `subgroup_bounds` is averaged from a model of all rows, in which
        it is a smooth function of `within`.
    doses : tuple of float or str
        The values of a numeric cause that are compared, as numbers or percentiles such as "25%".
    dose_index : int or None
        For a point of a dose-response curve, the index in `doses` at which the mean outcome is
        estimated; -1 is the mean without an intervention.
    per_sd : bool
        Whether the unit of a numeric cause is its standard deviation.
    odds_ratio : bool
        Whether the ratio compares odds instead of means.
    event : str or None
        The event column, if `outcome` is a time to an event.
    horizon : float or None
        The time up to which events count; None is the median follow-up.
    restricted_mean : bool
        Whether the outcome is the event-free time up to `horizon`, instead of the event by then.
    censoring_covariates : tuple of str
        The columns on which censoring may depend, besides the cause and the adjustment set.
    """

    cause: str
    outcome: str
    contrast: tuple[str, str] | None
    level: str | None
    treated: bool = False
    ratio: bool = False
    within: str | None = None
    subgroup: str | None = None
    intervention: RegimeContrast | None = None
    subgroup_bounds: tuple[float, float] | None = None
    shares_model: bool = False
    doses: tuple[float | str, ...] = ()
    dose_index: int | None = None
    per_sd: bool = False
    odds_ratio: bool = False
    event: str | None = None
    horizon: float | None = None
    restricted_mean: bool = False
    censoring_covariates: tuple[str, ...] = ()

    @property
    def needs_dose_model(self) -> bool:
        """Whether the effect is averaged from predictions at chosen values of the cause."""
        return self.shares_model or (self.contrast is None and (self.ratio or bool(self.doses)))

    @property
    def needs_means(self) -> bool:
        """Whether the effect needs the mean outcome under an intervention, beyond a slope."""
        return self.needs_dose_model or self.ratio or self.treated or self.dose_index is not None

    @property
    def conditioned_columns(self) -> frozenset[str]:
        """The columns that select the rows: `within`, for a subgroup."""
        return frozenset([self.within] if self.within and self.subgroup is not None else [])

    @property
    def meaning(self) -> str:
        """A description of the estimand, such as "change in Y per unit of X"."""
        return str(EstimandDescription(self))


class EstimandDescription(Message, frozen=True):
    """The description of `estimand`, which is `Effect.meaning`."""

    estimand: Estimand
