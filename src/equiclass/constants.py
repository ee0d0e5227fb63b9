"""Every constant that decides an edge or an arrow, with its meaning and origin."""

import math

# linalg

MIN_PRECISION_SHRINKAGE = 0.01
"""The ridge of a shrinkage precision matrix at an infinite row count.

Origin: set by hand, to keep nearly collinear columns invertible.
"""

# options

DEFAULT_TOLERANCE = 0.7
"""The default bound on the standard deviation of random-intercept correlations.

Origin: Set by hand.
"""
DEFAULT_CERTAINTY = 0.8
"""The default probability with which an arrow must be compelled to be earned.

Origin: Set by hand.
"""

# scores.basis_expansion

TARGET_BASIS_TERM_COUNT = 2400
"""Approximate total term count to which nonlinear terms and interactions are limited.

Origin: Set by hand.
"""
SAMPLE_ROW_COUNT = 2048
"""Number of rows requested for `RegressionTerms.sample` in a basis expansion.

Origin: Set by hand.
"""
EM_OPERATION_BUDGET = 8e7
"""Budget for the sum over rows of the cubed number of missing terms, an E-step's cost.

Origin: Set by hand.
"""
MAX_BASIS_SIZE = 8
"""Maximum number of nonlinear terms of one continuous variable.

Origin: Set by hand.
"""
BASIS_SIZE_EXPONENT = 0.25
"""Power of the row count at which a variable's number of nonlinear terms grows.

Origin: Set by hand.
"""
MIN_INTERACTION_TERM_BUDGET = 400
"""Lower bound on the budget of interaction terms, if `TARGET_BASIS_TERM_COUNT` allows it.

Origin: Set by hand.
"""
INTERACTION_TERM_BUDGET_PER_NODE = 6
"""Number of interaction terms in that budget per variable.

Origin: Set by hand.
"""
MAX_PAIR_INTERACTION_TERM_COUNT = 16
"""Maximum number of interaction terms of one pair of variables.

Origin: Set by hand.
"""
MIN_ROWS_PER_INTERACTION_TERM = 20
"""Minimum number of rows per interaction term of one pair of variables.

Origin: Set by hand.
"""

# scores.discretization

MAX_ORDINAL_NONLINEAR_FRACTION = 0.1
"""Maximum nonlinear fraction of an ordinal column's association with other columns.

Randomly permuted codes give 0.5 or more.

Origin: Set by hand.
"""
HERMITE_TERM_COUNT = 8
"""Number of terms at which Mehler's expansion is truncated.

Origin: Set by hand.
"""
ORDINAL_ASSOCIATION_Z_THRESHOLD = 3
"""Standard errors above its null mean from which an association enters the test of level order.

Origin: Set by hand.
"""
NOMINAL_Z_THRESHOLD = 4
"""Standard errors, each plus 1, by which the lack of fit of nominal codes exceeds its null mean.

Origin: Set by hand.
"""
MIN_DISCRETE_UNEXPLAINED_FRACTION = 0.05
"""Lower bound on the fraction of a discrete term's variance that continuous columns leave.

Origin: Set by hand.
"""

# scores.imputation

IMPUTED_ROW_COUNT = 20_000
"""Total number of rows that the imputed copies of a shorter table may have.

Origin: Set by hand.
"""
MAX_IMPUTATION_COUNT = 8
"""Maximum number of imputed copies of a table.

Origin: Set by hand.
"""

# scores.likelihood

MIN_ROWS_PER_CONTINGENCY_CELL = 50
"""Minimum mean number of rows per contingency table cell for testing an absent edge.

Cell counts are uneven, and G-square is anticonservative when many cells are nearly empty.

Origin: Set by hand.
"""

# scores.missing_data

MAX_EM_ITERATION_COUNT = 50
"""Maximum number of EM iterations.

Origin: Set by hand.
"""
APPROXIMATE_EM_ITERATION_COUNT = 8
"""Maximum number of EM iterations for the moments of a basis expansion.

Origin: Set by hand.
"""
MIN_RELATIVE_EFFICIENCY = 0.01
"""Lower bound on the relative efficiency of a pair of columns.

Origin: Set by hand.
"""
EM_CONVERGENCE_TOLERANCE = 0.05
"""Change of every correlation, in units of 1 / sqrt(row_count), below which EM stops.

Origin: Set by hand.
"""
MCAR_TEST_ALPHA_DIVISOR = 1000
"""Reciprocal of a bound on the MCAR test's family-wise significance level.

Origin: Set by hand.
"""
MAX_INDIRECT_VARIANCE_INFLATION = 0.5
"""Cap on the odds of explained variance by which an incomplete column inflates another's error.

Origin: Set by hand.
"""

# scores.nonlinear

MIN_PARTIAL_R_SQUARED = 0.01
"""Minimum fraction of a variable's residual variance that a parent must explain.

The basis only approximates the true function, and in a large sample any neighbour would otherwise
be selected for fitting the approximation error.

Origin: Set by hand.
"""
MAX_SELECTED_TERM_COUNT = 40
"""Maximum number of nonlinear terms and interactions selected for one family.

Origin: Set by hand.
"""
MIN_ROWS_PER_SELECTED_TERM = 4
"""Minimum number of rows per term of a family, at which forward selection stops.

Origin: Set by hand.
"""

# scores.query

EDGE_PRIOR_EXPECTED_COUNT = 10
"""Expected number of edges under the edge prior of the initial search, for over 21 nodes.

Origin: Set by hand.
"""

# scores.structure_prior

MIXTURE_EFFECT_SIZES = (0.0, 2.0, 3.0, 4.5, 6.5, 9.0, 12.0)
"""Support of the effect size mixture, in standard errors.

Smaller nonzero effects are treated as overdispersion.

Origin: Set by hand.
"""
NULL_PSEUDOCOUNT_FACTOR = 3.0
"""Null pseudocounts added per square root of the number of pairs.

This approximately offsets the sampling error of the estimate in the opposite direction.

Origin: Set by hand.
"""
IN_DEGREE_PSEUDOCOUNT = 10
"""Number of random-graph pseudo-nodes that smooth the in-degree distribution.

Origin: Set by hand.
"""
MAX_NULL_Z_SQUARED = 25.0
"""Cap on an absent edge's squared z-score.

Larger values indicate a true edge excluded by background knowledge or missed by the search.

Origin: Set by hand.
"""
OVERDISPERSION_EXPONENT = 0.7
"""Exponent that converts the empirical null's variance to overdispersion.

The remaining variance is attributed to weak edges, for which the edge penalty accounts.

Origin: Set by hand.
"""
MAX_PENALTY_OVER_BIC = 2.5
"""Maximum amount by which the estimated edge penalty may exceed the BIC penalty.

Origin: Set by hand.
"""
NULL_PSEUDOCOUNT_PAIR_OFFSET = 9
"""Number added to the pair count under the square root of `NULL_PSEUDOCOUNT_FACTOR`.

Origin: Set by hand.
"""
MIXTURE_EM_ITERATION_COUNT = 300
"""Number of EM iterations that fit the effect size mixture.

Origin: Set by hand.
"""
COEFFICIENT_PENALTY_FRACTION = 0.25
"""Fraction of the edge penalty that is added for each of an edge's additional coefficients.

Origin: Set by hand.
"""

