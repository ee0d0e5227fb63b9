"""Plain-text formatting of a discovery result."""

import textwrap
from collections import Counter

from rich.cells import cell_len

from equiclass.errors import format_list, format_percent
from equiclass.graphs.graph import sort_pair
from equiclass.pipeline.edge_explanations import compute_pair_probabilities
from equiclass.pipeline.fit import PagFit
from equiclass.result import Discovery
from equiclass.views import summary
from equiclass.views.changes import format_change_section, get_change_table
from equiclass.views.checks import format_check_summary
from equiclass.views.dose_response import format_curve_summary, format_curve_title
from equiclass.views.effects import format_effect_notes, format_effect_table
from equiclass.views.stability import format_stability_summary
from equiclass.views.survival_curves import format_curves_summary, format_curves_title
from equiclass.views.text import (
    LINE_WIDTH,
    MAX_TABLE_ROWS,
    escape_control_characters,
    format_bullets,
    format_count,
    format_isolated_nodes,
    format_omitted_rows,
    format_paragraph,
    format_sections,
    format_table,
    format_typed_edge,
    sanitize_text,
    truncate_notes,
)
from equiclass.views.time_series import format_lagged_links, format_time_design

TypedEdge = tuple[str, str, str]

_EDGE_HEADER = (
    *("edge", "probability", "forward", "backward", "compelled"),
    *("strength", "stable", "adjacent", "reason"),
)
_PROBABILITY_LEGEND = (
    "The percentages are posterior probabilities: that the edge exists (probability), that the "
    "left variable causes the right (forward), the reverse (backward), and that {} (compelled)."
)
_STRENGTH_LEGEND = (
    "Strength is the partial correlation given the other parents. For categorical variables and "
    "nonlinear effects it is an unsigned analogue."
)


@summary.spend_time_budget
def format_result(result: Discovery) -> str:
    """Return the full text of `result`: headline, data, edges, checks and next steps."""
    paragraphs = [
        *summary.format_headline(result),
        summary.format_orientation_advice(result),
        _format_data_summary(result),
        _format_design(result),
    ]
    alternatives = [
        f"{format_percent(alternative.probability)}: {alternative.text}"
        for alternative in summary.list_alternative_classes(result)
    ]
    isolated_title = f"Variables with no edge{_format_contemporaneous_suffix(result)}"
    stability, effects = result.last_stability, result.kept_effects
    sections = format_sections(
        ("Lagged links", format_lagged_links(result)),
        (
            "Other probable classes, and how each differs from the best",
            format_bullets(alternatives),
        ),
        *_build_edge_sections(result),
        format_change_section(get_change_table(result)),
        (isolated_title, format_isolated_nodes(result.graph)),
        ("Probabilities", format_bullets(_list_legend_sentences(result))),
        ("Notes", format_bullets(_list_notes(result))),
        ("Assumptions", format_bullets(map(str, result.fit.assumptions))),
        ("Checks", format_check_summary(result.checks)),
        ("Stability", format_stability_summary(stability) if stability else []),
        ("Effects", format_effect_table(effects) + format_effect_notes(effects)),
        *(
            (format_curve_title(curve), format_curve_summary(curve))
            for curve in result.cache.curves.values()
        ),
        *(
            (format_curves_title(curves), format_curves_summary(curves))
            for curves in result.cache.survival_curves.values()
        ),
        ("Next steps", format_bullets(_list_next_steps(result))),
        ("Questions for a domain expert", format_questions(result)),
    )
    return "\n".join([*map(format_paragraph, filter(None, paragraphs)), *sections])


def _format_data_summary(result: Discovery) -> str:
    data, type_counts = result.data, Counter(result.data.types.values())
    type_summary = ", ".join(f"{count:,} {kind}" for kind, count in sorted(type_counts.items()))
    return (
        f"The analysis used {data.rows:,} of {data.rows_read:,} rows and "
        f"{format_count(len(data.types), 'column')} ({type_summary}). "
        f"Method: {result.fit.method}. Model: {result.fit.model}."
    )


