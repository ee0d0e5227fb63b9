"""Fisher's z test of zero partial correlation."""

import math

from equiclass.ci_tests.p_values import compute_normal_log_p
from equiclass.jit import Float64Matrix, Struct
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.gaussian import MIN_RESIDUAL_VARIANCE, regress_on_conditioning_set
from equiclass.scores.query import IndependenceTest, Query

FISHER_Z_NAME = "Fisher z"


class FisherZModel(Struct):
    """State of the test: the (node_count, node_count) correlation matrix and sample size."""

    correlation: Float64Matrix
    row_count: int


def build_fisher_z_test(correlation: Float64Matrix, row_count: int) -> IndependenceTest:
    """Return Fisher's z test for a `correlation` matrix estimated from `row_count` rows."""
    model = FisherZModel(correlation=correlation, row_count=row_count)
    return IndependenceTest(len(correlation), bind_kernel(_evaluate_test, model), FISHER_Z_NAME)


@jit_callback
def _evaluate_test(model: FisherZModel, query: Query) -> float:
    """Evaluate a test query; p is 1 without residual degrees of freedom or variance."""
    residual_degrees_of_freedom = model.row_count - query.conditioning_count - 3
    results = query.results
    is_testable = (
        residual_degrees_of_freedom > 0
        and regress_on_conditioning_set(model.correlation, query) > MIN_RESIDUAL_VARIANCE
    )
    scale = math.sqrt(max(residual_degrees_of_freedom, 0)) / 2
    for i in range(query.candidate_count):
        r = math.sqrt(min(abs(results[i]), 1 - MIN_RESIDUAL_VARIANCE)) if is_testable else 0.0
        results[i] = compute_normal_log_p(scale * math.log((1 + r) / (1 - r)))
    return 0.0
