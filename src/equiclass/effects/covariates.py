"""The covariates that prior knowledge or the study design, instead of the graph, determines.

A column that was excluded from the search is no node of any graph, but may still be a confounder.
"""

from collections.abc import Collection, Mapping

import numpy as np

from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.identification.back_door import NodeSet
from equiclass.equivalence.knowledge import Knowledge
from equiclass.tables import messages as reasons

_HARMLESS_REASONS = (
    reasons.RowNumber,
    reasons.Identifier,
    reasons.FreeText,
    reasons.Relabelled,
    reasons.SamplingWeights,
    reasons.EventIndicator,
)
"""The exclusion reasons of columns that carry no information of their own on other columns."""


def restore_tiers(knowledge: Knowledge, tier_indices: Mapping[str, int]) -> Knowledge:
    """Return `knowledge` with the tiers of the excluded columns among `tier_indices`."""
    if not tier_indices:
        return knowledge
    tier_indices = {**knowledge.tier_index_by_name, **tier_indices}
    tier_count = max(len(knowledge.tiers), max(tier_indices.values()) + 1)
    tiers = [[n for n in tier_indices if tier_indices[n] == index] for index in range(tier_count)]
    return Knowledge.from_value(knowledge.to_dict() | {"tiers": tiers})


def select_excluded_covariates(data: EstimationData, cause: str, covariates: NodeSet) -> NodeSet:
    """Return the excluded columns to adjust for, in addition to `covariates`.

    These are in an earlier tier than `cause`, or are group labels in no tier. A randomised cause
    is not adjusted for a mostly missing column, whose imputation would only add variance.
    """
    if data.table is None:
        return frozenset()
    tiers, selected = data.knowledge.tier_index_by_name, set()
    for name in data.adjustable_names & data.table.excluded_columns.keys():
        reason = data.table.excluded_columns[name]
        if isinstance(reason, reasons.SparseColumn) and cause in data.knowledge.randomised:
            continue
        if name not in tiers:
            is_selected = isinstance(reason, reasons.GroupLike) and not reason.is_date
        else:
            is_selected = tiers[name] < tiers.get(cause, 0)
        if is_selected and not _is_function_of(reason, covariates):
            selected.add(name)
    return frozenset(selected)


def list_unadjusted_columns(
    data: EstimationData, cause: str, used_names: Collection[str]
) -> tuple[str, ...]:
    """Return the excluded columns outside `used_names` that could be confounders."""
    tiers, table, names = data.knowledge.tier_index_by_name, data.table, []
    for name in sorted(data.encoder.excluded_columns.keys() - set(used_names)):
        if name in tiers and cause in tiers and tiers[name] != tiers[cause]:
            could_confound = tiers[name] < tiers[cause]
        else:
            could_confound = table is not None
        if could_confound and table is not None:
            reason, column = table.excluded_columns[name], table.excluded_data.get(name)
            is_constant = isinstance(reason, reasons.ConstantColumn) or (
                column is not None
                and not np.fmin.reduce(column.values) < np.fmax.reduce(column.values)
            )
            is_harmless = isinstance(reason, _HARMLESS_REASONS) and name not in tiers
            could_confound = not (is_constant or is_harmless or _is_function_of(reason, used_names))
        if could_confound:
            names.append(name)
    return tuple(names)


def _is_function_of(reason: object, names: Collection[str]) -> bool:
    if isinstance(reason, reasons.Relabelled):
        return reason.original in names
    return isinstance(reason, reasons.Collinear) and set(reason.regressors) <= set(names)
