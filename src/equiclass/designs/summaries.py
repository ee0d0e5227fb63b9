"""Typed summaries of the group, experiment and time designs, as a result keeps them.

`msgspec.to_builtins` turns each into its documented dict, which is also its saved form. Every field
states its key explicitly, so that renaming the field changes neither.
"""

from typing import Literal

from msgspec import Struct, field

Verdict = Literal["oriented", "undecided", "conflict", "independent"]
ChangeKind = Literal["level", "slope", "noise"]


class Summary(Struct, frozen=True, omit_defaults=True):
    """A record whose fields are left out of its dict while they have their default."""


class GroupSummary(Summary, frozen=True):
    """The grouping of the rows.

    `varying` maps each variable to the parameters of its mechanism that vary between groups.
    `group_level` lists the variables that are constant within groups. `correlation_scale` is the
    estimated standard deviation of the correlations between random intercepts. `other_levels`
    describes each further level, nested or crossed, in the same way.
    """

    column: str = field(name="column")
    group_count: int = field(name="count")
    varying: dict[str, list[str]] = field(name="varying")
    group_level: list[str] | None = field(default=None, name="group_level")
    correlation_scale: float | None = field(default=None, name="link")
    other_levels: list[GroupSummary] | None = field(default=None, name="other_levels")


class DirectionTest(Summary, frozen=True):
    """The evidence of groups against `cause` -> `effect`.

    `intercepts` has the two random intercepts of a sample of groups, for a plot.
    """

    cause: str = field(name="cause")
    effect: str = field(name="effect")
    p_value: float | None = field(name="p_value")
    de_finetti_p: float | None = field(name="de_finetti_p")
    likelihood_p: float | None = field(name="likelihood_p")
    intercept_correlation: float | None = field(default=None, name="link")
    intercepts: list[list[float]] | None = field(default=None, name="levels")


class GroupEdgeSummary(Summary, frozen=True, kw_only=True):
    """The evidence of groups on one edge. `tests` has the favoured direction first.

    With several levels, `level_log_odds` has the share of `log_odds` from each.
    """

    verdict: Verdict = field(name="verdict")
    best_guess: list[str] = field(name="best_guess")
    log_odds: float | None = field(default=None, name="log_odds")
    robustness: float | None = field(name="robustness")
    reason: str = field(name="reason")
    tests: list[DirectionTest] = field(name="tests")
    level_log_odds: dict[str, float] | None = field(default=None, name="log_odds_by_level")


class MechanismChange(Struct, frozen=True, kw_only=True):
    """How one parameter of a variable's mechanism differs from the reference experiment.

    Attributes
    ----------
    experiment : str
        The label of the experiment.
    variable : str
        The name of the variable.
    category : str or None
        For a categorical variable, the category whose probability is modelled.
    kind : {"level", "slope", "noise"}
        The parameter: the mean at the experiment's own parent values, the coefficient of `parent`,
        or the standard deviation of the noise.
    parent : str or None
        For a slope, the parent, such as "A" or "A at lag 1".
    parent_category : str or None
        For a slope on a categorical parent, the category that is compared with the first.
    estimate : float
        The difference from `reference_value` in the columns' own units; for noise, the ratio.
    low, high : float
        A confidence interval for `estimate`. All of a result's intervals together have 95%
        coverage.
    standard_error : float
        The standard error of `estimate`, robust to unequal variances, groups and autocorrelation.
    p_value : float
        The p-value for no change, with Bonferroni's correction for all comparisons.
    is_significant : bool
        Whether the interval excludes 0, or for noise 1.
    reference_value : float
        The parameter under the reference mechanism.
    parents : tuple of str
        The variables that the mechanism is conditional on.
    has_unoriented_edge : bool
        Whether `variable` has an edge of unknown direction, so that `parents` may be wrong.
    """

    experiment: str = field(name="experiment")
    variable: str = field(name="variable")
    category: str | None = field(name="category")
    kind: ChangeKind = field(name="kind")
    parent: str | None = field(name="parent")
    parent_category: str | None = field(name="parent_category")
    estimate: float = field(name="estimate")
    low: float = field(name="low")
    high: float = field(name="high")
    standard_error: float = field(name="standard_error")
    p_value: float = field(name="p_value")
    is_significant: bool = field(name="is_significant")
    reference_value: float = field(name="reference_value")
    parents: tuple[str, ...] = field(name="parents")
    has_unoriented_edge: bool = field(name="has_unoriented_edge")

    def __repr__(self) -> str:
        parameter = self.kind if self.parent is None else f"slope on {self.parent!r}"
        return (
            f"<MechanismChange of {self.variable!r} in {self.experiment!r}: {parameter} "
            f"{self.estimate:.3g} [{self.low:.3g}, {self.high:.3g}]>"
        )


class ExperimentSummary(Summary, frozen=True):
    """The row count, the targets and the off-target shifts of each experiment, by label.

    `changes` has every estimated difference from the experiment `reference`. Both are None in a
    stability replicate, and in a result of format version 1 or 2.
    """

    column: str = field(name="column")
    row_counts: dict[str, int] = field(name="rows")
    targets: dict[str, list[str]] = field(name="targets")
    shifted: dict[str, list[str]] = field(name="shifted")
    are_targets_estimated: bool = field(name="estimated")
    reference: str | None = field(default=None, name="reference")
    changes: list[MechanismChange] | None = field(default=None, name="changes")


class LaggedLink(Summary, frozen=True):
    """An edge from `cause`, `lag` steps earlier, to `effect`.

    Attributes
    ----------
    cause, effect : str
        The names of the two series.
    lag : int
        The number of steps by which `cause` precedes `effect`.
    is_in_point_estimate, is_earned : bool
        Whether the link is in the best graph, and whether it is also earned.
    probability : float
        The posterior probability of the link.
    strength, margin : float or None
        The partial correlation, and the penalised log-likelihood lost without the link. They are
        None unless `is_in_point_estimate`.
    """

    cause: str = field(name="from")
    effect: str = field(name="to")
    lag: int = field(name="lag")
    is_in_point_estimate: bool = field(name="found")
    is_earned: bool = field(name="earned")
    probability: float = field(name="probability")
    strength: float | None = field(default=None, name="strength")
    margin: float | None = field(default=None, name="margin")

    def __repr__(self) -> str:
        return (
            f"<LaggedLink {self.cause!r} -> {self.effect!r} at lag {self.lag}: "
            f"probability {self.probability:.2f}>"
        )


class LagSummary(Summary, frozen=True):
    """The lag structure of a series or panel.

    `row_count` counts the rows with a full lag history. `removed_terms` maps each deterministic
    term to the series in which it is significant. `links` has every link of any posterior draw.
    """

    column: str = field(name="column")
    step: str = field(name="step")
    max_lag: int = field(name="lags")
    row_count: int = field(name="rows")
    removed_terms: dict[str, list[str]] = field(name="removed")
    links: list[LaggedLink] = field(name="links")

    @property
    def earned_links(self) -> frozenset[tuple[str, str, int]]:
        """The earned links as (cause, effect, lag)."""
        return frozenset((k.cause, k.effect, k.lag) for k in self.links if k.is_earned)