# scores.surrogate

MIN_SURROGATE_WEAK_Z_SQUARED = 2.0
"""Squared z-score above which an absent edge is a weak edge of the surrogate likelihood.

Origin: Set by hand.
"""
MAX_SURROGATE_WEAK_EDGE_COUNT = 6
"""Number of top-ranked predecessors beyond the in-degree to check as weak edges.

Origin: Set by hand.
"""
MAX_SURROGATE_PARTIAL_R_SQUARED = 0.98
"""Cap on an edge's partial R-squared, which keeps the correlation matrix nonsingular.

Origin: Set by hand.
"""
MAX_INDEPENDENT_Z_SQUARED = 4.0
"""Squared z-score below which a pair at different levels counts as marginally independent.

Origin: About the 5% critical value.
"""

# scores.wrappers

MAX_ORIENTATION_LOG_ODDS = 30.0
"""Cap on the log odds of an orientation.

Origin: Set by hand.
"""

# models.categorical

STRUCTURAL_EM_ITERATION_COUNT = 8
"""Number of structure searches that precede the final imputation.

Origin: Set by hand.
"""
IMPUTATION_SWEEP_COUNT = 4
"""Number of stochastic EM sweeps after each structure search.

Origin: Set by hand.
"""
IMPUTATION_WEIGHT_EXPONENT = 3
"""Power of the inverse observed fraction that weights the rows in structural EM's searches.

Imputation attenuates every dependence that its DAG omits, so that DAG must err towards extra edges.

Origin: The best of 0 to 3 on 8 simulated tables of 20 variables with 20% missing values.
"""
MAX_IMPUTATION_WEIGHT = 4.0
"""Cap on that weight, near which the expected gain of a null edge reaches its penalty.

Origin: Set by hand.
"""

# models.iid

MIN_EFFECTIVE_SAMPLE_SIZE = 8
"""Lower bound on the effective sample size of a table with at least this many rows.

Origin: Set by hand.
"""

# models.selection

MAX_AUTO_NONLINEAR_NODE_COUNT = 100
"""Maximum number of columns for which `model="auto"` tries the nonlinear model.

Origin: Set by hand.
"""
NONLINEAR_EDGE_DESCRIPTION_FACTOR = 1.25
"""Factor on the nonlinear model's edge count, which requires a clearly sparser graph.

That model can exploit distribution shapes that carry no causal information.

Origin: Set by hand.
"""
WEAK_EDGE_DESCRIPTION_LENGTH = 0.5
"""Description length of an edge whose gain is below `compute_min_gain`.

Origin: Set by hand.
"""
MAX_MODEL_COMPARISON_NODE_COUNT = 1000
"""Maximum number of columns for which `model="auto"` compares candidate models.

Origin: Set by hand.
"""
MODEL_SELECTION_ROW_COUNT = 20_000
"""Size of the subsample on which the model of a long table is selected.

Origin: Set by hand.
"""
MAX_TESTED_ORDINAL_COUNT = 24
"""Maximum number of inferred ordinal columns tested in an entirely discrete table.

Origin: Set by hand.
"""
MISSED_DEPENDENCE_DESCRIPTION_LENGTH = 2
"""Description length of a significant dependence without an edge.

Origin: Set by hand.
"""
MISSED_DEPENDENCE_ALPHA_DIVISOR = 10
"""A dependence without an edge is significant at the level 1 / (this * node_count**2).

Origin: Set by hand.
"""

# designs.design_fit

TIE_BREAK_LOG_ODDS = 0.01
"""Log odds added to the current direction of each edge, to break ties.

Origin: Set by hand.
"""
GROUP_HETEROGENEITY_ALPHA = 0.01
"""Family-wise significance level of `has_group_heterogeneity`.

Origin: Set by hand.
"""
MAX_PRODUCT_TEST_COLUMN_COUNT = 12
"""Maximum column count for which `has_group_heterogeneity` tests pairwise products.

Origin: Set by hand.
"""

# designs.groups.de_finetti

MIN_GROUPS_PER_MOMENT = 3
"""Minimum number of groups per tested moment condition.

Origin: Set by hand on simulations.
"""
DE_FINETTI_ROWS_PER_TERM = 15
"""Minimum number of rows per term of the regression basis.

Origin: Set by hand on simulations.
"""
INTRACLASS_Z_THRESHOLD = 1.645
"""One-sided 5% normal quantile, for the test that the cause varies between groups.

Origin: The conventional level.
"""
WORKING_INTRACLASS_CORRELATION = 0.3
"""The intraclass correlation for which the de Finetti test weights its rows.

Origin: Set by hand on simulations.
"""
MIN_CENTRED_GROUP_SIZE = 6
"""The first decile of group sizes from which deviations are taken from the group mean.

Origin: Set by hand on simulations.
"""
LEVERAGE_SHRINKAGE = 0.3
"""The fraction of the mean absolute deviation that is added to each group's own.

Origin: Set by hand on simulations.
"""
MAX_INSTRUMENT_Z_SCORE = 3
"""The z-score at which the instruments of the de Finetti test are clipped.

Origin: Set by hand on simulations.
"""

# designs.groups.design

MAX_ZERO_MEAN_SLOPE_STRENGTH = 0.1
"""Absolute strength below which an edge is checked for a random slope with mean zero.

Origin: Set by hand.
"""
MAX_GROUP_ODDS_ROUND_COUNT = 3
"""Maximum number of alternations between the log odds and the DAG search.

Origin: Set by hand.
"""

# designs.groups.direction_odds

