"""Structure search that estimates which mechanisms each experiment changed.

The skeleton is learned from variation within experiments, where a mean shift cannot create a
spurious edge. The shift score then orients those edges by the mechanism changes that each
orientation needs.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from equiclass.designs.interventions.doses import add_dose_edges
from equiclass.designs.interventions.drift import Drift, discount_statistics, estimate_drift
from equiclass.designs.interventions.likelihoods import BlockModels
from equiclass.designs.interventions.mechanism_changes import MechanismChanges
from equiclass.designs.interventions.shift_score import (
    FIXED_SKELETON_EDGE_COST,
    MECHANISM_CHANGE,
    ShiftModel,
    build_shift_model,
    build_shift_score,
    compute_shift_family_score,
    compute_unpooled_log_likelihood,
    estimate_states,
)
from equiclass.designs.interventions.sufficient_statistics import SufficientStatistics
from equiclass.designs.interventions.targets import InterventionDesign
from equiclass.graphs.graph import Graph
from equiclass.jit import BoolVector, Int32Matrix
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.query import SCORE_TOLERANCE


class _Candidate(NamedTuple):
    """A candidate DAG as (parent, child) rows, with its likelihood and mechanism changes."""

    likelihood: Likelihood
    directed_edges: Int32Matrix
    changes: MechanismChanges


class ShiftSearchResult(NamedTuple):
    """The DAG that a `ShiftSearch` selected.

    Attributes
    ----------
    likelihood : Likelihood
        The data model that selected the edges.
    directed_edges : ndarray of shape (edge_count, 2)
        The (parent, child) indices.
    unadjusted_changes : MechanismChanges
        Every change that exceeds sampling error.
    drift_adjusted_changes : MechanismChanges
        The changes that also exceed the drift.
    drift : Drift
        The estimated drift, before any lower bound is applied.
    """

    likelihood: Likelihood
    directed_edges: Int32Matrix
    unadjusted_changes: MechanismChanges
    drift_adjusted_changes: MechanismChanges
    drift: Drift


@dataclass(frozen=True)
class ShiftSearch:
    """A joint search for a DAG on `names` and for the mechanism changes of each experiment."""

    names: tuple[str, ...]
    design: InterventionDesign
    models: BlockModels
    search: DagSearch
    executor: TaskExecutor

    def find_dag(self) -> ShiftSearchResult:
        """Search for the skeleton and its orientation, then adjust for drift."""
        self.executor.compile_kernels(
            estimate_states, compute_shift_family_score, compute_unpooled_log_likelihood
        )
        best_candidate = self._fit_candidate(False)
        off_target_states = best_candidate.changes.states[self.design.target_mask == 0]
        if (off_target_states == MECHANISM_CHANGE).any() and not self.executor.timed_out:
            # Pooling rows with different slopes can create spurious edges, so refit unpooled.
            if self.models.name != "categorical":
                unpooled_candidate = self._fit_candidate(True)
                if not self.executor.timed_out:
                    best_candidate = unpooled_candidate
            refit = self._fit_candidate(best_candidate.changes.states == MECHANISM_CHANGE)
            best_candidate = _select_best_candidate([best_candidate, refit])
        return self._adjust_for_drift(best_candidate, Drift())

    def orient_edges(
        self, likelihood: Likelihood, directed_edges: Int32Matrix, min_drift: Drift
    ) -> ShiftSearchResult:
        """Orient `directed_edges` from another design, with a drift of at least `min_drift`."""
        # A reversed edge needs changes at both endpoints, which would be estimated as drift.
        statistics = discount_statistics(self.models.statistics, min_drift)
        candidate = self._reorient_skeleton(likelihood, directed_edges, statistics)
        return self._adjust_for_drift(candidate, min_drift)

    def _reorient_skeleton(
        self, likelihood: Likelihood, directed_edges: Int32Matrix, statistics: SufficientStatistics
    ) -> _Candidate:
        """Return the best orientation of all of `directed_edges` under `statistics`."""
        shifts = self._build_shift_model(statistics, directed_edges)
        shifts.edge_cost = FIXED_SKELETON_EDGE_COST
        reoriented_edges = self._search_orientation(shifts)
        orientations = [directed_edges]
        if len(reoriented_edges) == len(directed_edges):
            orientations.append(reoriented_edges)
        return _select_best_candidate(
            self._score_candidate(likelihood, edges, shifts) for edges in orientations
        )

    def _fit_candidate(self, change_mask: BoolVector | bool) -> _Candidate:
        """Return the best DAG when `change_mask` marks the off-target mechanism changes."""
        models, blocks = self.models, self.design.build_blocks(change_mask)
        likelihood = models.build_summed_likelihood(blocks, is_stratified=True)
        candidate_edges = within_edges = self.search.find_map_dag(likelihood.score)
        if models.name == "categorical":
            # Stratified contingency tables miss weak edges, so add candidates from pooled rows.
            score = models.build_summed_likelihood(blocks, is_stratified=False).score
            pooled_edges = self.search.find_map_dag(score)
            candidate_edges = np.vstack([within_edges, models.filter_dependent_edges(pooled_edges)])
        shifts = self._build_shift_model(models.statistics, candidate_edges)
        if models.name == "categorical":
            likelihood = replace(likelihood, bic=build_shift_score(shifts))
        return _select_best_candidate(
            self._score_candidate(likelihood, edges, shifts)
            for edges in (within_edges, self._search_orientation(shifts))
        )

    def _adjust_for_drift(self, candidate: _Candidate, min_drift: Drift) -> ShiftSearchResult:
        """Reorient the edges of `candidate` by changes beyond the drift, and add dose edges."""
        statistics = self.models.statistics
        target_mask = self.design.target_mask[: self.design.variable_count]
        estimated_drift = estimate_drift(statistics, candidate.directed_edges, target_mask)
        drift = Drift(*map(max, estimated_drift, min_drift, strict=False))
        adjusted_statistics = discount_statistics(statistics, drift) if any(drift) else statistics
        if any(drift):
            candidate = self._reorient_skeleton(
                candidate.likelihood, candidate.directed_edges, adjusted_statistics
            )
        shifts = self._build_shift_model(adjusted_statistics, candidate.directed_edges)
        likelihood, directed_edges = add_dose_edges(
            candidate.likelihood,
            candidate.directed_edges,
            shifts,
            self.design,
            self.models,
            self.search,
        )
        dag = Graph.from_indices(self.names, directed_edges)
        unadjusted_changes = adjusted_changes = MechanismChanges(dag, shifts, self.design)
        if any(drift):
            unadjusted_changes = MechanismChanges(
                dag, self._build_shift_model(statistics, directed_edges), self.design
            )
        return ShiftSearchResult(
            likelihood, directed_edges, unadjusted_changes, adjusted_changes, estimated_drift
        )

    def _build_shift_model(
        self, statistics: SufficientStatistics, edges: Int32Matrix
    ) -> ShiftModel:
        """Return a shift model that is restricted to the skeleton of `edges`."""
        design, adjacency = self.design, np.zeros((len(self.names),) * 2, np.int8)
        adjacency[edges, edges[:, ::-1]] = 1
        return build_shift_model(
            statistics, design.target_mask, design.is_hard, design.reference_index, adjacency
        )

    def _search_orientation(self, shifts: ShiftModel) -> Int32Matrix:
        """Maximize the shift score by order search, since GES needs score equivalence."""
        return self.search.find_map_dag(build_shift_score(shifts), force_order_search=True)

    def _score_candidate(
        self, likelihood: Likelihood, directed_edges: Int32Matrix, shifts: ShiftModel
    ) -> _Candidate:
        dag = Graph.from_indices(self.names, directed_edges)
        return _Candidate(likelihood, directed_edges, MechanismChanges(dag, shifts, self.design))


def _select_best_candidate(candidates: Iterable[_Candidate]) -> _Candidate:
    """Return the first candidate whose score is within `SCORE_TOLERANCE` of the maximum."""
    candidates = list(candidates)
    max_score = max(candidate.changes.total_score for candidate in candidates)
    return next(
        candidate
        for candidate in candidates
        if not candidate.changes.total_score < max_score - SCORE_TOLERANCE
    )
