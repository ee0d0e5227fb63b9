"""Estimated mechanism changes in a DAG, and the edge orientations that they support.

An experiment that changes the mechanism of exactly one endpoint of an edge is a *witness* for the
direction of that edge: the reversed edge would need a change at both endpoints.
"""

import math
from collections.abc import Callable

import numpy as np

from equiclass.constants import MAX_SPARSE_CHANGE_FRACTION, MIN_BLOCK_ROW_COUNT
from equiclass.designs.interventions import messages
from equiclass.designs.interventions.shift_score import (
    INTERCEPT_SHIFT,
    MECHANISM_CHANGE,
    ShiftModel,
    compute_shift_family_score,
    compute_unpooled_log_likelihood,
    estimate_states,
)
from equiclass.designs.interventions.targets import InterventionDesign
from equiclass.equivalence.constraints import OrientationConstraint, find_orientation_constraints
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import Graph, NamePair
from equiclass.jit import BoolVector, Float64Vector, Int8Matrix, Int8Vector, Int32Vector


class MechanismChanges:
    """The estimated state of every mechanism of a DAG in every experiment.

    Attributes
    ----------
    dag : Graph
        The DAG whose families were scored.
    states : ndarray of shape (node_count, experiment_count)
        `UNCHANGED`, `INTERCEPT_SHIFT` or `MECHANISM_CHANGE`.
    total_score : float
        The sum of the family scores of `dag`.
    """

    def __init__(self, dag: Graph, shifts: ShiftModel, design: InterventionDesign) -> None:
        self.dag, self._shifts, self._design = dag, shifts, design
        self.states: Int8Matrix = np.zeros(design.target_mask.shape, np.int8)
        self.total_score = sum(
            compute_shift_family_score(
                shifts, node, self._get_sorted_indices(dag.parents(name)), self.states[node]
            )
            for node, name in enumerate(dag.nodes[: design.variable_count])
        )

    def compute_orientation_evidence(self) -> dict[NamePair, tuple[OrientationConstraint, float]]:
        """Return the constraint and the log odds of each directed edge that has a witness.

        The evidence is the invariance of the other endpoint, which is weak if changes are frequent.
        A witness therefore requires that changes of its kind are sparse (`_is_change_sparse`). If
        the changed endpoint is not a declared target, changes of any kind must be sparse too. An
        edge from a dose to another variable has infinite log odds.
        """
        target_mask, evidence = self._design.target_mask > 0, {}
        change_masks = [
            self.states >= min_state for min_state in (INTERCEPT_SHIFT, MECHANISM_CHANGE)
        ]
        dose_mask = self._design.dose_mask
        non_target_mask = self._design.observed_mask & ~target_mask
        change_masks = [
            changed & self._design.observed_mask & ~dose_mask[:, None] for changed in change_masks
        ]
        invariant_masks = [
            ~changed & non_target_mask & self._is_change_sparse(changed & ~target_mask)
            for changed in change_masks
        ]
        sparse_mask = self._is_change_sparse(change_masks[0] & ~target_mask)
        for edge in sorted(self.dag.directed):
            endpoints = list(map(self.dag.labelled_skeleton.get_index, edge))
            if endpoints[0] >= self._design.variable_count:
                continue  # time orients a lagged edge
            if dose_mask[endpoints[0]] and not dose_mask[endpoints[1]]:
                message = messages.DoseResponse(*edge)
                evidence[edge] = OrientationConstraint("experiment", message), math.inf
                continue
            opposite_endpoints = endpoints[::-1]
            declared_mask = target_mask[endpoints]
            witnesses = [
                (not declared_mask[endpoint_index, e], e, endpoint_index)
                for changed, invariant in zip(change_masks, invariant_masks)
                for endpoint_index, e in np.argwhere(
                    changed[endpoints]
                    & invariant[opposite_endpoints]
                    & (declared_mask | sparse_mask[opposite_endpoints])
                ).tolist()
            ]
            if witnesses and (margin := self._compute_reversal_margin(*edge)) > 0:
                evidence[edge] = self._build_constraint(edge, *min(witnesses)), margin
        return evidence

    def _build_constraint(
        self, edge: NamePair, is_estimated: bool, experiment_index: int, endpoint_index: int
    ) -> OrientationConstraint:
        """Return the constraint for `edge`, whose witness changed `edge[endpoint_index]`."""
        label = self._design.labels[experiment_index]
        if not is_estimated:
            targets = {label: self._design.targets[label]}
            return find_orientation_constraints(self.dag, targets, (), Knowledge())[edge]
        changed, invariant = edge[endpoint_index], edge[1 - endpoint_index]
        message = messages.ChangeAtOneEndpoint(label, changed, invariant)
        return OrientationConstraint("experiment", message)

    def _compute_reversal_margin(self, cause: str, effect: str) -> float:
        """Return the score lost by reversing `cause -> effect` and re-estimating the states.

        Both endpoints get the other parents of `effect`, so that the two orientations are Markov
        equivalent. A nonlinear model still fits one orientation better within an experiment, often
        the wrong one under non-Gaussian noise, so that difference in log-likelihood is subtracted.
        """
        shifts, shared_parents = self._shifts, self.dag.parents(effect) - {cause}
        # Without its lagged parents, the noise of `cause` would be autocorrelated.
        shared_parents |= self.dag.parents(cause) & {*self.dag.nodes[self._design.variable_count :]}
        endpoints = self.dag.labelled_skeleton.get_indices([cause, effect])
        states = np.empty_like(self.states[0])
        hard_target_mask = shifts.hard_target_mask[endpoints].any(0)
        comparable_mask = (shifts.row_counts >= MIN_BLOCK_ROW_COUNT) & ~hard_target_mask
        if shifts.statistics.is_categorical:
            comparable_mask[:] = False
        weights = np.where(comparable_mask, shifts.statistics.sample_sizes, 0.0)

        def compute_score_difference(
            score: Callable[..., float], last_argument: Int8Vector | Float64Vector
        ) -> float:
            forward_score, reverse_score = (
                score(shifts, first, self._get_sorted_indices(shared_parents), last_argument)
                + score(
                    shifts,
                    second,
                    self._get_sorted_indices(shared_parents | {self.dag.nodes[first]}),
                    last_argument,
                )
                for first, second in (endpoints, endpoints[::-1])
            )
            return forward_score - reverse_score

        margin = compute_score_difference(estimate_states, states)
        return margin - compute_score_difference(compute_unpooled_log_likelihood, weights)

    def _get_sorted_indices(self, names: frozenset[str]) -> Int32Vector:
        return np.array(sorted(self.dag.labelled_skeleton.get_indices(names)), np.int32)

    def _is_change_sparse(self, change_mask: BoolVector) -> BoolVector:
        """Mask the entries whose row and column of `change_mask` are both at most half true."""
        variable_fractions = change_mask[: self._design.variable_count].mean(0)
        fractions = np.maximum(variable_fractions, change_mask.mean(1, keepdims=True))
        sparse_mask: BoolVector = fractions <= MAX_SPARSE_CHANGE_FRACTION
        return sparse_mask
