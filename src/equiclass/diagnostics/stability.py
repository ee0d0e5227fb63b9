"""Stability of a discovery result under half-sampling of the data."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equiclass.choices import EdgeType
from equiclass.diagnostics.dask_cluster import map_on_cluster
from equiclass.diagnostics.messages import NoStableEffect, ReplicatesFailed, ReplicatesTimedOut
from equiclass.diagnostics.subsampling import HalfSampler
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.identification.posterior_graphs import PosteriorGraphs, build_draws
from equiclass.effects.query import EffectQuery
from equiclass.effects.results import Effect, StableEffect
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, TooLargeError, validate_choice, validate_parameter
from equiclass.graphs.dagitty import EDGE_SYMBOLS
from equiclass.graphs.graph import EDGE_TYPES, Graph, NamePair
from equiclass.jit.blas import limit_blas_threads
from equiclass.jit.executor import CancellationToken, TaskExecutor
from equiclass.messages import Message
from equiclass.tables.table import Table

MAX_REPLICATE_COUNT = 100_000
"""Maximum number of replicates in one run."""
_MIN_DRAW_COUNT = 400
"""Minimum total number of DAGs sampled from the replicates' classes for an effect."""
_MIRROR_TRANSLATION = str.maketrans("<>", "><")


class Replicate(NamedTuple):
    """The result of discovery on one half-sample.

    `size` is the class size, or None if `graph` represents no class or counting is intractable.
    `unearned` holds the directed edges of the class that `graph` leaves undirected, and
    `best_class` is the essential graph of that class.
    """

    graph: Graph
    size: int | None
    timed_out: bool
    unearned: frozenset[NamePair] = frozenset()
    best_class: Graph | None = None

    def __repr__(self) -> str:
        return f"<ReplicateClass of {len(self.graph.edges):,} edges in {self.count:,} replicates>"


class ReplicateClass(NamedTuple):
    """One distinct result among the replicates.

    Attributes
    ----------
    graph : Graph
        The graph, with only its earned edges directed.
    count : int
        The number of replicates with this result.
    size : int or None
        The class size, or None if there is no class or counting is intractable.
    unearned : frozenset of (str, str)
        The directed edges of the class that `graph` leaves undirected.
    best_class : Graph or None
        The essential graph of the best class, or None with unmeasured confounders or time.
    """

    graph: Graph
    count: int  # type: ignore[assignment]
    size: int | None
    unearned: frozenset[NamePair] = frozenset()
    best_class: Graph | None = None

    def __repr__(self) -> str:
        return f"<ReplicateClass of {len(self.graph.edges):,} edges in {self.count:,} replicates>"


