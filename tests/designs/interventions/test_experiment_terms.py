"""The shared basis expansion, against direct computation on the rows of a block."""

import numpy as np

from equiclass.designs.interventions.experiment_terms import ExperimentTerms
from equiclass.scores.basis_expansion import BasisExpansion, build_regression_terms
from equiclass.tables.prepare import read_table


def test_block_terms_match_those_of_its_rows():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=(2, 900))
    data = {"X": x, "Y": x * x + noise, "experiment": rng.choice(list("abc"), 900)}
    table = read_table(data, None, None, None, "experiment")
    experiment_terms, rows = ExperimentTerms(table), np.flatnonzero(table.experiments.codes != 1)

    terms = experiment_terms.build_terms((0, 2))
    term_values = BasisExpansion(table.values, table.level_counts, True).compute_terms(rows)
    assert terms.row_count == len(rows)
    np.testing.assert_allclose(terms.correlation, np.corrcoef(term_values), atol=2e-6)

    pooled = build_regression_terms(table.values, table.level_counts, True)
    assert pooled.log_jacobians[0] > 0
    np.testing.assert_allclose(
        experiment_terms.build_terms((0, 1, 2)).log_jacobians, pooled.log_jacobians
    )
    np.testing.assert_allclose(terms.log_jacobians[0], pooled.log_jacobians[0] * 2 / 3, rtol=0.2)
