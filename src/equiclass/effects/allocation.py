"""Whether a predictor of a randomised cause is a stratum of its allocation or a response to it.

A stratum must be adjusted for, and a response must not be. The two can give the same distribution
of the cause, the predictor and the outcome, so only some studies contain the answer:

- Blocked allocation keeps each stratum closer to a simple ratio than independent draws would.
- A response does not have many unordered levels, as sites and schools do.
- A stratum explains the dependence of the cause on baseline variables, and two strata collide at
  the cause. A response is itself a collider of the cause and other variables.

Otherwise the order of the columns is taken as the order of measurement, but only for a discrete
predictor whose levels fit distinct allocation ratios. The result states that presumption.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from equiclass.effects.columns import Column
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.estimators.dependence import compute_level_p_value, has_level_effects
from equiclass.effects.estimators.design import is_constant_within, scale_terms
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE
from equiclass.effects.identification.back_door import NodeSet
from equiclass.effects.row_structure import MIN_TESTED_CLUSTER_COUNT, build_clusters
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector
from equiclass.linalg import compute_residuals
from equiclass.tables.terms import broadcast_group_means

_DEPENDENCE_ALPHA = 0.001
"""Significance level at which two columns are dependent."""
_INDEPENDENCE_ALPHA = 0.05
"""P-value above which two columns count as independent."""
_RATIO_ALPHA = 0.005
"""Significance level at which strata are further from, or nearer to, simple ratios than chance."""
_DESIGN_SHARES = np.array([1 / 10, 1 / 5, 1 / 4, 3 / 10, 1 / 3, 2 / 5, 1 / 2])
"""The smaller arm's share under the allocation ratios 1:9, 1:4, 1:3, 3:7, 1:2, 2:3 and 1:1."""
_MIN_SHARE_DIFFERENCE = 0.13
"""Minimum difference in an arm's share between strata; 1:1 and 2:1 differ by 0.17."""
_MAX_BLOCKED_DRIFT = 0.012
"""Cramér-von Mises statistic that independent draws fall below with probability under 1e-4."""
_MAX_COLLIDER_TEST_COUNT = 5
"""Number of the columns most correlated with a predictor that are tested as its other cause."""
_MIN_ROWS_PER_STRATUM = 10
"""Minimum mean number of rows per value at which a column may label strata."""


class AllocationRoles(NamedTuple):
    """The predictors of a randomised cause, apart from those that are clearly responses.

    The `strata` determined the allocation. The `undecided` may have either role. The
    `presumed_responses` could be strata, but the input lists them and the outcome after the cause,
    whose arms have a simple overall ratio.
    """

    strata: NodeSet = frozenset()
    undecided: NodeSet = frozenset()
    presumed_responses: NodeSet = frozenset()


def find_allocation_roles(
    data: EstimationData, cause: str, outcome: str, unordered: NodeSet, baseline: NodeSet
) -> AllocationRoles:
    """Return the roles of the variables `unordered`, which knowledge does not order with `cause`.

    The variables `baseline` are known to precede `cause`.
    """
    if data.table is None or (store := data.store) is None or not unordered:
        return AllocationRoles()
    index_by_name = {name: index for index, name in enumerate(data.table.input_names)}
    cause_index = index_by_name.get(cause, -1)
    is_chronological = cause_index < index_by_name.get(outcome, len(index_by_name))
    earlier_names = data.table.input_names[: max(cause_index, 0)] if is_chronological else ()
    if store.is_streamed:  # its columns are continuous, and may not all fit in memory
        unordered = unordered.intersection(earlier_names)
    store.load_columns([cause, *unordered, *baseline])
    columns = {name: store.get_column(name) for name in sorted(unordered | baseline)}
    tests = _AllocationTests(store.get_column(cause), columns)
    predictors = [name for name in sorted(unordered) if tests.predicts_cause(name)]
    strata = {
        name
        for name in predictors
        if tests.has_many_unordered_levels(name)
        or tests.has_blocked_ratios(name)
        or tests.has_blocked_sequences(name)
        or any(tests.explains_dependence(name, other) for other in baseline)
    }
    for pair in combinations(filter(tests.may_label_strata, predictors), 2):
        if tests.collide_at_cause(*pair):
            strata.update(pair)
    may_be_unstratified = is_chronological and tests.may_have_common_ratio()
    undecided, presumed_responses = set[str](), set[str]()
    for name in set(predictors) - strata:
        is_earlier, has_ratios = name in earlier_names, tests.may_have_design_ratios(name)
        if not (is_earlier or has_ratios) or tests.is_collider(name):
            continue
        if is_earlier and has_ratios:
            strata.add(name)
        elif may_be_unstratified and not is_earlier:
            presumed_responses.add(name)
        else:
            undecided.add(name)
    return AllocationRoles(frozenset(strata), frozenset(undecided), frozenset(presumed_responses))


