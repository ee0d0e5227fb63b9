"""Scans of residuals for the interval, the change points or the period that fit them best.

The scans only propose terms, so their statistics may be approximate. `term_selection` decides.
"""

import math
from itertools import combinations_with_replacement

import numpy as np
import scipy
from scipy.special import chdtri

from equiclass.constants import (
    CYCLE_BACKGROUND_WIDTH,
    MAX_LEVEL_SHIFT_COUNT,
    MIN_CYCLE_REPETITION_COUNT,
    TERM_PROPOSAL_ALPHA,
)
from equiclass.designs.time_series.baseline import Baseline, orthonormalize_rows
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector

_GRID_SIZE = 100
"""The number of cuts between which all intervals are compared before they are refined."""
_MAX_SCANNED_SERIES_COUNT = 16
"""The number of series, those with the clearest shifts, in which change points are located."""
_TAIL_SIZE = 30
"""The number of the largest outlier statistics to which their distribution is fitted."""
_FFT_PADDING_FACTOR = 2
"""The minimum ratio of the zero-padded FFT length to the time span, in the search for a peak."""
_FFT_REFINEMENT_FACTOR = 8
"""The factor by which the padding grows to locate a peak."""


def _sum_by_code(values: Float64Matrix, codes: Int64Vector) -> Float64Matrix:
    """Return each row's sums over the entries with each of the nonnegative `codes`."""
    sums = np.zeros((len(values), codes.max() + 1))
    for row_sums, row in zip(sums, values):
        row_sums[:] = np.bincount(codes, row)
    return sums


def _sum_suffixes(values: Float64Matrix) -> Float64Matrix:
    """Return each entry's sum with the later entries of its row."""
    return values[:, ::-1].cumsum(1)[:, ::-1]


def find_level_shifts(
    codes: Int64Vector, filtered: Float64Matrix, slopes: Float64Vector, basis: Float64Matrix
) -> list[tuple[int, float]]:
    """Return time `codes` at which the level shifts, the clearest first, each with its log odds.

    `filtered` has each series less `slopes` times its previous value. Its rows are centred, of unit
    length, and orthogonal to the orthonormal rows of `basis`. The filter turns a shift into an
    impulse followed by a step of `1 - slope` (Tsay 1988), and orthogonal matching pursuit selects
    among those patterns. The odds are the prior of one time, raised by the evidence of its impulse,
    which `term_selection` does not count.
    """
    counts = np.bincount(codes).astype(float)
    roots, time_indices = np.sqrt(counts), np.arange(len(counts))
    # In these coordinates, functions of the time have the same products as on the rows.
    residuals, basis = (_sum_by_code(values, codes) / roots.clip(1) for values in (filtered, basis))
    residuals *= math.sqrt(len(codes))
    bases = [np.vstack([basis, roots / math.sqrt(len(codes))])]
    # The products of each time's impulse and of the step after it, less their projections.
    products = np.array([counts, np.zeros_like(counts), len(codes) - counts.cumsum()])
    cuts: list[int] = []
    outlier_statistics: list[float] = []
    while len(cuts) < MAX_LEVEL_SHIFT_COUNT:
        impulses = bases[-1] * roots
        steps = _sum_suffixes(impulses) - impulses
        products -= [(a * b).sum(0) for a, b in combinations_with_replacement((impulses, steps), 2)]
        gains = _compute_shift_gains(residuals * roots, slopes, products)
        total_gains = np.where((counts > 0) & (products[2] > 0.1), gains.sum(0), 0.0)
        cut = int(total_gains.round(6).argmax())
        if total_gains[cut] <= (chdtri(len(gains), 1 / len(counts)) if cuts else 0.0):
            break
        if len(gains) > _MAX_SCANNED_SERIES_COUNT:
            rows = np.argsort((gains.max(1) + gains[:, cut]).round(6))[-_MAX_SCANNED_SERIES_COUNT:]
            residuals, slopes, gains = residuals[rows], slopes[rows], gains[rows]
        cuts.append(cut)
        # An outlier that does not persist has a large impulse but a small gain.
        outlier_statistics.append(
            min(np.array([residuals[:, cut] ** 2, gains[:, cut]]) @ (slopes > 0))
        )
        functions = roots * np.array([time_indices == cut, time_indices > cut])
        for basis in bases:
            functions -= functions @ basis.T @ basis
        bases.append(orthonormalize_rows(functions))
        residuals -= residuals @ bases[-1].T @ bases[-1]
    ordinary_statistics = ((slopes > 0) @ np.square(residuals))[counts > 0]
    log_p_values = _estimate_log_tail_probabilities(
        np.array(outlier_statistics), ordinary_statistics
    )
    log_odds = (math.log(TERM_PROPOSAL_ALPHA) - log_p_values).clip(0) - math.log(len(counts))
    return list(zip(cuts, log_odds.tolist()))


