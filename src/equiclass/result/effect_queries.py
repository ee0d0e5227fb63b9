"""The queries of a `Discovery` about causal effects, over its posterior graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from equiclass.effects.covariates import restore_tiers
from equiclass.effects.dose_response import DoseResponse, estimate_curve
from equiclass.effects.encoding import ColumnEncoder
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.identification.assumed_graph import AssumedGraph
from equiclass.effects.identification.posterior_graphs import PosteriorGraphs
from equiclass.effects.impulse_response import ImpulseResponse, estimate_impulse_response
from equiclass.effects.mediation import (
    JointCauses,
    Mediation,
    compute_joint_effect,
    compute_mediation,
)
from equiclass.effects.query import EffectQuery, GraphSource
from equiclass.effects.results import Effect, Effects
from equiclass.effects.survival_curves import (
    SurvivalCurves,
    build_curves_estimand,
    estimate_curves,
    has_requested_points,
)
from equiclass.effects.total_effect import estimate_all_effects
from equiclass.errors import InputError
from equiclass.input_types import to_name
from equiclass.jit.blas import limit_blas_threads
from equiclass.pipeline import cause_ranking
from equiclass.pipeline.cause_ranking import CauseRanking
from equiclass.pipeline.fit import PagFit
from equiclass.result.state import DiscoveryState


class EffectQueries(DiscoveryState):
    """The methods of `Discovery` that estimate effects and cache the estimates."""

    @limit_blas_threads()
    def effect(
        self,
        x: str,
        y: str,
        *,
        contrast: Sequence[object] | None = None,
        level: object = None,
        treated: bool = False,
        ratio: bool = False,
        per_sd: bool = False,
        odds_ratio: bool = False,
        within: str | None = None,
        horizon: float | None = None,
        restricted_mean: bool = False,
        confidence: float = 0.95,
    ) -> Effect:
        """Estimate the total causal effect of `x` on `y` over the posterior graphs.

        The estimate is cached, and is printed and saved with the result.

        Parameters
        ----------
        x : str
            The name of the cause.
        y : str
            The name of the outcome.
        contrast : sequence of two values, optional
            A categorical `x` changes from `contrast[0]` to `contrast[1]`. The default is from its
            first level to its last. For a numeric `x`, these are numbers or percentiles such as
            "25%", and by default the effect is per unit.
        level : object, optional
            For a categorical `y`, the level whose probability is the outcome. The default is the
            last.
        treated : bool, default False
            Whether to estimate the effect on the treated: the rows with `x` at `contrast[1]`.
        ratio : bool, default False
            Whether to return a risk ratio or a ratio of means instead of a difference.
        per_sd : bool, default False
            Whether the effect of a numeric `x` is per standard deviation instead of per unit.
        odds_ratio : bool, default False
            Whether to estimate the marginal odds ratio of a level of `y`.
        within : str, optional
            A column that `x` cannot affect. The effect is also estimated at each of its levels,
            or in each tertile of a continuous column, and these effects are tested for equality.
        horizon : float, optional
            For a time to an event `y`, the effect is on the risk of the event by this time. The
            default is the median follow-up.
        restricted_mean : bool, default False
            Whether the effect is on the mean event-free time up to `horizon`, instead of the risk.
        confidence : float, default 0.95
            The coverage of the intervals, in (0, 1).

        Returns
        -------
        Effect
            The possible values with their weights, and an interval that covers both sampling error
            and uncertainty about the graph.

        Raises
        ------
        InputError
            If an argument is invalid, if the effect cannot be estimated, if the result is a time
            series (use `response`), or if the rows are needed and the result was loaded without
            them.

        Examples
        --------
        >>> import equiclass as eq
        >>> from equiclass.simulate import simulate
        >>> data = simulate(eq.Graph.parse("A -> B"), 1000).data
        >>> result = eq.discover(data, knowledge={"randomised": ["A"]})
        >>> result.effect("A", "B").identified
        True
        """
        estimand = self.estimation_data.encoder.build_estimand(
            x,
            y,
            contrast,
            level,
            treated,
            ratio,
            within,
            per_sd=per_sd,
            odds_ratio=odds_ratio,
            horizon=horizon,
            restricted_mean=restricted_mean,
        )
        key = estimand.cause, estimand.outcome, estimand.meaning
        effect = self.cache.effects.get(key)
        if effect is None or effect.confidence != confidence:
            effect = EffectQuery(self.estimation_data, estimand, confidence).estimate_effect(
                self.get_effect_graphs()
            )
        if self.cache.stability is not None and effect.stable is None:
            effect = self.cache.stability.add_stable_effect(effect, estimand)
        self.cache.effects[key], self.cache.estimands[key] = effect, estimand
        return self._attach_warnings(effect)

    def effects(
        self, x: str | None = None, y: str | None = None, *, confidence: float = 0.95
    ) -> Effects:
        """Estimate the total effect for every pair that may have one.

        Parameters
        ----------
        x : str, optional
            Estimate only the effects of this variable.
        y : str, optional
            Estimate only the effects on this variable.
        confidence : float, default 0.95
            The coverage of the intervals, in (0, 1).

        Returns
        -------
        Effects
            The effects by (cause, outcome). Its `refused` has the reason for each pair that could
            not be estimated.

        Raises
        ------
        InputError
            If a name is unknown, or if the result is a time series.
        """
        effects = estimate_all_effects(
            self.get_effect_graphs(), self.estimation_data, x, y, confidence
        )
        effects.warning_provider = self._collect_warnings
        effects.failed_check_provider = self._list_failed_checks
        return effects

    @property
    def kept_effects(self) -> list[Effect]:
        """The estimates that `effect` has returned so far, one per estimand."""
        return list(self.cache.effects.values())

    @limit_blas_threads()
    def estimate_dose_response(
        self,
        x: str,
        y: str,
        *,
        doses: Iterable[object] | None = None,
        level: object = None,
        horizon: float | None = None,
        restricted_mean: bool = False,
        confidence: float = 0.95,
    ) -> DoseResponse:
        """Estimate the mean of `y` if `x` were set to each dose, over the posterior graphs.

        The latest curve of each pair is printed, reported and saved with the result. A result that
        was loaded without its data returns that curve, unless other doses are requested.

        Parameters
        ----------
        x : str
            The name of the numeric cause.
        y : str
            The name of the outcome.
        doses : sequence of numbers or percentiles, optional
            The values of `x`, such as `[0, 10, "90%"]`, within its observed range. The default is
            its deciles and its 5% and 95% quantiles.
        level : object, optional
            For a categorical `y`, the level whose probability is the outcome; by default its last.
        horizon : float, optional
            For a time to an event `y`, the time by which its risk is compared; by default the
            median follow-up.
        restricted_mean : bool, default False
            Whether the outcome is the mean event-free time up to `horizon`, instead of the risk.
        confidence : float, default 0.95
            The confidence level of the band, in (0, 1).

        Returns
        -------
        DoseResponse
            The mean of `y` at each dose, with a band, and whether the data support the dose.

        Raises
        ------
        InputError
            If an argument is invalid, or if the curve is not identified or not estimable.

        Examples
        --------
        >>> import equiclass as eq
        >>> import numpy as np
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> data = {"X": x, "Y": x**2 + noise}
        >>> result = eq.discover(data, knowledge={"randomised": ["X"]})
        >>> curve = result.estimate_dose_response("X", "Y", doses=[-1, 0, 2])
        >>> [round(value) for value in curve.values]
        [1, 0, 4]
        """
        estimand = self.estimation_data.encoder.build_curve_estimand(
            x, y, doses, level, horizon, restricted_mean
        )
        curve = self.cache.curves.get(estimand.meaning)
        is_saved = self.table is None and curve is not None and curve.confidence == confidence
        if curve and is_saved and (doses is None or set(estimand.doses) == set(curve.doses)):
            return curve
        curve = estimate_curve(self.get_effect_graphs(), self.estimation_data, estimand, confidence)
        self.cache.curves[estimand.meaning] = curve
        return curve

    @limit_blas_threads()
    def estimate_survival_curves(
        self,
        x: str,
        y: str,
        *,
        contrast: Sequence[object] | None = None,
        times: Iterable[float] | None = None,
        confidence: float = 0.95,
    ) -> SurvivalCurves:
        """Estimate the survival curves at two values of `x`, over the posterior graphs.

        The latest curves of each pair are printed, reported and saved with the result. A result
        that was loaded without its data returns them, unless `contrast` or other times are given.

        Parameters
        ----------
        x : str
            The name of the cause.
        y : str
            A time column that was passed to `discover` in `survival`.
        contrast : sequence of two values, optional
            The values of `x`; by default its first and last levels, or the quartiles of a number.
        times : sequence of float, optional
            The positive times. The default is 10 times up to about the 90% quantile of the
            follow-up.
        confidence : float, default 0.95
            The confidence level of the bands, in (0, 1).

        Returns
        -------
        SurvivalCurves
            The survival probability at each time and value of `x`, with a band.

        Raises
        ------
        InputError
            If an argument is invalid, or if the curves are not identified or not estimable.

        Examples
        --------
        >>> import equiclass as eq
        >>> import numpy as np
        >>> x, time, end = np.random.default_rng(0).exponential(size=(3, 1000))
        >>> data = {"X": x > 1, "T": np.minimum(time, end), "died": time <= end}
        >>> result = eq.discover(data, survival={"T": "died"}, knowledge={"randomised": ["X"]})
        >>> result.estimate_survival_curves("X", "T", times=[0.5, 1]).times
        (0.5, 1.0)
        """
        data = self.estimation_data
        estimand = build_curves_estimand(data.encoder, x, y, contrast)
        curves = self.cache.survival_curves.get(estimand[:2])
        is_saved = self.table is None and contrast is None
        if not is_saved or curves is None or not has_requested_points(curves, times, confidence):
            curves = estimate_curves(self.get_effect_graphs(), data, estimand, times, confidence)
            self.cache.survival_curves[estimand[:2]] = curves
        return curves

    @limit_blas_threads()
    def estimate_mediation(
        self,
        x: str,
        y: str,
        mediators: Sequence[str] | str,
        *,
        contrast: Sequence[object] | None = None,
        level: object = None,
        horizon: float | None = None,
        restricted_mean: bool = False,
        confidence: float = 0.95,
    ) -> Mediation:
        """Split the effect of `x` on `y` into direct and indirect parts, over the posterior graphs.

        The three effects are cached, and are printed and saved with the result.

        Parameters
        ----------
        x, y : str
            The names of the cause and the outcome.
        mediators : str or sequence of str
            The mediators. The indirect effect is that of all paths through any of them.
        contrast : sequence of two values, optional
            The reference and treatment values of `x`. By default they are the first and last levels
            of a discrete `x`, and the effects of a numeric `x` are per unit at its mean.
        level : object, optional
            For a categorical `y`, the level whose probability is the outcome. The default is the
            last.
        horizon : float, optional
            For a time to an event `y`, the time by which its risk is compared; by default the
            median follow-up.
        restricted_mean : bool, default False
            Whether the outcome is the mean event-free time up to `horizon`, instead of the risk.
        confidence : float, default 0.95
            The coverage of the intervals, in (0, 1).

        Returns
        -------
        Mediation
            The natural effects, or their interventional analogues if `x` affects a confounder of a
            mediator and `y`.

        Raises
        ------
        InputError
            If an argument is invalid, if the effects are not identified or not estimable, or if the
            result is a time series.

        Examples
        --------
        >>> import equiclass as eq
        >>> from equiclass.simulate import simulate
        >>> data = simulate(eq.Graph.parse("A -> B -> C; A -> C"), 1000).data
        >>> result = eq.discover(data, knowledge={"tiers": [["A"], ["B"], ["C"]]})
        >>> result.estimate_mediation("A", "C", mediators=["B"]).indirect.identified
        True
        """
        data, graphs = self.estimation_data, self.get_effect_graphs()
        parts = compute_mediation(
            data,
            graphs,
            x,
            y,
            mediators,
            contrast,
            level,
            confidence,
            self.cache.effects,
            horizon=horizon,
            restricted_mean=restricted_mean,
        )
        direct, indirect, total = map(self._attach_warnings, parts.parts.values())
        return replace(parts, direct=direct, indirect=indirect, total=total)

    @limit_blas_threads()
    def estimate_joint_effect(
        self,
        causes: JointCauses,
        y: str,
        *,
        level: object = None,
        horizon: float | None = None,
        restricted_mean: bool = False,
        confidence: float = 0.95,
    ) -> Effect:
        """Estimate the effect on `y` of setting several causes at once, over the posterior graphs.

        The estimate is cached, and is printed and saved with the result.

        Parameters
        ----------
        causes : mapping or sequence of str
            The reference and treatment values of each cause; equal values hold it fixed. A discrete
            cause without values goes from its first level to its last.
        y : str
            The name of the outcome.
        level : object, optional
            For a categorical `y`, the level whose probability is the outcome. The default is the
            last.
        horizon : float, optional
            For a time to an event `y`, the time by which its risk is compared; by default the
            median follow-up.
        restricted_mean : bool, default False
            Whether the outcome is the mean event-free time up to `horizon`, instead of the risk.
        confidence : float, default 0.95
            The coverage of the interval, in (0, 1).

        Returns
        -------
        Effect
            The mean of `y` under the treatment values, minus that under the reference values.

        Raises
        ------
        InputError
            If an argument is invalid, if the effect is not identified or not estimable, or if the
            result is a time series.

        Examples
        --------
        >>> import equiclass as eq
        >>> from equiclass.simulate import simulate
        >>> data = simulate(eq.Graph.parse("A -> B -> C; A -> C"), 1000).data
        >>> result = eq.discover(data, knowledge={"tiers": [["A"], ["B"], ["C"]]})
        >>> result.estimate_joint_effect({"A": (0, 1), "B": (0, 1)}, "C").identified
        True
        """
        data, graphs = self.estimation_data, self.get_effect_graphs()
        return self._attach_warnings(
            compute_joint_effect(
                data,
                graphs,
                causes,
                y,
                level,
                confidence,
                self.cache.effects,
                horizon=horizon,
                restricted_mean=restricted_mean,
            )
        )

    @limit_blas_threads()
    def response(
        self, x: str, y: str, horizon: int = 10, *, confidence: float = 0.95
    ) -> ImpulseResponse:
        """Estimate the impulse response of `y` to a change in `x` for one time step.

        A numeric `x` is raised by 1 in its own units. One with named levels changes from its first
        level to its last.

        Parameters
        ----------
        x : str
            The series that receives the impulse.
        y : str
            The series that responds.
        horizon : int, default 10
            The last step to report; step 0 is contemporaneous.
        confidence : float, default 0.95
            The coverage of the intervals, in (0, 1).

        Returns
        -------
        ImpulseResponse
            `values`, `low` and `high` at steps 0 to `horizon`, in the units of `y`.

        Raises
        ------
        InputError
            If the result has no `time` or allows unmeasured confounders, if a series has unordered
            categories, if there are too few complete rows, or if an argument is invalid.
        """
        if self.fit.time is None:
            raise InputError("A response needs a series: name its column of times with `time=`.")
        if isinstance(self.fit, PagFit):
            raise InputError("A response assumes no hidden causes. Discover without `hidden=True`.")
        self._require_finished_search()
        if self.fit.lag_covariance is None:
            raise InputError(
                "A response needs series that are all numbers, with enough complete rows. A saved "
                "result keeps what it needs only if it has few series and many rows."
            )
        return estimate_impulse_response(
            self.fit.lag_covariance,
            self._posterior,
            to_name(x),
            to_name(y),
            horizon,
            confidence,
            self.data.levels,
        )

    def rank_causes(
        self, y: str, *, max_effect_count: int | None = 20, confidence: float = 0.95
    ) -> CauseRanking:
        """Rank every variable by its posterior probability of being a cause of `y`.

        Parameters
        ----------
        y : str
            The name of the outcome.
        max_effect_count : int or None, default 20
            The number of top-ranked variables whose effect is estimated. None selects all.
        confidence : float, default 0.95
            The coverage of the intervals, in (0, 1).

        Returns
        -------
        CauseRanking
            For each variable, and each lag of a time series, the probabilities of being a cause, a
            direct cause and in the Markov blanket, and the standardised total effect.

        Raises
        ------
        InputError
            If an argument is invalid, if the result was saved without probabilities, or if it has
            both `time` and unmeasured confounders.

        Examples
        --------
        >>> from equiclass.simulate import simulate
        >>> data = simulate(eq.Graph.parse("A -> B -> Y; C"), 2000).data
        >>> ranking = eq.discover(data, knowledge={"last": "Y"}).rank_causes("Y")
        >>> [row.variable for row in ranking]
        ['B', 'A', 'C']
        """
        y = to_name(y)
        if y in self.data.set_aside:
            raise InputError(f"{y} is excluded: {self.data.set_aside[y]}.", parameter="y", value=y)
        self._require_finished_search()
        if self.fit.time:
            respond = partial(
                self.response, y=y, horizon=self.fit.time.max_lag, confidence=confidence
            )
            estimator = partial(cause_ranking.estimate_standardised_response, self.fit, respond)
        else:
            estimator = partial(
                cause_ranking.estimate_standardised_effect,
                self.get_effect_graphs(),
                self.estimation_data,
                y,
                confidence,
            )
        return cause_ranking.rank_causes(self.fit, y, estimator, max_effect_count, confidence)

    @cached_property
    def estimation_data(self) -> EstimationData:
        """The data and design information that effect estimators use.

        :meta private:
        """
        self.reject_time_series("An effect")
        experiments = self.fit.experiments
        knowledge = restore_tiers(self.options.knowledge, self.data.tier_indices)
        encoder = ColumnEncoder(
            self.data.types, self.data.levels, self.data.set_aside, self.options.survival
        )
        if self.table is not None:
            encoder = encoder.add_outcomes(self.table, knowledge.names)
        return EstimationData(
            encoder=encoder,
            table=self.table,
            moments=self.cache.moments,
            targets=experiments.targets if experiments else self.options.targets or {},
            shifted=experiments.shifted if experiments else {},
            model=self.fit.model,
            knowledge=knowledge,
            hidden=isinstance(self.fit, PagFit),
        )

    def get_effect_graphs(self) -> GraphSource:
        """Return the graphs that identify effects; raise `InputError` for a time series.

        :meta private:
        """
        self.reject_time_series("Adjustment")
        self._require_finished_search()
        return self._effect_graphs

    @cached_property
    def _effect_graphs(self) -> GraphSource:
        knowledge = self.estimation_data.knowledge
        if isinstance(self.fit, PagFit):
            return PosteriorGraphs(self.graph.with_annotations("pag", {}), knowledge, None)
        if self.fit.posterior is None:
            return AssumedGraph(self.equivalence_class, self.unearned)
        constraints = self.equivalence_class.orientation_constraints
        experiment_edges = self.graph.directed.intersection(
            edge for edge, constraint in constraints.items() if constraint.source == "experiment"
        )
        return PosteriorGraphs(self.graph, knowledge, self.fit.posterior.draws, experiment_edges)

    def _attach_warnings(self, effect: Effect) -> Effect:
        return replace(
            effect,
            warning_provider=self._collect_warnings,
            failed_check_provider=self._list_failed_checks,
        )

    def _list_failed_checks(self) -> tuple[str, ...]:
        return tuple(check.name for check in self.checks.warnings)

    def _collect_warnings(self) -> tuple[str, ...]:
        check_warnings = (
            f"Warning, {check.name}: {check.finding} {check.advice}"
            for check in self.checks.warnings
        )
        return (*check_warnings, *self.notes)
