"""Plain-text formatting of stability results."""

from equiclass.diagnostics.stability import Stability
from equiclass.equivalence.size_format import format_class_size, format_dag_count
from equiclass.errors import format_list
from equiclass.views.text import (
    MAX_TABLE_ROWS,
    format_bullets,
    format_count,
    format_edge_differences,
    format_omitted_rows,
    format_percent,
    format_sections,
    format_table,
)

_MIN_LISTED_FREQUENCY = 0.1
"""The minimum frequency at which an edge not in the result is listed."""
_MAX_CLASS_COUNT = 5
"""The number of most frequent replicate classes that are listed."""


def _summarize_replicates(stability: Stability) -> list[str]:
    reference_frequency = stability.frequency(stability.reference)
    class_count = len(stability.classes)
    sentences = [
        f"{format_count(stability.replicates, 'replicate')}, each on {stability.scheme}: "
        f"{format_percent(reference_frequency)} gave the same result as the full data, among "
        f"{format_count(class_count, 'distinct result')}."
    ]
    if size_range := stability.size_range:
        low, median, high = size_range
        sentence = f"The median equivalence class has {format_dag_count(median)}"
        if low < high:
            sentence += f"; 90% have {format_class_size(low)} to {format_class_size(high)}"
        sentences.append(f"{sentence}.")
    return [*sentences, *stability.notes]


def format_stability_summary(stability: Stability) -> list[str]:
    """Return bullets that supplement a result's edge tables with its stability summary."""
    extra_edges = sorted(
        (-frequency, a, b)
        for a, b in stability.edges
        if (frequency := stability.adjacency(a, b)) >= _MIN_LISTED_FREQUENCY
        and not stability.reference.adjacent(a, b)
    )
    sentences = _summarize_replicates(stability)
    if stability.reference.edges:
        sentences.append(
            'The column "stable" is the fraction of replicates with the edge as shown, and '
            '"adjacent" the fraction with any edge between the pair.'
        )
    if extra_edges:
        pairs = format_list(
            f"{a} and {b} ({format_percent(-frequency)})" for frequency, a, b in extra_edges
        )
        sentences.append(f"These pairs are adjacent only in replicates: {pairs}.")
    return format_bullets(sentences)


def _format_mark_table(stability: Stability) -> list[str]:
    """Return the frequency of each mark per pair, omitting the most stable pairs if necessary."""
    reference = stability.reference
    marks_by_pair = {
        (a, b): marks
        for (a, b), marks in stability.edges.items()
        if stability.adjacency(a, b) >= _MIN_LISTED_FREQUENCY or reference.adjacent(a, b)
    }
    for a, b, _ in reference.edges:
        marks_by_pair.setdefault((min(a, b), max(a, b)), {"absent": 1.0})
    if not marks_by_pair:
        return []
    all_marks = {mark for marks in marks_by_pair.values() for mark in marks}
    columns = ["->", "<-", *sorted(all_marks - {"->", "<-", "absent"}), "absent"]
    ranked_pairs = sorted(marks_by_pair, key=lambda pair: (max(marks_by_pair[pair].values()), pair))
    rows = [["a", "b", *columns]]
    for pair in sorted(ranked_pairs[:MAX_TABLE_ROWS]):
        marks = marks_by_pair[pair]
        cells = [format_percent(marks[mark]) if mark in marks else "" for mark in columns]
        rows.append([*pair, *cells])
    return format_table(rows) + format_omitted_rows(len(marks_by_pair), "more stable")


def _format_class_table(stability: Stability) -> list[str]:
    rows = [["frequency", "DAGs", "difference from the full data"]]
    for graph, count, size, *_ in stability.classes[:_MAX_CLASS_COUNT]:
        size_text = "" if size is None else format_class_size(size)
        differences = format_list(format_edge_differences(graph, stability.reference), 4)
        rows.append(
            [format_percent(count / stability.replicates), size_text, differences or "none"]
        )
    return format_table(rows)


def format_stability(stability: Stability) -> str:
    """Return the summary, the mark frequencies per pair, and the most frequent classes."""
    marks_title = (
        f"Marks (pairs adjacent in the result, or in at least {_MIN_LISTED_FREQUENCY:.0%} of "
        "replicates)"
    )
    sections = format_sections(
        (marks_title, _format_mark_table(stability)),
        ("Most frequent results", _format_class_table(stability)),
    )
    return "\n".join(["Stability", *format_bullets(_summarize_replicates(stability)), *sections])