def _compute_shift_gains(
    sums: Float64Matrix, slopes: Float64Vector, products: Float64Matrix
) -> Float64Matrix:
    """Return the squared z-score of a shift in each series at each time, from `sums` by time."""
    heights = 1 - slopes[:, None]
    scores = slopes[:, None] * sums + heights * _sum_suffixes(sums)
    squared_norms = np.hstack([heights**0, 2 * heights, heights**2]) @ products
    gains: Float64Matrix = np.square(scores, out=scores) / (squared_norms + 1e-3)
    return gains


def _estimate_log_tail_probabilities(values: Float64Vector, sample: Float64Vector) -> Float64Vector:
    """Return the log probabilities of exceeding `values` under the Pareto tail of `sample`.

    The estimator is Hill's (1975). They are 0 if `sample` is too small or too discrete for it.
    """
    tail = np.sort(sample)[-_TAIL_SIZE:]
    if len(sample) < 2 * _TAIL_SIZE or not tail[-1] > tail[0] > 1e-9:
        return np.zeros(len(values))
    log_ratios = np.log(values.clip(tail[0]) / tail[0]) / np.log(tail / tail[0]).mean()
    log_probabilities: Float64Vector = math.log(_TAIL_SIZE / len(sample)) - log_ratios
    return log_probabilities