INTERCEPT_CORRELATION_SCALES = (0, 0.15, 0.3, 0.5, 0.75, 1)
"""Candidate scales of intercept correlations, as fractions of `tolerance`.

Origin: Set by hand on simulations and real tables.
"""
SLOPE_EVIDENCE_WEIGHTS = (0, 0.25, 1)
"""Candidate weights of the log odds from slopes and noise variances.

Origin: Set by hand on simulations and real tables.
"""
SLOPE_EVIDENCE_WEIGHT_PRIOR = (0.06, 0.64, 0.3)
"""Prior probabilities of `SLOPE_EVIDENCE_WEIGHTS`.

Origin: Set by hand on simulations and real tables.
"""
GROUP_CONFOUNDING_PRIOR_ODDS = 0.25
"""Prior odds that the model of neither direction holds for an edge.

Origin: Set by hand on simulations and real tables.
"""
INTERCEPT_CORRELATION_SCALE_PRIOR = (0.1, 0.1, 0.1, 0.1, 0.2, 0.4)
"""Prior probabilities of `INTERCEPT_CORRELATION_SCALES`.

Origin: Set by hand on real pairs with a known time order.
"""
OPPOSED_CORRELATION_SCALE_RATIO = 0.5
"""The scale of intercept correlations that oppose the slope, relative to those that add to it.

Measurement error in the cause attenuates the slope within groups but not between them, and sorting
into groups also tends to reinforce it.

Origin: Set by hand on real pairs with a known time order.
"""
FREQUENCY_MATCHING_PROBABILITY = 0.05
"""The probability that a balanced binary variable was sampled on, and not assigned.

Origin: Set by hand.
"""

# designs.groups.edge_evidence

MIN_ORIENTING_GROUP_COUNT = 20
"""Minimum number of groups with 2 or more rows for which the test's size is validated.

Origin: Set by hand on simulations.
"""
MAX_CONDITIONAL_TEST_GROUP_SIZE = 50
"""Maximum number of rows per group in a de Finetti test with covariates.

Origin: Set by hand, for speed.
"""
MIN_MATCHED_UNDERDISPERSION = 0.25
"""Threshold for a matched design. Independent rows give 0, and equal proportions 1.

Origin: Set by hand on simulations.
"""
MIN_MATCHED_Z_SCORE = 4
"""The z-score of underdispersion from which a design counts as matched.

Origin: Set by hand on simulations.
"""

# designs.groups.grouped_data

MAX_MIXED_MODEL_GROUP_COUNT = 10_000
"""Maximum number of groups in `GroupedData.fitting_sample`.

Origin: Set by hand, for speed.
"""
MAX_MIXED_MODEL_ROW_COUNT = 100_000
"""Target for the maximum number of rows in `GroupedData.fitting_sample`.

Origin: Set by hand, for speed.
"""
MIN_TRUNCATED_GROUP_SIZE = 20
"""Lower bound on the size to which the testing and fitting samples truncate a group.

Origin: Set by hand on simulations.
"""
MIN_THINNED_GROUP_COUNT = 200
"""Thinning never reduces the number of groups below this.

Origin: Set by hand on simulations.
"""
MAX_TESTED_GROUP_SIZE_RATIO = 3
"""The multiple of the upper quartile of group sizes to which tests truncate a group.

Origin: Set by hand on simulations.
"""

# designs.groups.heterogeneity

MIN_RANDOM_EFFECT_GAIN = 2.0
"""Log-likelihood that an aspect's variation must add for it to be reported.

Origin: Set by hand on simulations.
"""
RANDOM_INTERCEPT_ALPHA = 0.05
"""The p-value of random intercepts above which small groups are tested for random noise.

Origin: Set by hand on simulations.
"""

# designs.groups.hierarchy

GROUP_LEVEL_RATIO = 10
"""Ratio of constant to varying groups above which a variable counts as group-level.

Origin: Set by hand.
"""
MIN_NESTED_FRACTION = 0.9
"""The fraction of rows that must lie in their group's main parent for a level to be nested.

Origin: Set by hand, to allow for a few units that move.
"""
MIN_INTERACTION_CELL_SIZE = 1.5
"""The mean row count from which the cells of two crossed levels may be a level of their own.

Origin: Set by hand.
"""

# designs.groups.level_data

MIN_UNITS_PER_GROUP = 1.5
"""The mean number of inner groups per group from which they replace the rows as its units.

Origin: Set by hand.
"""

# designs.groups.mixture_score

MAX_UNSCREENED_MIXTURE_NODE_COUNT = 12
"""Up to this many nodes, every candidate is fitted, without screening on pooled rows.

Origin: Set by hand, for speed.
"""
MIXTURE_MULTIPLIER_PENALTY = 0.5
"""Penalty per parameter: its expected null gain, so no parametrisation is favoured.

Origin: Half the mean of a chi-squared variable with 1 degree of freedom.
"""
MIXTURE_PARAMETER_PENALTY_FACTOR = 0.4
"""The penalty per probability of a mixture, over the log row count. BIC's is 0.5.

Origin: Set by hand on simulations.
"""

# designs.groups.model_selection

MAX_RANDOM_SLOPE_TERM_COUNT = 2
"""Maximum terms per column for random slopes. More categories are too expensive.

Origin: Set by hand, for speed.
"""
MAX_GROUPED_COLD_START_SIZE = 25_000
"""Columns times groups above which the search starts from the fixed-slopes DAG.

Origin: Set by hand, for speed.
"""
MAX_GROUPED_NONLINEAR_CELL_COUNT = 2_000_000
"""Largest table on which "auto" tries the nonlinear model, which stores all rows.

Origin: Set by hand, for speed.
"""

# designs.groups.moments

DESIGN_EFFECT_RIDGE = 0.001
"""The minimum ridge of the regressions whose residuals give the design effects.

Origin: Set by hand.
"""
MAX_BETWEEN_GROUP_FAMILY_SIZE = 12
"""Size of the largest family that the between-group sample size must support.

Origin: Set by hand.
"""

# designs.groups.random_intercepts

ZERO_INTERCEPT_VARIANCE_PROBABILITY = 0.25
"""Prior probability that an intercept has variance 0.

Origin: Set by hand on simulations and real tables.
"""
INTERCEPT_SCALE_MEDIAN = 0.5
"""The prior median of a positive standard deviation of intercepts, relative to the noise.

Origin: Set by hand on simulations and real tables.
"""
INTERCEPT_LOG_SCALE_SD = 1.3
"""The prior standard deviation of the logarithm of that ratio.

Origin: Set by hand on simulations and real tables.
"""
INTERCEPT_MISSPECIFICATION_VARIANCE = 0.03**2
"""Added to sampling variances, since linearity is inexact at any number of groups.

Origin: Set by hand on simulations and real tables.
"""
MIN_NONLINEAR_VARIATE_RATIO = 3
"""The factor by which nonlinear terms must multiply the explained variance to be used.

Origin: Set by hand on real tables.
"""
MIN_NONLINEAR_VARIATE_CHI_SQUARED = 15
"""The chi-squared statistic that those terms must add.

Origin: About the 5% critical value for 8 further cross-correlations.
"""

