"""Mixed and nonlinear scores, against ordinary least squares."""

import itertools

import numpy as np
import pytest

from equiclass.scores.basis_expansion import build_regression_terms, compute_term_strengths
from equiclass.scores.mixed import build_mixed_score
from equiclass.scores.nonlinear import build_nonlinear_score
from equiclass.scores.query import allocate_query, evaluate_query
from equiclass.simulate import random_dag
from equiclass.simulate.mixed import simulate_mixed
from equiclass.tables.prepare import read_table


@pytest.fixture(scope="module")
def table():
    return read_table(simulate_mixed(random_dag(6, 3, 1), 300, 1).data)


def compute_local_score(score, node, parents):
    query = allocate_query(score.node_count)
    return evaluate_query(score.callback, query, node, sorted(parents), [])[0]


@pytest.mark.parametrize(
    "build_score, expand_basis", [(build_mixed_score, False), (build_nonlinear_score, True)]
)
def test_gains_equal_score_differences(table, build_score, expand_basis):
    score = build_score(build_regression_terms(table.values, table.level_counts, expand_basis))
    for node, *parents in itertools.permutations(range(6), 3):
        candidates = [v for v in range(6) if v != node]
        base_score, gains = evaluate_query(
            score.callback, allocate_query(6), node, parents, candidates
        )
        assert gains == pytest.approx(
            [compute_local_score(score, node, {*parents} ^ {v}) - base_score for v in candidates]
        )


def test_mixed_score_is_invariant_to_covered_edge_reversal(table):
    score = build_mixed_score(build_regression_terms(table.values, table.level_counts, False))
    for a, b, *parents in itertools.permutations(range(6), 4):
        forward = compute_local_score(score, a, parents) + compute_local_score(
            score, b, [a, *parents]
        )
        backward = compute_local_score(score, b, parents) + compute_local_score(
            score, a, [b, *parents]
        )
        assert forward == pytest.approx(backward)


def test_term_strengths_match_least_squares():
    rng = np.random.default_rng(0)
    category, x = rng.integers(4, size=500), rng.normal(size=500)
    y = np.array([0, 2, -1, 1])[category] - x + rng.normal(size=500)

    def compute_rss(*columns):
        return np.linalg.lstsq(np.column_stack([np.ones(500), *columns]), y)[1][0]

    dummies = category[:, None] == [0, 1, 2]
    terms = build_regression_terms(np.array([category, x, y]), np.array([4, 0, 0]), False)
    expected = [
        (1 - compute_rss(dummies, x) / compute_rss(x)) ** 0.5,
        -((1 - compute_rss(dummies, x) / compute_rss(dummies)) ** 0.5),
    ]
    assert compute_term_strengths(terms, 2, [0, 1]) == pytest.approx(expected, abs=1e-4)