def find_best_interval(
    codes: Int64Vector, residuals: Float64Matrix, basis: Float64Matrix
) -> tuple[int, int]:
    """Return the range of `codes` whose indicator explains the most of `residuals`; maybe empty.

    `residuals` are centred, and orthogonal to the orthonormal rows of `basis`. The code -1 is in no
    range.
    """
    row_count, code_count = len(codes), int(codes.max()) + 1

    def accumulate(values: Float64Matrix) -> Float64Matrix:
        sums = _sum_by_code(values, codes + 1)
        sums[:, 0] = 0.0
        return sums.cumsum(1)

    residual_sums, basis_sums = accumulate(residuals), accumulate(basis)
    (counts,) = accumulate(np.ones((1, row_count)))

    def find_best_pair(starts: Int64Vector, stops: Int64Vector) -> tuple[int, int]:
        sizes = counts[stops] - counts[starts, None]
        squared_norms = sizes - sizes**2 / row_count
        squared_norms -= _compute_squared_distances(basis_sums, starts, stops)
        gains = _compute_squared_distances(residual_sums, starts, stops)
        gains /= np.where((sizes > 0) & (squared_norms > 0.1), squared_norms, np.inf)
        i, j = np.unravel_index(gains.round(6).argmax(), gains.shape)
        return int(starts[i]), int(stops[j])

    grid = np.unique(np.linspace(0, code_count, _GRID_SIZE).astype(np.int64))
    (start, stop), step = find_best_pair(grid, grid), code_count // _GRID_SIZE
    while True:  # finer grids, since all pairs near the two cuts would take quadratic memory
        radius, step = step + 2, max(step // _GRID_SIZE, 1)
        offsets = step * np.arange(-(radius // step), radius // step + 1)
        starts, stops = ((cut + offsets).clip(0, code_count) for cut in (start, stop))
        start, stop = find_best_pair(starts, stops)
        if step == 1:
            break
    if start == 0 and codes.min() >= 0:  # the complement is the same term, with one cut
        return stop, code_count
    return start, stop


def _compute_squared_distances(
    points: Float64Matrix, first_indices: Int64Vector, second_indices: Int64Vector
) -> Float64Matrix:
    """Return the squared distances between two sets of the columns of `points`."""
    a, b = points[:, first_indices], points[:, second_indices]
    distances: Float64Matrix = np.square(a).sum(0)[:, None] + np.square(b).sum(0) - 2 * a.T @ b
    return distances


def find_best_unit_cuts(residuals: Float64Matrix, baseline: Baseline) -> Int64Vector:
    """Return the row at which a step best fits each unit's `residuals`, by decreasing gain."""
    offsets, codes = baseline.unit_offsets, baseline.unit_codes

    def compute_squared_sums(values: Float64Matrix) -> Float64Vector:
        """Return the squared norm of the sum over the earlier rows of each row's unit."""
        sums = values.cumsum(1) - values
        squared_sums: Float64Vector = np.square(sums - sums[:, offsets[codes]]).sum(0)
        return squared_sums

    sizes = np.arange(len(codes)) - offsets[codes]
    squared_norms = sizes - compute_squared_sums(baseline.unit_basis)
    gains = compute_squared_sums(residuals) / np.where(squared_norms > 0.1, squared_norms, np.inf)
    row_order = np.argsort(-gains.round(6), kind="stable")
    _, first_indices = np.unique(codes[row_order], return_index=True)
    return row_order[np.sort(first_indices)]


def find_dominant_period(residuals: Float64Matrix, times: Float64Vector) -> float | None:
    """Return the period of the sharpest peak of the periodograms; None if it is not significant.

    A peak is compared with the mean power (Fisher 1929), and with that on either side of it, so
    that the low frequencies of a persistent series are no peak.
    """
    steps = np.rint(times - times.min()).astype(int)
    span = int(steps.max()) + 1
    if not 3 * MIN_CYCLE_REPETITION_COUNT < span < 10 * len(steps):
        return None
    fft_length = scipy.fft.next_fast_len(_FFT_PADDING_FACTOR * span, real=True)
    min_ratio = math.log(span * len(residuals) / TERM_PROPOSAL_ALPHA)
    near, width = 2 * _FFT_PADDING_FACTOR, CYCLE_BACKGROUND_WIDTH * _FFT_PADDING_FACTOR
    first_index = MIN_CYCLE_REPETITION_COUNT * _FFT_PADDING_FACTOR
    series = _sum_by_code(residuals, steps).astype(np.float32)
    power = np.square(np.abs(scipy.fft.rfft(series, fft_length)))
    power /= power.mean(1, keepdims=True) + 1e-9
    rows = np.flatnonzero(power[:, first_index:].max(1) > min_ratio)
    # Only the first frequencies of a persistent series are above its mean power.
    count = np.flatnonzero((power > min_ratio).any(0)).max(initial=0) + 1
    shift = near + width // 2
    power = power[rows, : count + near + width]
    means = np.pad(
        scipy.ndimage.uniform_filter1d(power, width, mode="mirror"),
        ((0, 0), (shift,) * 2),
        "reflect",
    )
    background = np.maximum(means[:, : -2 * shift], means[:, 2 * shift :]).clip(1)
    ratios = np.where(
        power == scipy.ndimage.maximum_filter1d(power, near + 1), power / background, 0.0
    )
    ratios[:, :first_index] = 0.0
    if not len(rows) or ratios.max() < min_ratio:
        return None
    row, index = np.unravel_index(ratios.argmax(), ratios.shape)
    fft_length *= _FFT_REFINEMENT_FACTOR
    start = (int(index) - 1) * _FFT_REFINEMENT_FACTOR
    amplitudes = np.abs(
        scipy.fft.rfft(series[rows[row]], fft_length)[start:][: 2 * _FFT_REFINEMENT_FACTOR]
    )
    return fft_length / (start + int(amplitudes.argmax()))
