"""Plain-text formatting of causal effects and adjustment sets."""

from collections.abc import Sequence

from equiclass.effects.adjustment import AdjustmentSets
from equiclass.effects.identification.indirect import IndirectEstimand
from equiclass.effects.results import Effect, EffectEstimate, Effects
from equiclass.errors import format_list
from equiclass.views.text import (
    MAX_TABLE_ROWS,
    format_bullets,
    format_count,
    format_number,
    format_omitted_rows,
    format_paragraph,
    format_percent,
    format_sections,
    format_table,
    truncate_notes,
)

_MAX_ESTIMATE_ROWS = 20
"""The maximum number of estimates listed for an effect that is not identified."""
_METHOD_PREFIXES = {"doubly robust": "doubly robust, ", "strata": "by strata, "}
"""The prefix for each method; "strata" occurs only in results saved by earlier versions."""


def format_range(low: float, high: float) -> str:
    """Return "low to high", or one number if the bounds are equal."""
    return " to ".join(format_number(bound, high - low) for bound in dict.fromkeys([low, high]))


def _format_confidence(effect: Effect) -> str:
    return f"{100 * effect.confidence:g}%"


def _format_adjustment_cell(effect: Effect, estimate: EffectEstimate) -> str:
    if estimate.adjustment is None:
        return f"({format_estimation_method(effect, estimate)})"
    return ", ".join(estimate.adjustment) or "(none needed)"


def format_estimation_method(effect: Effect, estimate: EffectEstimate) -> str:
    """Return a phrase that names the estimator and the adjustment set of `estimate`."""
    if estimate.adjustment is None and estimate.method == "mediation formula":
        return "no path through the mediators"
    if estimate.adjustment is None:
        return "no causal path" if effect.basis == "graph" else f"{effect.outcome} comes first"
    adjustment_text = estimate.adjustment and f"adjusted for {', '.join(estimate.adjustment)}"
    if estimate.through:
        preposition = " over" if estimate.method in ("g-formula", "mediation formula") else ""
        method_text = f"by the {estimate.method}{preposition} {', '.join(estimate.through)}"
        return f"{method_text}, {adjustment_text}" if adjustment_text else method_text
    if not adjustment_text:
        return "no adjustment is needed"
    return f"{_METHOD_PREFIXES.get(estimate.method or '', '')}{adjustment_text}"


def format_identification(effect: Effect) -> str:
    """Return whether `effect` is identified, with its value or bounds and its interval."""
    x, y, estimate = effect.cause, effect.outcome, effect.possibilities[0]
    interval = f"{_format_confidence(effect)} interval {format_range(*effect.interval)}"
    if not effect.identified:
        source = "the class allows" if effect.basis == "graph" else "the plausible graphs give"
        return (
            f"Not identified: {source} {len(effect.values):,} values, from "
            f"{format_range(*effect.bounds)} ({interval}), with a weighted mean of "
            f"{format_number(effect.mean)}. {format_identification_advice(effect)}"
        )
    if estimate.adjustment is None:
        reason = f"No DAG of the class has a causal path from {x} to {y}."
        if effect.basis != "graph":
            reason = f"{y} precedes {x}, so {x} can't affect it."
        return f"Identified: {format_number(estimate.value)}. {reason}"
    method_text = format_estimation_method(effect, estimate)
    value = format_number(estimate.value, estimate.high - estimate.low)
    return (
        f"Identified: {value} ({interval}), from {estimate.rows:,} rows. "
        f"{method_text[0].upper()}{method_text[1:]}."
    )


def _format_uncleaned_estimate(effect: Effect) -> list[str]:
    """Return at most one paragraph, on the estimate that includes the removed cells."""
    estimate = next((item for item in effect.possibilities if item.uncleaned), None)
    if estimate is None or (uncleaned := estimate.uncleaned) is None:
        return []
    width = uncleaned.high - uncleaned.low
    text = (
        f"The estimate of {format_number(estimate.value, estimate.high - estimate.low)} omits the "
        f"values of {', '.join(uncleaned.columns)} that were read as outliers or missing-value "
        f"codes. With them it is {format_number(uncleaned.value, width)} "
        f"({format_range(uncleaned.low, uncleaned.high)})"
    )
    if not uncleaned.is_covered:
        return [f'{text}. If they are real, pass `reading={{"keep": "all"}}`.']
    return [
        f'{text}, and the interval covers both. If they are real, pass `reading={{"keep": "all"}}`'
        "; if not, make them missing in the table."
    ]


