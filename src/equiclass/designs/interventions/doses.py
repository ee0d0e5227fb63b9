"""Edges from doses: columns that are constant within each experiment.

A dose has no within-experiment variance, so the skeleton search cannot find its edges. It becomes a
parent of a variable if one slope on the dose scores better than a separate intercept shift for each
experiment.
"""

from dataclasses import replace

import numpy as np

from equiclass.ci_tests.context import select_test_by_pair
from equiclass.designs.interventions.likelihoods import BlockModels
from equiclass.designs.interventions.shift_score import ShiftModel, estimate_states
from equiclass.designs.interventions.targets import InterventionDesign
from equiclass.jit import Float64Vector, Int32Matrix
from equiclass.scores.dag_scoring import build_parent_lists
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.query import SCORE_TOLERANCE, IndependenceTest, allocate_query, evaluate_query
from equiclass.scores.wrappers import reweight_score

_MAX_GAIN_PER_ROW = 30.0
"""An upper bound on the log-likelihood gain per row, that of an exact fit."""


def add_dose_edges(
    likelihood: Likelihood,
    directed_edges: Int32Matrix,
    shifts: ShiftModel,
    design: InterventionDesign,
    models: BlockModels,
    search: DagSearch,
) -> tuple[Likelihood, Int32Matrix]:
    """Add edges from doses by forward selection on the shift score.

    Return `likelihood`, offset so that each added edge gains what it gains under `shifts`, and the
    extended `directed_edges`. The strengths and tests of dose edges use all rows pooled.
    """
    node_count = len(search.node_order)
    dose_nodes = search.node_order[design.dose_mask[search.node_order]].tolist()
    if not dose_nodes:
        return likelihood, directed_edges
    parents = build_parent_lists(directed_edges, node_count)
    score_offsets = np.zeros((node_count, node_count))
    prohibitive_offset = -_MAX_GAIN_PER_ROW * likelihood.effective_sample_size
    score_offsets[np.ix_(dose_nodes, dose_nodes)] = prohibitive_offset
    is_dose_edge = np.zeros((node_count, node_count), bool)
    states, query = np.empty(len(design.labels), np.int8), allocate_query(node_count)

    def score_family(node: int, *extra_parents: int) -> float:
        return estimate_states(
            shifts, node, np.array([*parents[node], *extra_parents], np.int32), states
        )

    for node in np.flatnonzero(~design.dose_mask).tolist():
        while candidates := [
            d for d in dose_nodes if d not in parents[node] and search.is_edge_allowed(d, node)
        ]:
            gains = np.array([score_family(node, dose) for dose in candidates]) - score_family(node)
            dose, gain = candidates[gains.round(6).argmax()], gains.max()
            if not gain > SCORE_TOLERANCE:
                break
            _, within_gains = evaluate_query(
                likelihood.score.callback, query, node, parents[node], [dose]
            )
            score_offsets[node, dose] = score_offsets[dose, node] = gain - within_gains.item()
            is_dose_edge[node, dose] = is_dose_edge[dose, node] = True
            parents[node].append(dose)

    def compute_strengths(node: int, causes: list[int]) -> Float64Vector:
        within_strengths = likelihood.compute_strengths(node, causes)
        dose_mask = design.dose_mask[causes]
        if not dose_mask.any():
            return within_strengths
        return np.where(dose_mask, models.pooled_model.strengths(node, causes), within_strengths)

    def build_test() -> IndependenceTest:
        assert likelihood.build_test is not None
        pooled_test = models.pooled_model.build_test()
        return select_test_by_pair(likelihood.build_test(), pooled_test, is_dose_edge)

    bic = reweight_score(likelihood.bic, 1.0, np.zeros(node_count + 2), -score_offsets)
    edges = [(p, v) for v, node_parents in enumerate(parents) for p in node_parents]
    offset_likelihood = replace(
        likelihood,
        bic=bic,
        compute_strengths=compute_strengths,
        build_test=likelihood.build_test and build_test,
    )
    return offset_likelihood, np.array(edges, np.int32).reshape(-1, 2)
