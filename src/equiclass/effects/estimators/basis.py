"""Selection of the terms of the nuisance models, which predict the cause and the outcome.

A term that is left out biases the effect by the product of its associations with the cause and the
outcome. A term is therefore added to both models if it predicts either (double selection; Belloni,
Chernozhukov and Hansen 2014). The candidates are powers, linear splines and steps of each numeric
covariate, and the product of each covariate with each term already in the model. A family of
terms that are weak singly, such as all squares, is added whole if it is predictive jointly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import combinations, compress
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc, expit

from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, RegressionDesign, scale_terms
from equiclass.effects.estimators.regression import OlsRegression, fit_logistic
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE
from equiclass.jit import BoolMatrix, BoolVector, Float64Matrix, Float64Vector

SELECTION_ALPHA = 0.001
"""Family-wise probability of adding a nonlinear term to linear models."""
_SCREENING_ALPHA = 0.2
"""Classical p-value above which a family's heteroscedasticity-robust test is skipped."""
_REFINEMENT_THRESHOLD = 9.0
"""Chi-squared statistic, on 2 degrees of freedom, that refines a curve already in the model."""
_MAX_CAUSE_SHARE = 0.9
"""Fraction of a contrast's residual variance above which a term only restates the cause."""
_KNOT_QUANTILES = (0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97)
"""Quantiles at which a linear spline may have a knot."""
_MAX_FAMILY_SIZE = 250
"""Maximum number of terms that are tested jointly."""
_SHORTLIST_SIZE = 24
"""Number of candidates per round whose statistics are computed exactly."""
_MAX_VARIANCE_INFLATION = 4
"""Largest expected ratio of a candidate's statistic given the linear terms to its marginal one."""
_MAX_SELECTION_CELL_COUNT = 4_000_000
"""Number of covariate cells above which terms are selected on a subsample of the rows."""
_MIN_SELECTION_ROW_COUNT = 5000
"""Minimum size of that subsample."""


class _Factor(NamedTuple):
    """A function of the standardised covariate term `term_index`.

    `parameter` is the exponent of a power, or the knot of a hinge or a step.
    """

    term_index: int
    function: Literal["power", "hinge", "step"] = "power"
    parameter: float = 1

    def evaluate(self, terms: Float64Matrix) -> Float64Vector:
        values: Float64Vector = terms[self.term_index]
        if self.function == "power":
            return reduce(np.multiply, [values] * int(self.parameter))
        if self.function == "hinge":
            return np.maximum(values - self.parameter, 0)
        return (values > self.parameter).astype(float)


_Product = tuple[_Factor, ...]


def _evaluate_products(products: Sequence[_Product], terms: Float64Matrix) -> Float64Matrix:
    values = np.empty((len(products), terms.shape[1]))
    for row, product in zip(values, products):
        row[:] = reduce(np.multiply, (factor.evaluate(terms) for factor in product))
    return values