# designs.groups.random_slopes_score

RANDOM_SLOPE_VARIANCE_PENALTY = 1.0
"""Penalty for a random slope's variance parameter, in log-likelihood units.

Origin: Set by hand on simulations.
"""

# designs.groups.two_level_model

NEGLIGIBLE_GROUPED_CORRELATION = math.sqrt(MIN_PARTIAL_R_SQUARED)
"""Residual partial correlation expected from an approximate model.

Origin: The square root of `MIN_PARTIAL_R_SQUARED`.
"""
RANDOM_SLOPE_DOF = 1.5
"""Degrees of freedom of a random slope: the variance's estimate is 0 half of the time.

Origin: The boundary mixture of chi-squared distributions (Stram and Lee 1994).
"""
GROUPED_COEFFICIENT_PENALTY_OFFSET = 0.25
"""The penalty per further coefficient of an edge, in addition to half of BIC's.

Origin: Set by hand on simulations.
"""

# designs.groups.undeclared_levels

MIN_TIE_EXCESS = 2
"""The factor by which a column's ties within groups must exceed those expected by chance.

Origin: Set by hand on simulations.
"""
MIN_COARSE_TIE_EXCESS = 1.5
"""That factor for a column with few values, whose level another column must confirm.

Origin: Set by hand on simulations.
"""
MIN_REPEATED_FRACTION = 0.8
"""The fraction of the rows, apart from the mode, that must repeat a value within their group.

Origin: Set by hand.
"""
MAX_IDENTIFYING_TIE_RATE = 0.1
"""The rate of ties between groups up to which one column's values identify a level's units.

Origin: Set by hand.
"""
MIN_SHARED_TIE_FRACTION = 0.6
"""The fraction of one column's ties that another must share to belong to the same level.

Origin: Set by hand on simulations.
"""

# designs.groups.variables

MAX_DIRECTION_INDICATOR_COUNT = 5
"""Maximum number of indicator columns for one categorical variable.

Origin: Set by hand.
"""
INDICATOR_ROUNDING_VARIANCE = 0.01
"""The minimum noise variance of a standardised indicator in a mixed model.

Origin: Set by hand on simulations.
"""

# designs.groups.verdicts

DEFAULT_GROUP_ALPHA = 0.05
"""Default significance level of the tests on groups.

Origin: The conventional level.
"""
MAX_GROUP_TEST_CELL_COUNT = 400_000
"""Rows times columns above which tests subsample the groups.

Origin: Set by hand, for speed.
"""

# designs.groups.vuong

ANY_RANDOM_EFFECT_ALPHA = 0.001
"""Significance level of the test that any aspect varies between groups.

Origin: Set by hand on simulations.
"""
RANDOM_SLOPE_NOISE_ALPHA = 0.04
"""Significance level of the test that slopes or noise variances vary between groups.

Origin: Set by hand on simulations.
"""
GROUPED_NONLINEARITY_ALPHA = 0.01
"""Significance level of the test for nonlinearity.

Origin: Set by hand on simulations.
"""
NEGLIGIBLE_NONLINEAR_FRACTION = 0.01
"""Fraction of the residual variance below which nonlinear terms are negligible.

Origin: Set by hand on simulations.
"""
MIN_LINEAR_COMPARISON_GROUP_SIZE = 5
"""Median group size below which `compute_edge_gains` compares the flexible models.

Origin: Set by hand on simulations.
"""
MAX_DENSITY_TIE_RATE = 0.05
"""The fraction of tied pairs within groups above which Gaussian likelihoods are not compared.

Origin: Set by hand on simulations, in which up to 20 bins reversed the comparison.
"""
MEAN_SPREAD_ALPHA = 0.005
"""Significance level of the test that a group's spread depends on its mean.

Origin: Set by hand on simulations and real tables.
"""

# designs.interventions.contrasts

MAX_PRODUCT_TERM_PARENT_COUNT = 8
"""The most parent terms whose pairwise products enter the regression for a mechanism change.

Origin: Set by hand, for speed.
"""
MAX_SINGLETON_CELL_FRACTION = 0.75
"""The most groups per row, within experiments, at which changes are estimated within groups.

Origin: Set by hand.
"""

# designs.interventions.design

MIN_EXPERIMENT_CONSTRAINT_LOG_ODDS = math.log(20)
"""The log odds (20 to 1) above which an orientation constrains the equivalence class.

Origin: Set by hand.
"""
DRIFT_LOG_ODDS_PENALTY = math.log(5)
"""Subtracted from each orientation's log odds if there is drift.

Drift is estimated for the whole table, so a single mechanism may drift more.

Origin: Set by hand on simulations.
"""

# designs.interventions.drift

MIN_DRIFT_ROW_COUNT = 30
"""The fewest rows for an experiment to show drift; below it, sampling error dominates.

Origin: Set by hand.
"""
MECHANISM_CHANGE_VARIANCE = 4.0
"""The variance of a standardized contrast under a true mechanism change.

Origin: Set by hand on simulations.
"""
MECHANISM_CHANGE_PROPORTIONS = (0.02, 0.1, 0.25, 0.5)
"""Candidate mixture weights of true mechanism changes among all contrasts.

Origin: Set by hand on simulations.
"""
MIN_DRIFT_LOG_LIKELIHOOD_GAIN = 3.0
"""The log-likelihood gain over zero drift that a positive estimate requires.

Origin: Set by hand on simulations.
"""

# designs.interventions.likelihoods

POOLED_EDGE_ALPHA = 0.005
"""The significance level at which `BlockModels.filter_dependent_edges` retains an edge.

Origin: Set by hand on simulations.
"""

# designs.interventions.mechanism_changes

MAX_SPARSE_CHANGE_FRACTION = 0.5
"""The largest fraction of variables, or of experiments, in which changes count as sparse.

Origin: Set by hand: invariance is evidence only where it is the rule.
"""

# designs.interventions.shift_score

MIN_MECHANISM_CHANGE_ROW_COUNT = 10
"""The rows, beyond two per term, that an experiment needs for `MECHANISM_CHANGE`.

Origin: Set by hand.
"""
REFERENCE_CHANGE_PENALTY = 1.0
"""The extra negative log prior of a change in the reference experiment.

Origin: Set by hand, to break the tie between two experiments that differ.
"""

# designs.interventions.targets