class _AllocationTests:
    """Tests of how the randomised `cause` relates to each of `columns`."""

    def __init__(self, cause: Column, columns: Mapping[str, Column]) -> None:
        self._cause, self._columns = cause, columns
        self._cause_terms = scale_terms(cause.encode_terms())
        self._terms = {name: scale_terms(column.encode_terms()) for name, column in columns.items()}
        self._marginal_p_values = {
            name: _compute_p_value(self._cause_terms, terms) for name, terms in self._terms.items()
        }

    def may_label_strata(self, name: str) -> bool:
        """Return whether the column `name` has few enough values to be strata."""
        column = self._columns[name]
        return 0 < _MIN_ROWS_PER_STRATUM * column.level_count <= len(column.values)

    def predicts_cause(self, name: str) -> bool:
        """Return whether the column `name` is associated with the cause without determining it."""
        column, alpha = self._columns[name], _DEPENDENCE_ALPHA / max(len(self._cause_terms), 1)
        if self.may_label_strata(name):
            codes = build_clusters(name, column).codes
            if is_constant_within(self._cause.values, codes):
                return False
            if any(compute_level_p_value(term, codes) < alpha for term in self._cause_terms):
                return True
        return self._marginal_p_values[name] < _DEPENDENCE_ALPHA

    def has_many_unordered_levels(self, name: str) -> bool:
        """Return whether the column `name` is many labels, or numbers with no trend in the cause.

        The share of an arm would vary smoothly along the values of a numeric response.
        """
        column = self._columns[name]
        if not self.may_label_strata(name) or column.codes is None or self._has_trend(name):
            return False
        if build_clusters(name, column).effective_count < MIN_TESTED_CLUSTER_COUNT:
            return False
        rows = column.codes >= 0
        return column.numbers is None or any(
            has_level_effects(term[rows], column.codes[rows], _DEPENDENCE_ALPHA, True)
            for term in self._cause_terms
        )

    def has_blocked_ratios(self, name: str) -> bool:
        """Return whether the levels of `name` are nearer to simple ratios than chance allows.

        If the shares were arbitrary, a level's deviation would be uniform on the range between two
        adjacent ratios. The levels are combined by Fisher's method.
        """
        if not (sequences := self._split_arm_sequence(name)):
            return False
        sizes, indices, deviations = _compare_with_design_shares(sequences)
        widths = np.gradient(np.r_[_DESIGN_SHARES, 1 - _DESIGN_SHARES[-2]])[indices]
        p_values = np.minimum(np.maximum(2 * deviations, 1) / (widths * sizes), 1)
        return bool(chdtrc(2 * len(sizes), -2 * np.log(p_values).sum()) < _RATIO_ALPHA)

    def has_blocked_sequences(self, name: str) -> bool:
        """Return whether the arms stay balanced along the rows of each level of `name`.

        The running imbalance of independent draws is a Brownian bridge, whereas every permuted
        block returns it to 0.
        """
        sequences = self._split_arm_sequence(name)
        return bool(sequences) and all(
            np.square((arms - arms.mean()).cumsum()).mean()
            < _MAX_BLOCKED_DRIFT * len(arms) * arms.var()
            for arms in sequences
        )

    def may_have_design_ratios(self, name: str) -> bool:
        """Return whether independent draws at distinct simple ratios fit the levels of `name`."""
        sequences = self._split_arm_sequence(name)
        if not sequences or self._has_trend(name):
            return False
        are_distinct = np.ptp([arms.mean() for arms in sequences]) > _MIN_SHARE_DIFFERENCE
        return bool(are_distinct) and _compute_ratio_p_value(sequences) > _RATIO_ALPHA

    def may_have_common_ratio(self) -> bool:
        """Return whether independent draws at one simple ratio fit the sizes of the arms."""
        if self._arm_sequence is None:
            return True
        arms = self._arm_sequence[~np.isnan(self._arm_sequence)]
        return _compute_ratio_p_value([arms]) > _RATIO_ALPHA

    def explains_dependence(self, name: str, baseline_name: str) -> bool:
        """Return whether the cause depends on `baseline_name`, but not given the column `name`."""
        terms = self._cause_terms, self._terms[baseline_name]
        return (
            self._marginal_p_values[baseline_name] < _DEPENDENCE_ALPHA / len(self._terms)
            and _compute_p_value(*terms, self._terms[name]) > _INDEPENDENCE_ALPHA
            and _compute_p_value(self._cause_terms, self._terms[name], terms[1]) < _DEPENDENCE_ALPHA
        )

    def collide_at_cause(self, first_name: str, second_name: str) -> bool:
        """Return whether two columns are independent, but dependent given the cause."""
        terms = self._terms[first_name], self._terms[second_name]
        is_independent = _compute_p_value(*terms) > _INDEPENDENCE_ALPHA
        alpha = _DEPENDENCE_ALPHA / len(self._terms)
        return is_independent and _compute_p_value(*terms, self._cause_terms) < alpha

    def is_collider(self, name: str) -> bool:
        """Return whether some column is independent of the cause, but not given `name`."""
        terms, alpha = self._terms[name], _DEPENDENCE_ALPHA / len(self._terms)
        independent_terms = [
            self._terms[other]
            for other, p_value in self._marginal_p_values.items()
            if p_value > _INDEPENDENCE_ALPHA and other != name
        ]
        independent_terms.sort(key=lambda other: -np.abs(terms @ other.T).max(initial=0))
        return any(
            _compute_p_value(self._cause_terms, other, terms) < alpha
            for other in independent_terms[:_MAX_COLLIDER_TEST_COUNT]
        )

    def _has_trend(self, name: str) -> bool:
        """Return whether `name` has many values, whose association with the cause is linear."""
        column, terms = self._columns[name], self._cause_terms
        if column.numbers is None or column.level_count < MIN_TESTED_CLUSTER_COUNT:
            return False
        level_means = broadcast_group_means(terms, build_clusters(name, column).codes)
        trend_squares = np.square(self._terms[name] @ terms.T).sum() / terms.shape[1]
        return bool(2 * trend_squares > np.square(level_means).sum())

    @cached_property
    def _arm_sequence(self) -> Float64Vector | None:
        """The indicator of the largest arm, NaN if missing; None for a continuous cause."""
        codes = self._cause.codes
        if not self._cause.is_discrete or codes is None:
            return None
        return np.where(codes < 0, np.nan, codes == np.bincount(codes[codes >= 0]).argmax())

    def _split_arm_sequence(self, name: str) -> list[Float64Vector]:
        """Return the observed `_arm_sequence` in each level of `name`; none if it has no levels."""
        arms, codes = self._arm_sequence, self._columns[name].codes
        if arms is None or codes is None or not self.may_label_strata(name):
            return []
        rows = np.flatnonzero((codes >= 0) & ~np.isnan(arms))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        sequences = np.split(arms[rows], np.flatnonzero(np.diff(codes[rows])) + 1)
        return sequences if len(sequences) > 1 else []


