"""Sampling of a problem's posterior: over DAGs, and with hidden causes then over MAGs."""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from equiclass.constants import MAG_START_DRAW_COUNT, MIN_CONFLICT_SCORE_GAIN
from equiclass.designs.design_fit import DesignFit, has_group_heterogeneity
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import NamePair
from equiclass.jit import Int32Matrix
from equiclass.pipeline.messages import KnowledgeConflict
from equiclass.pipeline.problem import StructureLearningProblem, build_edge_constraints
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.dag_sampling import DEFAULT_STOPPING_RULE, StoppingRule
from equiclass.posterior.hidden_causes import HiddenCauseFit, sample_mag_posterior
from equiclass.posterior.model import StructurePosteriorModel
from equiclass.scores.constraints import FORBIDDEN
from equiclass.scores.dag_scoring import build_parent_lists, compute_total_score
from equiclass.scores.query import Score
from equiclass.scores.wrappers import add_orientation_log_odds, build_log_odds_matrix
from equiclass.tables.table import Table

_MAG_START_RULE = StoppingRule(MAG_START_DRAW_COUNT, math.inf)


@dataclass(frozen=True)
class SampledPosterior:
    """The posterior of `problem`, each part of which is computed on first access.

    An `initial_fit` without edges is searched first, since PC and FCI need no DAG of their own. The
    draws cover all nodes of the problem, lagged ones included.
    """

    problem: StructureLearningProblem
    initial_fit: DesignFit

    @cached_property
    def _initial_model(self) -> StructurePosteriorModel:
        """The model with its estimated structure prior, before any evidence on directions."""
        options, search = self.problem.options, self.problem.search
        likelihood, edges = self.initial_fit.likelihood, self.initial_fit.directed_edges
        if options.score:
            return StructurePosteriorModel(likelihood.bic, edges)
        if options.uses_tests and not (len(edges) or options.test or search.timed_out):
            edges = likelihood.find_best_dag(search)
        return StructurePosteriorModel.from_likelihood(likelihood, edges, search)

    @cached_property
    def design_fit(self) -> DesignFit:
        """`initial_fit` with the design's evidence on directions."""
        if self.initial_fit.add_orientation_evidence is None or self.problem.search.timed_out:
            return self.initial_fit
        model = self._tested_model
        design_fit = self.initial_fit.add_orientation_evidence(
            self.initial_fit._replace(directed_edges=model.map_dag), model.score
        )
        log_odds = model.discount_log_odds(design_fit.log_odds, self.problem.names)
        return design_fit._replace(log_odds=log_odds)

    @property
    def map_dag(self) -> Int32Matrix:
        """The (parent, child) rows of the highest-scoring DAG found."""
        if self.initial_fit.add_orientation_evidence is None:
            return self._initial_model.map_dag
        return self.design_fit.directed_edges

    @property
    def score(self) -> Score:
        """The log posterior of a DAG, including the design's evidence on directions."""
        log_odds = build_log_odds_matrix(self.design_fit.log_odds, self.problem.names)
        return add_orientation_log_odds(self._initial_model.score, log_odds)

    @cached_property
    def _tested_model(self) -> StructurePosteriorModel:
        """`_initial_model` with its misspecification weight."""
        table = self.problem.search_table
        if self.problem.lag_matrix is not None or self.initial_fit.add_orientation_evidence is None:
            table = replace(table, groups=None)  # they are homogeneous, or blocks for resampling
        return self._initial_model.add_goodness_of_fit(
            self.initial_fit.likelihood, table, self.problem.search.node_order
        )

    @cached_property
    def model(self) -> StructurePosteriorModel:
        """The model with `map_dag` and its misspecification weight."""
        return replace(self._tested_model, map_dag=self.map_dag)

    @cached_property
    def dags(self) -> DagPosterior:
        """The sampled DAGs; from short chains if they only start the MAG chains."""
        options = self.problem.options
        return self.model.sample_posterior(
            self.problem.names,
            self.problem.search,
            self.design_fit.log_odds,
            options.knowledge,
            self.design_fit.experiment_oriented_edges,
            _MAG_START_RULE if options.allows_hidden_causes else DEFAULT_STOPPING_RULE,
        )

    @cached_property
    def mags(self) -> HiddenCauseFit | None:
        """The sampled MAGs, or None unless hidden causes are allowed."""
        problem = self.problem
        return sample_mags(problem, self) if problem.options.allows_hidden_causes else None

    def is_earned(self, a: str, b: str) -> bool:
        """Return whether a -> b reaches the required certainty, which at 0 needs no draws."""
        options = self.problem.options
        if not options.certainty:
            return b not in options.knowledge.exogenous
        return self.dags.is_earned(a, b, options.certainty)


