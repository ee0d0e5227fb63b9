"""The fields of a `Discovery`, its cache, and the accessors that all its queries share."""

from dataclasses import dataclass, field, replace

from equiclass.diagnostics.assumption_checks import Checks
from equiclass.diagnostics.stability import Stability
from equiclass.effects.dose_response import DoseResponse
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import ROWS_REQUIRED_MESSAGE
from equiclass.effects.estimators import Moments
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.results import Effect
from equiclass.effects.survival_curves import (
    SurvivalCurves,
)
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError
from equiclass.graphs.graph import Graph, NamePair
from equiclass.jit.deadline import TimeBudget
from equiclass.messages import Message
from equiclass.options import MODELS, DiscoveryOptions
from equiclass.pipeline.assumption_checks import run_assumption_checks
from equiclass.pipeline.fit import DagFit, Fit, PagFit
from equiclass.pipeline.messages import (
    ExcludedColumns,
    SamplerNotConverged,
    StagesCurtailed,
    TimeLimitReached,
)
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.tables.data_summary import DataSummary
from equiclass.tables.fingerprint import compute_fingerprint
from equiclass.tables.table import Table


@dataclass
class ResultCache:
    """Results computed on demand from the rows, which are printed and saved with a result.

    `effects` and `estimands` are keyed by (cause, outcome, meaning). `moments` is set by `load`, so
    that effects can be estimated without the rows.

    :meta private:
    """

    checks: Checks | None = None
    stability: Stability | None = None
    effects: dict[tuple[str, str, str], Effect] = field(default_factory=dict)
    estimands: dict[tuple[str, str, str], Estimand] = field(default_factory=dict)
    curves: dict[str, DoseResponse] = field(default_factory=dict)
    """The latest dose-response curve for each `meaning`."""
    survival_curves: dict[NamePair, SurvivalCurves] = field(default_factory=dict)
    moments: Moments | None = None
    fingerprint: str | None = None
    time_budget: TimeBudget = field(default_factory=TimeBudget)
    """What `discover` left of `time_limit`, for the work that printing needs."""


@dataclass(frozen=True, repr=False, eq=False)
class DiscoveryState:
    """The base class of `Discovery`, which documents these fields."""

    fit: Fit
    options: DiscoveryOptions
    data: DataSummary
    timed_out: bool
    table: Table | None
    cache: ResultCache = field(default_factory=ResultCache)

    @property
    def graph(self) -> Graph:
        """The edges with a posterior probability above 0.5, directed only where that is earned.

        With unmeasured confounders it is a PAG whose unearned marks are circles. For PC, FCI and
        `certainty=0`, it has the adjacencies of the best class.
        """
        return self.fit.earned_graph

    @property
    def equivalence_class(self) -> EquivalenceClass:
        """The best equivalence class of DAGs, including its unearned arrows.

        Raises
        ------
        InputError
            If the result allows unmeasured confounders.
        """
        return self._dag_fit.equivalence_class

    @property
    def unearned(self) -> frozenset[NamePair]:
        """The (cause, effect) pairs directed in `equivalence_class` but undirected in `graph`.

        For a PAG, (a, b) denotes an unearned mark at `b`.
        """
        return self.fit.drawn_unearned

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages about timeouts, convergence, excluded columns, the data and the fit."""
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.data.set_aside.items():
            names_by_reason.setdefault(reason, []).append(name)
        notes: list[Message] = []
        if self.timed_out:
            notes.append(TimeLimitReached(self.options.time_limit, not self.is_unfinished))
        if later_stages := self.cache.time_budget.curtailed_stages:
            notes.append(StagesCurtailed(tuple(sorted(later_stages))))
        if (
            isinstance(self.fit, DagFit)
            and self.fit.posterior
            and not self.fit.posterior.has_converged
        ):
            notes.append(SamplerNotConverged())
        notes += [ExcludedColumns(tuple(names), why) for why, names in names_by_reason.items()]
        return (*map(str, notes), *self.data.notes, *map(str, self.fit.notes))

    @property
    def checks(self) -> Checks:
        """The tests of the model's assumptions against the data, computed on first access."""
        if self.cache.checks is None:
            with self.cache.time_budget.activate():
                self.cache.checks = run_assumption_checks(
                    self._require_table("Checking"), self.fit, self.pinned_options
                )
        return self.cache.checks

    @property
    def fingerprint(self) -> str:
        """A SHA-256 hash of the data used, invariant to the order of rows and columns."""
        if self.cache.fingerprint is None:
            self.cache.fingerprint = compute_fingerprint(self._require_table("A fingerprint"))
        return self.cache.fingerprint

    @property
    def pinned_options(self) -> DiscoveryOptions:
        """The options with `model` fixed to the selected one, so that subsamples reuse it.

        :meta private:
        """
        model = next((name for name in MODELS if name == self.fit.model), self.options.model)
        return replace(self.options, model=model)

    @property
    def is_unfinished(self) -> bool:
        """Whether the time limit left the graph without posterior probabilities.

        :meta private:
        """
        return self.timed_out and self.fit.posterior is None

    def reject_time_series(self, purpose: str) -> None:
        """Raise `InputError` for a time series, since the operation `purpose` ignores lags.

        :meta private:
        """
        if self.options.time is not None:
            raise InputError(
                f"{purpose} is not available for a result with time, since it would ignore the "
                "lags. Its effects come from `response(x, y)`."
            )

    @property
    def _dag_fit(self) -> DagFit:
        if isinstance(self.fit, PagFit):
            raise InputError(
                "This result allows hidden causes, so its graph stands for no class of DAGs on "
                'these variables. If there are none, use neither `hidden=True` nor `method="fci"`.'
            )
        return self.fit

    @property
    def _posterior(self) -> DagPosterior:
        return self._require_posterior(self._dag_fit.posterior)

    def _require_finished_search(self) -> None:
        """Raise `NotEstimableError` if the time limit left the graph without probabilities."""
        if self.is_unfinished:
            raise NotEstimableError(
                f"The search stopped at its time limit of {self.options.time_limit} s, so its "
                "graph may lack edges, and gives no probabilities or effects. Allow more time."
            )

    def _require_posterior[Posterior](self, posterior: Posterior | None) -> Posterior:
        self._require_finished_search()
        if posterior is None:
            raise InputError("This result was saved with no probabilities. Run discover again.")
        return posterior

    def _require_table(self, purpose: str) -> Table:
        """Return `table`; if it was not loaded, raise an `InputError` that names `purpose`."""
        if self.table is None:
            raise InputError(f"{purpose} {ROWS_REQUIRED_MESSAGE}")
        return self.table
