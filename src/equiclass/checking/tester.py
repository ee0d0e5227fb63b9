"""Evaluation of claims under a study design: independent rows, groups, experiments or time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from equiclass.checking import messages
from equiclass.checking.dependence import (
    UNKNOWN_EFFECT_SIZE,
    Dependence,
    EffectSize,
    pool_dependences,
)
from equiclass.checking.implications import Claim, NameSet
from equiclass.checking.samples import Sample, build_multilevel_samples, build_row_sample
from equiclass.constants import MIN_BLOCK_ROW_COUNT
from equiclass.designs.design_fit import DesignFit, has_group_heterogeneity
from equiclass.designs.groups.design import check_groups
from equiclass.designs.groups.hierarchy import build_hierarchy
from equiclass.designs.groups.level_data import build_level_data
from equiclass.designs.groups.messages import HomogeneousGroups
from equiclass.designs.groups.verdicts import DirectionVerdict, GroupOrienter
from equiclass.designs.interventions.targets import build_intervention_design
from equiclass.designs.time_series.design import compute_pair_efficiency
from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.designs.time_series.panel_bias import draw_correction_replicates
from equiclass.designs.time_series.serial_dependence import adjust_for_row_dependence
from equiclass.errors import InputError
from equiclass.jit import BoolVector, Float64Vector
from equiclass.jit.executor import TaskExecutor
from equiclass.messages import Message
from equiclass.models.iid import LikelihoodFactory
from equiclass.models.selection import (
    build_likelihood,
    infer_model_from_types,
    reclassify_ordinal_columns,
    select_testing_model,
    validate_model,
)
from equiclass.options import DiscoveryOptions
from equiclass.search.structure_search import StructureSearch
from equiclass.tables.sorting import compute_column_order
from equiclass.tables.table import Table


class Measurement(NamedTuple):
    """The `effect_size` of one claim, and whether it is a signed correlation."""

    effect_size: EffectSize
    is_signed: bool


@dataclass
class ClaimTester:
    """The tests of one table, with a cache of p-values that all repairs share.

    Attributes
    ----------
    names : tuple of str
        The node of each column.
    model : str
        The name of the data model.
    row_count : int
        The number of rows used.
    strata : list of Sample
        Independent samples, whose evidence on an independence is pooled.
    between : list of Sample
        The group means of each level, whose evidence is pooled.
    orienter : GroupOrienter or None
        The source of the groups' evidence on directions.
    row_level : frozenset of str or None
        The nodes that vary within groups; None without groups.
    contrasts : dict of str to Sample
        By label, the rows of an experiment and of the reference. The last column tells them apart.
    targets : dict
        By label in `contrasts`, the targets of the experiment and of the reference.
    notes : list of Message
        The notes on the design.
    """

    names: tuple[str, ...]
    model: str
    row_count: int
    strata: list[Sample] = field(default_factory=list)
    between: list[Sample] = field(default_factory=list)
    orienter: GroupOrienter | None = None
    row_level: NameSet | None = None
    contrasts: dict[str, Sample] = field(default_factory=dict)
    targets: dict[str, NameSet] = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._index_by_name = {name: index for index, name in enumerate(self.names)}
        self._log_p_cache: dict[Claim, float] = {}
        self._verdicts: dict[Claim, DirectionVerdict] = {}

    def compute_log_p_values(self, claims: Sequence[Claim]) -> Float64Vector:
        """Return the log p-value of each of `claims`, which are those of one graph."""
        cache = self._log_p_cache
        if self.orienter is not None:
            self._test_directions([claim for claim in claims if claim.kind == "direction"])
        for claim in claims:
            if claim not in cache:
                cache[claim] = self._measure_dependence(claim, needs_sign=False).log_p
        return np.array([cache[claim] for claim in claims])

    def measure_claim(self, claim: Claim, confidence: float) -> Measurement:
        """Return the effect size of `claim`, whose p-value must have been computed."""
        if claim.kind != "direction":
            dependence = self._measure_dependence(claim, needs_sign=True)
            return Measurement(dependence.estimate_effect_size(confidence), dependence.sign != 0)
        verdict = self._verdicts[claim]
        if verdict.evidence is None:
            return Measurement(UNKNOWN_EFFECT_SIZE, True)
        intercepts = verdict.evidence.intercepts[verdict.arrow != (claim.x, claim.y)]
        margin = float(ndtri(0.5 + confidence / 2)) * intercepts.standard_error
        bounds = (math.tanh(intercepts.fisher_z + shift) for shift in (0, -margin, margin))
        return Measurement(EffectSize(*bounds), True)

    def is_direction_supported(self, claim: Claim) -> bool:
        """Return whether the groups decisively favour the direction of the tested `claim`."""
        verdict = self._verdicts[claim]
        return verdict.verdict == "oriented" and verdict.arrow == (claim.x, claim.y)

    def _measure_dependence(self, claim: Claim, needs_sign: bool) -> Dependence:
        y, given = self._index_by_name[claim.y], [self._index_by_name[v] for v in claim.given]
        if claim.kind == "experiment":
            return self.contrasts[claim.x].measure_dependence(len(self.names), y, given, needs_sign)
        x = self._index_by_name[claim.x]
        samples = self.between if claim.kind == "between groups" else self.strata
        needs_sign |= len(samples) > 1
        return pool_dependences([s.measure_dependence(x, y, given, needs_sign) for s in samples])

    def _test_directions(self, claims: list[Claim]) -> None:
        """Cache the verdict and the log p-value of each of the direction `claims`.

        A direction is rejected only if the groups also favour its reverse, because a cause that is
        shared within groups makes both directions fail. The p-value is the Bonferroni combination
        of the odds, the de Finetti test and the likelihood of the slopes.
        """
        assert self.orienter is not None
        if all(claim in self._verdicts for claim in claims):
            return
        families = [
            tuple(self._index_by_name[v] for v in (claim.x, claim.y, *sorted(claim.given)))
            for claim in claims
        ]
        verdicts = self.orienter.compute_verdicts(families, TaskExecutor(1).to_inline())
        for claim, verdict in zip(claims, verdicts):
            log_p = 0.0
            if verdict.arrow != (claim.x, claim.y):
                log_p = -verdict.log_odds  # Markov's bound on the p-value of a Bayes factor
                if verdict.verdict == "oriented":
                    p_value = verdict.build_test_records(False)[1].p_value
                    assert p_value is not None
                    log_p = min(log_p, math.log(max(p_value, 1e-300)))
            self._verdicts.setdefault(claim, verdict)
            self._log_p_cache.setdefault(claim, min(log_p + math.log(3), 0.0))


def build_tester(table: Table, options: DiscoveryOptions) -> ClaimTester:
    """Return the tester of `table`, which may have groups and experiments."""
    search = StructureSearch(compute_column_order(table), None, False, TaskExecutor(1))
    table = reclassify_ordinal_columns(table, options.model, search)
    notes: list[Message] = []
    if table.groups is not None:
        check_groups(table)
        if not any(has_group_heterogeneity(level, table) for level in table.group_levels):
            notes += [HomogeneousGroups(level.column) for level in table.group_levels]
            table = replace(table, groups=None, other_groups=())
    strata = _split_by_experiment(table, notes)
    largest_stratum = max(strata.values(), key=lambda stratum: stratum.row_count)
    model = select_testing_model(largest_stratum, options.model, search)
    if model == "categorical":
        table = replace(table, ordinal=frozenset())
    tester = ClaimTester(table.names, model, table.row_count, notes=notes)
    if table.groups is not None:
        hierarchy = build_hierarchy(table)
        within, *tester.between = build_multilevel_samples(table, model, hierarchy)
        tester.strata = [within]
        tester.row_level = frozenset(np.array(table.names, object)[~hierarchy.is_group_level])
        if table.experiments is None:  # a shift that groups share is not evidence from each
            tester.orienter = GroupOrienter(
                table.names, build_level_data(table, hierarchy), options
            )
    elif table.experiments is not None:
        tester.strata = [build_row_sample(stratum, model) for stratum in strata.values()]
        tester.row_count = sum(stratum.row_count for stratum in strata.values())
    else:
        tester.strata = [_build_ordered_sample(table, model, search, notes)]
    if table.experiments is not None:
        _add_contrasts(tester, table, options, list(strata))
    return tester


def build_series_tester(lag_matrix: LagMatrix, names: tuple[str, ...], model: str) -> ClaimTester:
    """Return the tester of the columns of `lag_matrix`, whose nodes are `names`."""
    table = replace(lag_matrix.lagged_table, groups=None)
    validate_model(model, table)
    if lag_matrix.is_rank_transformed:
        model = "rank"
    elif model == "auto":
        model = infer_model_from_types(table)
    features = LikelihoodFactory(table, model == "rank", model == "gaussian").table
    replicates = None
    if (correction := lag_matrix.panel_correction) is not None:
        # Each test's own variance inflation replaces the mean of its series.
        replicates = draw_correction_replicates(correction.moments, len(correction.inflation))
        lag_matrix = lag_matrix._replace(
            relative_efficiency=lag_matrix.relative_efficiency * correction.inflation
        )
    sample = build_row_sample(table, model, compute_pair_efficiency(lag_matrix, features.values))
    sample.replicates = replicates
    return ClaimTester(names, model, table.row_count, [sample])


def _build_ordered_sample(
    table: Table, model: str, search: StructureSearch, notes: list[Message]
) -> Sample:
    """Return the sample of the rows, discounted for any dependence between consecutive rows."""
    likelihood = build_likelihood(table, model)
    undiscounted = replace(likelihood, relative_efficiency=None)
    fit = DesignFit(undiscounted, np.zeros((0, 2), np.int32), ())
    fit = adjust_for_row_dependence(fit, table, search)
    notes += fit.notes
    efficiency = fit.likelihood.relative_efficiency
    return build_row_sample(table, model, 1.0 if efficiency is None else efficiency, likelihood)


def _split_by_experiment(table: Table, notes: list[Message]) -> Mapping[str, Table]:
    """Return the rows of each experiment that is large enough to test; else all of `table`."""
    if table.experiments is None:
        return {"": table}
    column, codes, labels = table.experiments
    is_large = np.bincount(codes) >= MIN_BLOCK_ROW_COUNT
    if not is_large.any():
        raise InputError(
            f"No label of {column} has the {MIN_BLOCK_ROW_COUNT} rows that the tests of an "
            "experiment need. Pass the column as `group=` instead.",
            parameter="experiment",
            value=column,
        )
    if small_labels := tuple(label for label, large in zip(labels, is_large) if not large):
        notes.append(messages.SmallExperiments(small_labels, MIN_BLOCK_ROW_COUNT))
    return {labels[code]: table.select_rows(codes == code) for code in np.flatnonzero(is_large)}


def _add_contrasts(
    tester: ClaimTester, table: Table, options: DiscoveryOptions, labels: list[str]
) -> None:
    """Add the comparison of each of `labels` that has declared targets with the reference."""
    if options.targets is None:
        tester.notes.append(messages.UntestedDirections("no_targets"))
        return
    design = build_intervention_design(table, options)
    tester.notes += design.notes
    reference = design.labels[design.reference_index]
    for label in labels:
        if label == reference or label not in options.targets:
            continue
        is_experiment = design.codes == design.labels.index(label)
        row_mask = is_experiment | (design.codes == design.reference_index)
        contrast = _append_indicator(table.select_rows(row_mask), is_experiment[row_mask], tester)
        if contrast.groups is None:
            tester.contrasts[label] = build_row_sample(contrast, tester.model)
        else:
            hierarchy = build_hierarchy(contrast)
            samples = build_multilevel_samples(contrast, tester.model, hierarchy)
            tester.contrasts[label] = samples[1 + hierarchy.own_levels[-1]]
        tester.targets[label] = frozenset(
            [*options.targets[label], *options.targets.get(reference, ())]
        )


def _append_indicator(table: Table, indicator: BoolVector, tester: ClaimTester) -> Table:
    """Return `table` without experiment labels, and with `indicator` as its last column."""
    name = f"{max(table.names)} indicator"
    is_numeric = tester.model == "gaussian" and not table.levels
    return replace(
        table,
        names=(*table.names, name),
        values=np.vstack([table.values, indicator]),
        levels=table.levels if is_numeric else {**table.levels, name: ("0", "1")},
        experiments=None,
    )
