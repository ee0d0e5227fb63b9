"""The wording of the messages in `pipeline.messages`."""

import math

from equiclass.choices import Stage
from equiclass.errors import format_list, format_percent
from equiclass.pipeline import messages
from equiclass.views.messages.registry import format_message, register_constant_texts

_MAX_EXAMPLE_COUNT = 5

register_constant_texts(
    {
        messages.Faithfulness: (
            "Effects do not cancel exactly, so each independence reflects the graph (faithfulness)."
        ),
        messages.CorrectKnowledge: "The prior knowledge is correct.",
        messages.PagLegend: (
            "A -> B: A causes B, perhaps through other variables. A <-> B: neither causes the "
            "other; they share an unmeasured confounder. A @-> B: B does not cause A; A causes B, "
            "they share an unmeasured confounder, or both. A @-@ B: neither endpoint is determined."
        ),
        messages.SelectionMarks: (
            "A -- B and A @-- B: a variable at a plain end affects which rows were selected "
            "(selection bias). If none does, a test has erred there."
        ),
        messages.ConfoundedLags: (
            "A lagged link means that the past causes the present, or that the two share an "
            "unmeasured confounder."
        ),
        messages.SamplerNotConverged: (
            "The MCMC sampler has not converged, so the probabilities are approximate, and an "
            "arrow on which its chains disagree is not earned."
        ),
        messages.SingleTierIgnored: (
            "One tier constrains nothing, since variables in no tier are unconstrained. Add a "
            "second tier with the variables that come before or after it."
        ),
        messages.UnfinishedSearch: "the search stopped at its time limit, so this is undecided",
        messages.ExogenousPair: "both are exogenous, so they are only correlated",
        messages.VariousVStructures: (
            "it is compelled with high posterior probability, though by varying evidence"
        ),
        messages.IndependentPair: (
            "once each may vary between groups, neither helps to predict the other"
        ),
    }
)


def _format_pairs(message: messages.PairNote) -> str:
    return format_list((f"{a} - {b}" for a, b in message.pairs), _MAX_EXAMPLE_COUNT)


@format_message.register
def _format_causal_structure(message: messages.CausalStructure) -> str:
    feedback = "feedback within one time step" if message.has_time else "feedback"
    if message.allows_hidden_causes:
        return f"Unmeasured confounders are allowed, but there is no {feedback}."
    return f"There is no unmeasured confounder (causal sufficiency), and no {feedback}."


@format_message.register
def _format_custom_model(message: messages.CustomModel) -> str:
    return f"The custom {message.kind} suits the data, and the rows are independent."


@format_message.register
def _format_significance_level(message: messages.SignificanceLevel) -> str:
    return (
        f"A pair is independent if the {message.test_name} test gives p > {message.alpha:.2g}, so "
        "weak edges can be missed."
    )


_CURTAILED_STAGES: dict[Stage, str] = {
    "changes": "the changes of mechanisms were not estimated",
    "collinearity": "not every column was tested for an exact linear relation",
    "effects": "not every effect was estimated",
    "imputation": "the EM estimate for missing values stopped before it converged",
    "layout": "the graph is drawn as a matrix",
    "questions": "no questions were ranked",
    "ranking": "the causes of the outcome were not ranked",
    "report": "the report omits some pictures and the plan of experiments",
    "stability": "stability was not measured",
    "strengths": "the strengths of the edges were not computed",
    "survives": "the arrows were not tested against unmeasured confounders",
}


@format_message.register
def _format_curtailed_stages(message: messages.StagesCurtailed) -> str:
    clauses = "; ".join(_CURTAILED_STAGES[stage] for stage in message.stages)
    return f"Because of the time limit, {clauses}."


@format_message.register
def _format_time_limit(message: messages.TimeLimitReached) -> str:
    text = (
        f"The search stopped at its time limit of {message.seconds} s. This is the highest-scoring "
        "class found by then, and may be far from the optimum."
    )
    if message.has_posterior:
        return text
    return (
        f"{text} It has no posterior probabilities, so the data earn no arrow, and a missing edge "
        "is no evidence of independence."
    )


@format_message.register
def _format_excluded_columns(message: messages.ExcludedColumns) -> str:
    verb = "are each" if len(message.names) > 1 else "is"
    return f"{format_list(message.names, 40)} {verb} excluded: {message.reason}."


@format_message.register
def _format_tiers_without_columns(message: messages.TiersWithoutColumns) -> str:
    return f"The tiers apply without these excluded columns: {format_list(message.names)}."


@format_message.register
def _format_knowledge_conflict(message: messages.KnowledgeConflict) -> str:
    findings = [
        *(f"{a} -> {b}" for a, b in message.arrows),
        *(f"an edge between {a} and {b}" for a, b in message.adjacencies),
        *(f"no edge between {a} and {b}" for a, b in message.absent_edges),
    ]
    return (
        "The knowledge overruled strong evidence. Without it, the data would give "
        f"{format_list(findings)}. Either the knowledge is wrong there, or an unmeasured "
        "confounder or another failure of the model explains the evidence."
    )


@format_message.register
def _format_unshared_lagged_cause(message: messages.UnsharedLaggedCause) -> str:
    return f"{message.cause} acts on {message.endpoint}, and not on the other endpoint"


