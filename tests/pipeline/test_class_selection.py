"""Tests of the choice between a weak v-structure and the large class without it."""

import math

import numpy as np
import pytest

from equiclass.equivalence.knowledge import Knowledge
from equiclass.jit.executor import TaskExecutor
from equiclass.pipeline.class_selection import select_probable_member
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.search.structure_search import StructureSearch

NAMES, ROW_COUNT = tuple("ABCDEFGH"), 1000


@pytest.mark.parametrize(("collider_gain", "is_retained"), [(1.5, False), (2.5, True)])
def test_collider_must_outweigh_size_of_tree_class(collider_gain, is_retained):
    """A -> C <- B orients the five children of C. The tree without it has 8 members."""
    # The gain is the log-likelihood ratio of A and B being independent, against given C.
    partial_r = math.sqrt(-math.expm1(-2 * collider_gain / ROW_COUNT))
    slope = math.sqrt(partial_r / (1 - partial_r))
    mixing = np.eye(len(NAMES))
    mixing[2, :2] = slope
    mixing[3:] += mixing[2]
    covariance = mixing @ mixing.T
    scales = np.sqrt(np.diag(covariance))
    score = build_gaussian_score(covariance / np.outer(scales, scales), ROW_COUNT)
    edges = np.array([[0, 2], [1, 2], *([2, child] for child in range(3, 8))], np.int32)
    search = StructureSearch(np.arange(len(NAMES)), None, False, TaskExecutor(1))
    selected = select_probable_member(edges, score, NAMES, search, Knowledge())
    assert np.array_equal(selected, edges) == is_retained
    assert np.count_nonzero(selected[:, 1] == 2) == 1 + is_retained
