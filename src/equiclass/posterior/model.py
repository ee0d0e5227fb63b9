"""The structure posterior: Bayesian model averaging from a likelihood and its MAP DAG.

The structure prior is estimated from the initial DAG, so the posterior is overconfident and is
tempered. A fraction of the draws, equal to the misspecification weight, is then reoriented as if
the model were misspecified.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from equiclass.constants import (
    MAX_MISSPECIFICATION_WEIGHT,
    POSTERIOR_EXPONENT,
    SPARSITY_PENALTY,
)
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import NamePair
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int8Matrix,
    Int32Matrix,
    Int64Vector,
)
from equiclass.jit.numerics import create_random_stream
from equiclass.posterior.compelled_edges import find_compelled_edges
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.dag_sampling import DEFAULT_STOPPING_RULE, StoppingRule, sample_dags
from equiclass.posterior.graph_posterior import compute_frequencies, space_indices
from equiclass.posterior.misspecification import GoodnessOfFit, measure_goodness_of_fit
from equiclass.posterior.node_features import NodeFeatures, compute_node_features
from equiclass.posterior.reorientation import EdgeEvidence, reorient_draws
from equiclass.scores.constraints import FORBIDDEN
from equiclass.scores.custom import CUSTOM_MODEL_NAME
from equiclass.scores.dag_scoring import build_parent_lists, sort_topologically
from equiclass.scores.likelihood import Likelihood
from equiclass.scores.query import Score
from equiclass.scores.structure_prior import StructurePrior
from equiclass.scores.surrogate import build_surrogate_likelihood
from equiclass.scores.wrappers import (
    add_orientation_log_odds,
    build_log_odds_matrix,
    reweight_score,
)
from equiclass.search.structure_search import StructureSearch
from equiclass.tables.table import Table


@dataclass(frozen=True)
class StructurePosteriorModel:
    """An unnormalized posterior over DAGs, with its MAP estimate.

    A user-supplied score is used unchanged, and the optional fields are then None.

    Attributes
    ----------
    score
        The log posterior of a DAG based on conditional independences.
    map_dag
        The (parent, child) rows of the highest-scoring DAG found.
    prior, likelihood
        The estimated structure prior and the score-equivalent likelihood in `score`.
    z_squared
        The squared z-scores of present and absent edges, indexed by [child, parent].
    goodness_of_fit
        The tests of the model against the table.
    misspecification_weight
        The fraction of the draws that are reoriented.
    node_features
        The result of `compute_node_features`, or None for ungrouped rows whose model is trusted.
    tempered_score
        The multiple of `score` that is sampled. It is tempered as far as the model is trusted,
        since the reoriented draws have their own discount.
    """

    score: Score
    map_dag: Int32Matrix
    prior: StructurePrior | None = None
    likelihood: Likelihood | None = None
    z_squared: Float64Matrix | None = None
    goodness_of_fit: GoodnessOfFit | None = None
    misspecification_weight: float = 0.0
    node_features: NodeFeatures | None = None
    tempered_score: Score | None = None

    @classmethod
    def from_likelihood(
        cls, likelihood: Likelihood, map_dag: Int32Matrix, search: StructureSearch
    ) -> Self:
        """Estimate the structure prior from `map_dag` and build the posterior model.

        A likelihood that is not score-equivalent is replaced by a linear surrogate. After a
        timeout, nothing is estimated.
        """
        if search.timed_out:
            return cls(likelihood.bic, map_dag)
        parents = build_parent_lists(map_dag, len(search.node_order))
        order = sort_topologically(parents, search.node_order)
        z_squared = likelihood.compute_z_squared(parents, order)
        prior, equivalent_likelihood = likelihood.estimate_prior(parents, z_squared), likelihood
        if not likelihood.is_score_equivalent:
            linear_surrogate = build_surrogate_likelihood(likelihood, parents, order, z_squared)
            equivalent_likelihood = replace(
                linear_surrogate, is_autocorrelated=likelihood.is_autocorrelated
            )
        score = equivalent_likelihood.apply_prior(prior)
        if likelihood.is_score_equivalent:
            map_dag = search.find_map_dag(_add_sparsity_penalty(score), initial_dag=map_dag)
        return cls(score, map_dag, prior, equivalent_likelihood, z_squared)

    def add_goodness_of_fit(
        self, likelihood: Likelihood, table: Table, node_order: Int64Vector
    ) -> Self:
        """Return the model with the misspecification weight from testing it against `table`."""
        if self.prior is None or self.likelihood is None or self.z_squared is None:
            return self
        goodness_of_fit = measure_goodness_of_fit(
            likelihood, table, self.map_dag, self.z_squared, node_order
        )
        if likelihood.name == CUSTOM_MODEL_NAME:  # the user vouches for the test
            weight = min(1 - 1 / self.prior.overdispersion, MAX_MISSPECIFICATION_WEIGHT)
        else:
            weight = goodness_of_fit.compute_misspecification_weight(self.prior.overdispersion)
        node_features = None
        if weight or table.groups is not None:
            correlations = self.likelihood.compute_marginal_correlations()
            node_features = compute_node_features(table, correlations)
        exponent = POSTERIOR_EXPONENT ** (1 - weight)
        return replace(
            self,
            goodness_of_fit=goodness_of_fit,
            misspecification_weight=weight,
            node_features=node_features,
            tempered_score=self.likelihood.apply_prior(self.prior, exponent),
        )

    def refit_unconstrained(
        self, search: StructureSearch, edge_constraints: Int8Matrix | None = None
    ) -> tuple[Self, StructureSearch]:
        """Return the model refitted under only `edge_constraints`, and the search used."""
        relaxed_search = replace(
            search, edge_constraints=edge_constraints, use_ges=False, found_dags=[]
        )
        score = _add_sparsity_penalty(self.score)
        map_dag = relaxed_search.find_map_dag(score, initial_dag=self.map_dag)
        return replace(self, map_dag=map_dag), relaxed_search

    def discount_log_odds(
        self, log_odds: Mapping[NamePair, float], names: tuple[str, ...]
    ) -> dict[NamePair, float]:
        """Divide `log_odds` by the overdispersion, since one modelling error affects many edges.

        The odds of an edge whose tail was allocated by design don't depend on the model's fit.
        """
        if self.prior is None or self.node_features is None:
            return dict(log_odds)
        divisors = self.prior.overdispersion ** (1 - self.node_features.allocations)
        divisor_by_name = dict(zip(names, divisors.tolist()))
        return {edge: value / divisor_by_name[edge[0]] for edge, value in log_odds.items()}

    def sample_posterior(
        self,
        names: tuple[str, ...],
        search: StructureSearch,
        log_odds: Mapping[NamePair, float],
        knowledge: Knowledge,
        interventional_edges: Collection[NamePair] = (),
        stopping_rule: StoppingRule = DEFAULT_STOPPING_RULE,
    ) -> DagPosterior:
        """Sample the posterior and determine the compelled edges of each draw.

        `log_odds` holds the evidence from groups or interventions for each edge against its
        reverse. The orientations from `knowledge` and `interventional_edges` also hold in the draws
        that assume misspecification.
        """
        log_odds_matrix = build_log_odds_matrix(log_odds, names)
        score = add_orientation_log_odds(self.tempered_score or self.score, log_odds_matrix)
        sample = sample_dags(score, self.map_dag, self.z_squared, search, stopping_rule)
        draws, reverse_indices = _add_reverse_edges(sample.draws, search.node_order)
        edges = draws.directed_edges

        edge_log_odds = _compute_edge_log_odds(edges, log_odds_matrix, search.edge_constraints)
        compel_probabilities = -np.expm1(-edge_log_odds)
        is_hard = _find_hard_constraints(edges, edge_log_odds, names, interventional_edges)
        is_compelled = self._find_compelled_edges(draws, compel_probabilities, is_hard)

        draw_count = len(draws.edge_mask)
        reoriented = space_indices(int(self.misspecification_weight * draw_count), draw_count)
        if len(reoriented):
            assert self.node_features is not None
            evidence = EdgeEvidence(
                edges,
                reverse_indices,
                edge_log_odds,
                is_compelled.mean(0),
                np.where(is_hard, compel_probabilities, 0.0),
            )
            draws.edge_mask[reoriented], is_compelled[reoriented] = reorient_draws(
                DagDraws(edges, draws.edge_mask[reoriented]),
                is_compelled[reoriented],
                evidence,
                self.node_features,
                search.node_order,
            )

        probabilities = _compute_edge_probabilities(draws, reoriented, sample.exact_probabilities)
        posterior = DagPosterior(
            names,
            draws,
            is_compelled,
            probabilities,
            reoriented,
            sample.chain_count,
            knowledge.exogenous,
        )
        return posterior.select_columns(draws.edge_mask.any(0) | (probabilities > 0))

    def _find_compelled_edges(
        self, draws: DagDraws, compel_probabilities: Float64Vector, is_hard: BoolVector
    ) -> BoolMatrix:
        """Return the mask of compelled edges, with the shape of `draws.edge_mask`."""
        is_compelled = find_compelled_edges(
            self.score.node_count, draws, compel_probabilities, create_random_stream(0)
        )
        if self.likelihood and self.likelihood.is_autocorrelated is not None:
            # Lagged values confound both endpoints, so independences do not orient these edges.
            is_confounded = self.likelihood.is_autocorrelated[draws.directed_edges].all(1)
            is_compelled[:, is_confounded & (compel_probabilities <= 0)] = False
        if self.node_features is not None:
            # A single row cannot change a variable that is constant within its group.
            tail_flags, head_flags = self.node_features.is_group_level[draws.directed_edges.T]
            is_compelled[:, head_flags & ~tail_flags & ~is_hard] = False
        return is_compelled


def _compute_edge_log_odds(
    edges: Int32Matrix, log_odds_matrix: Float64Matrix | None, constraints: Int8Matrix | None
) -> Float64Vector:
    """Return each edge's log odds against its reverse; infinite if the reverse is forbidden."""
    log_odds = np.zeros(len(edges)) if log_odds_matrix is None else log_odds_matrix[*edges.T]
    if constraints is not None:
        log_odds[constraints[*edges.T] == FORBIDDEN] = np.inf  # indexed by [child, parent]
    return log_odds


