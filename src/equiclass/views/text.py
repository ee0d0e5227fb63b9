"""Escaping, layout and number formatting shared by the plain-text views."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.size_format import format_class_size, format_dag_count
from equiclass.errors import TooLargeError, format_list
from equiclass.errors import format_percent as format_percent
from equiclass.graphs.dagitty import EDGE_SYMBOLS
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.views.option_references import SNIPPET_PATTERN

MAX_TABLE_ROWS = 200
"""The maximum number of rows in a printed table; callers select which rows to retain."""

LINE_WIDTH, _MAX_NOTE_COUNT = 100, 30
"""The column at which text wraps, and the maximum number of notes printed."""
_CONTROL_ESCAPES = {code: repr(chr(code))[1:-1] for code in [*range(32), *range(127, 160)]}
_RIGHT_TO_LEFT_PATTERN = re.compile(
    "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff]"
)
_NAME_BOUNDARY_PATTERN = re.compile(r"(?=, )|(?= [-<>@o→←↔—]{1,3} )(?= \S*[-→←↔—])")
LEFT_TO_RIGHT_MARK = "\u200e"
_SOURCE_LABELS = {"experiment": "experiments", "given": "the given arrows"}


def escape_control_characters(text: str) -> str:
    """Replace control characters, which a terminal would interpret, with escape sequences."""
    return text if text.isprintable() else text.translate(_CONTROL_ESCAPES)


def sanitize_text(text: str) -> str:
    """Escape control characters, and insert left-to-right marks after right-to-left names.

    Without the marks, bidirectional reordering would swap the names at the ends of an arrow.
    """
    text = escape_control_characters(text)
    if not _RIGHT_TO_LEFT_PATTERN.search(text):
        return text
    return _NAME_BOUNDARY_PATTERN.sub(LEFT_TO_RIGHT_MARK, text) + LEFT_TO_RIGHT_MARK


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return `rows` as indented lines, with cells sanitized and aligned by display width."""
    rows = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows)]
    padded_rows = (
        [cell + " " * (w - cell_len(cell)) for cell, w in zip(row, widths)] for row in rows
    )
    return ["  " + "  ".join(row).rstrip() for row in padded_rows]


def format_bullets(sentences: Iterable[str]) -> list[str]:
    """Return each of `sentences` as a sanitized bullet wrapped at `LINE_WIDTH`."""
    return [_wrap_text(sentence, "  - ") for sentence in sentences]


def format_sections(*sections: tuple[str, list[str]]) -> list[str]:
    """Return a blank line, the title and the lines of each non-empty (title, lines) pair."""
    return [line for title, lines in sections if lines for line in ("", title, *lines)]


def truncate_notes(notes: Sequence[str]) -> list[str]:
    """Return the first `_MAX_NOTE_COUNT` of `notes`, and a count of any that are omitted."""
    omitted_count = len(notes) - _MAX_NOTE_COUNT
    if omitted_count <= 0:
        return list(notes)
    return [*notes[:_MAX_NOTE_COUNT], f"Notes not shown: {omitted_count:,}."]


def format_omitted_rows(row_count: int, adjective: str) -> list[str]:
    """Return the footer for a table of `row_count` rows cut at `MAX_TABLE_ROWS`, or [].

    `adjective` describes the omitted rows, such as "weaker".
    """
    omitted_count = row_count - MAX_TABLE_ROWS
    return [f"  and {omitted_count:,} {adjective}, not shown"] if omitted_count > 0 else []


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, with a plural "s" unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_typed_edge(a: str, b: str, edge_type: str) -> str:
    """Return the edge in graph syntax, such as "A -> B"."""
    return f"{a} {EDGE_SYMBOLS[EDGE_TYPES[edge_type]]} {b}"


def format_edge_differences(graph: Graph, reference: Graph) -> list[str]:
    """Return a phrase per edge that `graph` adds, drops or re-marks relative to `reference`."""
    added, removed = (
        {
            frozenset(edge[:2]): format_typed_edge(*edge)
            for edge in sorted(set(left.edges) - set(right.edges))
        }
        for left, right in ((graph, reference), (reference, graph))
    )
    return [
        *(f"adds {added[pair]}" for pair in added if pair not in removed),
        *(f"drops {removed[pair]}" for pair in removed if pair not in added),
        *(f"has {added[pair]} instead of {removed[pair]}" for pair in added if pair in removed),
    ]


