"""The empirical Bayes edge penalty, overdispersion and in-degree penalty."""

import numpy as np
import pytest

import equiclass as eq
from equiclass.scores.structure_prior import fit_structure_prior
from equiclass.simulate import simulate


def test_edge_penalty_matches_even_odds_of_true_mixture():
    rng, effect_fraction, effect_size = np.random.default_rng(0), 0.05, 4.5
    null, effects = rng.normal(size=95_000) ** 2, rng.normal(effect_size, 1, 5000) ** 2
    chain = np.eye(10, k=1, dtype=bool)
    prior = fit_structure_prior(null, effects, chain, bic_penalty=20)
    null_log_odds = np.log((1 - effect_fraction) / (effect_fraction / 2))
    even_odds_z = (null_log_odds + effect_size**2 / 2) / effect_size
    assert prior.edge_penalty == pytest.approx(even_odds_z**2 / 2, abs=0.2)
    assert prior.overdispersion < 1.01
    assert fit_structure_prior(3 * null, effects, chain, bic_penalty=20).overdispersion > 2


@pytest.mark.parametrize("seed", range(6))
def test_star_graph_has_no_spurious_orientation(seed):
    names = [f"X{i}" for i in np.random.default_rng(seed).permutation(120)]
    star = eq.Graph(names, [(names[0], leaf) for leaf in names[1:]])
    result = eq.discover(simulate(star, 1000, seed=seed).data, model="gaussian")
    assert len(result.equivalence_class.graph.directed) < 10 and not result.graph.directed