MIN_BLOCK_ROW_COUNT = 30
"""The fewest rows for an experiment to form a block of its own.

A smaller experiment cannot estimate its target's new mechanism, so it is treated as a hard
intervention.

Origin: Set by hand.
"""

# designs.summaries

CHANGE_CONFIDENCE = 0.95
"""The simultaneous coverage of the intervals of all mechanism changes.

Origin: The conventional level.
"""

# designs.time_series.candidate_terms

TREND_DEGREES = (1, 3, 6, 12)
"""The degrees of the candidate polynomial trends.

Origin: Set by hand.
"""
SEASONAL_HARMONIC_COUNTS = (1, 3, 6, 12)
"""The numbers of harmonics of the candidate Fourier series.

Origin: Set by hand.
"""
MAX_SEASONAL_PROFILE_LENGTH = 168
"""The longest period, in steps, for which a coefficient for each phase is a candidate.

Origin: Set by hand: the hours of a week. The cost grows with its square.
"""
MIN_UNITS_PER_TIME_EFFECT = 5
"""The mean number of units per time step that is needed to estimate time effects.

Origin: Set by hand.
"""
MIN_ROWS_PER_UNIT_COEFFICIENT = 2.5
"""The mean number of rows that a unit needs for each coefficient of its own.

Origin: Set by hand on simulations.
"""
TRANSITION_LENGTH = 3
"""The number of steps after a jump of the baseline that get free coefficients.

Origin: Set by hand.
"""
MAX_LEVEL_SHIFT_COUNT = 10
"""The largest number of level shifts that are proposed together.

Origin: Set by hand.
"""

# designs.time_series.design

MIN_UNIT_TREND_WAVE_COUNT = 12
"""The mean number of waves below which the absence of unit trends is reported as an assumption.

Origin: Set by hand on simulations.
"""

# designs.time_series.lag_matrix

MAX_CANDIDATE_LAG = 12
"""The largest lag that automatic selection considers.

Origin: Set by hand: a year of monthly data.
"""
MAX_LAG_SELECTION_COLUMN_COUNT = 1000
"""The limit on series_count * (max_lag + 1) during automatic lag selection.

Origin: Set by hand.
"""
MIN_LAG_RETAINED_ROW_FRACTION = 0.75
"""The fraction of the rows usable at lag 1 that a candidate lag must retain.

Origin: Set by hand.
"""
MAX_TERM_SELECTION_LAG = 3
"""The largest autoregressive order used in testing for deterministic terms.

Origin: Set by hand.
"""
ROWS_PER_TERM_SELECTION_LAG = 15
"""The rows that a unit needs for each autoregressive lag used in selecting deterministic terms.

Origin: Set by hand on simulations.
"""
MAX_STEP_SERIES_CHANGE_FRACTION = 0.02
"""The largest fraction of steps at which a series may change to count as a step function.

Origin: Set by hand.
"""

# designs.time_series.panel_bias

LONG_PANEL_ROW_COUNT = 20
"""The mean rows per unit term above which the correction's added variance is negligible.

Origin: Set by hand on simulations.
"""

# designs.time_series.regimes

MIN_ROWS_PER_REGIME_PRODUCT = 20
"""The rows that a panel needs for each product of a regime and a series' unit means.

Origin: Set by hand.
"""
MIN_LAG_SELECTION_REGIME_FRACTION = 0.25
"""The fraction of the rows that a regime needs to take part in selecting the lag order.

Origin: Set by hand.
"""

# designs.time_series.scans

MIN_CYCLE_REPETITION_COUNT = 3
"""The repetitions that distinguish a non-calendar cycle from a trend.

Origin: Set by hand.
"""
CYCLE_BACKGROUND_WIDTH = 16
"""The number of Fourier frequencies, on each side of a peak, that estimate its background.

Origin: Set by hand.
"""
TERM_PROPOSAL_ALPHA = 0.05
"""The approximate significance level from which a periodogram's peak or an outlier is proposed.

Origin: Set by hand.
"""

# designs.time_series.serial_dependence

SORT_KEY_SEGMENT_COUNT = 8
"""The number of row segments within which a function of a sort key is assumed linear.

Origin: Set by hand on simulations.
"""
MAX_EXCHANGEABLE_AUTOCORRELATION = 0.5
"""The autocorrelation of both variables within groups above which `direction` is undecided.

Origin: Set by hand on real tables, where about a third of such pairs are otherwise reversed.
"""
MIN_SERIAL_AUTOCORRELATION = 0.2
"""The lag-1 autocorrelation that a serial column must exceed.

Two columns at this value lose under 10% of their effective sample size.

Origin: Set by hand.
"""

# designs.time_series.series_exclusion

SPARSE_SERIES_ROW_GAIN = 2.0
"""The factor by which excluding a series must multiply the complete windows of a panel.

Origin: Set by hand.
"""
MIN_CONSECUTIVE_FRACTION = 0.1
"""The fraction of the pairs of consecutive steps in which a series must be observed twice.

Origin: Set by hand.
"""

# designs.time_series.term_selection

MIN_TERM_LOG_BAYES_FACTOR = 3.0
"""The log Bayes factor, less the search penalty, that a term of the baseline must exceed.

Origin: Strong evidence on the scale of Kass and Raftery (1995).
"""
MAX_BASELINE_TERM_COUNT = 8
"""The largest number of terms in the baseline.

Origin: Set by hand.
"""
MIN_TERM_PRIOR_VARIANCE = 0.2
"""The smallest prior variance of a term's coefficient, in units of its sampling variance.

Origin: Set by hand on simulations.
"""
MAX_RANDOM_WALK_VARIANCE_RATIO = 2.0
"""The multiple of a random walk's variation along a unit term that persistence can explain.

Origin: Set by hand on simulations.
"""
MIN_UNIT_TERM_PARENT_Z_SQUARED = 6.0
"""The squared z-score above which another series' lag is a regressor in the test of a unit term.

Origin: Set by hand.
"""
CONTEMPORANEOUS_EDGE_PENALTY = 1.0
"""The added log prior odds against an edge within one step, once the baseline has a term.

What that term misses, such as a small jump, correlates the innovations of the series that share it.

Origin: Set by hand on simulations.
"""
MIN_SENSITIVE_LINK_Z_SQUARED = 6.0
"""The squared z-score above which a link is tested for sensitivity to an inconclusive term.

Origin: Set by hand, below that at which a link enters the graph given other parents.
"""
MIN_HAUSMAN_STATISTIC = 4.0
"""The squared z-score of a link's change that a term needs to account for the link.

Origin: Two standard errors.
"""
MIN_HAUSMAN_VARIANCE_FRACTION = 0.3
"""The least variance of that change, as a fraction of the adjusted coefficient's variance.

A term that costs no precision must then remove a third of the coefficient.

Origin: Set by hand.
"""

