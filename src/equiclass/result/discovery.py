"""`Discovery`, which joins the queries on a result and adds its stability analysis and output."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from equiclass.diagnostics.stability import Stability, measure_stability
from equiclass.effects.estimation_data import EstimationData
from equiclass.errors import validate_parameter
from equiclass.formats.output import Picture
from equiclass.graphs.graph import Graph, NamePair
from equiclass.jit.blas import limit_blas_threads
from equiclass.jit.executor import TaskExecutor
from equiclass.pipeline.replicates import bind_replicate_fit, build_comparison_graph
from equiclass.result.effect_queries import EffectQueries
from equiclass.result.graph_queries import GraphQueries


@dataclass(frozen=True, repr=False, eq=False)
class Discovery(GraphQueries, EffectQueries):
    """The result of causal discovery: a graph, its uncertainty, and queries on both.

    Instances come from `discover` and `load`.

    Attributes
    ----------
    fit : Fit
        The method's output. `fit.model` names the data model, and `fit.details` holds its
        estimates.
    options : DiscoveryOptions
        The validated options of `discover`.
    data : DataSummary
        The row counts, column types and excluded columns.
    timed_out : bool
        Whether the search stopped at `time_limit`.
    table : Table or None
        The preprocessed table; None if the result was loaded without its data.
    cache : ResultCache
        The checks, effects and stability analysis computed so far.
    """

    def to_frame(self) -> Any:
        """Return the edges as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per edge and, for a time series, per lagged link.
        """
        from equiclass.views.edge_frame import build_edge_frame

        return build_edge_frame(self)

    def stability(
        self,
        n: int = 200,
        *,
        seed: int | None = None,
        scheduler: object = None,
        threads: int | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Stability:
        """Repeat the discovery on `n` random half-samples of the data.

        Groups are sampled whole, and each experiment is halved separately. The analysis is cached
        as `last_stability`, and the cached effects are updated with it.

        Parameters
        ----------
        n : int, default 200
            The number of replicates, from 1 to 100,000.
        seed : int, optional
            The seed for subsampling. The default is the `seed` of `discover`.
        scheduler : distributed.Client or str, optional
            A Dask client or a scheduler's address. By default, replicates run on local threads.
        threads : int, optional
            The number of local threads. The default is that of `discover`.
        progress : callable, optional
            Called with a status line while the replicates run.

        Returns
        -------
        Stability
            The frequency of each edge mark and of each equivalence class.

        Raises
        ------
        InputError
            If an argument is invalid, if more than half of the replicates fail, or if the result
            was loaded without its data and has no saved analysis with this `n` and `seed`.
        TooLargeError
            If `n` exceeds 100,000.

        Examples
        --------
        >>> import equiclass as eq
        >>> from equiclass.simulate import simulate
        >>> data = simulate(eq.Graph.parse("A -> B"), 1000).data
        >>> eq.discover(data).stability(20).adjacency("A", "B")
        1.0
        """
        seed, cached_stability = self.options.seed if seed is None else seed, self.cache.stability
        if (
            self.table is None
            and cached_stability
            and (cached_stability.replicates, cached_stability.seed) == (n, seed)
        ):
            return cached_stability
        validate_parameter("threads", threads, threads is None or threads >= 1, "at least 1")
        table, lag_matrix = self._require_table("Stability"), self.fit.lag_matrix
        executor = TaskExecutor(threads or table.threads, progress_callback=progress)
        task = bind_replicate_fit(self.fit, self.pinned_options)
        if lag_matrix is not None:
            table = lag_matrix.lagged_table
        stability = measure_stability(
            table.load_all_rows(), *self.stability_inputs, task, n, seed, executor, scheduler
        )
        if lag_matrix and table.groups:
            stability = replace(stability, scheme=f"half of the {table.groups.column}")
        self.cache.stability = stability
        self.cache.effects = {key: replace(e, stable=None) for key, e in self.cache.effects.items()}
        for key in self.cache.estimands.keys() & self.cache.effects.keys():
            widened_effect = self.cache.stability.add_stable_effect(
                self.cache.effects[key], self.cache.estimands[key]
            )
            self.cache.effects[key] = widened_effect
        return self.cache.stability

    @property
    def stability_inputs(self) -> tuple[Graph, EstimationData | None]:
        """The reference graph for replicates, and the data for their effects (None with time).

        :meta private:
        """
        return build_comparison_graph(self.fit), None if self.fit.time else self.estimation_data

    @property
    def last_stability(self) -> Stability | None:
        """The most recent result of `stability`, or None if it has not been called."""
        return self.cache.stability

    @limit_blas_threads()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as JSON, with its checks, stability and effects but no data rows.

        Parameters
        ----------
        path : str or path-like
            The output file, which `load` reads. A failed write leaves an existing file unchanged.
        """
        from equiclass.storage.serialization import write_result
        from equiclass.views.records import serialize_result

        write_result(self, serialize_result(self), path)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        stability: int | None = None,
        effects: Iterable[NamePair] | None = None,
    ) -> None:
        """Write a self-contained HTML report. The result is not changed.

        Parameters
        ----------
        path : str or path-like
            The output file.
        title : str, optional
            The page's heading. By default it counts the earned arrows and the edges.
        stability : int, optional
            The number of resamples; 0 omits them. By default the report shows `last_stability`, or
            without one, runs 20 or 50 resamples if the table is small.
        effects : iterable of (str, str), optional
            The (cause, outcome) pairs to estimate. By default the report shows the effects already
            estimated, or without any, those along the strongest edges.

        Raises
        ------
        InputError
            If `path` can't be written, if an effect has an unknown name, or if `stability` is
            requested without the data.
        """
        from equiclass.views.report import write_report

        write_report(self, path, title=title, stability=stability, effects=effects)

    def plot_groups(self, a: str, b: str) -> Picture:
        """Plot each group's two random intercepts under each direction of an edge.

        Parameters
        ----------
        a, b : str
            The endpoints of an edge, in a result of `discover` with `group`.

        Returns
        -------
        Picture
            An SVG image with one point per group and direction.
        """
        from equiclass.views.direction import plot_group_evidence

        return plot_group_evidence(self, a, b)

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_result

        return render_result(self)

    def _repr_svg_(self) -> str:
        from equiclass.views.pictures import draw

        return draw(self).svg

    def __str__(self) -> str:
        from equiclass.views.result import format_result

        return format_result(self)

    def __repr__(self) -> str:
        return f"<Discovery of {len(self.data.types):,} variables from {self.data.rows:,} rows>"
