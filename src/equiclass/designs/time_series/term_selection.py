"""Stepwise selection of the baseline's terms by their Bayes factors.

Each series is regressed on its own lags, with and without a term. The term's coefficients have a
g-prior (Zellner 1986), so one rule compares terms of any size, and a flexible trend does not fit
the low frequencies of a persistent series as it would by an F-test.

The lags of the series' *partner*, the other series that predicts it best, are regressors too if
they are significant given the term. A persistent cause then neither hides a term nor imitates one,
and where a term and a link explain the same dependence, the term is selected.
"""

import math
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from equiclass.constants import (
    MAX_BASELINE_TERM_COUNT,
    MAX_RANDOM_WALK_VARIANCE_RATIO,
    MIN_TERM_LOG_BAYES_FACTOR,
    MIN_TERM_PRIOR_VARIANCE,
    TERM_PROPOSAL_ALPHA,
)
from equiclass.designs.time_series.baseline import Baseline, Term
from equiclass.designs.time_series.candidate_terms import (
    CandidateFactory,
    NestedTerms,
    Proposer,
    ScanInput,
)
from equiclass.designs.time_series.panel_bias import compare_unit_baselines
from equiclass.designs.time_series.timeline import Timeline
from equiclass.designs.time_series.windows import LagWindows, Windows
from equiclass.jit import BoolVector, Float64Matrix, Float64Tensor, Float64Vector, Int64Vector
from equiclass.linalg import FloatArray, add_ridge, solve_ridge

_PRIOR_VARIANCES = 1 + MIN_TERM_PRIOR_VARIANCE * 1.5 ** np.arange(45)
"""The support of the prior on 1 + g, which is log-uniform in g."""
_RIDGE = 1e-7
"""A floor on the sums of squares of standardized series, for those that are deterministic."""
_WINSORIZING_FACTOR = 3.0
"""The multiple of the mean absolute innovation at which innovations are clipped."""
_MAX_PARAMETER_FRACTION = 0.8
"""The limit on the parameters of a series' regression, as a fraction of the rows."""


class SelectedTerm(NamedTuple):
    """A term, its log Bayes factor less its search penalty, and the series that show it."""

    term: Term
    evidence: float
    series_mask: BoolVector


class TermSelection(NamedTuple):
    """The `selected` terms, and the `inconclusive` ones with no strong evidence either way."""

    selected: list[SelectedTerm]
    inconclusive: list[SelectedTerm]


