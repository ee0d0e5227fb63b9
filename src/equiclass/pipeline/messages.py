"""The assumptions, notes and reasons that the pipeline produces."""

from typing import Literal

from equiclass.choices import Stage
from equiclass.messages import Message

type _Pairs = tuple[tuple[str, str], ...]
type _Triple = tuple[str, str, str]


class CausalStructure(Message, frozen=True):
    """The assumption of acyclicity, and of causal sufficiency unless hidden causes are allowed."""

    allows_hidden_causes: bool
    has_time: bool


class Faithfulness(Message, frozen=True):
    """The assumption that every independence follows from the graph."""


class CorrectKnowledge(Message, frozen=True):
    """The assumption that the prior knowledge holds."""


class CustomModel(Message, frozen=True):
    """The assumption that the user's score or test suits independent rows."""

    kind: Literal["score", "test"]


class SignificanceLevel(Message, frozen=True):
    """The assumption that a p-value above `alpha` means independence."""

    test_name: str
    alpha: float


class PagLegend(Message, frozen=True):
    """The meaning of a PAG's edge types."""


class SelectionMarks(Message, frozen=True):
    """The meaning of the edge types that indicate selection bias."""


class ConfoundedLags(Message, frozen=True):
    """The meaning of a lagged link if hidden causes are allowed."""


class StagesCurtailed(Message, frozen=True):
    """The time limit cut these stages, other than the search, short."""

    stages: tuple[Stage, ...]


class TimeLimitReached(Message, frozen=True):
    """The search stopped after `seconds`."""

    seconds: float | None
    has_posterior: bool


class SamplerNotConverged(Message, frozen=True):
    """The Markov chains disagree."""


class UnfinishedSearch(Message, frozen=True):
    """The time limit left a pair without posterior probabilities."""


class ExcludedColumns(Message, frozen=True):
    """Columns that were excluded for the same `reason`, as `DataSummary.set_aside` words it."""

    names: tuple[str, ...]
    reason: str


class TiersWithoutColumns(Message, frozen=True):
    """Excluded columns were removed from the tiers."""

    names: tuple[str, ...]


class SingleTierIgnored(Message, frozen=True):
    """The tiers were dropped, because only one has variables."""


class KnowledgeConflict(Message, frozen=True):
    """The findings of the data alone that the knowledge denies."""

    arrows: _Pairs
    adjacencies: _Pairs
    absent_edges: _Pairs


class UnsharedLaggedCause(Message, frozen=True):
    """An edge is oriented because `cause` is a parent of its `endpoint` only."""

    cause: str
    endpoint: str


class UnreliableTriple(Message, frozen=True):
    """An arrow rests on a triple whose tests are ambiguous, or else conflict with others."""

    triple: _Triple
    is_ambiguous: bool


class TripleNote(Message, frozen=True):
    """A number of unshielded triples, and the first few."""

    count: int
    examples: tuple[_Triple, ...]


class OverruledColliders(TripleNote, frozen=True):
    """Colliders that conflict with stronger evidence."""


class OverruledNoncolliders(TripleNote, frozen=True):
    """Colliders of the class that their own tests reject."""


class AmbiguousTriples(TripleNote, frozen=True):
    """Triples that the tests do not classify."""


class PairNote(Message, frozen=True):
    """A note on some pairs of variables."""

    pairs: _Pairs


class ArbitraryOrientations(PairNote, frozen=True):
    """Edges that are directed in the class only so that it has a member."""


class RejectedRules(PairNote, frozen=True):
    """Edges on which an FCI rule conflicted with other marks."""


class RequiredIndependentPairs(PairNote, frozen=True):
    """Required edges whose endpoints a test separates."""


class ForbiddenDependentPairs(PairNote, frozen=True):
    """Forbidden edges whose endpoints no test separates."""


class TruncatedPossibleDsep(PairNote, frozen=True):
    """Edges that were tested against only `max_set_count` subsets of Possible-D-SEP."""

    max_set_count: int


class TruncatedNeighbourSets(Message, frozen=True):
    """Variables with more than `max_set_count` conditioning sets of one size."""

    names: tuple[str, ...]
    max_set_count: int


class DepthLimitReached(Message, frozen=True):
    """Larger conditioning sets than `max_depth` remained untested."""

    max_depth: int


class ExogenousPair(Message, frozen=True):
    """An edge between two exogenous variables is a correlation."""


class UnearnedArrow(Message, frozen=True):
    """The point estimate's arrow is compelled with too low a `certainty`."""

    cause: str
    effect: str
    certainty: float


class AddedEdge(Message, frozen=True):
    """An edge is probable, although the point estimate omits it."""


class VariousVStructures(Message, frozen=True):
    """The posterior compels an arrow, though the point estimate's v-structure is unearned."""


class SeparatingTest(Message, frozen=True):
    """A pair's test with the largest p-value, which is None if the search timed out first.

    `is_withheld` means that the pair has no edge although the test rejected independence.
    """

    conditioning_set: tuple[str, ...]
    p_value: float | None
    is_withheld: bool


class AbsentEdge(Message, frozen=True):
    """Why `a` and `b` are not adjacent: a test, the knowledge, or a low `probability`."""

    a: str
    b: str
    test: SeparatingTest | None
    violation: Message | None
    probability: float | None


class IndependentPair(Message, frozen=True):
    """Neither variable of a grouped pair predicts the other."""


class AncestralCauses(Message, frozen=True):
    """The causes are ranked over MAGs, whose directed edges need not be direct."""


class LaggedCauses(Message, frozen=True):
    """The causes are ranked by lag, from independently sampled lagged links."""


class EffectCountLimited(Message, frozen=True):
    """Only the first `effect_count` variables of a ranking have an effect estimate."""

    effect_count: int


class EffectUnavailable(Message, frozen=True):
    """A ranking lacks an effect, whose estimation was refused with `error`."""

    error: Exception | str


class MissingEffects(Message, frozen=True):
    """In all, `effect_count` effects of a ranking could not be estimated."""

    effect_count: int


class UnorderedCause(Message, frozen=True):
    """The variable `name` has more than two unordered levels, and so no standardised effect."""

    name: str
