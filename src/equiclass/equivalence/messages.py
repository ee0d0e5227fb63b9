"""The reasons for an edge's orientation, as typed records."""

from typing import Literal

from equiclass.messages import Message

MarkName = Literal["tail", "arrowhead", "circle"]


class RandomisedVariable(Message, frozen=True):
    """The knowledge states that `variable` is randomised."""

    variable: str


class ExogenousVariable(Message, frozen=True):
    """The knowledge states that `variable` is exogenous."""

    variable: str


class RequiredEdge(Message, frozen=True):
    """The knowledge requires the edge `cause -> effect`."""

    cause: str
    effect: str


class ForbiddenEdge(Message, frozen=True):
    """The knowledge forbids the edge `cause -> effect`."""

    cause: str
    effect: str


class ForbiddenAdjacency(Message, frozen=True):
    """The knowledge forbids any edge between `a` and `b`."""

    a: str
    b: str


class TierOrder(Message, frozen=True):
    """The variable `earlier` is in an earlier tier than the variable `later`."""

    earlier: str
    later: str


class LastVariable(Message, frozen=True):
    """The variable `name` comes after every variable that is not also last."""

    name: str


class UnlinkedTier(Message, frozen=True):
    """The variables `a` and `b` are in the same tier, which has no internal edges."""

    a: str
    b: str


class PriorKnowledge(Message, frozen=True):
    """An orientation follows from `statement`, which the opposite orientation would violate."""

    statement: Message


class VaryingMechanism(Message, frozen=True):
    """The mechanism of `variable`, one endpoint of the edge, varies between groups."""

    variable: str


class InterventionOnEndpoint(Message, frozen=True):
    """Exactly one endpoint of the edge is in `targets`. `label` names the experiment, if given."""

    label: str | None
    targets: tuple[str, ...]


class GivenOrientation(Message, frozen=True):
    """The input graph orients the edge, but no known evidence does."""


class VStructure(Message, frozen=True):
    """The edge `parent -> collider` forms a v-structure with `other_parent`."""

    parent: str
    collider: str
    other_parent: str


class MeekRule(Message, frozen=True):
    """Meek's rule number `rule` orients `edge`, given the directed edges in `premises`.

    `root_constraint` is the evidence that the orientation was propagated from, or None if
    independences compel it.
    """

    rule: int
    edge: tuple[str, str]
    premises: tuple[tuple[str, str], ...]
    root_constraint: Message | None


class ReversibleEdge(Message, frozen=True):
    """The class has members with each orientation of the edge between `a` and `b`."""

    a: str
    b: str


class NonadjacentPair(Message, frozen=True):
    """No edge joins `a` and `b`."""

    a: str
    b: str


class SeparablePair(Message, frozen=True):
    """No edge of a PAG joins `a` and `b`, so some set of observed variables separates them."""

    a: str
    b: str


class UnshieldedCollider(Message, frozen=True):
    """In a PAG, `collider` is a collider between the nonadjacent variables `a` and `b`."""

    a: str
    collider: str
    b: str


class FciRule(Message, frozen=True):
    """The FCI orientation `rule`, "rule 1" to "rule 10" (Zhang 2008), applies to `variables`."""

    rule: str
    variables: tuple[str, ...]


class DesignEvidence(Message, frozen=True):
    """Groups or experiments are evidence against the edge `cause -> effect`."""

    cause: str
    effect: str


class UnearnedMark(Message, frozen=True):
    """The best PAG has `mark` at `variable`, compelled with posterior probability `certainty`."""

    variable: str
    mark: MarkName
    certainty: float


class PagEdgeReason(Message, frozen=True):
    """The earned marks of the PAG's edge between `a` and `b`, and their `justifications`.

    Each mark in `unearned_marks` counts as a circle in `mark_at_a` and `mark_at_b`.
    """

    a: str
    b: str
    mark_at_a: MarkName
    mark_at_b: MarkName
    justifications: tuple[Message, ...]
    unearned_marks: tuple[UnearnedMark, ...]
