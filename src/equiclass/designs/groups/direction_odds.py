"""Posterior log odds of edge directions, with hyperparameters shared by all edges.

Two hyperparameters are inferred from the table (empirical Bayes). The first is the standard
deviation of the correlation between the random intercepts of adjacent mechanisms. If nearly every
edge has a direction with uncorrelated intercepts, a small correlation is evidence against the
reverse; if correlations are common, only a large one is. The second is the weight of the evidence
from slopes and noise variances, which censoring and coarse scales distort. That evidence has full
weight only if it agrees with the intercepts.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from equiclass.constants import (
    FREQUENCY_MATCHING_PROBABILITY,
    GROUP_CONFOUNDING_PRIOR_ODDS,
    INTERCEPT_CORRELATION_SCALE_PRIOR,
    INTERCEPT_CORRELATION_SCALES,
    OPPOSED_CORRELATION_SCALE_RATIO,
    SLOPE_EVIDENCE_WEIGHT_PRIOR,
    SLOPE_EVIDENCE_WEIGHTS,
)
from equiclass.designs.groups.edge_evidence import EdgeEvidence, compute_log_bayes_factor_bound
from equiclass.designs.groups.random_intercepts import INTERCEPT_CORRELATIONS
from equiclass.jit import Float64Matrix, Float64Vector


def compute_direction_log_odds(
    edges: Sequence[EdgeEvidence], tolerance: float
) -> tuple[Float64Vector, float]:
    """Return each edge's log odds of first -> second, and the correlation scale.

    The scale is the posterior mean of the standard deviation of intercept correlations.
    """
    if not edges:
        return np.zeros(0), float(
            np.dot(INTERCEPT_CORRELATION_SCALE_PRIOR, INTERCEPT_CORRELATION_SCALES) * tolerance
        )
    log_likelihoods = np.array([[fit.log_likelihoods for fit in edge.intercepts] for edge in edges])
    log_priors = _compute_correlation_log_priors(tolerance)
    scale_log_likelihoods = logsumexp(log_likelihoods[:, :, None] + log_priors, axis=-1)
    slope_log_odds = np.outer([edge.slope_log_odds for edge in edges], [1, -1])[..., None]
    # Axes: edge, direction, correlation scale, slope weight.
    joint = (
        scale_log_likelihoods[..., None]
        + log_expit(slope_log_odds * SLOPE_EVIDENCE_WEIGHTS)[:, :, None]
    )
    marginal = logsumexp(joint, axis=1)
    posterior = marginal.sum(0) + np.log(
        np.outer(INTERCEPT_CORRELATION_SCALE_PRIOR, SLOPE_EVIDENCE_WEIGHT_PRIOR)
    )
    forward, backward = logsumexp(joint + (posterior - marginal)[:, None], axis=(2, 3)).T
    scale_probabilities = np.exp(posterior - logsumexp(posterior)).sum(1)
    shrunk_log_odds = [
        _shrink_log_odds(log_odds, edge)
        for log_odds, edge in zip((forward - backward).tolist(), edges)
    ]
    return np.array(shrunk_log_odds), float(
        scale_probabilities @ INTERCEPT_CORRELATION_SCALES * tolerance
    )


def _compute_correlation_log_priors(tolerance: float) -> Float64Matrix:
    """Return log priors on `INTERCEPT_CORRELATIONS`, one row per correlation scale."""
    scales = np.maximum(np.multiply(INTERCEPT_CORRELATION_SCALES, tolerance), 1e-3)[:, None]
    scales = scales * np.where(INTERCEPT_CORRELATIONS < 0, OPPOSED_CORRELATION_SCALE_RATIO, 1)
    log_masses = (
        np.log(np.gradient(INTERCEPT_CORRELATIONS)) - np.square(INTERCEPT_CORRELATIONS / scales) / 2
    )
    return log_masses - logsumexp(log_masses, axis=1, keepdims=True)


def _shrink_log_odds(log_odds: float, edge: EdgeEvidence) -> float:
    """Shrink `log_odds` towards 0 as the de Finetti test rejects the favoured direction.

    Sampling on the outcome mimics an assigned cause. So the result is 0 for matched sets, and is
    bounded for any other balanced binary endpoint.
    """
    if edge.matched_endpoint is not None:
        return 0.0
    rejection = compute_log_bayes_factor_bound(edge.p_values[log_odds < 0])
    confounding_odds = GROUP_CONFOUNDING_PRIOR_ODDS * math.expm1(rejection)
    favoured = np.logaddexp(abs(log_odds), math.log(confounding_odds + 1e-300))
    magnitude = float(favoured) - math.log1p(confounding_odds)
    if edge.is_balanced:
        error = FREQUENCY_MATCHING_PROBABILITY
        magnitude = float(logit(error + (1 - 2 * error) * expit(magnitude)))
    return math.copysign(magnitude, log_odds)
