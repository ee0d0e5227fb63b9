"""Text and JSON views of a check of the user's graph."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from equiclass.checking.records import GraphTest, Repair, Stake, Verdict
from equiclass.checking.result import GraphCheck
from equiclass.equivalence.size_format import format_class_size
from equiclass.errors import format_list
from equiclass.formats.json_values import to_json_value
from equiclass.graphs.graph import NamePair
from equiclass.views.class_records import JSON_FORMAT_VERSION
from equiclass.views.effects import format_estimation_method
from equiclass.views.records import serialize_versioned_effect
from equiclass.views.text import (
    format_bullets,
    format_count,
    format_number,
    format_paragraph,
    format_sections,
    format_table,
    truncate_notes,
)

MAX_LISTED_TEST_COUNT, MAX_LISTED_REPAIR_COUNT = 12, 5
"""The numbers of tests and of repairs that a summary lists."""
_MIN_PRINTED_P_VALUE = 1e-99


def format_claim(test: GraphTest, max_given_count: int = 1000) -> str:
    """Return the null hypothesis of `test`, with at most `max_given_count` conditioning names."""
    if test.kind == "direction":
        return f"{test.x} -> {test.y}, by groups"
    subject = f"experiment {test.x}" if test.kind == "experiment" else test.x
    names = ", ".join(test.given)
    if len(test.given) > max_given_count:
        names = format_count(len(test.given), "variable")
    scope = " (group means)" if test.kind == "between groups" else ""
    return f"{subject} _||_ {test.y}{f' | {names}' if names else ''}{scope}"


def format_repair(repair: Repair) -> str:
    """Return the edit as an imperative phrase, such as "add A -> B"."""
    if repair.action == "confound":
        return f"add an unmeasured confounder, {repair.a} <-> {repair.b}"
    return f"{repair.action} {repair.a} -> {repair.b}"


def format_p_value(p_value: float) -> str:
    """Return `p_value` with two significant digits, or as a bound if it is tiny."""
    return f"<{_MIN_PRINTED_P_VALUE:g}" if p_value < _MIN_PRINTED_P_VALUE else f"{p_value:.2g}"


def format_effect_size(test: GraphTest) -> str:
    """Return the effect size of `test` followed by its interval."""
    if math.isnan(test.effect_size):
        return "no information"
    estimate, low, high = (round(x, 2) + 0.0 for x in (test.effect_size, test.low, test.high))
    return f"{estimate:{'+' if test.is_signed else ''}.2f} ({low:.2f} to {high:.2f})"


def format_headline(check: GraphCheck) -> str:
    """Return the conclusion of `check` in one short sentence."""
    if not check.tests:
        return "The graph makes no claim that these data can test."
    if not check.is_rejected:
        if 2 * sum(test.verdict == "too few rows to tell" for test in check.tests) > len(
            check.tests
        ):
            return "The data do not reject the graph, but most tests have too few rows to tell."
        return "The data do not reject the graph."
    if all(test.verdict == "rejected but negligible" for test in check.rejected):
        return "The data reject the graph, but only by negligible dependences."
    return "The data reject the graph."


def format_test_summary(check: GraphCheck) -> str:
    """Return the number of tests with each verdict, and how they were computed."""
    if not check.tests:
        return "No set of measured variables separates any two of them."
    counts = Counter(test.verdict for test in check.tests)
    verdicts = "; ".join(f"{counts[v]:,} {v}" for v in get_args(Verdict) if counts[v])
    return (
        f"{format_count(len(check.tests), 'test')} on {check.row_count:,} rows, under the "
        f"{check.model} model: {verdicts}."
    )


def format_test_legend(check: GraphCheck) -> str:
    """Return the definitions of the effect size, the correction and the verdicts."""
    sentences = ["The effect size is a partial correlation"]
    if not all(test.is_signed for test in check.tests):
        sentences[0] += " or, if it has no sign, the correlation with the same mutual information"
    sentences[0] += f"; below {check.negligible:g} it counts as negligible."
    if any(test.kind == "direction" for test in check.tests):
        sentences.append("For a direction, it is the correlation of the random intercepts.")
    sentences.append(f"P-values are adjusted by Holm's method, at the level {check.alpha:g}.")
    return " ".join(sentences)


def list_test_rows(
    tests: Sequence[GraphTest], alpha: float, max_given_count: int
) -> list[list[str]]:
    """Return a header and one numbered row of cells for each of `tests`."""
    interval = f"size ({100 * (1 - alpha):g}% interval)"
    return [
        ["#", "claim", interval, "p", "adjusted p", "verdict"],
        *(
            [
                str(number),
                format_claim(test, max_given_count),
                format_effect_size(test),
                format_p_value(test.p_value),
                format_p_value(test.adjusted_p_value),
                test.verdict,
            ]
            for number, test in enumerate(tests, 1)
        ),
    ]


def select_listed_tests(check: GraphCheck) -> Sequence[GraphTest]:
    """Return the tests that a summary lists: the rejected ones, or else the most significant."""
    return (check.rejected or check.tests[:5])[:MAX_LISTED_TEST_COUNT]


def _list_test_numbers(check: GraphCheck, tests: Iterable[GraphTest]) -> list[int]:
    """Return the one-based positions in `check.tests` of the rejected `tests`."""
    number_by_test = {test: number for number, test in enumerate(check.rejected, 1)}
    return [number_by_test[test] for test in tests]


def list_repair_rows(check: GraphCheck, max_count: int) -> list[list[str]]:
    """Return a header and a row for each of the best repairs that fix a test; [] if none does."""
    rows = [
        [
            format_repair(repair),
            format_list(map(str, _list_test_numbers(check, repair.fixes)), 6),
            f"{repair.rejected_count:,}" if repair.rejected_count else "none",
        ]
        for repair in check.repairs
        if repair.fixes
    ]
    return [["repair", "fixes test #", "tests still rejected"], *rows[:max_count]] if rows else []


def list_repair_advice(check: GraphCheck) -> list[str]:
    """Return sentences on how to read the repairs, and on the edges that could be removed."""
    sentences, fixing = [], [repair for repair in check.repairs if repair.fixes]
    if check.is_rejected and not fixing:
        sentences.append("No single edit that the knowledge and time allow improves the fit.")
    elif fixing:
        if all(repair.rejected_count for repair in fixing):
            sentences.append("No single repair is enough. Apply one, and check the graph again.")
        sentences.append(
            "Repairs that fix the same tests may fit equally well, so choose among them by subject "
            "knowledge. A repair is fitted to these data, so only new data can confirm it."
        )
    if removals := [(r.a, r.b) for r in check.repairs if r.action == "remove"]:
        sentences.append(
            "These edges show a negligible dependence, and could be removed: "
            f"{_format_arrows(removals)}."
        )
    return sentences


def _format_arrows(arrows: Iterable[NamePair]) -> str:
    return format_list((f"{a} -> {b}" for a, b in arrows), 12)


def list_untested_sentences(check: GraphCheck) -> list[str]:
    """Return sentences on the assumed arrows, the equivalent graphs and the next experiment."""
    untested, sentences = check.untested, []
    if open_arrows := [e for e in untested.assumed_arrows if e not in untested.known_arrows]:
        sentences.append(
            f"The graph merely assumes {len(open_arrows):,} of its "
            f"{format_count(len(check.graph.directed), 'arrow')}: {_format_arrows(open_arrows)}."
        )
    if untested.known_arrows:
        arrows = _format_arrows(untested.known_arrows)
        sentences.append(f"These arrows rest on the prior knowledge alone: {arrows}.")
    count = untested.equivalent_count
    noun = "maximal ancestral graph" if untested.is_ancestral else "DAG"
    if count == 1:
        scope = " that agrees with the knowledge" if untested.known_arrows else ""
        sentences.append(f"No other {noun}{scope} makes the same claims.")
    elif count is not None:
        sentences.append(
            f"{format_class_size(count)} {noun}s make the same claims, so the tests cannot tell "
            "them apart."
        )
    if untested.plan is not None:
        best, targets = untested.plan.ranking[0], untested.plan.sufficient
        sentence = (
            f"An experiment on {best.target} would leave at most {format_class_size(best.worst)}."
        )
        if best.worst == 1:
            sentence = f"An experiment on {best.target} would identify one of them."
        else:
            sentence += f" Separate experiments on {format_list(targets, 12)} would identify one."
        sentences.append(sentence)
    elif untested.experiment is not None:
        sentences.append(f"An experiment on {untested.experiment} would test the most directions.")
    if untested.inseparable_pairs:
        pairs = "; ".join(f"{a} and {b}" for a, b in untested.inseparable_pairs[:12])
        omitted_count = len(untested.inseparable_pairs) - 12
        suffix = f"; and {omitted_count:,} more" if omitted_count > 0 else ""
        sentences.append(
            f"No measured variables separate these pairs, so their lack of an edge is untested: "
            f"{pairs}{suffix}."
        )
    if check.graph.edges:
        sentences.append("No test can exclude an unmeasured confounder of two adjacent variables.")
    return sentences


def _format_stake_cells(stake: Stake) -> list[str]:
    basis = {"graph": "the graph", "class": "its equivalence class"}.get(stake.basis)
    label = basis or f"repair: {stake.repair}"
    if (effect := stake.effect) is None:
        return [label, "no estimate", "", ""]
    low, high = effect.interval
    values = dict.fromkeys(format_number(value, high - low) for value in effect.bounds)
    interval = dict.fromkeys(format_number(value, high - low) for value in effect.interval)
    method = "depends on untested arrows"
    if effect.identified:
        method = format_estimation_method(effect, effect.possibilities[0])
    return [label, " to ".join(values), " to ".join(interval), method]


def list_stake_rows(check: GraphCheck) -> list[list[str]]:
    """Return a header and a row for each estimate of the chosen effect; [] if there is none."""
    header = ["under", "effect", f"{100 * (1 - check.alpha):g}% interval", ""]
    return [header, *map(_format_stake_cells, check.stakes)] if check.stakes else []


def list_stake_sentences(check: GraphCheck) -> list[str]:
    """Return the meaning of the chosen effect, and each distinct reason for a missing estimate."""
    meanings = (f"The effect is the {s.effect.meaning}." for s in check.stakes if s.effect)
    return [*dict.fromkeys([*meanings, *(s.refusal for s in check.stakes if s.refusal)])]


def format_check(check: GraphCheck) -> str:
    """Return the conclusion, tests, repairs, untested assumptions and effects of `check`."""
    tests, test_lines = select_listed_tests(check), []
    if tests:
        test_lines = format_table(list_test_rows(tests, check.alpha, 3))
        if (omitted_count := len(check.rejected) - len(tests)) > 0:
            test_lines.append(f"  and {omitted_count:,} more with larger p-values")
        test_lines += format_bullets([format_test_legend(check)])
    repair_lines = format_table(list_repair_rows(check, MAX_LISTED_REPAIR_COUNT))
    stake_lines = format_table(list_stake_rows(check)) + format_bullets(list_stake_sentences(check))
    sections = format_sections(
        ("Rejected tests" if check.is_rejected else "Smallest p-values", test_lines),
        ("Repairs, best first", repair_lines + format_bullets(list_repair_advice(check))),
        ("What was not tested", format_bullets(list_untested_sentences(check))),
        (format_paragraph(format_stake_title(check)), stake_lines),
        ("Notes", format_bullets(truncate_notes(check.notes))),
    )
    headline = format_paragraph(f"{format_headline(check)} {format_test_summary(check)}")
    return "\n".join([headline, *sections])


def format_stake_title(check: GraphCheck) -> str:
    """Return the heading of the chosen effect; empty if there is none."""
    if check.effect is None:
        return ""
    return f"What is at stake: the effect of {check.effect[0]} on {check.effect[1]}"


def serialize_check(check: GraphCheck) -> dict[str, object]:
    """Return the JSON record of `check`. Records refer to tests and repairs by zero-based index."""
    untested = check.untested
    record = {
        "format": JSON_FORMAT_VERSION,
        "graph": str(check.graph),
        "is_rejected": check.is_rejected,
        "alpha": check.alpha,
        "negligible": check.negligible,
        "model": check.model,
        "row_count": check.row_count,
        "unmeasured": check.unmeasured,
        "tests": check.tests,
        "repairs": [
            vars(repair)
            | {
                "graph": str(repair.graph),
                "fixes": [number - 1 for number in _list_test_numbers(check, repair.fixes)],
            }
            for repair in check.repairs
        ],
        "untested": {
            "assumed_arrows": untested.assumed_arrows,
            "known_arrows": untested.known_arrows,
            "inseparable_pairs": untested.inseparable_pairs,
            "equivalent_count": untested.equivalent_count and str(untested.equivalent_count),
            "is_ancestral": untested.is_ancestral,
            "equivalent_graph": untested.equivalent_graph and str(untested.equivalent_graph),
            "experiment": untested.experiment,
            "sufficient_experiments": untested.plan and untested.plan.sufficient,
        },
        "stakes": [
            {
                "basis": stake.basis,
                "repair": stake.repair and check.repairs.index(stake.repair),
                "effect": stake.effect and serialize_versioned_effect(stake.effect),
                "refusal": stake.refusal,
            }
            for stake in check.stakes
        ],
        "notes": check.notes,
    }
    return {key: to_json_value(value) for key, value in record.items()}