def format_assumptions(effect: Effect) -> list[str]:
    """Return sentences on what `effect` rests on, the cells that it omits, and its modification."""
    sentences = [*filter(None, [effect.assumptions]), *_format_uncleaned_estimate(effect)]
    if (p_value := effect.modification_p_value) is not None:
        comparison = "< 0.001" if p_value < 0.001 else f"= {p_value:.2g}"
        sentences.append(
            f"The test of effect modification across the {len(effect.subgroups)} subgroups gives "
            f"p {comparison} (Cochran's Q)."
        )
    return sentences


def format_identification_advice(effect: Effect) -> str:
    """Return the ordering knowledge or the experiment that would identify `effect`."""
    if any(estimate.method == "mediation formula" for estimate in effect.possibilities):
        return (
            f"The graphs differ in the order of {effect.cause}, the mediators, {effect.outcome} "
            "and their confounders. State that order as tiers."
        )
    experiment_advice = f"An experiment that sets {effect.cause} would identify it."
    if not effect.undecided:
        return experiment_advice
    *leading_names, last_name = effect.undecided
    question = (
        f"Which of {format_list(leading_names)} and {last_name}"
        if leading_names
        else f"Does {last_name}"
    )
    if effect.basis == "randomised":
        return f"{question} come before {effect.cause}? State the order as tiers."
    return (
        f"{question} come before {effect.cause}? State the order as "
        f"tiers, or that {effect.cause} was randomised. {experiment_advice}"
    )


def format_diagnostics(effect: Effect) -> list[str]:
    """Return sentences on sensitivity to unmeasured confounding and on overlap.

    They describe the highest-weight estimate that has a robustness value. Without one, the list is
    empty.
    """
    estimate = next((candidate for candidate in effect.possibilities if candidate.robustness), None)
    if estimate is None or estimate.robustness is None:
        return []
    subject = (
        "the estimate" if effect.identified else f"the estimate of {format_number(estimate.value)}"
    )
    endpoints_by_method = {
        "instrument": f"the instrument and {effect.outcome}",
        "front door": "the two ends of its weaker step",
    }
    endpoints = endpoints_by_method.get(
        estimate.method or "", f"{effect.cause} and {effect.outcome}"
    )
    robustness = estimate.robustness
    text = (
        f"An unmeasured confounder would have to explain {_format_partial_r2(robustness.value)} "
        f"of the residual variance of both {endpoints} to explain {subject} away. "
    )
    if robustness.on_cause is None or robustness.on_outcome is None:
        text += "There is no measured covariate to compare it with."
    else:
        text += (
            f"The strongest covariate, {robustness.covariate}, explains "
            f"{_format_partial_r2(robustness.on_cause)} and "
            f"{_format_partial_r2(robustness.on_outcome)}."
        )
    if estimate.overlap is None:
        return [text]
    min_propensity = format_percent(estimate.overlap.least)
    max_propensity = format_percent(estimate.overlap.most)
    return [text, f"Overlap: the propensity score runs from {min_propensity} to {max_propensity}."]


def _format_partial_r2(partial_r2: float) -> str:
    """Return `partial_r2` as a percentage, with one decimal if it is below 10%."""
    return f"{partial_r2:.1%}" if partial_r2 < 0.1 else format_percent(partial_r2)


def format_failed_checks(check_names: Sequence[str]) -> list[str]:
    """Return at most one sentence that names the discovery's failed checks."""
    if not check_names:
        return []
    return [
        f"The discovery failed these checks, which `warnings` details: {', '.join(check_names)}."
    ]


def format_effect(effect: Effect, failed_checks: Sequence[str] = ()) -> str:
    """Return the full text of `effect`, which names the discovery's `failed_checks`."""
    title = f"Effect of {effect.cause} on {effect.outcome}: the {effect.meaning}."
    lines, table = [format_paragraph(title), format_paragraph(format_identification(effect))], []
    lines += map(format_paragraph, format_assumptions(effect))
    if not effect.identified:
        rows = [
            [
                format_percent(float(estimate.weight)),
                format_number(estimate.value, estimate.high - estimate.low),
                format_range(estimate.low, estimate.high),
                _format_adjustment_cell(effect, estimate),
            ]
            for estimate in effect.possibilities[:_MAX_ESTIMATE_ROWS]
        ]
        header = ["DAGs", "effect", f"{_format_confidence(effect)} interval", "adjusted for"]
        table = format_table([header, *rows])
        if len(effect.values) > _MAX_ESTIMATE_ROWS:
            table.append(f"  and {len(effect.values) - _MAX_ESTIMATE_ROWS:,} more")
    if pooled := effect.stable:
        lines.append(
            format_paragraph(
                f"Over the replicates' graphs: {_format_confidence(effect)} interval "
                f"{format_range(pooled.low, pooled.high)}; {format_percent(pooled.zero_share)} "
                "of their DAGs have no causal path."
            )
        )
    subgroups = [*effect.subgroups.values()]
    notes = [
        *format_diagnostics(effect),
        *effect.notes,
        *(note for subgroup in subgroups for note in subgroup.notes),
    ]
    if effect.basis == "graph" and effect.assumptions is None:
        notes.append("This assumes that the graph is correct.")
    lines += format_sections(
        ("Possible effects", table),
        ("Subgroups", _format_labelled_effects([*effect.subgroups], subgroups, "level")),
        ("Notes", format_bullets(dict.fromkeys([*notes, *format_failed_checks(failed_checks)]))),
    )
    return "\n".join(lines)