class _ForwardSelector:
    """Forward selection of terms for the cause and the outcome of a complete `design`."""

    def __init__(self, design: RegressionDesign, terms: Float64Matrix) -> None:
        self._design = design
        self._fit = OlsRegression(np.vstack([design.cause[1:], terms]), design)
        targets = scale_terms(np.array([design.cause[0], design.outcome]))
        self._cause, self._outcome = self._fit.compute_residuals(targets)
        self._cause_noise = self._cause
        if design.is_contrast and 0 < len(terms) <= design.modifier_capacity:
            # Effect modification, which the estimator allows for, would otherwise imitate a curve.
            all_terms = np.vstack([design.cause, terms, design.cause[0] * terms])
            self._outcome = OlsRegression(all_terms, design).compute_residuals(targets[1])
        if design.is_contrast and len(design.cause) == 1 and design.blocks is None:
            # Linear residuals would contain the curvature of the logistic function.
            log_odds = fit_logistic(self._fit.basis * np.sqrt(design.row_count), design.cause[0])
            self._cause_noise = design.cause[0] - expit(log_odds)

    @cached_property
    def residuals(self) -> Float64Matrix:
        """The unit-norm residuals of the cause, and of the outcome given the cause."""
        outcome_noise = _remove_direction(self._outcome, _normalise_terms(self._cause))
        return _normalise_terms(np.array([self._cause_noise, outcome_noise]))

    def select_terms(
        self, candidates: Float64Matrix, thresholds: Float64Vector, capacity: int
    ) -> list[int]:
        """Add the best of the scaled `candidates` while its statistic exceeds its threshold.

        Candidates are ranked from their inner products with the model's basis. Only one that passes
        its threshold is residualised.
        """
        if self._design.blocks is not None:
            candidates = self._design.remove_intercepts(candidates)
        basis, tolerance = self._fit.basis, VARIANCE_TOLERANCE * self._design.row_count
        projections = candidates @ basis.T
        total_squares = np.einsum("ij,ij->i", candidates, candidates)
        selected: list[int] = []
        while len(selected) < capacity:
            cause, residuals = _normalise_terms(self._cause), self.residuals
            vectors = np.vstack([residuals, cause])
            products = vectors @ candidates.T - vectors @ basis.T @ projections.T
            squares = total_squares - np.square(projections).sum(1)
            norms = np.array([squares, squares - products[2] ** 2])
            shares = np.minimum(products[:2] ** 2 / np.where(norms < tolerance, np.inf, norms), 1)
            statistics = self._to_chi_squared(shares / (1 + 1e-12 - shares))
            if self._design.is_contrast:
                # A cause that is assigned by a threshold has no overlap to adjust within.
                statistics[:, products[2] ** 2 > _MAX_CAUSE_SHARE * squares] = 0
            totals = statistics.sum(0)
            ranking = np.argsort(-totals, kind="stable")
            for index in ranking[(totals > thresholds)[ranking]]:
                candidate = candidates[index] - projections[index] @ basis
                direction = _normalise_terms(candidate)
                directions = direction, _normalise_terms(_remove_direction(candidate, cause))
                robust_statistics = list(
                    map(self._compute_robust_statistic, directions, residuals, strict=True)
                )
                if np.minimum(statistics[:, index], robust_statistics).sum() > thresholds[index]:
                    break
            else:
                break
            selected.append(int(index))
            basis = np.vstack([basis, direction])
            projections = np.column_stack([projections, candidates @ direction])
            self._cause, self._cause_noise, self._outcome = (
                _remove_direction(values, direction)
                for values in (self._cause, self._cause_noise, self._outcome)
            )
            del self.residuals
        return selected

    def is_predictive(self, family: Float64Matrix, observed_share: float) -> bool:
        """Test the scaled terms `family` jointly, counting `observed_share` of the evidence."""
        if self._design.blocks is not None:
            family = self._design.remove_intercepts(family)
        projections = family @ self._fit.basis.T
        eigenvalues, eigenvectors = np.linalg.eigh(family @ family.T - projections @ projections.T)
        is_retained = eigenvalues > VARIANCE_TOLERANCE * self._design.row_count
        if not is_retained.any():
            return False
        whitening = eigenvectors[:, is_retained].T / np.sqrt(eigenvalues[is_retained, None])
        residuals, row_count = self.residuals.T, self._design.row_count
        # The residuals have lost the degrees of freedom of the model, but the family has too.
        products = family @ residuals - projections @ (self._fit.basis @ residuals)
        squares = (whitening @ products) ** 2 * self._fit.degrees_of_freedom / row_count

        def compute_p_value(variances: Float64Matrix | float) -> float:
            return float(chdtrc(squares.size, observed_share * (squares / variances).sum()))

        if compute_p_value(1 / row_count) > _SCREENING_ALPHA:
            return False
        basis = whitening @ (family - projections @ self._fit.basis)
        variances = basis**2 @ residuals**2 + VARIANCE_TOLERANCE**2
        return compute_p_value(variances) < SELECTION_ALPHA

    def _compute_robust_statistic(self, direction: Float64Vector, noise: Float64Vector) -> float:
        """Return the statistic of one term with a jackknife variance over the units."""
        slope = direction @ noise
        products, leverage = direction * (noise - slope * direction), direction**2
        if (clusters := self._design.cause_clusters) is not None:
            products = np.bincount(clusters.codes, products)
            leverage = np.bincount(clusters.codes, leverage)
        variance = np.square(products / (1 + 1e-6 - leverage)).sum() + VARIANCE_TOLERANCE**2
        unit_count = self._design.unit_count
        return float(self._to_chi_squared(slope**2 / variance / unit_count, unit_count))

    def _to_chi_squared(self, odds: Float64Matrix, unit_count: int | None = None) -> Float64Matrix:
        """Return the likelihood ratio statistic for explained-to-residual variance `odds`."""
        residual_fraction = max(self._fit.degrees_of_freedom - 2, 0) / self._design.row_count
        statistics: Float64Matrix = np.log1p(odds) * residual_fraction
        return statistics * (unit_count or self._design.row_count)


