"""Explanations of the edges of a PAG: their marks, and the rules that oriented them."""

import math
from collections.abc import Mapping

from equiclass.equivalence import messages
from equiclass.equivalence.knowledge import EMPTY_KNOWLEDGE, Knowledge
from equiclass.graphs.graph import NamePair, sort_pair
from equiclass.graphs.pag import IndexPair, Justification, PagBuilder
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.messages import Message

_MARK_NAMES: dict[int, messages.MarkName] = {TAIL: "tail", ARROW: "arrowhead", CIRCLE: "circle"}
_MARK_RANKS = {TAIL: 0, CIRCLE: 1, ARROW: 2}
"""An edge is explained from the endpoint whose mark has the lower rank."""


def explain_marks(
    pag: PagBuilder,
    names: tuple[str, ...],
    knowledge: Knowledge = EMPTY_KNOWLEDGE,
    unearned_certainties: Mapping[IndexPair, float] = {},
    node_limit: float = math.inf,
) -> dict[NamePair, messages.PagEdgeReason]:
    """Return an explanation of each edge of `pag`, keyed by its sorted pair of names.

    `unearned_certainties[a, b]` is the certainty of an unearned mark at b, which is treated as a
    circle. Only edges between nodes with indices below `node_limit` are explained.
    """
    marks, justifications = pag.read_marks(), pag.justifications

    def get_earned_mark(a: int, b: int) -> int:
        """Return the mark at `b` on the edge with `a`, or a circle if it is unearned."""
        return CIRCLE if (a, b) in unearned_certainties else marks[a][b]

    reasons = {}
    for a, b in pag.ordered_pairs:
        mark_at_a, mark_at_b = get_earned_mark(b, a), get_earned_mark(a, b)
        if max(a, b) >= node_limit or (_MARK_RANKS[mark_at_a], a) > (_MARK_RANKS[mark_at_b], b):
            continue
        earned_justifications = tuple(
            _explain_justification(justifications[pair], names, knowledge)
            for pair in ((a, b), (b, a))
            if pair in justifications and pair not in unearned_certainties
        )
        unearned_marks = tuple(
            messages.UnearnedMark(names[v], _MARK_NAMES[marks[u][v]], unearned_certainties[u, v])
            for u, v in ((b, a), (a, b))
            if (u, v) in unearned_certainties
        )
        reasons[sort_pair(names[a], names[b])] = messages.PagEdgeReason(
            names[a],
            names[b],
            _MARK_NAMES[mark_at_a],
            _MARK_NAMES[mark_at_b],
            earned_justifications,
            unearned_marks,
        )
    return reasons


def _explain_justification(
    justification: Justification, names: tuple[str, ...], knowledge: Knowledge
) -> Message:
    """Return the message for one application of a rule."""
    rule, nodes = justification
    variables = tuple(names[node] for node in nodes)
    if rule == "collider":
        return messages.UnshieldedCollider(*variables)
    if rule != "knowledge":
        return messages.FciRule(rule, variables)
    a, b = variables
    if violation := knowledge.get_violation_reason(b, a) or knowledge.get_violation_reason(a, b):
        return messages.PriorKnowledge(violation)
    if a in knowledge.exogenous:
        return messages.PriorKnowledge(messages.ExogenousVariable(a))
    return messages.DesignEvidence(b, a)