def format_effect_table(effects: Sequence[Effect]) -> list[str]:
    """Return table lines with a row for each effect and each of its subgroups."""
    row_effects = [
        row_effect for effect in effects for row_effect in (effect, *effect.subgroups.values())
    ]
    return _format_labelled_effects(
        [row_effect.meaning for row_effect in row_effects], row_effects, "effect"
    )


def _format_labelled_effects(
    labels: Sequence[str], effects: Sequence[Effect], title: str
) -> list[str]:
    """Return a table of at most `MAX_TABLE_ROWS` effects, with `title` heading `labels`."""
    rows = [
        [
            label,
            format_range(*effect.bounds),
            f"{format_range(*effect.interval)} ({_format_confidence(effect)})",
            "yes" if effect.identified else f"no: set {effect.cause}",
            _format_partial_r2(effect.robustness.value) if effect.robustness else "",
        ]
        for label, effect in zip(labels, effects[:MAX_TABLE_ROWS])
    ]
    robustness_heading = "robustness" if any(row[-1] for row in rows) else ""
    header = [title, "value", "interval", "identified", robustness_heading]
    return format_table([header, *rows]) + format_omitted_rows(len(effects), "more") if rows else []


def format_effect_notes(effects: Sequence[Effect]) -> list[str]:
    """Return each distinct note as a bullet, naming its pairs unless all effects have it."""
    pairs_by_note: dict[str, list[str]] = {}
    for effect in effects:
        for note in (*format_assumptions(effect), *effect.notes):
            pairs_by_note.setdefault(note, []).append(f"{effect.cause} on {effect.outcome}")
    notes = [
        note if len(pairs) == len(effects) else f"{format_list(pairs, 3)}: {note}"
        for note, pairs in pairs_by_note.items()
    ]
    return format_bullets(truncate_notes(notes))


def format_effects(effects: Effects, failed_checks: Sequence[str] = ()) -> str:
    """Return a table of `effects`, the reasons for unestimated pairs, and notes."""
    pair_count_text = format_count(len(effects) + len(effects.refused), "pair")
    remainder_note = (
        "For the others, the effect is 0." if effects.complete else "Name any other to estimate it."
    )
    lines = [f"{pair_count_text} may have an effect. {remainder_note}"]
    lines += format_sections(
        ("Effects", format_effect_table([*effects.values()])),
        (
            "Not estimated",
            format_bullets(truncate_notes([*dict.fromkeys(effects.refused.values())])),
        ),
        (
            "Notes",
            format_effect_notes([*effects.values()])
            + format_bullets(format_failed_checks(failed_checks)),
        ),
    )
    return "\n".join(lines)


def format_adjustment_sets(sets: AdjustmentSets) -> str:
    """Return the minimal and optimal adjustment sets, instruments and any front-door set."""
    subject = f"the effect of {format_list(sets.causes)} on {format_list(sets.outcomes)}"
    if not sets.exists:
        lines = [format_paragraph(f"No adjustment set identifies {subject}: {sets.reason}.")]
    elif sets.minimal == ((),):
        lines = [format_paragraph(f"No adjustment is needed for {subject}.")]
    else:
        lines = [format_paragraph(f"Minimal adjustment sets for {subject}:")]
        lines += format_bullets(", ".join(adjustment_set) for adjustment_set in sets.minimal)
    if not sets.complete:
        lines.append(f"There may be more than these {len(sets):,}.")
    if sets.optimal:
        lines.append(format_paragraph(f"The most precise set is {', '.join(sets.optimal)}."))
    lines += format_sections(
        ("Instruments", format_bullets(map(_format_indirect_estimand, sets.instruments))),
        (
            "Front door",
            format_bullets([_format_indirect_estimand(sets.front_door)] if sets.front_door else []),
        ),
    )
    return "\n".join(lines)


def _format_indirect_estimand(estimand: IndirectEstimand) -> str:
    conditioning_text = f", given {', '.join(estimand.given)}" if estimand.given else ""
    return ", ".join(estimand.variables) + conditioning_text
