"""Reweighted and permuted scores."""

import numpy as np
import pytest

from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import allocate_query, evaluate_query
from equiclass.scores.wrappers import permute_score, reweight_score


def test_wrapped_score_gains_equal_score_differences():
    rng = np.random.default_rng(0)
    base_score = build_gaussian_score(np.corrcoef(rng.normal(size=(6, 100)).cumsum(0)), 100)
    penalized_score = reweight_score(
        base_score, 0.4, rng.random(8).cumsum(), rng.normal(size=(6, 6))
    )
    order, query = rng.permutation(6), allocate_query(6)
    score, parents, candidates = permute_score(penalized_score, order), {1, 4}, [1, 2, 3, 4, 5]
    value, gains = evaluate_query(score.callback, query, 0, sorted(parents), candidates)
    toggled_scores = [
        evaluate_query(score.callback, query, 0, sorted(parents ^ {v}), [])[0] for v in candidates
    ]
    assert gains == pytest.approx(np.array(toggled_scores) - value)
    assert value == pytest.approx(
        evaluate_query(penalized_score.callback, query, order[0], order[[1, 4]], [])[0]
    )