def _normalise_terms(values: Float64Matrix) -> Float64Matrix:
    """Scale each row of `values` to unit norm, or to zero if it holds only rounding errors."""
    squares = np.einsum("...i,...i->...", values, values)[..., None]
    is_zero = squares < VARIANCE_TOLERANCE * values.shape[-1]
    normalised: Float64Matrix = values / np.sqrt(np.where(is_zero, np.inf, squares))
    return normalised


def _remove_direction(values: Float64Matrix, direction: Float64Vector) -> Float64Matrix:
    residuals: Float64Matrix = values - (values @ direction)[..., None] * direction
    return residuals


class _CandidateScreen:
    """The basis functions of the standardised `terms`, ranked by marginal correlation."""

    def __init__(self, terms: Float64Matrix) -> None:
        self._terms, row_count = terms, terms.shape[1]
        is_binary = ((terms == terms.min(1)[:, None]) | (terms == terms.max(1)[:, None])).all(1)
        self._numeric = np.flatnonzero(~is_binary)
        numeric_terms = terms[self._numeric]
        self._order, self._sorted = np.argsort(numeric_terms), np.sort(numeric_terms)
        self._powers = np.empty((2, *numeric_terms.shape))
        np.multiply(np.square(numeric_terms, self._powers[0]), numeric_terms, self._powers[1])
        for values in self._powers:
            slopes = np.einsum("ij,ij->i", values, numeric_terms) / row_count
            values -= values.mean(1, keepdims=True) + slopes[:, None] * numeric_terms
        self._powers = _normalise_terms(self._powers)
        # The norms of hinges and steps, less their linear fits, follow from cumulative sums.
        self._knot_rows = (np.array(_KNOT_QUANTILES) * row_count).astype(int)
        self._knots, sums = self._sorted[:, self._knot_rows], self._sorted.cumsum(1)
        self._is_new_knot = np.diff(self._knots, prepend=-np.inf) > 0
        knot_sums = sums[:, self._knot_rows]
        hinge_sums = knot_sums - self._knots * (self._knot_rows + 1)
        cross_sums = (self._sorted**2).cumsum(1)[:, self._knot_rows] - self._knots * knot_sums
        self._hinge_slopes = cross_sums / row_count
        hinge_norms = cross_sums - self._knots * hinge_sums
        hinge_norms -= (hinge_sums**2 + cross_sums**2) / row_count
        is_valid = hinge_norms > VARIANCE_TOLERANCE * row_count
        self._hinge_norms = np.where(is_valid, hinge_norms, np.inf)
        counts = np.arange(1, row_count)
        step_norms = counts * (row_count - counts) - sums[:, :-1] ** 2
        is_valid = (np.diff(self._sorted) > 0) & (step_norms > 1)
        is_valid &= np.minimum(counts, row_count - counts) >= MIN_ROWS_PER_TERM
        self._step_norms = np.where(is_valid, step_norms / row_count, np.inf)

    @property
    def candidate_count(self) -> int:
        """The approximate number of independent candidates."""
        curve_count = 2 * len(self._numeric) + int(self._is_new_knot.sum())
        return 2 * curve_count + len(self._terms) * (len(self._terms) - 1) // 2

    def build_shortlist(
        self, residuals: Float64Matrix, selected: list[_Product], min_score: float
    ) -> list[_Product]:
        """Return the candidates most correlated with `residuals`, and those of selected curves.

        Of the former, only those whose squared correlations sum to `min_score` are returned.
        """
        scored = list(self._iter_scored_curves(residuals))
        scored += self._score_products(residuals, selected)
        scored.sort(key=lambda item: -item[0])
        curved = _get_curved_indices(selected)
        return [
            product
            for rank, (score, product) in enumerate(scored)
            if (rank < _SHORTLIST_SIZE and score >= min_score)
            or (len(product) == 1 and product[0].term_index in curved)
        ]

    def iter_families(self, max_size: int) -> Iterator[list[_Product]]:
        """Yield all squares, all products of two terms and all of three, if at most `max_size`."""
        if 0 < len(self._numeric) <= max_size:
            yield [(_Factor(index, "power", 2),) for index in self._numeric.tolist()]
        for degree in (2, 3):
            if 0 < comb(len(self._terms), degree) <= max_size:
                yield list(combinations(map(_Factor, range(len(self._terms))), degree))

    def _iter_scored_curves(self, residuals: Float64Matrix) -> Iterator[tuple[float, _Product]]:
        """Yield the powers, the hinges and the best step of each term, with their scores."""
        power_scores = np.square(self._powers @ residuals.T).sum(2)
        sorted_residuals = residuals.take(self._order, 1)
        sums = sorted_residuals.cumsum(2)
        cross_sums = (sorted_residuals * self._sorted).cumsum(2)
        # The hinge below a knot differs from the one above it by a linear term.
        products = cross_sums[..., self._knot_rows] - self._knots * sums[..., self._knot_rows]
        products -= self._hinge_slopes * cross_sums[..., -1:]
        hinge_scores = np.square(products).sum(0) / self._hinge_norms
        step_scores = np.einsum("kij,kij->ij", sums, sums)[:, :-1] / self._step_norms
        for i, index in enumerate(self._numeric.tolist()):
            for exponent, score in zip((2, 3), power_scores[:, i].tolist()):
                yield score, (_Factor(index, "power", exponent),)
            hinges = zip(self._knots[i].tolist(), hinge_scores[i].tolist())
            for knot, score in compress(hinges, self._is_new_knot[i]):
                yield score, (_Factor(index, "hinge", knot),)
            row = step_scores[i].argmax()
            yield step_scores[i, row], (_Factor(index, "step", self._sorted[i, row]),)

    def _score_products(
        self, residuals: Float64Matrix, selected: list[_Product]
    ) -> list[tuple[float, _Product]]:
        terms, row_count = self._terms, self._terms.shape[1]
        parents = [(_Factor(index),) for index in range(len(terms))] + selected
        values = np.vstack([terms, scale_terms(_evaluate_products(selected, terms))])
        norms = values**2 @ (terms**2).T - (values @ terms.T) ** 2 / row_count
        scores = np.sum([((values * residual) @ terms.T) ** 2 for residual in residuals], axis=0)
        scores = np.tril(scores / np.maximum(norms, 1.0), -1)
        best = np.argsort(-scores, axis=None)[:_SHORTLIST_SIZE]
        return [
            (scores[row, column], (*parents[row], _Factor(int(column))))
            for row, column in zip(*np.unravel_index(best, scores.shape))
            if scores[row, column] > 0
        ]


