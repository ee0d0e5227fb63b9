"""Conversion of a total effect to standard deviations of the outcome per one of the cause."""

import numpy as np

from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.jit import Float64Vector
from equiclass.tables.covariance import CovarianceTable
from equiclass.tables.table import Table


def compute_standardising_factor(data: EstimationData, estimand: Estimand) -> float | None:
    """Return the factor that standardises an effect with the default contrast and level.

    The levels of a contrast count as equally spaced. Return None if the cause has more than two
    unordered levels. `data` must have a table or moments.
    """
    cause, outcome, table = estimand.cause, estimand.outcome, data.table
    if table is None:
        assert data.moments is not None
        deviations = dict(zip(data.moments.names, data.moments.deviations.tolist()))
        return float(deviations[cause] / deviations[outcome])
    if isinstance(table, CovarianceTable):
        deviations = dict(zip(table.names, table.standard_deviations.tolist()))
        return float(deviations[cause] / deviations[outcome])
    if estimand.contrast is None:
        cause_values = _get_numeric_values(table, cause)
    elif len(table.levels[cause]) == 2 or cause in table.ordinal:
        cause_values = _get_observed_values(table, cause) / (len(table.levels[cause]) - 1)
    else:
        return None
    if estimand.event is not None:
        times, is_event, is_competing = table.follow_up[outcome]
        horizon = np.nanmedian(times)
        is_known = (times >= horizon) | ((is_event | is_competing) & (times < horizon))
        outcome_values = (is_event & (times <= horizon))[is_known].astype(float)
    elif estimand.level is None:
        outcome_values = _get_numeric_values(table, outcome)
    else:
        level_index = table.levels[outcome].index(estimand.level)
        outcome_values = (_get_observed_values(table, outcome) == level_index).astype(float)
    return float(cause_values.std() / outcome_values.std()) if outcome_values.std() else None


def _get_observed_values(table: Table, name: str) -> Float64Vector:
    values = table.values[table.get_column_index(name)]
    observed_values: Float64Vector = values[~np.isnan(values)]
    return observed_values


def _get_numeric_values(table: Table, name: str) -> Float64Vector:
    """Return the observed values of a continuous column, or of one with numeric level labels."""
    values = _get_observed_values(table, name)
    if name not in table.levels:
        return values
    numbers: Float64Vector = np.array(table.levels[name], float)[values.astype(int)]
    return numbers