class _BaselineFit:
    """The autoregressions of the series in `lag_windows`, given `baseline`."""

    def __init__(self, baseline: Baseline, lag_windows: LagWindows, residuals: Windows) -> None:
        self.baseline, self._lag_windows, self.residuals = baseline, lag_windows, residuals
        self.grams = _compute_grams(residuals)
        self.inconclusive_terms: list[SelectedTerm] = []

    def add_terms(self, terms: list[Term]) -> _BaselineFit:
        """Return the fit under the baseline extended by `terms`."""
        baseline = self.baseline.add_terms(terms, self._lag_windows)
        if not all(map(_is_shared, terms)):
            residuals = baseline.compute_residuals(self.residuals)
        else:
            added_basis = baseline.shared_basis[len(self.baseline.shared_basis) :]
            residuals = self.residuals - self._compute_coordinates(added_basis) @ added_basis
        return _BaselineFit(baseline, self._lag_windows, residuals)

    def _compute_coordinates(self, basis: Float64Matrix) -> Windows:
        lag_count, series_count, row_count = self.residuals.shape
        products = self.residuals.reshape(-1, row_count) @ basis.T
        return products.reshape(lag_count, series_count, len(basis))

    @cached_property
    def _innovations(self) -> Float64Matrix:
        return _compute_innovations(self.residuals, self.grams)

    @cached_property
    def _cross_correlations(self) -> Float64Tensor:
        """The correlations of the innovations, indexed by (lag, later series, earlier series)."""
        values, row_count = self._innovations, self.residuals.shape[2]
        lags = range(len(self.residuals))
        return np.array([values[:, lag:] @ values[:, : row_count - lag].T for lag in lags])

    @cached_property
    def _partners(self) -> Int64Vector:
        """For each series, the other series that predicts it best."""
        strengths = np.square(self._cross_correlations[1:]).sum(0).round(9)
        np.fill_diagonal(strengths, -1.0)
        partners: Int64Vector = strengths.argmax(1)
        return partners

    def _append_partners(self, windows: Windows) -> Windows:
        """Return each series' window, followed by the lags of its partner."""
        joint_windows = np.empty((2 * len(windows) - 1, *windows.shape[1:]))
        for lag, window in enumerate(windows):  # a time limit can interrupt a loop
            joint_windows[lag] = window
            if lag:
                joint_windows[len(windows) - 1 + lag] = window[self._partners]
        return joint_windows

    @cached_property
    def _joint_regression(self) -> tuple[Float64Tensor, Float64Matrix]:
        """The grams and the innovations of the regressions that include the partners."""
        windows = self._append_partners(self.residuals)
        grams = _compute_grams(windows)
        return grams, _compute_innovations(windows, grams)

    @cached_property
    def scan_input(self) -> ScanInput:
        """The residuals in the forms that scans read."""
        current, previous = self.residuals[:2]
        slopes = _estimate_persistence(self.residuals, self.baseline).clip(0, 1)
        filtered = _normalize_rows(current - slopes[:, None] * previous)
        return ScanInput(
            self.baseline,
            _normalize_rows(current),
            self._innovations,
            np.append(slopes, np.zeros_like(slopes)),
            np.vstack([filtered, self._joint_regression[1]]),
        )

    @cached_property
    def _squared_innovations(self) -> Float64Matrix:
        return np.square(self._innovations)

    @cached_property
    def _redundancy(self) -> float:
        """The factor by which correlated series overstate their summed evidence.

        The innovations are winsorized, so that a shared jump does not discount its own evidence.
        """
        series_count, row_count = self._innovations.shape
        bounds = _WINSORIZING_FACTOR * np.abs(self._innovations).mean(1, keepdims=True)
        values = _normalize_rows(self._innovations.clip(-bounds, bounds) * math.sqrt(row_count))
        squared_correlations = np.square(values @ values.T)
        return max(float(squared_correlations.sum()) / series_count - series_count / row_count, 1)

    def select_proposal(self, proposer: Proposer) -> SelectedTerm | None:
        """Return the best significant term of `proposer`, and record the inconclusive ones."""
        candidates = [c for terms in proposer(self.scan_input) for c in self.evaluate_terms(terms)]
        best = max(candidates, key=lambda candidate: candidate.evidence, default=None)
        if best and best.evidence > MIN_TERM_LOG_BAYES_FACTOR:
            return best
        self.inconclusive_terms += [
            c for c in candidates if c.evidence > -MIN_TERM_LOG_BAYES_FACTOR
        ]
        return None

    def evaluate_terms(self, terms: NestedTerms) -> list[SelectedTerm]:
        """Return the evidence for adding each of `terms`, less those that every series opposes."""
        log_factors = self._compute_log_bayes_factors(terms)
        series_count, series_factors = log_factors.shape[1], _log_mean_exp(log_factors)
        maxima = series_factors.max(1)
        # A term is in one series, or at random in few of them, in half, or in nearly all. Those
        # series share the prior variance, so each one's evidence on its scale helps the others.
        fractions = np.array([1 / (series_count + 1), 0.5, 0.95])[:, None, None, None]
        totals = np.logaddexp(np.log1p(-fractions), np.log(fractions) + log_factors).sum(2)
        hypotheses = [*_log_mean_exp(totals / self._redundancy), maxima - math.log(series_count)]
        evidence = _log_mean_exp(np.transpose(hypotheses))
        evidence = (evidence - [term.search_penalty for term in terms]).round(6)
        masks = series_factors >= maxima.clip(max=MIN_TERM_LOG_BAYES_FACTOR)[:, None]
        is_favoured = (maxima >= 0) | (evidence > 0)
        return list(
            compress(map(SelectedTerm, terms, evidence.tolist(), masks, strict=True), is_favoured)
        )

    def _compute_log_bayes_factors(self, terms: NestedTerms) -> FloatArray:
        """Return the log Bayes factors, indexed by term, series and prior variance."""
        term, (lag_count, series_count, row_count) = terms[-1], self.residuals.shape
        free_count = row_count - self.baseline.parameter_count
        max_count = free_count - (1 - _MAX_PARAMETER_FRACTION) * row_count - lag_count
        if term.is_by_unit:
            return self._compute_unit_term_factors(term, max_count)[None, :, None]
        sizes = np.array([term.function_count for term in terms])
        null_counts, null_grams = np.zeros(len(terms)), self._joint_regression[0][None]
        if term.build_functions is None:
            null_counts, null_grams, counts, grams = self._compare_time_effects(term)
        else:
            functions = term.evaluate(self._lag_windows)
            if term.is_aperiodic_step:
                null_counts, null_grams, _ = self._extend_baseline(functions[:, 1:], sizes)
            counts, grams, basis = self._extend_baseline(functions, sizes)
        added_counts, sample_sizes = counts - null_counts, (free_count - null_counts)[:, None]
        if term.build_functions is not None and term.period is None:
            # A term that is concentrated where the noise is large has a larger sampling variance.
            squares = np.square(basis.reshape(functions.shape)[:, -1])
            variances = (squares @ self._squared_innovations.T).cumsum(0)
            inflation = row_count * variances / (squares.sum(1).cumsum()[:, None] + _RIDGE)
            sample_sizes = sample_sizes / np.maximum(inflation[sizes - 1], 1)
        # A partner that only stands in for the term is not significant given it, and is left out.
        own_rss, joint_rss = (_fit_regressions(grams[..., :k, :k])[1] for k in (lag_count, None))
        critical_value = chdtri(lag_count - 1, TERM_PROPOSAL_ALPHA / series_count**2)
        has_partner = sample_sizes * np.log(own_rss / joint_rss) > critical_value
        is_used = has_partner[..., None] | (np.arange(grams.shape[-1]) < lag_count)
        mask = is_used[..., None] & is_used[..., None, :]
        log_factors = _compute_g_prior_factors(
            null_grams * mask, grams * mask, added_counts[:, None], sample_sizes
        )
        is_estimable = (added_counts > 0.5) & (counts <= max_count)
        return np.where(is_estimable[:, None, None], log_factors, -np.inf)

    def _compare_time_effects(self, term: Term) -> tuple[FloatArray, ...]:
        """Return the added parameter count and the grams without the time effects, then with them.

        After a regime change, the means by time follow their own lags, and Nickell bias would make
        that path imitate time effects. If the times are enough, those means have their own slopes
        in the null model (Mundlak 1978).
        """
        fit = self.add_terms([term])
        count = fit.baseline.parameter_count - self.baseline.parameter_count
        null_grams = self._joint_regression[0]
        grams = _compute_grams(self._append_partners(fit.residuals))
        slope_count = grams.shape[-1] - 1
        null_count = slope_count if count > slope_count else 0
        if null_count:
            _, unexplained_squares = _fit_regressions(null_grams - grams)
            null_grams = grams.copy()
            null_grams[:, 0, 0] += unexplained_squares
        return (
            np.array([null_count], float),
            null_grams[None],
            np.array([count], float),
            grams[None],
        )

    def _extend_baseline(
        self, functions: Float64Tensor, sizes: Int64Vector
    ) -> tuple[Float64Vector, FloatArray, Float64Matrix]:
        """Add the first `sizes` blocks of shared `functions` to the baseline.

        Return the number of added parameters and the grams for each size, and the added basis. That
        is Gram-Schmidt's, in which a function that earlier ones span has a length of about 0.
        """
        # Reversed, each function follows its transitions.
        flat_functions = functions[:, ::-1].reshape(-1, functions.shape[2])
        parts = self.baseline.compute_unexplained_parts(flat_functions)
        factor = np.linalg.cholesky(add_ridge(parts @ parts.T, _RIDGE))
        basis = np.linalg.inv(factor) @ parts
        coordinates = self._append_partners(self._compute_coordinates(basis))
        stops = sizes * functions.shape[1]
        explained_grams = np.array([_compute_grams(coordinates[..., :stop]) for stop in stops])
        grams = self._joint_regression[0] - explained_grams
        return np.vecdot(basis, basis).cumsum()[stops - 1], grams, basis

    def _compute_unit_term_factors(self, term: Term, max_count: float) -> Float64Vector:
        """Return the log Bayes factors of a term whose coefficients are separate for each unit."""
        null_fit = self
        if term.is_aperiodic_step:
            transitions = term.evaluate(self._lag_windows)[:, 1:].reshape(
                -1, len(self._lag_windows.times)
            )
            baseline = self.baseline.add_functions(transitions, is_by_unit=True)
            residuals = baseline.compute_residuals(self.residuals)
            null_fit = _BaselineFit(baseline, self._lag_windows, residuals)
        fit = self.add_terms([term])
        count, null_count = fit.baseline.parameter_count, null_fit.baseline.parameter_count
        if count <= null_count or count - self.baseline.parameter_count > max_count:
            return np.full(len(fit.grams), -np.inf)
        # Least-squares slopes given the term overstate its evidence, so they give a cheap bound.
        filters, rss = _fit_regressions(fit.grams)
        bounds = _log_mean_exp(
            _compute_g_prior_factors(
                _apply_filters(filters, null_fit.grams)[:, None, None],
                rss[:, None, None],
                count - null_count,
                self.residuals.shape[2] - null_count,
            )
        )
        if bounds.clip(0).sum() <= term.search_penalty:
            return bounds
        log_factors = compare_unit_baselines(
            self.residuals, null_fit.baseline, fit.baseline, self._lag_windows.times
        )
        # Slopes that could imitate the term leave it inconclusive, and are no evidence against it.
        floors = 0.0 if term.is_aperiodic_step else _compare_with_random_walks(null_fit, fit)
        return log_factors.clip(floors).clip(max=bounds)