def _count_members(equivalence_class: EquivalenceClass) -> tuple[int, bool]:
    """Return the class size and True, or an upper bound that ignores prior knowledge and False."""
    try:
        return equivalence_class.size, True
    except TooLargeError:
        return equivalence_class.after("groups").size, False


def has_one_member(equivalence_class: EquivalenceClass) -> bool:
    """Return whether the class is known to have exactly one DAG."""
    return _count_members(equivalence_class) == (1, True)


def describe_class_size(equivalence_class: EquivalenceClass, with_unit: bool = True) -> str:
    """Return the class size as "3 DAGs", or as "at most 3 DAGs" if counting is too costly."""
    size, is_exact = _count_members(equivalence_class)
    text = format_dag_count(size) if with_unit else format_class_size(size)
    return text if is_exact else f"at most {text}"


def format_class_headline(
    equivalence_class: EquivalenceClass, unearned_count: int = 0
) -> list[str]:
    """Return the class size and edge counts, then the size after each evidence source.

    `unearned_count` of the class's directed edges are counted as undirected.
    """
    verb = "remains" if has_one_member(equivalence_class) else "remain"
    edge_text = _format_edge_counts(equivalence_class.graph, unearned_count)
    return [
        f"{describe_class_size(equivalence_class)} {verb}: {edge_text}.",
        *format_class_size_stages(equivalence_class),
    ]


def format_class_size_stages(equivalence_class: EquivalenceClass) -> list[str]:
    """Return lines with the class size after each evidence source, noting an upper bound."""
    lines = []
    _, is_exact = _count_members(equivalence_class)
    if not is_exact:
        lines.append("This count ignores the prior knowledge, with which counting is too costly.")
    if not equivalence_class.is_observational:
        size_text = describe_class_size(equivalence_class.after("independences"))
        stages = [f"{size_text} from independences"]
        for source in equivalence_class.sources:
            if source != "independences":
                size_text = describe_class_size(equivalence_class.after(source), with_unit=False)
                stages.append(f"{size_text} with {_SOURCE_LABELS.get(source, source)}")
        lines.append(f"{', '.join(stages)}.")
    return lines


def _format_edge_counts(graph: Graph, unearned_count: int = 0) -> str:
    directed_count = len(graph.get_half_edges("directed")) - unearned_count
    remaining_count = len(graph.marks) // 2 - directed_count
    noun = "undirected edge" if graph.kind in ("dag", "pdag") else "other edge"
    text = f"{format_count(directed_count, 'earned arrow')} and "
    text += format_count(remaining_count, noun)
    if unearned_count:
        text += f", {unearned_count:,} of them because the tests conflict"
    return text


def format_isolated_nodes(graph: Graph) -> list[str]:
    """Return one bullet that lists the nodes with no edges, or [] if there are none."""
    connected_nodes = {node for edge in graph.edges for node in edge[:2]}
    isolated_nodes = [node for node in graph.nodes if node not in connected_nodes]
    return format_bullets([format_list(isolated_nodes, 60)]) if isolated_nodes else []


def format_paragraph(text: str) -> str:
    """Return `text` sanitized and wrapped at `LINE_WIDTH`, without breaking words."""
    return _wrap_text(text)


def _wrap_text(text: str, prefix: str = "") -> str:
    """Wrap `text` with a hanging indent after `prefix`, keeping each option on one line."""
    # Sanitized text has no NUL, so NUL can stand for the spaces that must not break.
    protected = SNIPPET_PATTERN.sub(lambda match: match[0].replace(" ", "\0"), sanitize_text(text))
    wrapped = textwrap.fill(
        protected,
        LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
        break_long_words=False,
    )
    return wrapped.replace("\0", " ")


def format_number(value: float, interval_width: float = 0.0) -> str:
    """Return `value` with 3 significant digits, or up to 12 to resolve `interval_width`.

    Large values have thousands separators and no exponent below 1e9.
    """
    digit_count = 3
    if 0 < interval_width < abs(value) < math.inf:
        extra_digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(interval_width))
        digit_count = min(max(extra_digits + 2, 3), 12)
    rounded = float(f"{value:.{digit_count}g}") + 0.0
    return f"{rounded:,.12g}" if 1000 <= abs(rounded) < 1e9 else f"{rounded:.{digit_count}g}"