@format_message.register
def _format_unreliable_triple(message: messages.UnreliableTriple) -> str:
    fault = "are ambiguous" if message.is_ambiguous else "conflict with others"
    return f"no arrow is earned: the tests of {' - '.join(message.triple)} {fault}"


@format_message.register
def _format_triple_note(message: messages.TripleNote) -> str:
    template = "{} - {} - {}"
    match message:
        case messages.OverruledColliders():
            heading = "Colliders that conflict with stronger evidence and are not drawn"
            template = "{} -> {} <- {}"
        case messages.OverruledNoncolliders():
            heading = "Colliders of the class that are in conflict with their own tests"
        case _:
            heading = "Triples that are ambiguous, as the tests do not say if they are colliders"
    examples = ", ".join(template.format(*triple) for triple in message.examples)
    omitted_count = message.count - len(message.examples)
    return f"{heading}: {examples}{f' and {omitted_count:,} more' if omitted_count else ''}."


@format_message.register
def _format_arbitrary_orientations(message: messages.ArbitraryOrientations) -> str:
    return (
        "These edges have no earned arrow, but are directed in the class so that some DAG fits: "
        f"{_format_pairs(message)}. The class size and experiment plans assume those directions."
    )


@format_message.register
def _format_rejected_rules(message: messages.RejectedRules) -> str:
    return (
        "An orientation rule was not applied to these edges, because it conflicts with other "
        f"marks: {_format_pairs(message)}."
    )


@format_message.register
def _format_required_pairs(message: messages.RequiredIndependentPairs) -> str:
    pairs = _format_pairs(message)
    return f"Prior knowledge requires an edge where a test finds no dependence: {pairs}."


@format_message.register
def _format_forbidden_pairs(message: messages.ForbiddenDependentPairs) -> str:
    return f"Prior knowledge rules out an edge that the tests keep: {_format_pairs(message)}."


@format_message.register
def _format_truncated_possible_dsep(message: messages.TruncatedPossibleDsep) -> str:
    return (
        f"These edges were tested given only the {message.max_set_count:,} smallest subsets of "
        f"Possible-D-SEP, so they may be spurious: {_format_pairs(message)}. `max_depth=` sets "
        "another limit."
    )


@format_message.register
def _format_truncated_neighbour_sets(message: messages.TruncatedNeighbourSets) -> str:
    return (
        "These variables have too many conditioning sets to test them all: "
        f"{format_list(message.names, _MAX_EXAMPLE_COUNT)}. Only the strongest "
        f"{message.max_set_count:,} of each size were used, so some of their edges may be "
        "spurious. `max_depth=` tests every set up to a size."
    )


@format_message.register
def _format_depth_limit(message: messages.DepthLimitReached) -> str:
    return (
        f"The tests stopped at `max_depth={message.max_depth}`; larger conditioning sets might "
        "remove more edges."
    )


@format_message.register
def _format_unearned_arrow(message: messages.UnearnedArrow) -> str:
    certainty = math.floor(100 * message.certainty) / 100  # never rounded up to the threshold
    return (
        f"no arrow is earned: the best class has {message.cause} -> {message.effect}, but it is "
        f"compelled with a posterior probability of only {format_percent(certainty)}"
    )


@format_message.register
def _format_added_edge(_: messages.AddedEdge) -> str:
    return "the edge is more probable than not, although the best class omits it"


@format_message.register
def _format_separating_test(message: messages.SeparatingTest) -> str:
    if message.p_value is None:
        return "the time limit was reached before their test"
    conditioning_set = format_list(message.conditioning_set, 30) or "nothing"
    test = f"given {conditioning_set} (p = {message.p_value:.2g})"
    if message.is_withheld:
        return (
            "prior knowledge or the time limit leaves the edge out, although every test finds "
            f"them dependent, least so {test}"
        )
    return f"the test finds no dependence {test}"


@format_message.register
def _format_absent_edge(message: messages.AbsentEdge) -> str:
    text = f"{message.a} and {message.b} are not adjacent"
    if message.test is not None:
        text += f": {message.test}"
    if message.violation is not None:
        return f"{text}: by prior knowledge, {message.violation}"
    if message.probability is None:
        return text
    probability = format_percent(message.probability) if message.probability else "near 0"
    return f"{text}; the posterior probability of an edge is {probability}"


register_constant_texts(
    {
        messages.AncestralCauses: (
            "Unmeasured confounders are allowed, so a direct cause is an ancestor that no set of "
            "measured variables separates from the outcome. Its effect may still be indirect."
        ),
        messages.LaggedCauses: (
            "Effects are impulse responses, and the Markov blanket is that among present and past "
            "values. Indirect paths are counted as if the lagged links were independent."
        ),
    }
)


@format_message.register
def _format_effect_count_limited(message: messages.EffectCountLimited) -> str:
    return (
        f"Effects are estimated for the first {message.effect_count:,} variables. To estimate "
        "another, use `effect(x, y)`."
    )


@format_message.register
def _format_effect_unavailable(message: messages.EffectUnavailable) -> str:
    return str(message.error)


@format_message.register
def _format_missing_effects(message: messages.MissingEffects) -> str:
    return (
        f"In all, {message.effect_count:,} effects could not be estimated. For the reason of each, "
        "use `effect(x, y)`."
    )


@format_message.register
def _format_unordered_cause(message: messages.UnorderedCause) -> str:
    return (
        f"{message.name} has unordered levels, and so no standardised effect. To compare two "
        "levels, use `effect(x, y)`."
    )
