"""The text of a ranking of causes, which the plain-text and notebook views share."""

from equiclass.graphs.unrolled import format_lagged_name
from equiclass.pipeline.cause_ranking import CauseRanking, RankedCause
from equiclass.views.text import (
    MAX_TABLE_ROWS,
    format_bullets,
    format_omitted_rows,
    format_paragraph,
    format_percent,
    format_sections,
    format_table,
)


def format_cause_ranking(ranking: CauseRanking) -> str:
    """Return the table of `ranking`, followed by its legend and notes."""
    table = format_table(list_ranking_rows(ranking, MAX_TABLE_ROWS))
    return "\n".join(
        [
            format_paragraph(format_ranking_title(ranking)),
            *table,
            *format_omitted_rows(len(ranking), "less probable"),
            *format_sections(("Notes", format_bullets(list_ranking_notes(ranking)))),
        ]
    )


def format_ranking_title(ranking: CauseRanking) -> str:
    """Return the heading of `ranking`."""
    return f"Candidate causes of {ranking.outcome}, most probable first"


def format_cause_label(row: RankedCause) -> str:
    """Return the variable of `row`, with its lag if it has one."""
    return format_lagged_name(row.variable, row.lag) if row.lag else row.variable


def list_ranking_rows(ranking: CauseRanking, max_row_count: int) -> list[list[str]]:
    """Return the header and the cells of the first `max_row_count` records."""
    interval_heading = f"{100 * ranking.confidence:g}% interval"
    rows = [["variable", "cause", "direct cause", "Markov blanket", "effect", interval_heading]]
    for row in ranking[:max_row_count]:
        probabilities = map(format_percent, (row.cause, row.direct_cause, row.markov_blanket))
        effect_cells = ["", ""]
        if row.effect is not None:
            effect_cells = [f"{row.effect:z5.2f}", f"{row.low:z5.2f} to {row.high:z.2f}"]
        rows.append([format_cause_label(row), *probabilities, *effect_cells])
    return rows if _has_effects(ranking) else [cells[:-2] for cells in rows]


def _has_effects(ranking: CauseRanking) -> bool:
    return any(row.effect is not None for row in ranking)


def list_ranking_notes(ranking: CauseRanking) -> list[str]:
    """Return the legend of the table, followed by the notes of `ranking`."""
    outcome = ranking.outcome
    legend = [
        f"The percentages are the posterior probabilities of being an ancestor of {outcome} "
        "(cause), of being its parent (direct cause), and of being in its Markov blanket.",
        f"The effect is the total effect in standard deviations of {outcome} per standard "
        "deviation of the variable, averaged over the graphs.",
    ]
    return [*(legend if _has_effects(ranking) else legend[:1]), *ranking.notes]