# search.adjacency

MAX_CONDITIONING_SET_COUNT = 2**14
"""The number of conditioning sets that PC and FCI test per node and depth, by default.

Origin: Set by hand, to cover all subsets of 16 neighbours: C(16, 8) = 12,870.
"""
MAX_RETAINED_EDGES_PER_REMOVAL = 20
"""The retained edges per removed edge at which the adjacency search stops at a truncated node.

Type II errors alone keep removing edges at a lower rate.

Origin: Set by hand.
"""

# search.fci

MAX_DSEP_SUBSET_COUNT = 2**12
"""The number of Possible-D-SEP subsets, smallest first, that FCI tests per edge by default.

Origin: Set by hand.
"""

# search.ges

MAX_GES_STEPS_PER_EDGE = 20
"""The step limit of GES per unit of edge capacity. It prevents cycling under inexact gains.

Origin: Set by hand.
"""
MAX_GES_CLIQUE_COUNT = 1024
"""The number of neighbour cliques that GES evaluates per node.

Origin: Set by hand, to cover all subsets of ten undirected neighbours.
"""
MAX_GES_EAGER_UNDIRECTED_DEGREE = 32
"""The undirected degree above which GES evaluates a node only if no other node can improve.

Origin: Set by hand.
"""
MAX_SMALL_SEARCH_NODE_COUNT = 32
"""The largest node count for which the order search runs only its sequential stage.

Origin: Set by hand.
"""

# search.local_search

NONPARENT_PERTURBATION_PROBABILITY = 0.25
"""The probability that the order search perturbs any candidate instead of a current parent.

Origin: Set by hand.
"""
MAX_REINSERTION_LOSS_COUNT = 6
"""The consecutive score decreases that end a reinsertion scan, which limits its cost at hubs.

Origin: Set by hand.
"""
PERTURBATION_PARENT_COUNT_OFFSET = 0.5
"""The offset to a node's parent count; the sum multiplies its perturbation budget.

Origin: Set by hand.
"""

# search.order_search

PERTURBATION_TASK_COUNT = 8
"""The number of parallel perturbation tasks of the order search, whatever the thread count.

Origin: Set by hand.
"""
REFERENCE_CANDIDATE_COUNT = 20
"""The mean number of candidate parents per node at which the perturbation budget is 1.

The budget is the expected number of perturbations of a node, per parent. Large candidate sets make
perturbations slower, but also leave fewer local optima.

Origin: Set by hand.
"""
MIN_PERTURBATION_BUDGET = 0.6
"""The lower bound on the perturbation budget that the candidate count gives.

Origin: Set by hand.
"""
MAX_PERTURBATION_BUDGET = 3.0
"""The upper bound on the perturbation budget that the candidate count gives.

Origin: Set by hand.
"""
REFERENCE_GRAPH_SIZE = 190
"""The number of nodes plus edges at which the perturbation budget for small graphs is 1.

That budget is inversely proportional to the squared size, and applies if it is the larger one.

Origin: Set by hand.
"""
FULL_BUDGET_DENSITY = 0.4
"""The fraction of adjacent pairs below which a small graph's budget shrinks quadratically.

Sparse graphs have few local optima. It shrinks no further than `MAX_PERTURBATION_BUDGET`.

Origin: Set by hand on simulations.
"""
MAX_SMALL_GRAPH_PERTURBATION_BUDGET = 16.0
"""The upper bound on the perturbation budget for small graphs.

Origin: Set by hand.
"""
EXPENSIVE_SCORE_BUDGET_DIVISOR = 8
"""The divisor of the perturbation budget for small graphs if the score is expensive.

Origin: Set by hand.
"""
SEQUENTIAL_BUDGET_FACTOR = 0.5
"""The factor on the perturbation budget in the order search's sequential stage.

Origin: Set by hand.
"""
SMALL_SEARCH_BUDGET_FACTOR = 1.5
"""The factor on the perturbation budget in a small problem, which has no parallel stage.

Origin: Set by hand.
"""
MAG_START_BUDGET_FACTOR = 0.4
"""The replacement of `SMALL_SEARCH_BUDGET_FACTOR` if the DAG only starts the chains over MAGs.

Origin: Set by hand on simulations, where a larger one gives no more accurate PAGs.
"""

# search.structure_search

MAX_SEARCH_START_COUNT = 8
"""The most random orders from which a small problem with deep local optima is searched.

Origin: Set by hand on published networks.
"""

# search.screening

MAX_SCREENING_STEP_COUNT = 16
"""The maximum number of forward selection steps per node when screening candidate parents.

Origin: Set by hand.
"""
MAX_EXPENSIVE_SCREENING_STEP_COUNT = 3
"""The maximum number of screening steps per node if the score is expensive.

Origin: Set by hand.
"""
MIN_CANDIDATES_PER_SCREENING_STEP = 3
"""The minimum number of candidate parents that a screening step may retain.

Origin: Set by hand.
"""
MAX_SCREENED_PAIR_FRACTION = 0.4
"""The fraction of pairs passing screening above which all pairs become candidates.

Origin: Set by hand.
"""
HUB_DEGREE_Z_SCORE = 4
"""The number of Poisson standard deviations by which a hub exceeds the mean degree.

Origin: Set by hand.
"""
HUB_DEGREE_MARGIN = 3
"""The number of further edges that a hub needs, which matters in sparse graphs.

Origin: Set by hand.
"""

# search.triples

MAX_PATH_COUNT_AFTER_TIMEOUT = 100_000
"""The number of two-edge walks above which PC and FCI drop the weakest edges after a timeout.

Origin: Set by hand.
"""
RETAINED_EDGE_FRACTION_AFTER_TIMEOUT = 0.7
"""The fraction of edges kept in each round that reduces a skeleton after a timeout.

Origin: Set by hand.
"""

# posterior.dag_sampling

