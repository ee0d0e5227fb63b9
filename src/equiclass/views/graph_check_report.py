"""Pictures and HTML of a check: the plot of its tests, and its failures marked on the graph."""

import math
from collections.abc import Iterable, Sequence
from typing import get_args

from equiclass.checking.records import GraphTest, Verdict
from equiclass.checking.result import GraphCheck
from equiclass.formats.output import PathLike, Picture, write_text
from equiclass.graphs.graph import sort_pair
from equiclass.views import graph_check
from equiclass.views.notebook import build_table, render_output
from equiclass.views.pictures import build_drawing, export_scene
from equiclass.views.report_plots import compute_ticks
from equiclass.views.scene import (
    BACKGROUND_COLOUR,
    GUIDE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Circle,
    Label,
    Line,
    Scene,
    Shape,
    ShapeGroup,
    add_background,
    build_caption,
    build_rectangle,
    estimate_text_width,
    shorten_name,
    stack_scenes,
    wrap_scenes,
)
from equiclass.views.styles import BLUE, ORANGE, RED
from equiclass.views.templating import get_template_environment, render_page
from equiclass.views.view_model import EdgeViewModel, GraphViewModel, add_nodes

_MAX_PLOTTED_TEST_COUNT, _MAX_MARKED_PAIR_COUNT, _MAX_REPORTED_TEST_COUNT = 30, 12, 2000
"""The numbers of tests in the plot, of pairs marked on the graph, and of tests in a report."""
_AXIS_WIDTH, _ROW_HEIGHT, _FONT_SIZE = 320, 20, 12
"""The dimensions of the plot, in points."""
_NEGLIGIBLE_FILL = "#eef1f5"
_MARKERS: dict[Verdict, tuple[str, str]] = {
    "rejected and large": (RED, RED),
    "rejected but negligible": (ORANGE, BACKGROUND_COLOUR),
    "too few rows to tell": (MUTED_COLOUR, BACKGROUND_COLOUR),
    "consistent": (BLUE, BLUE),
}
"""The stroke and fill colours of each verdict's marker."""


def plot_tests(check: GraphCheck, path: PathLike | None) -> Picture:
    """Return the plot of the tests of `check`, and write it to `path` unless that is None."""
    headline = graph_check.format_headline(check)
    scenes = [build_caption(headline, 14, TEXT_COLOUR), build_test_scene(check)]
    return export_scene(add_background(stack_scenes(scenes, 8)), headline, path)


def build_test_scene(check: GraphCheck) -> Scene:
    """Draw the interval of each of the most significant tests, over the negligible range."""
    tests = check.tests[:_MAX_PLOTTED_TEST_COUNT]
    if not tests:
        return Scene([], 0, 0)
    bounds = [x for t in tests if not math.isnan(t.effect_size) for x in (t.low, t.high)]
    lowest = -check.negligible if any(test.is_signed for test in tests) else 0.0
    low, high = min([lowest, *bounds]), max([check.negligible, *bounds])
    low, high = low - 0.03 * (high - low), high + 0.03 * (high - low)
    labels = [
        f"{number}. {shorten_name(graph_check.format_claim(test, 3), 64)}"
        for number, test in enumerate(tests, 1)
    ]
    left = max(estimate_text_width(label, _FONT_SIZE) for label in labels) + 14
    height = _ROW_HEIGHT * len(tests)

    def to_x(value: float) -> float:
        return left + _AXIS_WIDTH * (value - low) / (high - low)

    band_width = to_x(check.negligible) - to_x(lowest)
    shapes: list[Shape] = [build_rectangle(to_x(lowest), band_width, height, _NEGLIGIBLE_FILL)]
    for tick in (tick for tick in compute_ticks(low, high) if low <= tick <= high):
        foot = complex(to_x(tick), height)
        shapes.append(Line([foot.real, foot], GUIDE_COLOUR if tick else MUTED_COLOUR))
        shapes.append(Label(foot + 11j, f"{tick:.2g}", 11, MUTED_COLOUR, "middle"))
    for row, (test, label) in enumerate(zip(tests, labels)):
        y, (colour, fill) = (row + 0.5) * _ROW_HEIGHT * 1j, _MARKERS[test.verdict]
        row_shapes: list[Shape] = [Label(y, label, _FONT_SIZE)]
        if not math.isnan(test.effect_size):
            row_shapes.append(Line([to_x(test.low) + y, to_x(test.high) + y], colour, 1.8))
            row_shapes.append(Circle(to_x(test.effect_size) + y, 3.5, colour, fill))
        shapes.append(ShapeGroup(row_shapes, 0j, _format_tooltip(test)))
    axis_label = f"effect size with {100 * (1 - check.alpha):g}% interval; shaded: negligible"
    shapes.append(
        Label(complex(left + _AXIS_WIDTH / 2, height + 29), axis_label, 12, TEXT_COLOUR, "middle")
    )
    scenes = [Scene(shapes, left + _AXIS_WIDTH + 10, height + 42), _build_verdict_legend(tests)]
    if len(tests) < len(check.tests):
        scenes.append(build_caption(f"The {len(tests)} smallest of {len(check.tests):,} p-values."))
    return stack_scenes(scenes)