def _compare_with_random_walks(null_fit: _BaselineFit, fit: _BaselineFit) -> Float64Vector:
    """Return log likelihood ratios, at least 0, against random walks, for the added unit terms.

    They compare the variation along those terms with that of random walks with the same steps. A
    persistent cause can give one series more, so no ratio exceeds the second largest.
    """
    added_basis = fit.baseline.unit_basis[len(null_fit.baseline.unit_basis) :]
    added_count = fit.baseline.parameter_count - null_fit.baseline.parameter_count
    steps = fit.residuals[0] - fit.residuals[1]
    step_variances = np.vecdot(steps, steps) / (steps.shape[1] - fit.baseline.parameter_count)
    # Each function sums to 0 in each unit, so its cumulative sum restarts there.
    expected_squares = np.square(added_basis.cumsum(1)).sum() * step_variances + _RIDGE
    ratios = (null_fit.grams - fit.grams)[:, 0, 0] / expected_squares
    ratios = (ratios / MAX_RANDOM_WALK_VARIANCE_RATIO).clip(1)
    log_ratios = added_count * (ratios - 1 - np.log(ratios)) / 2
    capped: Float64Vector = log_ratios.clip(max=np.sort(log_ratios)[-2:][0])
    return capped


def _is_shared(term: Term) -> bool:
    """Return whether `term` consists of functions whose coefficients are the same in all units."""
    return term.build_functions is not None and not term.is_by_unit