@dataclass(frozen=True, repr=False)
class Stability:
    """The distribution of discovery results over half-samples of the data.

    Attributes
    ----------
    reference : Graph
        The graph learned from the full data.
    classes : tuple of ReplicateClass
        The distinct results, in descending order of frequency.
    seed : int
        The seed of the subsampling.
    scheme : str
        A description of the subsampling scheme.
    notes : tuple of str
        Notes on replicates that failed or timed out.
    estimation_data : EstimationData or None
        Internal data for `effect`; None for a time series.
    """

    reference: Graph
    classes: tuple[ReplicateClass, ...]
    seed: int
    scheme: str
    notes: tuple[str, ...] = ()
    estimation_data: EstimationData | None = field(compare=False, kw_only=True)

    @property
    def _required_data(self) -> EstimationData:
        if self.estimation_data is None:
            raise InputError(
                "Replicates of a time series estimate no effects. Use the result's `response`."
            )
        return self.estimation_data

    @cached_property
    def replicates(self) -> int:
        """The number of successful replicates."""
        return sum(replicate_class.count for replicate_class in self.classes)

    @cached_property
    def edges(self) -> dict[NamePair, dict[str, float]]:
        """The relative frequency of each mark, such as "<-", by sorted pair of nodes.

        Pairs that are adjacent in no replicate are omitted.
        """
        counts: Counter[tuple[str, str, str]] = Counter()
        for replicate_class in self.classes:
            counts.update(dict.fromkeys(replicate_class.graph.edges, replicate_class.count))
        marks: dict[NamePair, Counter[str]] = defaultdict(Counter)
        for edge, count in sorted(counts.items()):
            pair, mark = _normalise_edge(*edge)
            marks[pair][mark] = count
        for mark_counts in marks.values():
            mark_counts["absent"] = self.replicates - mark_counts.total()
        return {
            pair: {
                mark: count / self.replicates for mark, count in mark_counts.most_common() if count
            }
            for pair, mark_counts in sorted(marks.items())
        }

    def share(self, a: str, b: str, edge_type: EdgeType | str = "directed") -> float:
        """Return the fraction of replicates that contain a given edge.

        Parameters
        ----------
        a, b : str
            The endpoints of the edge.
        edge_type : str, default "directed"
            The type of the edge, as in `Graph.edges`. The default denotes `a -> b`.

        Returns
        -------
        float
            The relative frequency, in [0, 1].

        Raises
        ------
        InputError
            If `a`, `b` or `edge_type` is unknown.
        """
        self.reference.labelled_skeleton.get_indices([a, b])
        validate_choice("edge_type", edge_type, EDGE_TYPES)
        pair, mark = _normalise_edge(a, b, edge_type)
        return self.edges.get(pair, {}).get(mark, 0.0)

    def adjacency(self, a: str, b: str) -> float:
        """Return the fraction of replicates with any edge between `a` and `b`.

        Parameters
        ----------
        a, b : str
            The names of two nodes.

        Returns
        -------
        float
            The relative frequency, in [0, 1].

        Raises
        ------
        InputError
            If `a` or `b` is unknown.
        """
        self.reference.labelled_skeleton.get_indices([a, b])
        marks = self.edges.get((min(a, b), max(a, b)), {"absent": 1.0})
        return round(1 - marks.get("absent", 0.0), 12)

    def frequency(self, graph: Graph) -> float:
        """Return the fraction of replicates whose graph equals `graph`.

        Parameters
        ----------
        graph : Graph
            The graph to look up.

        Returns
        -------
        float
            The relative frequency, in [0, 1].
        """
        return sum(entry.count for entry in self.classes if entry.graph == graph) / self.replicates

    @property
    def sizes(self) -> list[int]:
        """The class size of each replicate that has one, in ascending order."""
        return sorted(
            replicate_class.size
            for replicate_class in self.classes
            for _ in range(replicate_class.count)
            if replicate_class.size
        )

    @property
    def size_range(self) -> tuple[int, int, int] | None:
        """The 5th, 50th and 95th percentiles of `sizes`, or None if it is empty."""
        if not (sizes := self.sizes):
            return None
        tail_count = len(sizes) // 20
        return sizes[tail_count], sizes[len(sizes) // 2], sizes[~tail_count]

    def effect(
        self,
        x: str,
        y: str,
        *,
        contrast: Sequence[object] | None = None,
        level: object = None,
        confidence: float = 0.95,
    ) -> StableEffect:
        """Estimate the total effect of `x` on `y` over the replicates' graphs.

        DAGs sampled from the replicates' classes replace the posterior draws. Each estimate uses
        the full table.

        Parameters
        ----------
        x : str
            The cause.
        y : str
            The outcome.
        contrast : sequence of two levels, default None
            The reference and treatment levels of a discrete `x`; by default its first and last.
        level : object, default None
            The level of a discrete `y` whose probability is the outcome; by default its last.
        confidence : float, default 0.95
            The confidence level of the interval, in (0, 1).

        Returns
        -------
        StableEffect
            The mean effect, its interval, and the fraction of DAGs with no causal path.

        Raises
        ------
        InputError
            If an argument is invalid, the effect is not estimable, or the discovery used a time
            column or allowed hidden causes.
        """
        estimand = self._required_data.encoder.build_estimand(x, y, contrast, level)
        return self._estimate_stable_effect(estimand, confidence)

    def add_stable_effect(self, effect: Effect, estimand: Estimand) -> Effect:
        """Add the estimate over the replicates' graphs to `effect`.

        :meta private:

        Parameters
        ----------
        effect : Effect
            An effect estimated from the full data's result.
        estimand : Estimand
            The quantity that `effect` estimates.

        Returns
        -------
        Effect
            A copy of `effect` with `stable` set, or with a note on why it is not estimable.
        """
        try:
            stable = self._estimate_stable_effect(estimand._replace(within=None), effect.confidence)
        except InputError as error:
            note = str(NoStableEffect(str(error)))
            return replace(effect, notes=tuple(dict.fromkeys([*effect.notes, note])))
        return replace(effect, stable=stable)

    def _estimate_stable_effect(self, estimand: Estimand, confidence: float) -> StableEffect:
        if self._required_data.hidden:
            raise InputError(
                "The method allows unmeasured confounders, so its replicates estimate no effects."
            )
        graphs = self._sampled_graphs
        effect = EffectQuery(self._required_data, estimand, confidence).estimate_effect(graphs)
        no_path_probability = 1 - graphs.compute_path_probability(estimand.cause, estimand.outcome)
        return StableEffect(effect.mean, *effect.interval, round(no_path_probability, 12))

    @cached_property
    def _sampled_graphs(self) -> PosteriorGraphs:
        draws_per_replicate = math.ceil(_MIN_DRAW_COUNT / self.replicates)
        dags: list[Graph] = []
        for entry in self.classes:
            assert entry.best_class is not None
            equivalence_class = EquivalenceClass(entry.best_class)
            dags += equivalence_class.sample(draws_per_replicate * entry.count, seed=self.seed)
        return PosteriorGraphs(self.reference, self._required_data.knowledge, build_draws(dags))

    def __str__(self) -> str:
        from equiclass.views.stability import format_stability

        return format_stability(self)

    def __repr__(self) -> str:
        return f"<Stability over {self.replicates:,} replicates>"


def _normalise_edge(a: str, b: str, edge_type: str) -> tuple[NamePair, str]:
    """Return the sorted pair of an edge and its mark in that order, such as "<-"."""
    mark = EDGE_SYMBOLS[EDGE_TYPES[edge_type]]
    return ((a, b), mark) if a < b else ((b, a), mark[::-1].translate(_MIRROR_TRANSLATION))


@dataclass(frozen=True)
class _ReplicateTask:
    """Picklable task that returns a `Replicate`, or the error message if the fit fails."""

    sampler: HalfSampler
    refit: Callable[[Table, CancellationToken], Replicate]
    seed: int

    def __call__(
        self, replicate_index: int, cancellation_token: CancellationToken | None = None
    ) -> Replicate | str:
        try:
            subsample = self.sampler.draw_subsample(self.seed, replicate_index)
            return self.refit(subsample, cancellation_token or CancellationToken())
        except InputError as error:
            return str(error)


@limit_blas_threads()
def measure_stability(
    table: Table,
    reference: Graph,
    estimation_data: EstimationData | None,
    refit: Callable[[Table, CancellationToken], Replicate],
    replicate_count: int,
    seed: int,
    executor: TaskExecutor,
    scheduler: object = None,
) -> Stability:
    """Run `refit` on `replicate_count` half-samples of `table` and count the results.

    Replicate `i` depends only on `seed` and `i`, so the result is the same on any executor or
    cluster. Raise `InputError` if more than half of the replicates fail.
    """
    is_valid_count = isinstance(replicate_count, int | np.integer) and replicate_count >= 1
    validate_parameter("n", replicate_count, is_valid_count, "a positive number of replicates")
    validate_parameter("seed", seed, seed >= 0, "at least 0")
    if replicate_count > MAX_REPLICATE_COUNT:
        raise TooLargeError(
            f"Stability is limited to {MAX_REPLICATE_COUNT:,} replicates; got {replicate_count:,}.",
            parameter="n",
            value=replicate_count,
        )
    task = _ReplicateTask(HalfSampler(table), refit, seed)
    outcomes = _run_replicates(task, replicate_count, executor, scheduler)
    replicates = [outcome for outcome in outcomes if isinstance(outcome, Replicate)]
    scheme = str(task.sampler.scheme)
    notes: list[Message] = []
    if failures := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        if 2 * len(failures) > replicate_count:
            raise InputError(
                f"{len(failures):,} of {replicate_count:,} replicates could not be fitted on "
                f"{scheme}. {failures[0]}"
            )
        notes.append(ReplicatesFailed(len(failures), replicate_count, failures[0]))
    if timeout_count := sum(replicate.timed_out for replicate in replicates):
        notes.append(ReplicatesTimedOut(timeout_count))
    class_counts = Counter(
        (
            _extend_to_nodes(graph, reference.nodes),
            size,
            unearned,
            None if best_class is None else _extend_to_nodes(best_class, reference.nodes),
        )
        for graph, size, _, unearned, best_class in replicates
    )
    classes = tuple(
        ReplicateClass(graph, occurrence_count, size, unearned, best_class)
        for (graph, size, unearned, best_class), occurrence_count in class_counts.most_common()
    )
    return Stability(
        reference, classes, seed, scheme, tuple(map(str, notes)), estimation_data=estimation_data
    )


def _run_replicates(
    task: _ReplicateTask, replicate_count: int, executor: TaskExecutor, scheduler: object
) -> list[Replicate | str]:
    def format_status(completed_count: int) -> str:
        return f"stability: {completed_count:,} of {replicate_count:,} replicates"

    if scheduler is not None:
        return map_on_cluster(
            task,
            replicate_count,
            scheduler,
            lambda completed_count: executor.report_progress(format_status(completed_count)),
        )
    completed_indices = []

    def run_replicate(replicate_index: int) -> Replicate | str:
        outcome = task(replicate_index, executor.cancellation_token)
        completed_indices.append(replicate_index)
        return outcome

    return executor.map_tasks(
        run_replicate, range(replicate_count), lambda: format_status(len(completed_indices))
    )


def _extend_to_nodes(graph: Graph, nodes: tuple[str, ...]) -> Graph:
    """Return `graph` on `nodes`; a column constant in the half-sample has no edges."""
    if graph.nodes == nodes:
        return graph
    return Graph(nodes, **{edge_type: graph.get_edges(edge_type) for edge_type in EDGE_TYPES})