def _find_hard_constraints(
    edges: Int32Matrix,
    edge_log_odds: Float64Vector,
    names: tuple[str, ...],
    interventional_edges: Collection[NamePair],
) -> BoolVector:
    """Return the mask of `edges` whose orientation evidence holds under misspecification."""
    is_hard: BoolVector = np.isinf(edge_log_odds)
    if interventional_edges:
        is_hard |= [(names[a], names[b]) in interventional_edges for a, b in edges.tolist()]
    return is_hard


def _compute_edge_probabilities(
    draws: DagDraws, reoriented: Int64Vector, exact_probabilities: Float64Matrix | None
) -> Float64Vector:
    """Return the edge frequencies, or `exact_probabilities` mixed with the `reoriented` draws."""
    probabilities: Float64Vector
    if exact_probabilities is None:
        probabilities = compute_frequencies(draws.edge_mask)
    else:
        probabilities = exact_probabilities[*draws.directed_edges.T]
        if len(reoriented):
            weight = len(reoriented) / len(draws.edge_mask)
            probabilities += weight * (draws.edge_mask[reoriented].mean(0) - probabilities)
    return probabilities


def _add_sparsity_penalty(score: Score) -> Score:
    """Return `score` minus `SPARSITY_PENALTY` per edge."""
    penalties = SPARSITY_PENALTY * np.arange(score.node_count + 2, dtype=float)
    return reweight_score(score, 1.0, penalties, None)


def _add_reverse_edges(draws: DagDraws, node_order: Int64Vector) -> tuple[DagDraws, Int64Vector]:
    """Return `draws` with a column for the reverse of each edge, and each reverse's index.

    The edges are sorted by `node_order`.
    """
    node_count = len(node_order)
    a, b = np.argsort(node_order)[draws.directed_edges].T
    keys = np.union1d(a * node_count + b, b * node_count + a)
    edge_mask = draws.edge_mask
    if not np.array_equal(keys, a * node_count + b):
        edge_mask = np.zeros((len(edge_mask), len(keys)), bool)
        edge_mask[:, np.searchsorted(keys, a * node_count + b)] = draws.edge_mask
    tails, heads = np.divmod(keys, node_count)
    edges = node_order[np.column_stack([tails, heads])].astype(np.int32)
    return DagDraws(edges, edge_mask), np.searchsorted(keys, heads * node_count + tails)