def _list_legend_sentences(result: Discovery) -> list[str]:
    sentences = []
    if result.fit.posterior and result.graph.edges:
        is_pag = isinstance(result.fit, PagFit)
        subject = "the marks shown are" if is_pag else "the best class's arrow is"
        sentences += [
            _PROBABILITY_LEGEND.format(f"{subject} compelled"),
            summary.format_earning_rule(result),
            _STRENGTH_LEGEND,
        ]
    if overdispersion_note := summary.format_overdispersion_note(result):
        sentences.append(overdispersion_note)
    return sentences


def _list_notes(result: Discovery) -> list[str]:
    notes, types = truncate_notes(result.notes), result.data.types
    categorical = [name for name, kind in types.items() if kind == "categorical"]
    if 0 < len(categorical) < len(types):
        notes.append(
            f"These columns were read as categorical: {format_list(categorical, 40)}. "
            "`types=` overrides this."
        )
    return notes


def format_edges(result: Discovery) -> list[str]:
    """Return the lines of the edge tables, with one titled section per edge category."""
    return format_sections(*_build_edge_sections(result))


def _format_contemporaneous_suffix(result: Discovery) -> str:
    return "" if result.options.time is None else " within one step"


def _build_edge_sections(result: Discovery) -> list[tuple[str, list[str]]]:
    time_suffix = _format_contemporaneous_suffix(result)
    return [
        (f"{title},{time_suffix}" if time_suffix else title, _format_edge_table(result, edges))
        for title, edges in _group_edges_by_title(result).items()
    ]


def _group_edges_by_title(result: Discovery) -> dict[str, list[TypedEdge]]:
    """Return the edges of `result` by section title; a section may be empty."""
    directed_edges, unearned, correlated, remaining_edges = (list[TypedEdge]() for _ in range(4))
    for a, b, edge_type in result.graph.edges:
        if edge_type == "directed":
            directed_edges.append((a, b, edge_type))
        elif result.options.knowledge.is_noncausal_pair(a, b):
            correlated.append((a, b, edge_type))
        elif result.fit.equivalence_class and result.unearned & {(a, b), (b, a)}:
            unearned.append((a, b, edge_type) if (a, b) in result.unearned else (b, a, edge_type))
        else:
            remaining_edges.append((a, b, edge_type))
    unearned_reason = "the tests conflict"
    if result.fit.posterior is not None or result.is_unfinished:
        unearned_reason = "the best class orients them left to right, but that is not earned"
    undirected_title = "Undirected edges (the evidence does not determine the direction)"
    survives, known_edges = result.survives, set(summary.list_known_arrows(result))
    earned_edges = [edge for edge in directed_edges if edge[:2] not in known_edges]
    return {
        "Earned arrows": [edge for edge in earned_edges if edge[:2] not in survives],
        "Earned arrows that a model with unmeasured confounders also has": [
            edge for edge in earned_edges if survives.get(edge[:2])
        ],
        "Earned arrows that an unmeasured confounder could explain instead": [
            edge for edge in earned_edges if survives.get(edge[:2]) is False
        ],
        "Arrows from prior knowledge": [e for e in directed_edges if e[:2] in known_edges],
        f"Undirected edges ({unearned_reason})": sorted(unearned),
        undirected_title if result.fit.equivalence_class else "Other edges": remaining_edges,
        "Only correlated (both are exogenous)": correlated,
    }


def _format_design(result: Discovery) -> str:
    data = result.data
    if result.options.time is not None:
        return format_time_design(result)
    if data.experiments:
        experiments = format_count(data.experiments, "experiment")
        return f"The rows come from {experiments} (column {data.experiment})."
    if data.groups:
        return f"The rows come in {format_count(data.groups, 'group')} (column {data.group})."
    return "No experiments or groups were declared."


