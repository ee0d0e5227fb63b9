"""The queries of a `Discovery` about edges, marks and their posterior probabilities."""

from functools import cached_property
from typing import Any

from equiclass.designs.interventions.changes import Changes
from equiclass.designs.summaries import LagSummary
from equiclass.diagnostics.elicitation import Question, select_questions
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.derivation import Reason
from equiclass.errors import InputError, validate_parameter
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.unrolled import unroll_graph
from equiclass.input_types import to_name
from equiclass.pipeline.edge_explanations import explain_pair, get_pair_evidence
from equiclass.pipeline.fit import DagFit, PagFit
from equiclass.pipeline.messages import UnfinishedSearch
from equiclass.result.state import DiscoveryState


class GraphQueries(DiscoveryState):
    """The methods of `Discovery` that read the fitted graphs."""

    @cached_property
    def ancestral_class(self) -> AncestralClass:
        """The class of MAGs that are Markov equivalent to the best graph."""
        best = self.fit.best_dag if isinstance(self.fit, DagFit) else self.fit.best_mag
        return AncestralClass(self.fit.graph) if best is None else AncestralClass.of(best)

    @property
    def best_dag(self) -> Graph:
        """One member of the best class. Only its arrows that are also in `graph` are earned.

        Raises
        ------
        InputError
            If the result allows unmeasured confounders.
        """
        return self._dag_fit.best_dag

    @property
    def survives(self) -> dict[NamePair, bool]:
        """For each earned arrow, whether a model that allows unmeasured confounders also has it.

        False means that an unmeasured confounder could explain the edge. True does not make the
        arrow more reliable, since both models rest on the same independences. The mapping is
        computed on first access. It is empty above 200 edges, after a timeout, with `time`, and
        with a custom `score` or `test`.
        """
        if isinstance(self.fit, PagFit):
            return {}
        return {
            edge: certainty >= self.options.certainty
            for edge, certainty in self.fit.tail_certainties.items()
        }

    @cached_property
    def changes(self) -> Changes:
        """The mechanisms that differ from the reference experiment in level, slope or noise.

        Each change is in the columns' own units, given the parents, with a confidence interval. The
        reference is the declared control; failing that, a label such as "control", the earliest
        period of a series, or else the largest experiment.

        Raises
        ------
        InputError
            If `discover` was called without `experiment`, or the result was saved without changes.

        Examples
        --------
        >>> import equiclass as eq
        >>> import numpy as np
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> is_new = np.arange(2000) >= 1200
        >>> data = {"x": x, "y": x + noise + 2 * is_new, "build": np.where(is_new, "new", "old")}
        >>> changes = eq.discover(data, experiment="build").changes
        >>> [(change.variable, change.kind, round(change.estimate)) for change in changes]
        [('y', 'level', 2)]
        """
        summary = self.fit.experiments
        if summary is None or summary.changes is None:
            self._require_finished_search()
        if summary is None:
            raise InputError("Changes need experiments or periods: pass `experiment=`.")
        if summary.reference is None or summary.changes is None:
            raise InputError(
                "This result was saved with no changes, or reached its time limit before them. "
                "Run discover again."
            )
        return Changes(summary.reference, summary.changes)

    @cached_property
    def lagged(self) -> frozenset[tuple[str, str, int]]:
        """The earned lagged links as (cause, effect, lag), including autoregressive links.

        Raises
        ------
        InputError
            If `discover` was called without `time`.
        """
        return self._lag_summary.earned_links

    @property
    def unrolled(self) -> Graph:
        """The union of `graph` and `lagged` as one graph, with nodes such as "A at lag 2".

        Raises
        ------
        InputError
            If `discover` was called without `time`.
        """
        return unroll_graph(self.graph, self.lagged)

    @property
    def _lag_summary(self) -> LagSummary:
        if self.fit.time is None:
            raise InputError("This result has no lags. Name the column of times with `time=`.")
        return self.fit.time

    def probability(self, a: str, b: str, lag: int = 0) -> float:
        """Return the posterior probability that `a` is a direct cause of `b`.

        Parameters
        ----------
        a, b : str
            The names of the cause and the effect. They need not be adjacent in `graph`.
        lag : int, default 0
            For a time series, the number of steps by which `a` precedes `b`.

        Returns
        -------
        float
            A probability in [0, 1].

        Raises
        ------
        InputError
            If a name is unknown, if `lag` is outside the fitted lags, or if the result was saved
            without probabilities.
        """
        if not lag:
            return self._require_posterior(self.fit.posterior).get_edge_probability(
                to_name(a), to_name(b)
            )
        self._require_finished_search()
        a, b, summary = to_name(a), to_name(b), self._lag_summary
        self.graph.labelled_skeleton.get_indices([a, b])
        validate_parameter("lag", lag, 0 < lag <= summary.max_lag, f"from 0 to {summary.max_lag}")
        links = (k for k in summary.links if (k.cause, k.effect, k.lag) == (a, b, lag))
        return next((link.probability for link in links), 0.0)

    def evidence(self, a: str, b: str) -> dict[str, Any]:
        """Return the statistics for the pair `a`, `b`, whether or not it is adjacent.

        Parameters
        ----------
        a, b : str
            The names of two variables.

        Returns
        -------
        dict
            "probability" is the posterior probability of an edge, "forward" that of `a -> b`, and
            "backward" that of `b -> a`. For a directed edge, "compelled" is the probability that
            its direction is compelled. An edge also has "strength", and either "margin" (the score
            lost by removing it) or p-values. A PAG adds "arrowheads" and "tails", by endpoint.

        Raises
        ------
        InputError
            If a name is unknown.
        """
        return get_pair_evidence(self.fit, to_name(a), to_name(b))

    def why(self, a: str, b: str) -> str:
        """Explain the marks of the edge between `a` and `b`, or its absence.

        Parameters
        ----------
        a, b : str
            The names of two variables, in either order.

        Returns
        -------
        str
            The explanation.

        Raises
        ------
        InputError
            If a name is unknown.
        """
        a, b = to_name(a), to_name(b)
        if self.is_unfinished and self.graph.directed.isdisjoint({(a, b), (b, a)}):
            self.graph.labelled_skeleton.get_indices([a, b])
            return Reason(UnfinishedSearch(), "undirected")
        return explain_pair(self.fit, self.options.knowledge, a, b)

    def sample(self, count: int, seed: int = 0) -> list[Graph]:
        """Draw graphs from the posterior distribution.

        Parameters
        ----------
        count : int
            The number of graphs. The stored draws repeat once all have been used.
        seed : int, default 0
            The seed for selecting among the stored draws.

        Returns
        -------
        list of Graph
            DAGs, or MAGs if the result allows unmeasured confounders.

        Raises
        ------
        InputError
            If `count` or `seed` is negative, or if the result was saved without probabilities.
        """
        if isinstance(self.fit, PagFit):
            return self._require_posterior(self.fit.posterior).resample_mags(count, seed)
        return self._posterior.resample_dags(count, seed, causes_only=True)

    def questions(self, n: int = 5) -> list[Question]:
        """Return the most informative questions to ask a domain expert.

        Parameters
        ----------
        n : int, default 5
            The maximum number of questions.

        Returns
        -------
        list
            The questions, best first. There are fewer than `n` if little uncertainty remains.

        Raises
        ------
        InputError
            If the result allows unmeasured confounders, or was saved without probabilities.
        """
        return select_questions(self.graph, self._posterior, self.options.knowledge, n)
