import numpy as np
import pytest

from equiclass.scores.gaussian import bind_partial_correlations, build_gaussian_score
from equiclass.scores.query import allocate_query, evaluate_query

NODE_COUNT, ROW_COUNT = 90, 2000


@pytest.fixture(scope="module")
def correlation():
    rng = np.random.default_rng(0)
    mixing = np.eye(NODE_COUNT) + 0.1 * rng.normal(size=(NODE_COUNT, NODE_COUNT))
    return np.corrcoef(mixing @ rng.normal(size=(NODE_COUNT, ROW_COUNT)))


def invert_family(correlation, node, parents):
    return np.linalg.inv(correlation[np.ix_([node, *parents], [node, *parents])])


# The counts lie on both sides of the SIMD width and of the stack capacity.
@pytest.mark.parametrize("parent_count", [0, 1, 6, 7, 8, 9, 15, 16, 17, 70])
@pytest.mark.parametrize("candidate_count", [0, 1, 7, 8, 89])
def test_gains_match_matrix_inversion(correlation, parent_count, candidate_count):
    rng = np.random.default_rng([parent_count, candidate_count])
    node, *others = rng.permutation(NODE_COUNT).tolist()
    parents, candidates = others[:parent_count], rng.permutation(others)[:candidate_count]
    callback, query = (
        build_gaussian_score(correlation, ROW_COUNT).callback,
        allocate_query(NODE_COUNT),
    )
    penalty_callback = build_gaussian_score(np.eye(NODE_COUNT), ROW_COUNT).callback

    def compute_expected_score(members):
        log_likelihood = ROW_COUNT / 2 * np.log(invert_family(correlation, node, members)[0, 0])
        return log_likelihood + evaluate_query(penalty_callback, query, node, members, [])[0]

    score, gains = evaluate_query(callback, query, node, parents, candidates)
    toggled_scores = [compute_expected_score(sorted({*parents} ^ {v})) for v in candidates]
    assert score == pytest.approx(compute_expected_score(parents), abs=1e-7)
    assert score + gains == pytest.approx(toggled_scores, abs=1e-7)


@pytest.mark.parametrize("parent_count", [1, 7, 8, 20])
def test_partial_correlations_match_matrix_inversion(correlation, parent_count):
    parents = list(range(1, parent_count + 1))
    precision = invert_family(correlation, 0, parents)
    expected = -precision[0, 1:] / np.sqrt(precision[0, 0] * np.diag(precision)[1:])
    assert bind_partial_correlations(correlation)(0, parents) == pytest.approx(expected)


@pytest.mark.parametrize("parent_count", [2, 8, 9, 20])
def test_collinear_parents_are_infeasible(correlation, parent_count):
    indices = [*range(parent_count), 1, *range(parent_count + 1, NODE_COUNT)]
    score = build_gaussian_score(correlation[np.ix_(indices, indices)], ROW_COUNT)
    parents = list(range(1, parent_count + 1))
    assert evaluate_query(score.callback, allocate_query(NODE_COUNT), 0, parents, [])[0] == -np.inf