def _list_next_steps(result: Discovery) -> list[str]:
    if result.is_unfinished:
        return ["For probabilities and effects, allow more time with `time_limit=`."]
    steps, has_class = [], result.fit.equivalence_class is not None
    has_edges = bool(result.graph.edges)
    if has_class and has_edges and not result.options.knowledge.tiers:
        steps.append('To state a known time order, use `knowledge={"tiers": [["A", "B"], ["C"]]}`.')
    if result.options.time is not None:
        if has_class:
            steps.append("To estimate the effect of X on Y over time, use `response(x, y)`.")
        return steps
    if has_edges and not result.last_stability:
        steps.append("To measure stability under resampling, use `stability(200)`.")
    if has_class and has_edges and not result.kept_effects:
        steps.append("To estimate the effect of X on Y, use `effect(x, y)`.")
    return steps


def format_questions(result: Discovery) -> list[str]:
    """Return the top elicitation questions, with the option that states each answer.

    The options are not wrapped and get no directional marks, so that they can be copied.
    """
    lines = []
    for question in summary.list_top_questions(result):
        lines += format_bullets(
            [f"{question.text} The answer should orient about {question.expected:.1f} edges."]
        )
        lines += [
            escape_control_characters(
                f"      {answer.text}: `{summary.format_answer_knowledge(answer)}`"
            )
            for answer in question.answers
        ]
    return lines


def _format_edge_table(result: Discovery, edges: list[TypedEdge]) -> list[str]:
    """Return a table of the `MAX_TABLE_ROWS` strongest `edges`, omitting empty columns."""
    if len(edges) > MAX_TABLE_ROWS:
        ranked_edges = sorted(edges, key=lambda edge: -abs(_get_strength(result, *edge[:2]) or 0))
        lines = _format_edge_table(result, sorted(ranked_edges[:MAX_TABLE_ROWS]))
        (footer,) = format_omitted_rows(len(edges), "weaker")
        return [*lines, f"{footer}; `to_frame()` has them all"]
    if not edges:
        return []
    rows = [_EDGE_HEADER, *(_format_edge_row(result, *edge) for edge in edges)]
    *columns, reasons = zip(*rows)
    columns = [column for column in columns if any(column[1:])]
    if not any(reasons[1:]):
        return format_table(list(zip(*columns)))
    # A placeholder in the last column makes `format_table` pad the others.
    padded_lines = format_table([[*row, "."] for row in zip(*columns)])
    lines = []
    for padded_line, reason in zip(padded_lines, reasons):
        prefix = padded_line.removesuffix(".")
        indent = cell_len(prefix)
        wrapped_lines = textwrap.wrap(
            sanitize_text(reason), max(LINE_WIDTH - indent, 50), break_on_hyphens=False
        )
        lines.append((prefix + f"\n{' ' * indent}".join(wrapped_lines)).rstrip())
    return lines


def _get_strength(result: Discovery, a: str, b: str) -> float | None:
    statistics = result.fit.edge_statistics.get(sort_pair(a, b))
    return statistics.strength if statistics else None


def _format_probability_cells(result: Discovery, a: str, b: str, edge_type: str) -> list[str]:
    """Return the four probability cells; those that don't apply to the edge are empty."""
    probabilities = compute_pair_probabilities(result.fit, a, b)
    if probabilities is None:
        return [""] * 4
    cells: tuple[float | None, ...] = probabilities
    if edge_type == "directed":
        cells = probabilities.adjacency, None, None, probabilities.compelled
    elif result.options.knowledge.is_noncausal_pair(a, b):
        cells = probabilities.adjacency, None, None, None
    return ["" if cell is None else format_percent(cell) for cell in cells]


def _format_edge_row(result: Discovery, a: str, b: str, edge_type: str) -> list[str]:
    strength, frequencies = _get_strength(result, a, b), ["", ""]
    if stability := result.last_stability:
        frequencies = [
            format_percent(stability.share(a, b, edge_type)),
            format_percent(stability.adjacency(a, b)),
        ]
    has_reason = edge_type != "undirected" or sort_pair(a, b) in result.fit.reasons
    return [
        format_typed_edge(a, b, edge_type),
        *_format_probability_cells(result, a, b, edge_type),
        "" if strength is None else f"{strength:z5.2f}",
        *frequencies,
        result.why(a, b) if has_reason else "",
    ]
