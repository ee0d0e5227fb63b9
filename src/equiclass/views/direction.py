"""Text and plots for the group-based test of a pair's causal direction."""

from collections.abc import Sequence

from equiclass.formats.output import Picture
from equiclass.pipeline.direction import PairResult
from equiclass.result import Discovery
from equiclass.views.messages.groups import format_parameters
from equiclass.views.random_intercepts import (
    DirectionTestRecord,
    build_intercept_scene,
    format_intercept_title,
)
from equiclass.views.scene import render_svg
from equiclass.views.text import (
    escape_control_characters,
    format_bullets,
    format_count,
    format_sections,
    format_table,
)


def plot_random_intercepts(tests: Sequence[DirectionTestRecord]) -> Picture:
    """Plot the random intercepts of cause and effect under each direction in `tests`."""
    return Picture(render_svg(build_intercept_scene(tests), format_intercept_title(tests)))


def plot_group_evidence(result: Discovery, a: str, b: str) -> Picture:
    """Plot the random intercepts that `result` stores for the edge between `a` and `b`."""
    return plot_random_intercepts(result.evidence(a, b).get("groups", {}).get("tests", []))


def format_direction(pair: PairResult) -> str:
    """Return the verdict, each direction's tests, the varying mechanisms and assumptions."""
    subject = " -> ".join(pair.arrow) if pair.arrow else " and ".join(pair.variables)
    lines = [
        escape_control_characters(f"{pair.verdict.capitalize()}: {subject}."),
        *format_bullets([pair.reason]),
    ]
    if pair.best_guess and not pair.arrow:
        lines += format_bullets(
            [f"the forced choice is {' -> '.join(pair.best_guess)}, which is not earned"]
        )
    lines.append(
        escape_control_characters(
            f"Used {pair.rows:,} rows in {format_count(pair.groups, 'group')} by {pair.group}."
        )
    )
    test_rows = [
        [
            f"{test['cause']} -> {test['effect']}",
            f"{test['link']:.2f}",
            f"p = {test['de_finetti_p']:.2g}",
            f"p = {test['likelihood_p']:.2g}",
        ]
        for test in pair.tests
    ]
    varying_rows = [
        [name, format_parameters(aspects) or "nothing found"]
        for name, aspects in pair.varying.items()
    ]
    level_rows = [[column, f"{value:.2f}"] for column, value in pair.log_odds_by_level.items()]
    assumptions = [
        "Rows are exchangeable within a group.",
        "The two mechanisms vary between groups independently, with no unmeasured confounder.",
    ]
    header = ["direction", "intercept correlation", "de Finetti test", "slopes and noise"]
    lines += format_sections(
        (
            "Evidence against each direction",
            format_table([header, *test_rows]) if test_rows else [],
        ),
        ("Log odds by level", format_table(level_rows) if len(level_rows) > 1 else []),
        ("What varies between groups", format_table(varying_rows)),
        ("Notes", format_bullets(pair.notes)),
        ("Assumed", format_bullets(assumptions)),
    )
    return "\n".join(lines)
