"""Tests of the separating sets against an exhaustive search with d-separation."""

from itertools import combinations

import numpy as np
import pytest

import equiclass as eq
from equiclass.checking.implications import SeparatorFinder
from equiclass.simulate import random_dag


@pytest.mark.parametrize("seed", range(30))
def test_finder_separates_exactly_the_separable_pairs(seed):
    dag, rng = random_dag(8, 2.5, seed), np.random.default_rng(seed)
    confounded_pairs = [pair for pair in combinations(dag.nodes, 2) if rng.random() < 0.08]
    graph = eq.Graph(dag.nodes, dag.directed, bidirected=confounded_pairs)
    unmeasured = frozenset(dag.nodes[: seed % 3])
    selected = frozenset(dag.nodes[:1] if seed % 6 == 5 else ())
    measured, finder = set(dag.nodes) - unmeasured, SeparatorFinder(graph, unmeasured, selected)
    for x, y in combinations(sorted(measured), 2):
        if (given := finder.find_separator(x, y)) is not None:
            assert given <= measured and graph.d_separated(x, y, given | selected)
            continue
        others = measured - {x, y}
        subsets = (s for size in range(len(others) + 1) for s in combinations(others, size))
        assert not any(graph.d_separated(x, y, {*subset, *selected}) for subset in subsets)
