"""Bivariate causal direction from grouped data.

If the mechanisms of a cause and of its effect vary independently between groups, only the true
direction factorizes the data into independent mechanisms. This is the causal de Finetti theorem
(Guo, Tóth, Schölkopf and Huszár 2023); docs/groups.md describes the tests.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, get_args

import msgspec

from equiclass.choices import DeFinettiVariant
from equiclass.constants import DEFAULT_GROUP_ALPHA, DEFAULT_TOLERANCE
from equiclass.designs.groups.design import check_groups
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.heterogeneity import find_varying_aspects
from equiclass.designs.groups.hierarchy import Hierarchy, build_hierarchy
from equiclass.designs.groups.level_data import LevelData, build_level_data
from equiclass.designs.groups.messages import SerialRows
from equiclass.designs.groups.model_selection import build_mixture_likelihood
from equiclass.designs.groups.two_level_model import TwoLevelModel
from equiclass.designs.groups.verdicts import GroupOrienter
from equiclass.designs.groups.vuong import compute_edge_gains
from equiclass.designs.summaries import Verdict
from equiclass.designs.time_series.serial_dependence import are_serial_within_groups
from equiclass.errors import InputError, validate_choice, validate_parameter
from equiclass.formats.output import Picture
from equiclass.graphs.graph import NamePair
from equiclass.input_types import GroupColumns, TableLike, to_name
from equiclass.jit.blas import limit_blas_threads
from equiclass.jit.executor import TaskExecutor
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.messages import IndependentPair
from equiclass.scores.likelihood import Likelihood
from equiclass.scores.query import allocate_query, evaluate_query
from equiclass.tables.column_types import ColumnTypes
from equiclass.tables.missing_values import select_complete_cases
from equiclass.tables.prepare import prepare_table, read_table
from equiclass.tables.table import Table


@dataclass(frozen=True, repr=False)
class PairResult:
    """The result of `direction` for one pair of variables.

    Attributes
    ----------
    variables : tuple of (str, str)
        The arguments `x` and `y`.
    verdict : {"oriented", "undecided", "conflict", "independent"}
        The decision. "conflict" means that both directions are rejected.
    reason : str
        The explanation of `verdict`.
    arrow : tuple of (str, str) or None
        `(cause, effect)` if `verdict` is "oriented".
    best_guess : tuple of (str, str) or None
        The forced choice of `(cause, effect)`; None if `verdict` is "independent".
    robustness : float or None
        The smallest correlation between the two mechanisms at which the rejected direction would
        fit.
    tests : list of dict
        The evidence against each direction, with the keys "cause", "effect" and "p_value" among
        others. It is empty if the directions could not be tested.
    varying : dict of str to list of str
        For each variable, the parameters that vary between groups under `best_guess`.
    group : str
        The name of the group column; of several, the outermost.
    groups : int
        The number of groups.
    rows : int
        The number of rows used.
    notes : tuple of str
        Messages about reading and cleaning the table.
    log_odds : float
        The log odds of `best_guess` against its reverse.
    log_odds_by_level : dict of str to float
        The share of `log_odds` from each grouping level that could be tested.
    """

    variables: NamePair
    verdict: Verdict
    reason: str
    arrow: NamePair | None
    best_guess: NamePair | None
    robustness: float | None
    tests: list[dict[str, Any]]
    varying: dict[str, list[str]]
    group: str
    groups: int
    rows: int
    notes: tuple[str, ...]
    log_odds: float
    log_odds_by_level: dict[str, float]

    def p_value(self, cause: str, effect: str) -> float | None:
        """Return the p-value for the null hypothesis that `cause` causes `effect`.

        Parameters
        ----------
        cause, effect : str
            The two names in `variables`, in either order.

        Returns
        -------
        float or None
            None if there were too few groups for the test.

        Raises
        ------
        InputError
            If `cause` and `effect` are not the two names in `variables`.
        """
        if {cause, effect} != set(self.variables):
            raise InputError(
                f"cause and effect must be {self.variables}; got {(cause, effect)}",
                parameter="cause",
                value=cause,
            )
        return next((test["p_value"] for test in self.tests if test["cause"] == cause), None)

    def plot(self) -> Picture:
        """Plot each group's two random intercepts under each direction.

        Returns
        -------
        Picture
            An SVG image with one point per group and direction.
        """
        from equiclass.views.direction import plot_random_intercepts

        return plot_random_intercepts(self.tests)

    def __str__(self) -> str:
        from equiclass.views.direction import format_direction

        return format_direction(self)

    def __repr__(self) -> str:
        return f"<PairResult of {self.variables}: {self.verdict}>"


@limit_blas_threads()
def direction(
    data: TableLike,
    x: str,
    y: str,
    group: GroupColumns,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    alpha: float = DEFAULT_GROUP_ALPHA,
    test: DeFinettiVariant = "mates",
    seed: int = 0,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> PairResult:
    """Infer which of two variables causes the other from their variation between groups.

    Parameters
    ----------
    data : path, data frame, Arrow table or dict of arrays
        The table. Rows with a missing value in `x` or `y` are dropped.
    x, y : str
        The names of the two variables.
    group : str or list of str
        The column of group labels, or several that are nested or crossed. Their evidence adds up.
    tolerance : float, default 0.7
        The largest standard deviation, in [0, 1], of the correlation between the two mechanisms'
        random intercepts. 0 assumes independent mechanisms.
    alpha : float, default 0.05
        The significance level of the de Finetti test, in (0, 1).
    test : {"mates", "triplets"}, default "mates"
        "mates" compares each row with all other rows of its group. "triplets" is the original
        test, on one random pair of rows from each group.
    seed : int, default 0
        The seed for sampling rows and groups.
    types : mapping, optional
        Column types, as for `discover`.
    reading : mapping, optional
        Options for parsing a file, as for `discover`.

    Returns
    -------
    PairResult
        The verdict, the more probable direction and the evidence.

    Raises
    ------
    InputError
        If `x`, `y` and `group` are not three different usable columns, if `x` or `y` is constant
        within groups, or if an option is invalid.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate_groups
    >>> data = simulate_groups(eq.Graph.parse("A -> B"), 400, 25).data
    >>> eq.direction(data, "A", "B", group="group").best_guess
    ('A', 'B')
    """
    validate_choice("test", test, get_args(DeFinettiVariant))
    x, y = to_name(x), to_name(y)
    validate_parameter("y", y, x != y, "another column than x")
    validate_parameter("group", group, group is not None, "a column, or a list of columns")
    options = DiscoveryOptions(seed=seed, alpha=alpha, tolerance=tolerance)
    table = read_table(data, [x, y], types, group, None, reading)
    is_distinct = {x, y}.isdisjoint(table.group_columns)
    validate_parameter("group", group, is_distinct, "different from x and y")
    table = prepare_table(select_complete_cases(table))
    if table.excluded_columns:
        name, reason = next(iter(table.excluded_columns.items()))
        raise InputError(
            f"{name} is excluded: {reason}.", parameter="x" if name == x else "y", value=name
        )
    check_groups(table)
    hierarchy, (a, b) = build_hierarchy(table), table.names
    levels = build_level_data(table, hierarchy, seed)
    testable_levels = [level for level in levels if level.is_testable.all()]
    if not testable_levels:
        _reject_group_level_columns(table.names, hierarchy, x)
    orienter = GroupOrienter((a, b), levels, options, use_triplets=test == "triplets")
    (orientation,) = orienter.compute_verdicts([(0, 1)], TaskExecutor())
    forward_gain, backward_gain = _compute_edge_gains(table, hierarchy, levels[-1].data)
    best_guess: NamePair | None = orientation.arrow
    no_odds = orientation._replace(log_odds=0.0, robustness=None, level_log_odds={})
    if max(forward_gain, backward_gain) <= 0:
        best_guess = None
        orientation = no_odds._replace(verdict="independent", reason=IndependentPair())
    elif orientation.verdict == "oriented" and are_serial_within_groups(
        table.values, hierarchy.levels[-1].codes
    ):
        orientation = no_odds._replace(verdict="undecided", reason=SerialRows())
    elif orientation.verdict != "oriented" and forward_gain != backward_gain:
        forward_log_odds = (
            orientation.log_odds if orientation.arrow == (a, b) else -orientation.log_odds
        )
        best_guess = (a, b) if forward_gain + forward_log_odds > backward_gain else (b, a)
    sign = 1 if best_guess == orientation.arrow else -1
    assert table.groups is not None
    return PairResult(
        variables=(x, y),
        verdict=orientation.verdict,
        reason=str(orientation.reason),
        arrow=best_guess if orientation.verdict == "oriented" else None,
        best_guess=best_guess,
        robustness=orientation.robustness,
        tests=msgspec.to_builtins(orientation.build_test_records(include_points=True)),
        varying=_find_varying_parameters(testable_levels, table.names, best_guess, alpha),
        group=table.groups.column,
        groups=len(table.groups.labels),
        rows=table.row_count,
        notes=tuple(map(str, table.notes)),
        log_odds=sign * orientation.log_odds + 0.0,
        log_odds_by_level={k: sign * value for k, value in orientation.level_log_odds.items()},
    )


def _reject_group_level_columns(names: tuple[str, ...], hierarchy: Hierarchy, x: str) -> None:
    """Raise `InputError` if one of `names` is constant within the groups of a declared level."""
    for name, level_index in zip(names, hierarchy.own_levels):
        column = hierarchy.levels[level_index].column
        if level_index >= 0 and column not in hierarchy.undeclared:
            raise InputError(
                f"{name} is constant within each {column}, so the test does not apply to it. "
                "discover finds the edges of such a column.",
                parameter="x" if name == x else "y",
                value=name,
            )


def _compute_edge_gains(
    table: Table, hierarchy: Hierarchy, grouped_data: GroupedData
) -> tuple[float, float]:
    """Return the score gains of the edges 0 -> 1 and 1 -> 0.

    For one continuous and one discrete variable, or several levels, both equal the larger gain.
    """
    is_continuous = [variable.is_continuous for variable in grouped_data.variables]
    has_one_level = len(hierarchy.levels) == 1
    if has_one_level and all(is_continuous):
        return compute_edge_gains(grouped_data.fitting_sample)
    build_model = partial(TwoLevelModel, table, hierarchy)
    if has_one_level and not any(is_continuous):
        return _evaluate_edge_gains(build_mixture_likelihood(table, build_model("mixed")))
    likelihoods = [build_model("nonlinear").build_fixed_slopes_likelihood()]
    if table.level_counts.max() <= 2:
        likelihoods.append(build_model("rank").build_random_slopes_likelihood(is_exact=True))
    gain = max(max(_evaluate_edge_gains(likelihood)) for likelihood in likelihoods)
    return gain, gain


def _evaluate_edge_gains(likelihood: Likelihood) -> tuple[float, float]:
    """Return the gains of the edges 0 -> 1 and 1 -> 0 under `likelihood`."""
    forward_gain, backward_gain = (
        evaluate_query(likelihood.bic.callback, allocate_query(2), 1 - cause, [], [cause])[1].item()
        for cause in (0, 1)
    )
    return forward_gain, backward_gain


def _find_varying_parameters(
    levels: list[LevelData], names: tuple[str, ...], directed_edge: NamePair | None, alpha: float
) -> dict[str, list[str]]:
    """Map each variable to its parameters that vary at any of `levels`, given `directed_edge`."""
    varying = {}
    for v, name in enumerate(names):
        family = [v, 1 - v] if directed_edge and directed_edge[1] == name else [v]
        samples = [level.data.fitting_sample.select_complete_cases(family) for level in levels]
        aspect_lists = [find_varying_aspects(data, alpha / 6 / len(levels)) for data in samples]
        varying[name] = list(dict.fromkeys(chain(*aspect_lists)))
    return varying