def sample_mags(problem: StructureLearningProblem, posterior: SampledPosterior) -> HiddenCauseFit:
    """Draw MAGs by chains that start at the DAGs of `posterior`."""
    causal_pairs: Container[NamePair]
    if problem.lag_matrix is None:
        causal_pairs = _find_experiment_confirmed_edges(problem.table, posterior.design_fit)
    else:
        causal_pairs = _LaggedEdgeSet(frozenset(problem.table.names))
    return sample_mag_posterior(
        posterior.model,
        posterior.dags,
        problem.search,
        posterior.design_fit.log_odds,
        problem.options.knowledge,
        causal_pairs,
    )


@dataclass(frozen=True)
class _LaggedEdgeSet:
    """All edges from a lagged node to one of `series_names`.

    The past is only conditioned on, so the chains can't tell such an edge from a hidden cause. They
    keep it directed, and the result shows a circle at its source.
    """

    series_names: frozenset[str]

    def __contains__(self, edge: object) -> bool:
        assert isinstance(edge, tuple)
        return edge[0] not in self.series_names and edge[1] in self.series_names


def _find_experiment_confirmed_edges(table: Table, design_fit: DesignFit) -> frozenset[NamePair]:
    """Return the edges whose effect responds to an experiment that changes only its cause.

    It would not respond if the two only shared a hidden cause.
    """
    labels, summary = table.experiments, design_fit.experiments
    if labels is None or summary is None:
        return frozenset()
    changed_sets = [
        {*summary.targets.get(label, ()), *summary.shifted.get(label, ())}
        for label in labels.labels
    ]

    def has_response(a: str, b: str) -> bool:
        """Compare `b` between the first two experiments whose changes differ only in `a`."""
        for i, j in permutations(range(len(changed_sets)), 2):
            first, second = changed_sets[i], changed_sets[j]
            if first ^ second == {a} and a in first and b not in first:
                subtable = table.select_columns([table.get_column_index(b)])
                subtable = subtable.select_rows(np.isin(labels.codes, (i, j)))
                assert subtable.experiments is not None
                return has_group_heterogeneity(subtable.experiments, subtable)
        return False

    return frozenset(
        edge
        for edge, constraint in design_fit.orientation_constraints.items()
        if constraint.source == "experiment" and has_response(*edge)
    )


def find_knowledge_conflict(
    problem: StructureLearningProblem, posterior: SampledPosterior
) -> KnowledgeConflict | None:
    """Return the findings that would reach `certainty` without the knowledge, which denies them."""
    names, search, options = problem.names, problem.search, problem.options
    if not options.knowledge or search.timed_out:
        return None
    design_constraints = build_edge_constraints(
        Knowledge(), problem.table.names, problem.lag_matrix
    )
    model = posterior.model
    free_model, free_search = model.refit_unconstrained(search, design_constraints)
    constrained_score, free_score = (
        compute_total_score(model.score, build_parent_lists(dag, len(names)))
        for dag in (model.map_dag, free_model.map_dag)
    )
    if free_score - constrained_score < MIN_CONFLICT_SCORE_GAIN:
        return None
    dags = free_model.sample_posterior(names, free_search, {}, Knowledge())
    assert search.edge_constraints is not None
    is_forbidden = search.edge_constraints.T == FORBIDDEN
    arrows, adjacencies = [], []
    for parent, child in free_model.map_dag[is_forbidden[*free_model.map_dag.T]].tolist():
        edge = names[parent], names[child]
        if dags.is_earned(*edge, options.certainty):
            arrows.append(edge)
        elif (
            is_forbidden[child, parent]
            and dags.get_adjacency_probability(*edge) >= options.certainty
        ):
            adjacencies.append(edge)
    absent_edges = [
        edge
        for edge in options.knowledge.required
        if dags.get_adjacency_probability(*edge) <= 1 - options.certainty
    ]
    if not (arrows or adjacencies or absent_edges):
        return None
    return KnowledgeConflict(
        tuple(sorted(arrows)), tuple(sorted(adjacencies)), tuple(sorted(absent_edges))
    )