def _format_tooltip(test: GraphTest) -> str:
    return (
        f"{test}: {test.verdict}, {graph_check.format_effect_size(test)}, adjusted p "
        f"{graph_check.format_p_value(test.adjusted_p_value)}"
    )


def _build_verdict_legend(tests: Sequence[GraphTest]) -> Scene:
    entries = [
        Scene(
            [Circle(5 + 11j, 3.5, *_MARKERS[verdict]), Label(15 + 11j, verdict, 12, MUTED_COLOUR)],
            15 + estimate_text_width(verdict, 12),
            22,
        )
        for verdict in get_args(Verdict)
        if any(test.verdict == verdict for test in tests)
    ]
    return wrap_scenes(entries, 600, 18)


def mark_failures(
    check: GraphCheck, extra_nodes: Iterable[str] = ()
) -> tuple[GraphViewModel, list[EdgeViewModel], set[str]]:
    """Return the graph with `extra_nodes`, its edges and failures, and the nodes to highlight.

    Each rejected independence is an edge, and each rejected arrow is marked. The highlighted nodes
    are those that an experiment changed unexpectedly.
    """
    graph = check.graph
    failures: dict[tuple[str, str], GraphTest] = {}
    for test in check.rejected:
        if test.kind != "experiment" and len(failures) < _MAX_MARKED_PAIR_COUNT:
            failures.setdefault(sort_pair(test.x, test.y), test)
    shifted_nodes = {test.y for test in check.rejected if test.kind == "experiment"}
    view_model = GraphViewModel(add_nodes(graph, shifted_nodes.union(*failures, extra_nodes)))
    edges = view_model.list_edges()
    for index, edge in enumerate(edges):
        if test_of_edge := failures.pop(sort_pair(edge.a, edge.b), None):
            edges[index] = edge._replace(kind="rejected", reason=_format_tooltip(test_of_edge))
    for (a, b), test in failures.items():
        kind = "dependent" if test.verdict == "rejected and large" else "weakly_dependent"
        edges.append(
            EdgeViewModel(a, b, kind, view_model.format_edge_key(a, b), _format_tooltip(test))
        )
    return view_model, edges, shifted_nodes


def build_failure_scene(check: GraphCheck) -> Scene:
    """Draw the graph with the marks of `mark_failures`, a legend and captions."""
    view_model, edges, shifted_nodes = mark_failures(check)
    drawing = build_drawing(view_model, highlighted_nodes=shifted_nodes, edges=edges)
    scenes = [drawing.scene, drawing.build_legend(max(drawing.scene.width, 420))]
    if shifted_nodes:
        scenes.append(build_caption("Highlighted: changed by an experiment, against the graph."))
    if check.unmeasured:
        scenes.append(build_caption(shorten_name(f"Unmeasured: {', '.join(check.unmeasured)}", 90)))
    if sum(test.kind != "experiment" for test in check.rejected) > _MAX_MARKED_PAIR_COUNT:
        scenes.append(build_caption(f"At most {_MAX_MARKED_PAIR_COUNT} rejected pairs are marked."))
    return stack_scenes(scenes, 6)


def write_check_report(check: GraphCheck, path: PathLike) -> None:
    """Write the report of `check` to `path`."""
    page = render_page(
        get_template_environment(),
        "graph_check.html",
        [],
        check=check,
        text=graph_check,
        failure_scene=build_failure_scene(check),
        test_scene=build_test_scene(check),
        max_test_count=_MAX_REPORTED_TEST_COUNT,
    )
    write_text(path, page)


def render_check_fragment(check: GraphCheck) -> str:
    """Return the notebook output of `check`: the marked graph, its tests, repairs and effects."""
    headline = graph_check.format_headline(check)
    tables = [
        graph_check.list_test_rows(graph_check.select_listed_tests(check), check.alpha, 4),
        graph_check.list_repair_rows(check, graph_check.MAX_LISTED_REPAIR_COUNT),
        graph_check.list_stake_rows(check),
    ]
    return render_output(
        check,
        headline,
        paragraphs=[graph_check.format_test_summary(check)],
        picture=export_scene(add_background(build_failure_scene(check)), headline, None),
        tables=[build_table(rows[0], rows[1:]) for rows in tables if rows],
        notes=[
            *graph_check.list_stake_sentences(check),
            *graph_check.list_repair_advice(check),
            *graph_check.list_untested_sentences(check),
            *check.notes,
        ],
    )
