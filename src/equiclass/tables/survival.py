"""The conversion of a time column and its event indicator into one variable.

The search for a graph sees each event time as a normal score, through the Kaplan-Meier curve. The
score of a censored row is drawn from the tail beyond its time. Its expected value would instead
have a variance that depends on the censoring, and so give edges to the causes of censoring.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from equiclass.errors import InputError, build_unknown_name_error, validate_parameter
from equiclass.input_types import to_name
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.tables.messages import EventIndicator
from equiclass.tables.sources import ColumnSource
from equiclass.tables.table import FollowUp, Table

_SCORE_SEED = 0x5C0FE
"""The seed of the draws, which differs from the small seeds that generate simulated tables."""
_EVENT_BY_LABEL = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
"""The value of an event indicator for each label, in lower case."""


def parse_survival(survival: object) -> dict[str, str]:
    """Return the argument `survival` as a mapping from time columns to event columns."""
    if survival is None:
        return {}
    constraint = "a mapping from each time column to its event column"
    validate_parameter("survival", survival, isinstance(survival, Mapping), constraint)
    assert isinstance(survival, Mapping)
    pairs = {to_name(time): to_name(event) for time, event in survival.items()}
    is_distinct = len({*pairs, *pairs.values()}) == 2 * len(pairs)
    validate_parameter("survival", survival, is_distinct, "a mapping that names no column twice")
    return pairs


def encode_survival_columns(
    source: ColumnSource, survival: Mapping[str, str], reserved_names: Collection[str]
) -> ColumnSource:
    """Validate the columns of `survival`, and return `source` with each event coded as a number.

    The codes 2, 3 and so on are competing events. They require 0 and 1 to occur, since the codes 1
    and 2 alone often stand for censoring and the event.
    """
    for name in (*survival, *survival.values()):
        validate_parameter(
            "survival", name, name not in reserved_names, "a column with no other role"
        )
        if name not in source.names:
            raise build_unknown_name_error(name, source.names, "column", "survival")
    for time, event in survival.items():
        validate_parameter("survival", time, time not in source.labels, "a numeric time column")
        times, events = source.get_column(time), source.get_column(event)
        if len(invalid := times[(times < 0) | np.isinf(times)]):
            raise _build_value_error(f"finite times of at least 0 in {time}", time, invalid[0])
        requirement = (
            f"1 or true for an event and 0 or false for censoring in {event}, and consecutive "
            "codes from 2 for any competing events"
        )
        if event in source.labels:
            labels, is_observed = source.labels[event], ~np.isnan(events)
            if unknown := [label for label in labels if label.lower() not in _EVENT_BY_LABEL]:
                raise _build_value_error(requirement, event, unknown[0])
            values = np.array([_EVENT_BY_LABEL[label.lower()] for label in labels])
            events[is_observed] = values[events[is_observed].astype(int)]
        codes = np.unique(events[~np.isnan(events)])
        valid_codes = range(len(codes)) if 0 in codes and 1 in codes else (0, 1)
        if len(invalid := np.setdiff1d(codes, valid_codes)):
            raise _build_value_error(requirement, event, f"{invalid[0]:g}")
        if not (events[~np.isnan(times)] == 1).any():
            raise _build_value_error(f"at least one event in {event}", event, "only censored rows")
    event_names = set(survival.values())
    return source._replace(labels={n: v for n, v in source.labels.items() if n not in event_names})


def _build_value_error(requirement: str, name: str, value: object) -> InputError:
    return InputError(
        f"survival needs {requirement}; got {value}", parameter="survival", value=name
    )


def merge_survival_columns(table: Table, survival: Mapping[str, str]) -> Table:
    """Return `table` with each pair of `survival` as one variable, named after its time column."""
    for time, event in survival.items():
        if time not in table.names:
            raise InputError(
                f"survival needs a usable time column, but {time} is excluded: "
                f"{table.excluded_columns[time]}",
                parameter="survival",
                value=time,
            )
        table = table.exclude_columns({event: EventIndicator(time)})
        excluded_data, values = dict(table.excluded_data), table.values.copy()
        events, index = excluded_data.pop(event).values, table.get_column_index(time)
        times = np.where(np.isnan(events), np.nan, values[index])
        follow_up = FollowUp(times, events == 1, events > 1)
        order = np.lexsort(np.nan_to_num(np.vstack([values, events, times]), nan=np.inf))
        values[index, order] = _draw_normal_scores(follow_up.select_rows(order))
        table = replace(
            table,
            values=values,
            excluded_data=excluded_data,
            follow_up={**table.follow_up, time: follow_up},
        )
    return table


def _compute_survival_bounds(follow_up: FollowUp) -> Float64Matrix:
    """Return the lower and upper bound of the Kaplan-Meier curve at each row's event time."""
    is_observed = ~np.isnan(follow_up.times)
    times, is_event, _ = follow_up.select_rows(is_observed)
    _, codes, counts = np.unique(times, return_inverse=True, return_counts=True)
    hazards = np.bincount(codes, is_event) / counts[::-1].cumsum()[::-1]
    survival = np.r_[1.0, np.cumprod(1 - hazards)]
    before, after = survival[codes], survival[codes + 1]
    bounds = np.full((2, len(is_observed)), np.nan)
    bounds[:, is_observed] = np.where(is_event, after, 0), np.where(is_event, before, after)
    return bounds


def _draw_normal_scores(follow_up: FollowUp) -> Float64Vector:
    """Return a seeded draw of each row's event time on a standard normal scale."""
    low, high = _compute_survival_bounds(follow_up)
    fractions = np.random.default_rng(_SCORE_SEED).uniform(1e-9, 1 - 1e-9, len(low))
    scores: Float64Vector = -ndtri(low + fractions * (high - low))
    return scores


def compute_expected_scores(follow_up: FollowUp) -> Float64Vector:
    """Return the mean of each row's normal score, given its follow-up (Prentice 1978)."""
    bounds = _compute_survival_bounds(follow_up)
    densities = np.exp(-(ndtri(bounds) ** 2) / 2) / np.sqrt(2 * np.pi)
    scores: Float64Vector = (densities[1] - densities[0]) / (bounds[1] - bounds[0])
    return scores
