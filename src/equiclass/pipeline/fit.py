"""The result of the pipeline: a `DagFit`, or with hidden causes a `PagFit`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar

import msgspec

from equiclass.designs.summaries import (
    ExperimentSummary,
    GroupEdgeSummary,
    GroupSummary,
    LaggedLink,
    LagSummary,
    Summary,
)
from equiclass.designs.time_series.lag_matrix import LagCovariance, LagMatrix
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.graphs.graph import Graph, NamePair
from equiclass.lazy import allow_lazy_fields
from equiclass.messages import Message
from equiclass.pipeline.separating_sets import SeparatingSets
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.mag_posterior import MagPosterior
from equiclass.scores.query import IndependenceTest


class EdgeStatistics(Summary, frozen=True):
    """The statistics of one edge of the point estimate.

    `strength` is a partial correlation, or an unsigned analogue for categories and curves.
    `margin` is the penalized log-likelihood lost without the edge. For PC and FCI, `p_value` is the
    largest of the pair's tests, which was conditional on `conditioning_set`.
    """

    strength: float | None = msgspec.field(name="strength")
    margin: float | None = msgspec.field(default=None, name="margin")
    p_value: float | None = msgspec.field(default=None, name="p_value")
    conditioning_set: list[str] | None = msgspec.field(default=None, name="given")
    groups: GroupEdgeSummary | None = msgspec.field(default=None, name="groups")


class PriorSummary(Summary, frozen=True):
    """The estimated parameters of the structure prior."""

    overdispersion: float = msgspec.field(name="misfit")
    edge_penalty: float = msgspec.field(name="price")
    misspecification_weight: float = msgspec.field(name="wrong")


class CiTestSummary(Summary, frozen=True):
    """The conditional independence test of PC or FCI, and the options that it ran with."""

    name: str = msgspec.field(name="test")
    alpha: float = msgspec.field(name="alpha")
    colliders: str = msgspec.field(name="colliders")
    max_depth: int | None = msgspec.field(name="max_depth")


@allow_lazy_fields("notes", "prior", "separating_sets")
@dataclass(frozen=True, kw_only=True, repr=False)
class BaseFit:
    """The fields that every fit has. They are plain data, and can be saved and pickled.

    Attributes
    ----------
    method, model : str
        The search method and the data model that were used.
    graph : Graph
        The point estimate's essential graph or PAG, with all of its marks.
    earned_graph : Graph
        The probable edges, with only their earned marks.
    unearned : frozenset of (str, str)
        The pairs (a, b) of `graph` whose mark at b does not reach the required certainty.
    edge_statistics, reasons : mapping
        By sorted pair of names, each edge's statistics, and any explanation beyond the class's.
    assumptions, notes : tuple of Message
        What the fit assumes, and what else a reader should know.
    prior, groups, experiments, time, ci_test
        Summaries of the parts of the model; None for a part that was not used.
    separating_sets : SeparatingSets or None
        For PC and FCI, the test that removed each absent edge.
    lag_matrix : LagMatrix or None
        With time, the rows to resample and check. It is not saved.
    build_test : callable or None
        Returns the model's independence test, for the checks. It is neither saved nor pickled.
    """

    method: str
    model: str
    graph: Graph
    earned_graph: Graph
    unearned: frozenset[NamePair]
    edge_statistics: Mapping[NamePair, EdgeStatistics]
    reasons: Mapping[NamePair, Message]
    assumptions: tuple[Message, ...]
    notes: tuple[Message, ...]
    prior: PriorSummary | None
    groups: GroupSummary | None
    experiments: ExperimentSummary | None
    time: LagSummary | None
    ci_test: CiTestSummary | None
    separating_sets: SeparatingSets | None
    lag_matrix: LagMatrix | None = field(default=None, compare=False)
    build_test: Callable[[], IndependenceTest] | None = field(default=None, compare=False)

    @cached_property
    def drawn_unearned(self) -> frozenset[NamePair]:
        """The pairs in `unearned` that are adjacent in `earned_graph`."""
        return frozenset(pair for pair in self.unearned if self.earned_graph.adjacent(*pair))

    @property
    def lagged_links(self) -> list[LaggedLink]:
        """Every lagged link of a posterior draw; none without time."""
        return self.time.links if self.time else []

    @property
    def details(self) -> Mapping[str, Any]:
        """A read-only view of the summaries as JSON values, under their documented keys."""
        summaries = {
            "groups": self.groups,
            "experiments": self.experiments,
            "time": self.time,
            "prior": self.prior,
        }
        details = {key: msgspec.to_builtins(value) for key, value in summaries.items() if value}
        return MappingProxyType(details | (msgspec.to_builtins(self.ci_test) or {}))

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in vars(self)} | {"build_test": None}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: method {self.method!r}, model {self.model!r}>"


@allow_lazy_fields("posterior")
@dataclass(frozen=True, kw_only=True, repr=False)
class DagFit(BaseFit):
    """A fit that assumes causal sufficiency.

    Attributes
    ----------
    method, model : str
        The search method and the data model that were used.
    equivalence_class : EquivalenceClass
        The best class, including its unearned arrows.
    best_dag : Graph
        One highest-scoring member of that class.
    posterior : DagPosterior or None
        The sampled DAGs; None in a result of format version 1. With a `certainty` of 0, they are
        drawn on first access.
    tail_certainties : mapping
        For each earned arrow, the probability that it is still a cause if unmeasured confounders
        are allowed.
    lag_covariance : LagCovariance or None
        The moments from which impulse responses are estimated.
    """

    equivalence_class: EquivalenceClass
    best_dag: Graph
    posterior: DagPosterior | None
    tail_certainties: Mapping[NamePair, float] = field(compare=False)
    lag_covariance: LagCovariance | None


@dataclass(frozen=True, kw_only=True, repr=False)
class PagFit(BaseFit):
    """A fit that allows unmeasured confounders.

    Attributes
    ----------
    method, model : str
        The search method and the data model that were used.
    best_mag : Graph or None
        The highest-scoring MAG; None for FCI.
    posterior : MagPosterior or None
        The sampled MAGs; None in a result of format version 1.
    """

    best_mag: Graph | None
    posterior: MagPosterior | None
    equivalence_class: ClassVar[None] = None
    """A PAG stands for no class of DAGs on the measured variables."""


Fit = DagFit | PagFit
