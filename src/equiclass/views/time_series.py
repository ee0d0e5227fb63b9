"""Plain-text formatting of lagged links, time-series designs and impulse responses."""

from equiclass.designs.summaries import LaggedLink
from equiclass.effects.impulse_response import ImpulseResponse
from equiclass.errors import format_list, format_percent
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.result import Discovery
from equiclass.views.text import (
    MAX_TABLE_ROWS,
    format_bullets,
    format_count,
    format_omitted_rows,
    format_table,
    format_typed_edge,
)


def format_lagged_headline(result: Discovery) -> str:
    """Return the headline prefix that counts the earned cross-lagged links."""
    count = format_count(sum(a != b for a, b, _ in result.lagged), "earned lagged link")
    return f"{count} between series. Within one step: "


def format_time_design(result: Discovery) -> str:
    """Return sentences on the time step, the panel units and the rows with complete lags."""
    time, data = result.fit.time, result.data
    assert time is not None
    if not time.max_lag:  # the time limit intervened
        return f"The rows are a time series (column {time.column}), whose lags were not selected."
    unit_text = (
        f", in {format_count(data.groups, 'unit')} (column {data.group})" if data.groups else ""
    )
    return (
        f"The rows follow each other in steps of {time.step} (column {time.column}){unit_text}. "
        f"{time.row_count:,} of them have the {format_count(time.max_lag, 'step')} before them."
    )


def list_cross_lagged_links(result: Discovery) -> list[LaggedLink]:
    """Return the earned lagged links between different series, strongest first."""
    cross_lagged = (
        link for link in result.fit.lagged_links if link.is_earned and link.cause != link.effect
    )
    return sorted(cross_lagged, key=lambda link: -abs(link.strength or 0))


def get_lagged_edge_type(result: Discovery) -> str:
    """Return the edge type of lagged links, which depends on whether confounding is allowed."""
    return "partially_directed" if result.options.hidden else "directed"


def format_lagged_links(result: Discovery) -> list[str]:
    """Return a table of the strongest cross-lagged links, then the autoregressive lags."""
    earned_links = [link for link in result.fit.lagged_links if link.is_earned]
    cross_lagged = list_cross_lagged_links(result)
    listed_links = sorted(
        cross_lagged[:MAX_TABLE_ROWS], key=lambda link: (link.cause, link.effect, link.lag)
    )
    edge_type = get_lagged_edge_type(result)
    rows = [
        [
            format_typed_edge(k.cause, k.effect, edge_type),
            str(k.lag),
            format_percent(k.probability),
            _format_strength(k),
        ]
        for k in listed_links
    ]
    header = ["link", "lag", "probability", "strength"]
    if stability := result.last_stability:
        header.append("stable")
        for row, link in zip(rows, listed_links):
            source = format_lagged_name(link.cause, link.lag)
            row.append(format_percent(stability.share(source, link.effect, edge_type)))
    lines = format_table([header, *rows]) if rows else []
    if len(cross_lagged) > MAX_TABLE_ROWS:
        lines += format_omitted_rows(len(cross_lagged), "weaker")
    autoregressive_lags: dict[str, list[str]] = {}
    for link in earned_links:
        if link.cause == link.effect:
            autoregressive_lags.setdefault(link.effect, []).append(str(link.lag))
    lag_text = format_list(
        (f"{name} ({', '.join(lags)})" for name, lags in autoregressive_lags.items()), 40
    )
    unearned_count = sum(
        link.is_in_point_estimate and not link.is_earned for link in result.fit.lagged_links
    )
    notes = [f"Own past, with lags: {lag_text}."] if autoregressive_lags else []
    if unearned_count:
        notes.append(
            f"The best graph has {format_count(unearned_count, 'more link')}, too uncertain to be "
            "earned."
        )
    return lines + format_bullets(notes)


def _format_strength(link: LaggedLink) -> str:
    return f"{link.strength:z5.2f}"


def format_impulse_response(response: ImpulseResponse) -> str:
    """Return a title and a table of the estimate and its interval at each horizon."""
    rows = [
        [str(step), *(f"{value:z.3g}" for value in values)]
        for step, values in enumerate(zip(response.values, response.low, response.high))
    ]
    table = format_table([["steps later", "change", "low", "high"], *rows])
    return "\n".join([format_response_title(response), *table])


def format_response_title(response: ImpulseResponse) -> str:
    """Return a sentence that names the impulse, the outcome and the confidence of `response`."""
    outcome, impulse = response.outcome, "is raised by 1"
    if response.contrast is not None:
        impulse = f"changes from {response.contrast[0]} to {response.contrast[1]}"
    match response.outcome_levels:
        case [_, level]:
            outcome = f"the probability that {outcome} is {level}"
        case [first, *_, last]:
            outcome = f"{outcome}, in levels of its scale from {first} to {last},"
    return (
        f"The change in {outcome} after {response.cause} {impulse} for one step, with "
        f"{100 * response.confidence:g}% intervals."
    )
