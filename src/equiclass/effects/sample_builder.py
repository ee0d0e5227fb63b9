"""Selection of the rows that are valid for an effect, and construction of their design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from equiclass.effects import messages
from equiclass.effects.columns import Column, ColumnStore, compute_magnitude
from equiclass.effects.encoding import ColumnEncoder
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimators.dependence import ClusterCandidate
from equiclass.effects.estimators.design import (
    MIN_ROWS_PER_TERM,
    Clusters,
    RegressionDesign,
    is_constant_within,
    scale_terms,
)
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.estimators.specification import MAX_INDICATOR_COUNT, add_factor
from equiclass.effects.identification.strategy import IdentificationStrategy
from equiclass.effects.row_structure import (
    find_assignment_clusters,
    find_sort_keys,
    has_unordered_clusters,
    is_expanded_from_counts,
    list_cluster_candidates,
)
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.table import RowLabels, combine_codes
from equiclass.tables.terms import broadcast_group_means

_MIN_ROW_COUNT = 3
"""Minimum number of rows for any estimate."""
_MIN_UNSHIFTED_ROW_COUNT = 100
"""Minimum number of remaining rows to drop the experiments with off-target shifts."""
_MIN_ROWS_PER_LEVEL = 5
"""Minimum mean number of rows per value at which numbers may be codes."""
_MAX_PREDICTOR_COUNT = 12
"""Maximum number of other terms that enter the imputation model."""


@dataclass(frozen=True)
class Experiments:
    """By experiment label, the intervention `targets` and the other `shifted` variables."""

    targets: Mapping[str, Sequence[str]]
    shifted: Mapping[str, Sequence[str]]


class EstimationSample:
    """The rows and terms from which `estimand` is estimated under `strategy`.

    If `row_indices` is given, no other rows of the table are selected.

    Attributes
    ----------
    design : RegressionDesign
        The terms, with their missing values.
    optional_factors : dict of str to ndarray
        The codes of the covariates whose levels are adjusted for only if they are predictive.
    population : ndarray of shape (row_count,)
        The mask of the rows in which no variable but the cause is an intervention target.
    has_arms : bool
        Whether `design` compares rows at two levels, instead of supporting only a slope.
    unit : float
        The factor that converts a difference or slope in `design` to the units of the table.
    cause_unit, outcome_unit : float
        The factors that convert the cause and the outcome in `design` to the units of the table.
    notes : list of Message
        How the rows were selected and compared.
    """

    def __init__(
        self,
        store: ColumnStore,
        encoder: ColumnEncoder,
        experiments: Experiments,
        estimand: Estimand,
        strategy: IdentificationStrategy,
        is_randomised: bool,
        row_indices: Int64Vector | None = None,
    ) -> None:
        if estimand.subgroup_bounds is not None:  # the column still varies within its range
            covariates = {*strategy.covariates, *estimand.conditioned_columns}
            strategy = strategy._replace(covariates=tuple(sorted(covariates)))
        self._store, self._experiments, self._levels = store, experiments, encoder.levels
        self._estimand, self._strategy, self._is_randomised = estimand, strategy, is_randomised
        self.names = (*estimand[:2], *strategy.covariates, *strategy.auxiliary_variables)
        store.load_columns(self.names)
        self.notes: list[Message] = []
        self._rows = self._select_rows(encoder)
        if row_indices is not None:
            self._rows = np.intersect1d(self._rows, row_indices)
        self._cause = self._get_column(estimand.cause)
        outcome = self._get_column(estimand.outcome)
        cause_terms, y = self._encode_cause(encoder), self._encode_outcome(encoder, outcome)
        cause_unit, outcome_unit = compute_magnitude(cause_terms[0]), compute_magnitude(y)
        self.unit = outcome_unit / cause_unit
        if estimand.intervention and estimand.intervention.settings[0].reference is not None:
            self.unit = outcome_unit
        self.cause_unit, self.outcome_unit = cause_unit, outcome_unit
        weights = store.sampling_weights
        self.design = RegressionDesign(
            cause_terms / cause_unit,
            y / outcome_unit,
            {},
            {name: self._get_column(name).encode_terms() for name in strategy.auxiliary_variables},
            is_contrast=estimand.contrast is not None,
            sampling_weights=None if weights is None else weights[self._rows],
        )
        self.has_arms = self.design.is_contrast and not strategy.auxiliary_variables
        self.population = np.ones(len(y), bool)
        self.optional_factors: dict[str, Int64Vector] = {}
        if (labels := store.table.experiments) is not None:
            self._add_experiment_blocks(labels)
        self._absorbed_levels: list[Clusters] = []
        self._add_clusters()
        self._add_covariates()
        self._add_crossed_levels()
        if self.design.cause_clusters is None:
            self._average_if_group_outcome()

    @property
    def row_indices(self) -> Int64Vector:
        """The indices in the table of the selected rows."""
        return self._rows

    @cached_property
    def incomplete_names(self) -> tuple[str, ...]:
        """The columns of the model that have missing values in the selected rows."""
        return tuple(n for n in self.names if np.isnan(self._get_column(n).values).any())

    @cached_property
    def predictors(self) -> Float64Matrix:
        """The terms of other variables that best predict the missing values.

        They make missing at random more plausible, even if the cause affects them.
        """
        design, table = self.design, self._store.table
        if not self.incomplete_names:
            return design.stack_terms([])
        others = (self._get_column(name) for name in table.names if name not in self.names)
        terms = design.stack_terms(
            column.encode_terms()
            for column in others
            if column.numbers is not None or column.level_count <= _MAX_PREDICTOR_COUNT
        )
        targets = design.stack_all_terms()
        targets = targets[np.isnan(targets).any(1)]
        is_missing = np.isnan(targets).astype(float)
        coverage = ~np.isnan(terms) @ is_missing.T / is_missing.sum(1)
        strengths = np.abs(scale_terms(terms) @ scale_terms(targets).T) * (coverage > 0.5)
        scores = (strengths * is_missing.mean(1)).max(1, initial=0)
        count = min(_MAX_PREDICTOR_COUNT, design.row_count // (2 * MIN_ROWS_PER_TERM))
        best = np.argsort(-scores, kind="stable")[:count]
        selected: Float64Matrix = terms.take(best[scores[best] > 0], axis=0)
        if design.sampling_weights is None:
            return selected
        return np.vstack([selected, design.row_weights, np.log(design.row_weights)])

    @cached_property
    def cluster_candidates(self) -> list[ClusterCandidate]:
        """The columns that may label undeclared clusters."""
        return [] if self.design.clusters else list_cluster_candidates(self._coded_columns)

    def encode_setting(self, name: str, value: str | float) -> Float64Vector:
        """Return the terms of `design` for the cause `name` at a level or a number `value`."""
        column = self._get_column(name)
        if isinstance(value, str):
            rows = np.flatnonzero(column.values == self._levels[name].index(value))
            if not len(rows):
                raise NotEstimableError(f"the level {value} of {name} never occurs")
            terms: Float64Vector = self.design.auxiliary.get(name, self.design.cause)[:, rows[0]]
            return terms
        assert column.numbers is not None
        low, high = np.nanmin(column.numbers), np.nanmax(column.numbers)
        if not low <= value <= high:
            raise NotEstimableError(
                f"{name} = {value:g} is outside the observed range, {low:g} to {high:g}"
            )
        return np.array([value / compute_magnitude(column.numbers)])

    def may_be_serial(self) -> bool:
        """Return False if the rows are ordered by the outcome, which imitates autocorrelation."""
        if self._estimand.event is not None:  # cohorts are often ordered by status or follow-up
            return False
        is_sorted = self._estimand.outcome in self._sort_keys
        return not is_sorted and not is_expanded_from_counts(self.design.stack_all_terms())

    @property
    def is_sorted_by_other_variable(self) -> bool:
        """Whether a variable outside the model, which the cause may affect, orders the rows."""
        return not self._sort_keys.intersection(self._store.table.names) <= set(self.names)

    @cached_property
    def _sort_keys(self) -> set[str]:
        columns = self._store.iter_columns()
        return find_sort_keys({name: column.values[self._rows] for name, column in columns})

    @cached_property
    def _coded_columns(self) -> dict[str, Column]:
        """The columns that may label clusters: not on a causal path, and not experiments."""
        experiments = self._store.table.experiments
        excluded = {*self._estimand[:2], experiments and experiments.column}
        columns = {n: self._get_column(n) for n in self._store.coded_names if n not in excluded}
        mediators = self._strategy.mediators
        cause, outcome = (self._get_column(name).values for name in self._estimand[:2])
        return {
            name: column
            for name, column in columns.items()
            if column.is_label
            or name not in mediators
            or has_unordered_clusters(column, cause, outcome)
        }

    def _get_column(self, name: str) -> Column:
        return self._store.get_column(name).select_rows(self._rows)

    def _select_rows(self, encoder: ColumnEncoder) -> Int64Vector:
        estimand, store = self._estimand, self._store
        is_selected = np.ones(store.table.row_count, bool)
        if estimand.within is not None and estimand.subgroup_bounds is not None:
            values, (low, high) = store.get_column(estimand.within).values, estimand.subgroup_bounds
            is_selected = (values > low) & (values <= high)
            if estimand.shares_model:
                is_selected = ~np.isnan(values)
        elif estimand.within is not None and estimand.subgroup is not None:
            level_index = encoder.levels[estimand.within].index(estimand.subgroup)
            is_selected = store.get_column(estimand.within).values == level_index
        if store.table.experiments is not None and is_selected.any():
            is_selected &= self._select_experiment_rows(store.table.experiments, is_selected)
        for name in self.names:
            column = store.get_column(name)
            is_multilevel_cause = name == estimand.cause and estimand.contrast is not None
            max_level_count = 2 if is_multilevel_cause else MAX_INDICATOR_COUNT
            is_nominal = is_multilevel_cause or column.numbers is None
            is_missing = np.isnan(column.values) & is_selected
            if is_nominal and is_missing.any() and column.level_count > max_level_count:
                self.notes.append(messages.RowsWithoutLevel(name, int(is_missing.sum())))
                is_selected &= ~is_missing
        for name in self.names:
            if (is_selected & ~np.isnan(store.get_column(name).values)).sum() < _MIN_ROW_COUNT:
                raise NotEstimableError(f"there are too few rows with a value of {name}")
        return np.flatnonzero(is_selected)

    def _select_experiment_rows(self, experiments: RowLabels, row_mask: BoolVector) -> BoolVector:
        """Return a mask of the rows whose experiment targets no mediator.

        An off-target shift of a mediator may also change a slope, so such rows are retained only if
        fewer than `_MIN_UNSHIFTED_ROW_COUNT` others remain in `row_mask`.
        """
        (_, codes, labels), mediators = experiments, self._strategy.mediators
        is_retained, is_unshifted = (
            np.array([mediators.isdisjoint(changed.get(label, ())) for label in labels])
            for changed in (self._experiments.targets, self._experiments.shifted)
        )
        if not is_retained.any():
            raise NotEstimableError("every experiment sets the outcome or a mediator")
        if ((is_retained & is_unshifted)[codes] & row_mask).sum() >= _MIN_UNSHIFTED_ROW_COUNT:
            is_retained &= is_unshifted
        if dropped := tuple(label for label, is_used in zip(labels, is_retained) if not is_used):
            self.notes.append(messages.ExcludedExperiments(dropped))
        return is_retained[codes]

    def _encode_cause(self, encoder: ColumnEncoder) -> Float64Matrix:
        """Return the numeric cause, or indicators of the treatment level and the other levels."""
        estimand, values = self._estimand, self._cause.values
        if estimand.contrast is None:
            assert self._cause.numbers is not None
            return self._cause.numbers[None]
        reference, treatment = map(encoder.levels[estimand.cause].index, estimand.contrast)
        if not (values == reference).any() or not (values == treatment).any():
            raise NotEstimableError("one of the two levels of the cause never occurs")
        other_codes = np.setdiff1d(values[~np.isnan(values)], [reference, treatment])
        return np.where(np.isnan(values), np.nan, values == np.r_[treatment, other_codes][:, None])

    def _encode_outcome(self, encoder: ColumnEncoder, outcome: Column) -> Float64Vector:
        """Return the numeric outcome, or the indicator of the estimand's level."""
        y, level = outcome.numbers, self._estimand.level
        if level is not None:
            is_level = outcome.values == encoder.levels[self._estimand.outcome].index(level)
            y = np.where(np.isnan(outcome.values), np.nan, is_level)
        assert y is not None
        if np.nanmin(y) == np.nanmax(y):
            quantity = "the outcome" if level is None else f"the indicator of the level {level}"
            raise NotEstimableError(f"{quantity} doesn't vary in the rows that can be used")
        return y

    def _add_experiment_blocks(self, experiments: RowLabels) -> None:
        """Give an intercept to each experiment that may shift the outcome."""
        codes, strategy, cause = experiments.codes[self._rows], self._strategy, self._estimand.cause
        targets = [set(self._experiments.targets.get(label, ())) for label in experiments.labels]
        changed_sets = [
            target_set.union(self._experiments.shifted.get(label, ()))
            for label, target_set in zip(experiments.labels, targets)
        ]
        # Only the optimal set d-separates the outcome from changes off the causal paths.
        if strategy.is_optimal:
            flags = [bool(changed & strategy.mediators) for changed in changed_sets]
        else:
            flags = [bool(strategy.auxiliary_variables or c - {cause}) for c in changed_sets]
        self.population = np.array([target_set <= {cause} for target_set in targets])[codes]
        if (needs_intercept := np.array(flags)[codes]).any():
            self.notes.append(messages.ExperimentIntercepts())
            blocks = np.where(needs_intercept, codes + 1, 0).astype(np.int64)
            self.design = replace(self.design, blocks=blocks)

    def _add_clusters(self) -> None:
        """Record the declared groups and the assignment clusters, and absorb the former."""
        design, cause, levels = self.design, self._cause.values, self._declared_levels
        declared_names = {level.name for level in levels}
        assigned = find_assignment_clusters(self._coded_columns, cause, design.outcome)
        partitions = [*levels, *(item for item in assigned if item.name not in declared_names)]
        nested = (item for item in partitions if is_constant_within(cause, item.codes))
        cause_clusters = min(nested, key=lambda item: item.effective_count, default=None)
        design = replace(design, clusters=tuple(partitions), cause_clusters=cause_clusters)
        if cause_clusters is not None:
            self.notes.append(messages.BetweenGroups(self._estimand.cause, cause_clusters.name))
        if cause_clusters is None or cause_clusters.name in declared_names:
            self._absorbed_levels = [
                level
                for level in sorted(levels, key=lambda level: -level.effective_count)
                if not any(is_constant_within(v, level.codes) for v in (cause, design.outcome))
            ]
        if self._absorbed_levels:
            name, codes = self._absorbed_levels[0].name, self._absorbed_levels[0].codes
            self.notes.append(messages.WithinGroups(name))
            design = design.add_blocks(codes)
        self.design = design

    @cached_property
    def _declared_levels(self) -> list[Clusters]:
        """The grouping columns, beginning with an outermost one."""
        levels = self._store.table.group_levels
        return [Clusters(v.column, v.codes[self._rows].astype(np.int64)) for v in levels]

    def _add_crossed_levels(self) -> None:
        """Adjust for the levels that cross the blocks, unless they have too many groups."""
        for level in self._absorbed_levels[1:]:
            self.design = add_factor(self.design, level.name, level.codes) or self.design

    def _add_covariates(self) -> None:
        """Add each covariate's linear term and, if they are needed or cheap, its indicators."""
        columns = {name: self._get_column(name) for name in self._strategy.covariates}
        cluster_names = {clusters.name for clusters in self.design.clusters}
        linear_terms, factors = {}, {}
        for name, column in columns.items():
            if name in cluster_names and (column.is_label or self._is_randomised):
                continue
            if column.numbers is not None:
                linear_terms[name] = column.encode_terms()
            has_levels = column.numbers is None or column.level_count > 2
            if column.codes is not None and has_levels and name not in cluster_names:
                factors[name] = column
        self.design = replace(self.design, covariates=linear_terms)
        term_count = sum(c.level_count - 1 if c.is_discrete else 1 for c in columns.values())
        are_levels_cheap = MIN_ROWS_PER_TERM * term_count <= self.design.unit_count
        for name, column in sorted(factors.items(), key=lambda item: -item[1].level_count):
            assert column.codes is not None
            is_required = column.numbers is None or column.is_label
            if self._is_randomised and column.is_label:
                self.optional_factors[name] = column.codes
            elif is_required or (column.is_discrete and are_levels_cheap):
                if (design := add_factor(self.design, name, column.codes)) is None:
                    raise NotEstimableError(
                        f"{name} has {column.level_count:,} levels, and a second grouping can "
                        f"have at most {MAX_INDICATOR_COUNT}"
                    )
                self.design = design
            elif _MIN_ROWS_PER_LEVEL * column.level_count <= self.design.unit_count:
                self.optional_factors[name] = column.codes
        self._add_joint_strata([c for name, c in columns.items() if name not in cluster_names])

    def _add_joint_strata(self, columns: list[Column]) -> None:
        """Offer the combinations of the complete discrete `columns` as one optional factor."""
        codes = [
            column.codes
            for column in columns
            if column.is_discrete and column.codes is not None and column.codes.min() >= 0
        ]
        if len(codes) > 2:  # the product terms cover two
            strata = combine_codes(codes).astype(np.int64)
            if MIN_ROWS_PER_TERM * (strata.max() + 1) <= self.design.unit_count:
                self.optional_factors[""] = strata

    def _average_if_group_outcome(self) -> None:
        """Replace the regressors by their group means if the outcome is constant within groups."""
        design = self.design
        levels = [v for v in self._declared_levels if is_constant_within(design.outcome, v.codes)]
        if not levels:
            return
        level, codes = levels[0], levels[0].codes

        def average_observed(terms: Float64Matrix) -> Float64Matrix:
            fractions = broadcast_group_means(np.isfinite(terms).astype(float), codes)
            totals = broadcast_group_means(np.nan_to_num(terms), codes)
            return totals / np.where(fractions > 0, fractions, np.nan)

        self.notes.append(messages.BetweenGroups(self._estimand.outcome, level.name))
        self.has_arms, self.optional_factors = False, {}
        self.design = replace(
            design,
            cause=average_observed(design.cause),
            covariates={name: average_observed(terms) for name, terms in design.covariates.items()},
            cause_clusters=level,
            is_contrast=False,
        )
