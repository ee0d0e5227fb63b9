"""The statistics of grouped rows on the direction of one edge, before any prior."""

import math
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_CONDITIONAL_TEST_GROUP_SIZE,
    MIN_MATCHED_UNDERDISPERSION,
    MIN_MATCHED_Z_SCORE,
)
from equiclass.designs.groups.de_finetti import DeFinettiTest
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.random_intercepts import RandomIntercepts, fit_random_intercepts
from equiclass.designs.groups.variables import Variable
from equiclass.designs.groups.vuong import compute_slope_log_odds


class EdgeEvidence(NamedTuple):
    """Statistics for both directions of an edge. In each pair, first -> second comes first.

    Attributes
    ----------
    intercepts : pair of RandomIntercepts
        The random intercepts under each direction.
    slope_log_odds : float
        Log odds of first -> second from random slopes and noise variances.
    p_values : pair of float
        The de Finetti test's p-value for each direction.
    matched_endpoint : {0, 1} or None
        The balanced endpoint, if any, of which most groups have a single case.
    is_balanced : bool
        Whether an endpoint is binary, with a proportion per group that appears fixed by design.
    """

    intercepts: tuple[RandomIntercepts, RandomIntercepts]
    slope_log_odds: float
    p_values: tuple[float, float]
    matched_endpoint: int | None
    is_balanced: bool

    def reverse_direction(self) -> EdgeEvidence:
        """Return the same evidence with the two endpoints swapped."""
        matched_endpoint = None if self.matched_endpoint is None else 1 - self.matched_endpoint
        return EdgeEvidence(
            self.intercepts[::-1],
            -self.slope_log_odds,
            self.p_values[::-1],
            matched_endpoint,
            self.is_balanced,
        )


def compute_edge_evidence(
    family: GroupedData, target_row_count: int, use_triplets: bool
) -> EdgeEvidence:
    """Compute the evidence on the edge between the first two variables, given the rest.

    `family` must be a `testing_sample`. The intercepts use all rows, and the more expensive
    statistics about `target_row_count` rows. With `use_triplets`, 2 rows of each group are used,
    and one of them is tested.
    """
    full_data = family.truncate_groups(2) if use_triplets else family
    thinned_data = full_data.thin_groups(target_row_count)
    # Tests with covariates are expensive, and their power depends on the number of groups.
    test_data = thinned_data
    if len(family.variables) > 2:
        test_data = thinned_data.truncate_groups(MAX_CONDITIONAL_TEST_GROUP_SIZE)
    x, y, *covariates = test_data.variables
    forward, backward = (
        DeFinettiTest(a, b, covariates, test_data.grouping, use_triplets)
        for a, b in ((x, y), (y, x))
    )
    slope_log_odds = None if use_triplets else compute_slope_log_odds(thinned_data.fitting_sample)
    if slope_log_odds is None:
        against_forward, against_backward = (
            compute_log_bayes_factor_bound(test.slope_noise_p_value) for test in (forward, backward)
        )
        slope_log_odds = against_backward - against_forward
    x, y, *covariates = full_data.variables
    balanced_endpoints = [v for v in (0, 1) if _is_balanced(family.variables[v], family.grouping)]
    matched_endpoints = (
        v for v in balanced_endpoints if _has_single_cases(family.variables[v], family.grouping)
    )
    return EdgeEvidence(
        fit_random_intercepts(x, y, covariates, full_data.grouping),
        slope_log_odds,
        (forward.p_value, backward.p_value),
        next(matched_endpoints, None),
        bool(balanced_endpoints),
    )


def compute_log_bayes_factor_bound(p_value: float) -> float:
    """Return the upper bound on the log Bayes factor against a hypothesis with `p_value`.

    It is -log(-e p log p) for p < 1/e, and otherwise 0 (Sellke, Bayarri and Berger 2001).
    """
    log_p = min(math.log(max(p_value, 1e-300)), -1.0)
    return -1 - log_p - math.log(-log_p)


def _has_single_cases(variable: Variable, grouping: Grouping) -> bool:
    """Return whether one level of the binary `variable` occurs at most once in most groups."""
    counts = grouping.sum_by_group(variable.columns[0] > 0)
    return bool(np.median(np.minimum(counts, grouping.sizes - counts)) <= 1)


def _is_balanced(variable: Variable, grouping: Grouping) -> bool:
    """Return whether `variable` is binary and strongly underdispersed across groups."""
    if variable.is_continuous or len(variable.columns) > 1:
        return False
    (x,) = variable.columns
    products = grouping.sum_pair_products(x) / grouping.sizes
    standard_error = np.std(products) / math.sqrt(len(products))
    threshold = max(MIN_MATCHED_Z_SCORE * standard_error, MIN_MATCHED_UNDERDISPERSION)
    return bool(-products.mean() > threshold)
