"""The wording of the messages in `equivalence.messages`."""

from equiclass.equivalence import messages
from equiclass.errors import format_list, format_percent
from equiclass.views.messages.registry import format_message

_MEEK_RULE_TEMPLATES = {
    1: "{first[0]} -> {a}, because the reverse would create a new v-structure",
    2: "{a} -> {first[1]} -> {b}, because the reverse would create a cycle",
    3: "{first[0]} -> {b} <- {last[0]}, whose endpoints are both adjacent to {a}",
    4: "{first[0]} -> {first[1]} -> {b}, where {first[0]} is adjacent to {a}",
}
_FCI_RULE_TEMPLATES = {
    "rule 1": "{1} is not a collider between {0} and {2}, and does not cause {0}",
    "rule 2": "the path through {1} would otherwise close a cycle",
    "rule 3": "{1} is a collider between {0} and {2}, but {3} is not",
    "rule 4": "the test of {0} and {3} orients {2}, on a discriminating path through {1}",
    "rule 5": "the edge is on a chordless cycle with no collider",
    "rule 6": "follows from {0} -- {1}",
    "rule 7": "{1} is not a collider between {0} and {2}",
    "rule 8": "follows from the path through {1}",
    "rule 9": "follows from a path through {1} that has no collider",
    "rule 10": "{0} causes {1} or {3}, and both of them cause {2}",
}
_PAG_EDGE_TEMPLATES = {
    ("tail", "arrowhead"): "{a} causes {b}",
    ("arrowhead", "arrowhead"): "neither causes the other, so they share an unmeasured confounder",
    ("circle", "arrowhead"): "{b} does not cause {a}",
    ("circle", "circle"): "either may cause the other, or they may share an unmeasured confounder",
    ("tail", "tail"): "both affect which rows were selected",
    ("tail", "circle"): "{a} affects which rows were selected",
}


@format_message.register
def _format_randomised_variable(message: messages.RandomisedVariable) -> str:
    return f"{message.variable} is randomised"


@format_message.register
def _format_exogenous_variable(message: messages.ExogenousVariable) -> str:
    return f"{message.variable} is exogenous"


@format_message.register
def _format_required_edge(message: messages.RequiredEdge) -> str:
    return f"{message.cause} -> {message.effect} is required"


@format_message.register
def _format_forbidden_edge(message: messages.ForbiddenEdge) -> str:
    return f"{message.cause} -> {message.effect} is forbidden"


@format_message.register
def _format_forbidden_adjacency(message: messages.ForbiddenAdjacency) -> str:
    return f"an edge between {message.a} and {message.b} is forbidden"


@format_message.register
def _format_tier_order(message: messages.TierOrder) -> str:
    return f"{message.earlier} is in an earlier tier than {message.later}"


@format_message.register
def _format_last_variable(message: messages.LastVariable) -> str:
    return f"{message.name} comes last"


@format_message.register
def _format_unlinked_tier(message: messages.UnlinkedTier) -> str:
    return f"{message.a} and {message.b} are in a tier with no internal edges"


@format_message.register
def _format_prior_knowledge(message: messages.PriorKnowledge) -> str:
    return f"by prior knowledge, {message.statement}"


@format_message.register
def _format_varying_mechanism(message: messages.VaryingMechanism) -> str:
    return f"the mechanism of {message.variable} varies between groups"


@format_message.register
def _format_intervention_on_endpoint(message: messages.InterventionOnEndpoint) -> str:
    experiment = f"do({format_list(message.targets)})"
    if message.label is not None:
        experiment = f"{message.label!r}, {experiment},"
    return f"the experiment {experiment} intervenes on exactly one endpoint"


@format_message.register
def _format_given_orientation(message: messages.GivenOrientation) -> str:
    return (
        "given in the graph; independences alone do not compel it, so it must come from an "
        "experiment, groups or prior knowledge"
    )


@format_message.register
def _format_v_structure(message: messages.VStructure) -> str:
    return f"v-structure {message.parent} -> {message.collider} <- {message.other_parent}"


@format_message.register
def _format_meek_rule(message: messages.MeekRule) -> str:
    a, b = message.edge
    premise_text = _MEEK_RULE_TEMPLATES[message.rule].format(
        a=a, b=b, first=message.premises[0], last=message.premises[-1]
    )
    text = f"Meek's rule {message.rule}: follows from {premise_text}"
    if message.root_constraint is None:
        return text
    return f"{text} (original evidence: {message.root_constraint})"


@format_message.register
def _format_reversible_edge(message: messages.ReversibleEdge) -> str:
    a, b = message.a, message.b
    return f"undirected: some members have {a} -> {b}, others {b} -> {a}"


@format_message.register
def _format_nonadjacent_pair(message: messages.NonadjacentPair) -> str:
    return f"{message.a} and {message.b} are not adjacent"


@format_message.register
def _format_separable_pair(message: messages.SeparablePair) -> str:
    return f"{message.a} and {message.b} are not adjacent: some observed set separates them"


@format_message.register
def _format_unshielded_collider(message: messages.UnshieldedCollider) -> str:
    return f"collider at {message.collider} between {message.a} and {message.b}"


@format_message.register
def _format_fci_rule(message: messages.FciRule) -> str:
    return f"{message.rule}: {_FCI_RULE_TEMPLATES[message.rule].format(*message.variables)}"


@format_message.register
def _format_design_evidence(message: messages.DesignEvidence) -> str:
    return f"the groups or experiments are evidence against {message.cause} -> {message.effect}"


@format_message.register
def _format_unearned_mark(message: messages.UnearnedMark) -> str:
    article = "an" if message.mark == "arrowhead" else "a"
    return (
        f"the best PAG has {article} {message.mark} at {message.variable}, but the posterior "
        f"probability that it is compelled is only {format_percent(message.certainty)}"
    )


@format_message.register
def _format_pag_edge_reason(message: messages.PagEdgeReason) -> str:
    template = _PAG_EDGE_TEMPLATES[message.mark_at_a, message.mark_at_b]
    text = template.format(a=message.a, b=message.b)
    if message.justifications:
        text += f" ({'; '.join(dict.fromkeys(map(str, message.justifications)))})"
    return "; ".join([text, *map(str, message.unearned_marks)])