def _get_row_mask(product: _Product, cell_mask: BoolMatrix) -> BoolVector:
    """Return the rows in which `cell_mask` holds for any factor of `product`."""
    row_mask: BoolVector = cell_mask[[factor.term_index for factor in product]].any(0)
    return row_mask


def _get_curved_indices(products: list[_Product]) -> set[int]:
    return {product[0].term_index for product in products if len(product) == 1}


def compute_model_residuals(design: RegressionDesign) -> Float64Matrix:
    """Return the residuals of the cause and the outcome in the models of a complete `design`."""
    return _ForwardSelector(design, design.controls).residuals


class BasisTerm(NamedTuple):
    """A nonlinear function of `covariates`; `is_imputed` marks the rows that lack one of them."""

    covariates: tuple[str, ...]
    values: Float64Vector
    is_imputed: BoolVector


def select_basis_terms(design: RegressionDesign, completed: RegressionDesign) -> list[BasisTerm]:
    """Return the nonlinear terms that are predictive in `completed`, an imputation of `design`."""
    terms = scale_terms(completed.stack_terms(completed.covariates.values()))
    capacity = design.unit_count // MIN_ROWS_PER_TERM
    if not len(terms) or not capacity:
        return []
    is_missing = np.isnan(design.stack_terms(design.covariates.values()))
    row_limit = max(_MAX_SELECTION_CELL_COUNT // len(terms), _MIN_SELECTION_ROW_COUNT)
    if design.row_count > row_limit:
        rows = np.random.default_rng(0).choice(design.row_count, row_limit, replace=False)
        products = _select_products(
            completed.select_rows(rows), terms[:, rows], is_missing[:, rows], capacity
        )
    else:
        products = _select_products(completed, terms, is_missing, capacity)
    names = [name for name, values in design.covariates.items() for _ in values]
    return [
        BasisTerm(
            tuple(names[factor.term_index] for factor in product),
            values,
            _get_row_mask(product, is_missing),
        )
        for product, values in zip(products, scale_terms(_evaluate_products(products, terms)))
    ]


def _select_products(
    design: RegressionDesign, terms: Float64Matrix, is_missing: BoolMatrix, capacity: int
) -> list[_Product]:
    """Add the best single terms, or else a family, until none is predictive."""
    screen, controls = _CandidateScreen(terms), design.controls
    selected: list[_Product] = []
    threshold = 2 * np.log(max(screen.candidate_count, 1) / SELECTION_ALPHA)
    max_family_size = 0 if design.cause_clusters else min(capacity, _MAX_FAMILY_SIZE)

    def evaluate_candidates(products: list[_Product]) -> tuple[Float64Matrix, Float64Vector]:
        """Return the scaled terms, and the share of each one's variance that is not imputed."""
        values = scale_terms(_evaluate_products(products, terms))
        if not is_missing.any():
            return values, np.ones(len(products))
        is_imputed = np.array([_get_row_mask(product, is_missing) for product in products])
        return values, np.maximum(1 - np.mean(is_imputed * values**2, 1), VARIANCE_TOLERANCE)

    def select_singly(selector: _ForwardSelector, products: list[_Product]) -> list[_Product]:
        if not products:
            return []
        values, observed_shares = evaluate_candidates(products)
        curved = _get_curved_indices(selected)
        refines_curve = [len(item) == 1 and item[0].term_index in curved for item in products]
        thresholds = np.where(refines_curve, _REFINEMENT_THRESHOLD, threshold) / observed_shares
        indices = selector.select_terms(values, thresholds, capacity - len(selected))
        return [products[index] for index in indices]

    def select_family(selector: _ForwardSelector) -> list[_Product]:
        for family in screen.iter_families(max_family_size):
            if family := [product for product in family if product not in selected]:
                values, observed_shares = evaluate_candidates(family)
                if selector.is_predictive(values, observed_shares.mean()):
                    return select_singly(selector, family) or family
        return []

    while screen.candidate_count and len(selected) < capacity:
        model_terms = np.vstack([controls, _evaluate_products(selected, terms)])
        selector = _ForwardSelector(design, model_terms)
        # Selected terms are collinear with the candidates, which hides their marginal correlation.
        min_score = 0.0 if selected else threshold / _MAX_VARIANCE_INFLATION / design.row_count
        shortlist = screen.build_shortlist(selector.residuals, selected, min_score)
        if not (added := select_singly(selector, shortlist) or select_family(selector)):
            break
        selected += added
    return selected


def reduce_covariates(design: RegressionDesign, is_randomised: bool) -> RegressionDesign:
    """Return `design` with the covariate terms that double selection retains.

    Unless `is_randomised`, the leave-one-out ridge predictions of the cause and the outcome from
    all terms are added, to adjust for many weak confounders that no test would select.
    """
    all_terms = scale_terms(design.stack_terms(design.covariates.values()))
    cause = np.where(np.isnan(design.cause), np.nanmean(design.cause, 1)[:, None], design.cause)
    filled = replace(
        design, cause=cause, outcome=scale_terms(design.outcome[None])[0], is_contrast=False
    )
    selector = _ForwardSelector(filled, all_terms[:0])
    thresholds = np.full(len(all_terms), 2 * np.log(len(all_terms)) + 2)
    capacity = max(design.unit_count // 4, 1)
    is_selected = np.zeros(len(all_terms), bool)
    is_selected[selector.select_terms(all_terms, thresholds, capacity)] = True
    offsets = np.cumsum([len(terms) for terms in design.covariates.values()])[:-1]
    masks = np.split(is_selected, offsets)
    covariates = {
        name: terms[mask] for (name, terms), mask in zip(design.covariates.items(), masks)
    }
    reduced = replace(
        design, covariates=dict(compress(covariates.items(), map(any, masks))), is_reduced=True
    )
    if is_randomised:
        return reduced
    fit = OlsRegression(all_terms[is_selected], filled)
    targets = fit.compute_residuals(scale_terms(np.array([cause[0], design.outcome])))
    predictions = _predict_by_ridge(fit.compute_residuals(all_terms), targets)
    return reduced.add_expansion("", scale_terms(predictions))


def _predict_by_ridge(terms: Float64Matrix, targets: Float64Matrix) -> Float64Matrix:
    """Return leave-one-out ridge predictions of each target, at its best penalty."""
    _, singular_values, basis = np.linalg.svd(terms, full_matrices=False)
    eigenvalues = singular_values**2
    penalties = (eigenvalues.mean() + 1) * np.geomspace(0.01, 100, 9)
    shrinkage = eigenvalues / (eigenvalues + penalties[:, None])
    fitted = (shrinkage * (targets @ basis.T)[:, None]) @ basis
    residuals = (targets[:, None] - fitted) / (1 - shrinkage @ basis**2)
    best = np.square(residuals).sum(2).argmin(1)
    predictions: Float64Matrix = targets - residuals[np.arange(len(targets)), best]
    return predictions
