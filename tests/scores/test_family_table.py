"""Tests of the table of all local scores against least squares."""

import numpy as np
import pytest

from equiclass.scores.family_table import MIN_LOG_SCORE, tabulate_scores
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import compute_edge_penalty

ROW_COUNT = 200


@pytest.mark.parametrize("node_count", [1, 2, 3, 4, 8, 11, 12])
def test_gaussian_scores_match_least_squares(node_count):
    rng = np.random.default_rng(node_count)
    values = rng.normal(size=(ROW_COUNT, node_count)) @ rng.normal(size=(node_count, node_count))
    values = (values - values.mean(0)) / values.std(0)
    table = tabulate_scores(build_gaussian_score(values.T @ values / ROW_COUNT, ROW_COUNT))
    for mask, node in rng.integers((2**node_count, node_count), size=(100, 2)).tolist():
        parents = [v for v in range(node_count) if mask >> v & 1]
        if node in parents:
            assert table[mask, node] == MIN_LOG_SCORE
            continue
        terms, response = values[:, parents], values[:, node]
        residuals = response - terms @ np.linalg.lstsq(terms, response)[0]
        edge_count = sum(ROW_COUNT / (ROW_COUNT - k - 2.5) for k in range(len(parents)))
        penalty = edge_count * compute_edge_penalty(node_count, ROW_COUNT)
        expected = -ROW_COUNT / 2 * np.log(residuals.var()) - penalty
        assert table[mask, node] == pytest.approx(expected, abs=1e-5)


def test_collinear_parents_are_infeasible():
    values = np.random.default_rng(0).normal(size=(4, ROW_COUNT))
    values[2] = values[0] + values[1]
    table = tabulate_scores(build_gaussian_score(np.corrcoef(values), ROW_COUNT))
    assert table[0b0111, 3] < table[0b0011, 3] - 10 * ROW_COUNT
    assert table[0b0011, 2] > table[0b0001, 2] + 10 * ROW_COUNT