def _normalize_rows(values: Float64Matrix) -> Float64Matrix:
    """Return the rows of `values` with unit length, or 0 if they are rounding error."""
    squares = np.vecdot(values, values)[:, None]
    return values / np.where(squares > _RIDGE * values.shape[1], np.sqrt(squares), np.inf)


def _compute_innovations(windows: Windows, grams: Float64Tensor) -> Float64Matrix:
    """Return the residuals of lag 0 on the rest of `windows`, scaled to unit length."""
    filters, _ = _fit_regressions(grams)
    return _normalize_rows((filters[:, None] @ windows.transpose(1, 0, 2))[:, 0])


def _estimate_persistence(residuals: Windows, baseline: Baseline) -> Float64Vector:
    """Return each series' AR(1) coefficient, as estimated from its differences.

    Their autocorrelation is (coefficient - 1) / 2, even at a unit root (Han and Phillips 2010).
    """
    differences = residuals[0] - residuals[1]
    is_same_unit = np.diff(baseline.unit_codes) == 0
    covariances = (differences[:, 1:] * differences[:, :-1]) @ (is_same_unit / is_same_unit.sum())
    variances = np.vecdot(differences, differences) / differences.shape[1]
    coefficients: Float64Vector = 1 + 2 * covariances / (variances + _RIDGE)
    return coefficients