MAX_EXACT_NODE_COUNT = 11
"""The largest node count for the exact posterior over DAGs, and a fast score's exact search.

Time and memory grow as 3 ** node_count.

Origin: Set by hand.
"""
MAX_EXPENSIVE_EXACT_NODE_COUNT = 7
"""`MAX_EXACT_NODE_COUNT` for scores that need a pass over the data per query.

Origin: Set by hand.
"""
MAX_UNRESTRICTED_MCMC_NODE_COUNT = 30
"""The largest node count at which every pair is a candidate in structure MCMC.

Origin: Set by hand.
"""
DAG_CHAIN_COUNT = 4
"""The number of independent structure MCMC chains.

Origin: Set by hand.
"""
MAX_DAG_DRAW_COUNT = 3200
"""The maximum DAG draw count over all chains, excluding burn-in.

Origin: Set by hand.
"""
MIN_DAG_DRAW_COUNT = 200
"""The minimum DAG draw count over all chains, excluding burn-in.

Origin: Set by hand.
"""
DAG_BURN_IN_DIVISOR = 5
"""The length of a structure MCMC chain divided by the length of its burn-in.

Origin: Set by hand.
"""
DAG_MOVE_COUNTS = (6, 1, 1, 3, 2, 1)
"""The proposals in one round of structure MCMC.

They are insertions or deletions, tail moves, head moves, reversals, reversals that reassign the
parents, and path reversals.

Origin: Set by hand on simulations, for the lowest Monte Carlo error at equal cost.
"""
DAG_ROUND_BUDGET = 38_400
"""The round count over all chains, exceeded only to reach `MIN_ROUNDS_PER_ELEMENT`.

Origin: Set by hand on simulations.
"""
CLASS_REPLACEMENT_Z = 3
"""The standard errors by which a class must be drawn more often to replace that of the best DAG.

Origin: Set by hand, so that Monte Carlo error does not change the point estimate.
"""
MAX_CLASS_COMPARISON_COUNT = 12
"""The number of edge reversals whose class size is compared with that of the best DAG.

Origin: Set by hand.
"""
EXACT_DRAW_COUNT = 1000
"""The number of stratified draws from the exact posterior.

Origin: Set by hand on simulations, where their error is below that of 2,000 independent draws.
"""
NEARBY_PAIR_WEIGHT = 4
"""How often a pair within two edges in the MAP DAG is proposed, relative to other pairs.

Origin: Set by hand on simulations.
"""
MAX_PAIR_WEIGHT = 16
"""The limit on the proposal weight of a pair with a large z-score, which is twice its square.

Origin: Set by hand on simulations.
"""
EXPENSIVE_PROPOSAL_COST = 8
"""The divisor of `DAG_ROUND_BUDGET` for scores that need a pass over the data per query.

Origin: Set by hand.
"""
MIN_ROUNDS_PER_ELEMENT = 0.08
"""The minimum number of rounds between two draws, per node and per edge of the initial DAG.

Origin: Set by hand on simulations.
"""
TARGET_MCSE = 0.05
"""The Monte Carlo standard error of all edge probabilities below which the chains stop.

Origin: Set by hand.
"""
MAX_ABSENT_CANDIDATE_COUNT = 4
"""The maximum number of absent edges per node that become MCMC candidates by their z-scores.

Origin: Set by hand.
"""
MAX_CANDIDATE_EXPANSION_DEGREE = 12
"""The largest degree at which all pairs of a node's neighbours become MCMC candidates.

Origin: Set by hand.
"""

# posterior.hidden_causes

MAX_MAG_CHAIN_COUNT = 16
"""The maximum number of MAG chains.

Origin: Set by hand.
"""
MAG_START_DRAW_COUNT = 100
"""The DAG draw count over all chains, if the draws only start the MAG chains.

Origin: Set by hand on simulations, where a larger one gives no more accurate PAGs.
"""
MAG_CHAIN_COUNT_SCALE = 24
"""The MAG chains per task, times the square root of the MAP DAG's edge count.

Origin: Set by hand on simulations.
"""
MIN_MAG_CANDIDATE_PROBABILITY = 0.02
"""The posterior probability from which a DAG edge is a candidate pair for the MAGs.

Origin: Set by hand.
"""
MIN_GRANDPARENT_EDGE_FREQUENCY = 0.3
"""The frequency that both edges of a -> b -> c must exceed to make (a, c) a MAG candidate.

Origin: Set by hand.
"""
MAX_GRANDPARENT_PATH_CHILD_COUNT = 30
"""The maximum number of children of b for which a -> b -> c makes (a, c) a MAG candidate.

Origin: Set by hand.
"""

# posterior.mag_mcmc

MAG_EARLY_REJECTION_MARGIN = 2.0
"""The score deficit at which a partly evaluated MAG proposal is rejected.

The terms of the changed node are evaluated first.

Origin: Set by hand.
"""
MAG_INSERTION_PROPOSAL_RATE = 0.15
"""The fraction of nonadjacent pairs proposed per MAG sweep. Most insertions are rejected.

Origin: Set by hand.
"""

# posterior.mag_sampling

BIDIRECTED_EDGE_PENALTY = 0.5
"""The log prior odds of a directed edge against a bidirected edge.

Origin: Set by hand.
"""
MAG_TASK_COUNT = 4
"""The number of seeded MAG tasks. It is fixed, so results do not depend on the thread count.

Origin: Set by hand.
"""
MAG_DRAWS_PER_CHAIN = 8
"""The draw count of one MAG chain.

Origin: Set by hand.
"""
MAG_THINNING_INTERVAL = 1
"""The number of sweeps per MAG draw, and per annealing stage.

Origin: Set by hand.
"""
MAG_BURN_IN_SCHEDULE = ((1.3, 0.0), (1.0, 0.5))
"""The (temperature, bidirected penalty) of each burn-in stage of a MAG chain.

The first stage is tempered and has no penalty, because a spurious edge of the DAG may be removable
only after several other edges have been changed or inserted.

Origin: Set by hand.
"""
MAG_ANNEALING_TEMPERATURES = (0.6, 0.35, 0.2, 0.05)
"""The simulated annealing schedule that follows sampling, to find the MAP MAG.

Origin: Set by hand.
"""
MAG_BURN_IN_SWEEP_COUNT = 8
"""The number of sweeps per burn-in stage of a MAG chain.

Origin: Set by hand.
"""

# posterior.mag_score

MAX_MAG_CONDITIONING_SIZE = 24
"""The conditioning set size from which the spouses of a spouse are no longer added.

Origin: Set by hand.
"""

# posterior.misspecification

