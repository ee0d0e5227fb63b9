"""Conversion of a discovery result to a data frame."""

from typing import Any

from equiclass.formats.data_frames import build_data_frame
from equiclass.graphs.graph import sort_pair
from equiclass.pipeline.edge_explanations import compute_pair_probabilities
from equiclass.result import Discovery
from equiclass.views.time_series import get_lagged_edge_type

_STATISTIC_COLUMNS = ("probability", "forward", "backward", "compelled", "strength")
_HEADER = ("from", "to", "type", *_STATISTIC_COLUMNS, "reason")


def build_edge_frame(result: Discovery) -> Any:
    """Return a data frame with one row per edge: its endpoints, type, statistics and reason.

    A time-series result also gets a row per earned lagged link and a "lag" column, which is 0 for
    contemporaneous edges.
    """
    rows = [_build_edge_row(result, *edge) for edge in result.graph.edges]
    if result.options.time is None:
        return build_data_frame(_HEADER, rows)
    edge_type, reason = get_lagged_edge_type(result), "the cause comes first"
    lagged_rows = [
        [k.cause, k.effect, edge_type, k.probability, None, None, None, k.strength, reason, k.lag]
        for k in result.fit.lagged_links
        if k.is_earned
    ]
    return build_data_frame((*_HEADER, "lag"), [*([*row, 0] for row in rows), *lagged_rows])


def _build_edge_row(result: Discovery, a: str, b: str, edge_type: str) -> list[object]:
    probabilities = compute_pair_probabilities(result.fit, a, b) or (None,) * 4
    statistics = result.fit.edge_statistics.get(sort_pair(a, b))
    strength = statistics.strength if statistics else None
    return [a, b, edge_type, *probabilities, strength, str(result.why(a, b))]