def _compute_g_prior_factors(
    null_grams: FloatArray,
    grams: FloatArray,
    coefficient_counts: FloatArray | int,
    sample_sizes: FloatArray | int,
) -> FloatArray:
    """Return the log Bayes factors of terms that reduce `null_grams` to `grams`.

    The last two axes of the grams index lags, and the others broadcast with the counts. The last
    axis of the result indexes the prior variances.
    """
    (filters, rss), (_, null_rss) = _fit_regressions(grams), _fit_regressions(null_grams)
    # The residual sum of squares is concave in 1 / (1 + g), since the slopes adapt to the part of
    # the term that shrinkage leaves. A rational function matches both ends and the initial slope.
    reductions = np.maximum(null_rss - rss, _RIDGE)[..., None]
    derivatives = np.maximum(_apply_filters(filters, null_grams - grams)[..., None], reductions)
    shrunk_rss = rss[..., None] + derivatives / (_PRIOR_VARIANCES - 1 + derivatives / reductions)
    log_ratios = np.log(null_rss[..., None] / shrunk_rss)
    penalties = np.multiply.outer(coefficient_counts, np.log(_PRIOR_VARIANCES))
    log_factors: FloatArray = (np.expand_dims(sample_sizes, -1) * log_ratios - penalties) / 2
    return log_factors


def _log_mean_exp(values: FloatArray) -> FloatArray:
    """Return the log of the mean of `exp(values)` along the last axis."""
    log_means: FloatArray = np.logaddexp.reduce(values, axis=-1) - math.log(values.shape[-1])
    return log_means


def _compute_grams(windows: Windows) -> Float64Tensor:
    """Return the products of each series' lags, with shape (series_count, lag_count, lag_count)."""
    by_series = windows.transpose(1, 0, 2)
    return by_series @ by_series.transpose(0, 2, 1)


def _fit_regressions(grams: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the filters for the residuals of lag 0 on the rest, and their sums of squares."""
    filters = _build_filters(solve_ridge(grams[..., 1:, 1:], grams[..., 1:, :1], _RIDGE)[..., 0])
    return filters, np.maximum(_apply_filters(filters, grams), 0) + 100 * _RIDGE


def _build_filters(slopes: FloatArray) -> FloatArray:
    return np.concatenate([np.ones((*slopes.shape[:-1], 1)), -slopes], axis=-1)


def _apply_filters(filters: FloatArray, grams: FloatArray) -> FloatArray:
    """Return the sums of squares of the filtered windows whose products are `grams`."""
    sums: FloatArray = np.vecdot(filters, np.matvec(grams, filters))
    return sums


def select_terms(timeline: Timeline, lag_windows: LagWindows, initial: Baseline) -> TermSelection:
    """Select terms by forward selection, then backward elimination.

    The terms extend `initial`, so none is selected for what that explains. Forward selection is
    lazy (Minoux 1978): after a term is added, only the best remaining proposer is evaluated again.
    """
    factory = CandidateFactory(timeline, lag_windows)
    initial_residuals = initial.compute_residuals(lag_windows.windows)
    fit = initial_fit = _BaselineFit(initial, lag_windows, initial_residuals)
    selected: list[SelectedTerm] = []
    queue: list[tuple[SelectedTerm, Proposer, _BaselineFit]] = []
    while len(selected) < MAX_BASELINE_TERM_COUNT:
        if not queue:
            fit.inconclusive_terms.clear()
            proposers = factory.list_proposers([term for term, _, _ in selected])
            queue = [(best, p, fit) for p in proposers if (best := fit.select_proposal(p))]
            if not queue:
                return TermSelection(
                    _eliminate_terms(selected, initial_fit), fit.inconclusive_terms
                )
        index = max(range(len(queue)), key=lambda index: queue[index][0].evidence)
        candidate, proposer, evaluated_fit = queue.pop(index)
        if evaluated_fit is fit:
            selected.append(candidate)
            fit = fit.add_terms([candidate.term])
        elif best := fit.select_proposal(proposer):
            queue.append((best, proposer, fit))
    return TermSelection(selected, [])


def _eliminate_terms(terms: list[SelectedTerm], initial_fit: _BaselineFit) -> list[SelectedTerm]:
    """Return those of `terms` that the data favour given the other retained ones."""
    retained = terms[-1:]
    for index in reversed(range(len(terms) - 1)):
        other_terms = [other.term for other in terms[:index] + retained]
        candidates = initial_fit.add_terms(other_terms).evaluate_terms([terms[index].term])
        retained[:0] = [candidate for candidate in candidates if candidate.evidence > 0]
    return retained