ADEQUATE_INDEPENDENCE_DISPERSION = (-1.16, 0.51, 0.55)
"""The `DispersionModel` of independence tests if the model orients edges reliably.

Origin: Fitted to simulations with one mild violation each, by `python run.py calibrate`.
"""
REAL_INDEPENDENCE_DISPERSION = (1.49, 0.61, 0.55)
"""The `DispersionModel` of independence tests in real tables without groups.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
REAL_GROUPED_INDEPENDENCE_DISPERSION = (-0.65, 2.13, 0.3)
"""The `DispersionModel` of independence tests in real tables with groups.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
REAL_LINEARITY_DISPERSION = (2.62, 0.0, 0.25)
"""The `DispersionModel` of the curvature and heteroscedasticity tests in real tables.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
REAL_NORMALITY_DISPERSION = (2.95, 0.0, 0.17)
"""The `DispersionModel` of the skewness and kurtosis tests in real tables.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
REAL_ROBUST_RESIDUAL_DISPERSION = (1.89, 0.33, 0.58)
"""The `DispersionModel` of either set of residual tests, within groups or on normal scores.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
ADEQUATE_MODEL_LOG_ODDS = -1.5
"""The prior log odds that the model orients a table's edges reliably.

Origin: Set by hand. Lower values lose the arrows of small, correctly specified tables.
"""
MAX_MISSPECIFICATION_WEIGHT = 0.9
"""The cap on the misspecification weight, which leaves draws from which classes are ranked.

Origin: Set by hand.
"""
MAX_EFFECTIVE_TEST_COUNT = 60
"""The number of independent tests that any number of a table's correlated tests is worth.

Origin: Set by hand.
"""

# posterior.model

POSTERIOR_EXPONENT = 0.82
"""The power to which the posterior of a fully trusted model is raised before it is sampled.

The prior is estimated from the MAP DAG, which absorbs part of any mild violation of the model.
Tempering corrects that overconfidence and leaves the ranking of the DAGs unchanged.

Origin: Set by hand on simulations with weak edges or measurement error, for 2% reversed arrows.
"""
SPARSITY_PENALTY = 1.0
"""The log posterior odds that an edge needs to enter the MAP DAG.

A false edge also misorients adjacent edges, so it costs more than a missing edge.

Origin: Set by hand.
"""

# posterior.reorientation

RELIABILITY_WEIGHTS = (0.27, 0.92, 0.45, 0.36, 0.4, 1.25, 0.59, 1.05)
"""The log odds of a correct arrow per unit of each regressor of `EdgeEvidence.build_features`.

They are the certainty, the squared log odds from groups, those log odds times the allocation, the
collider contrast, the tail's other children, whether it is group-level, the log association, and
the variation between groups.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
MARGINAL_RELIABILITY_WEIGHTS = (0.25, 0.93, 0.29, 0.29, 0.55, 1.21, 0.49, 0.64, 0.28, 0.88, -1.52)
"""As `RELIABILITY_WEIGHTS`, followed by the weights of `NodeFeatures.marginals`.

Origin: Fitted to the calibration tables by `python run.py calibrate`.
"""
COLLIDER_CONTRAST_SCALE = 0.025
"""The collider contrast above which it enters the reliability of an arrow logarithmically.

Origin: About the standard error of a correlation in a typical calibration table.
"""
MAX_CONTRAST_NODE_COUNT = 10
"""The number of a head's strongest correlates over which its collider contrast is summed.

Origin: Set by hand, for speed.
"""
MAX_RELIABILITY_LOG_ODDS = 6.0
"""The cap on the log odds from groups in the reliability of an arrow.

Origin: Set by hand.
"""

# posterior.node_features

MAX_ORDER_INTRACLASS_CORRELATION = 0.15
"""The cap on a column's intraclass correlation in the reliability of an arrow.

Origin: Set by hand on the calibration tables, where larger values did not predict the order.
"""
MAX_ORDER_CARDINALITY = 5000
"""The cap on a column's number of distinct values in the reliability of an arrow.

Origin: Set by hand.
"""
MIN_BALANCED_ROWS_PER_VALUE = 5
"""The minimum mean number of rows per value of a balanced column.

Origin: Set by hand.
"""
MAX_BALANCED_DISPERSION_INDEX = 3
"""The upper bound on the variance-to-mean ratio of a balanced column's value counts.

Values drawn uniformly at random give about 1.

Origin: Set by hand.
"""

# posterior.structure_mcmc


# pipeline.changes

MAX_CONTRASTED_MECHANISM_COUNT = 500
"""The most pairs of a variable and an experiment for which all changes are estimated.

Above it, only the targets and the shifts that the search found are estimated.

Origin: Set by hand, for speed and the size of a saved result.
"""
MIN_REVERSAL_CHANGE_COUNT = 0.25
"""The number of mechanism changes that the reversal of an unoriented edge must save in a report.

Origin: Set by hand: a quarter of the squared z-score at which a change is significant.
"""
MIN_CLUSTER_UNIT_COUNT = 8
"""The fewest units of a panel that serve as clusters for a change, in place of blocks of time.

Origin: Set by hand.
"""
MIN_BLOCKS_PER_REGIME = 7
"""The fewest blocks of time in the smallest experiment, which limits their length.

Origin: Set by hand.
"""

# pipeline.constraint_based

MAX_DEFAULT_ALPHA = 0.01
"""The default significance level of PC and FCI for up to 14 variables.

Origin: The conventional level (Kalisch and Bühlmann 2007).
"""

# pipeline.discovery

MIN_COLLINEAR_STRENGTH = 0.9999
"""The partial correlation above which an edge of a wide table is checked for exact collinearity.

Origin: Set by hand.
"""

# pipeline.fit_builder

MAX_TAIL_EDGE_COUNT = 200
"""The most edges for which a DAG fit also samples MAGs, to see which arrows are still causes.

Origin: Set by hand, to bound the time until a result is printed.
"""

# pipeline.point_estimates


# pipeline.posterior

MIN_CONFLICT_SCORE_GAIN = 1.0
"""The gain in log posterior without the knowledge from which its conflicts are reported.

Origin: Set by hand.
"""

# pipeline.problem

MIN_CUSTOM_TEST_ROW_COUNT = 1000
"""The smallest sample size assumed for a custom test, as an oracle may come with a token table.

Origin: Set by hand.
"""

# checking.calibration

MAX_SPARSE_ROWS_PER_CELL = 500
"""The mean cell count above which G-square is taken to have its asymptotic mean.

Origin: Set by hand, for speed.
"""

# checking.repairs

MAX_REPAIRED_TEST_COUNT = 10
"""The number of rejected tests, by ascending p-value, from which candidate repairs are derived.

Origin: Set by hand, for speed.
"""
MAX_EDITED_MEMBER_COUNT = 6
"""The number of members of a class of DAGs to which each candidate repair is applied.

Origin: Set by hand, for speed.
"""

# checking.samples

BASIS_APPROXIMATION_CORRELATION = 0.02
"""The partial correlation that the nonlinear test attributes to its finite basis.

Origin: Set by hand on simulations.
"""