def _compare_with_design_shares(
    sequences: Sequence[Float64Vector],
) -> tuple[Int64Vector, Int64Vector, Float64Vector]:
    """Return each 0/1 sequence's length, its nearest design share's index, and the gap in rows."""
    sizes, counts = np.array([(len(arms), arms.sum()) for arms in sequences], np.int64).T
    smaller_counts = np.minimum(counts, sizes - counts)
    deviations = np.abs(smaller_counts[:, None] - sizes[:, None] * _DESIGN_SHARES)
    return sizes, deviations.argmin(1), deviations.min(1)


def _compute_ratio_p_value(sequences: Sequence[Float64Vector]) -> float:
    """Test that each of the 0/1 `sequences` was drawn independently at a design share."""
    sizes, indices, deviations = _compare_with_design_shares(sequences)
    variances = sizes * _DESIGN_SHARES[indices] * (1 - _DESIGN_SHARES[indices])
    return float(chdtrc(len(sizes), (deviations**2 / variances).sum()))


def _compute_p_value(
    first: Float64Matrix, second: Float64Matrix, conditioning: Float64Matrix | None = None
) -> float:
    """Test that no term of `first` is correlated with one of `second`, given `conditioning`.

    All terms have mean 0. The variances allow for heteroscedasticity.
    """
    if conditioning is not None:
        first, second = (compute_residuals(conditioning, terms) for terms in (first, second))
    variances = first**2 @ (second**2).T + VARIANCE_TOLERANCE * first.shape[1]
    statistics = (first @ second.T) ** 2 / variances
    return min(float(chdtrc(1, statistics.max(initial=0))) * max(statistics.size, 1), 1.0)
