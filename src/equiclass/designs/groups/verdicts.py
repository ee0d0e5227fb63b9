"""Classification of edges as oriented, undecided or in conflict, from their log odds."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from equiclass.constants import (
    DEFAULT_GROUP_ALPHA,
    MAX_GROUP_TEST_CELL_COUNT,
    MIN_ORIENTING_GROUP_COUNT,
)
from equiclass.designs.groups import messages
from equiclass.designs.groups.direction_odds import compute_direction_log_odds
from equiclass.designs.groups.edge_evidence import EdgeEvidence, compute_edge_evidence
from equiclass.designs.groups.level_data import LevelData
from equiclass.designs.groups.random_intercepts import RandomIntercepts
from equiclass.designs.summaries import DirectionTest, Verdict
from equiclass.graphs.graph import NamePair
from equiclass.jit.executor import TaskExecutor
from equiclass.messages import Message
from equiclass.options import DiscoveryOptions

_MAX_PLOTTED_GROUP_COUNT = 100
"""Maximum number of groups whose intercepts are stored for a plot."""

EdgeFamily = tuple[int, ...]
"""Node indices: an edge's endpoints, then the covariates treated as parents of both."""


class DirectionVerdict(NamedTuple):
    """The conclusion on one edge's direction.

    Attributes
    ----------
    verdict : str
        "oriented", "undecided" or "conflict".
    arrow : pair of str
        The favoured direction, as (cause, effect).
    reason : Message
        The explanation shown to the user.
    log_odds : float
        Log odds of `arrow` against its reverse.
    robustness : float or None
        Lower confidence bound on the intercept correlation that the reverse direction requires.
    evidence : EdgeEvidence or None
        The statistics, with `arrow` first; None if there are too few groups.
        With several levels, they are those of the level that decides the verdict.
    level_log_odds : mapping
        The share of `log_odds` from each level that could be tested, by its name.
    """

    verdict: Verdict
    arrow: NamePair
    reason: Message
    log_odds: float = 0.0
    robustness: float | None = None
    evidence: EdgeEvidence | None = None
    level_log_odds: Mapping[str, float] = {}

    def build_test_records(self, include_points: bool) -> list[DirectionTest]:
        """Return records of the evidence against `arrow` and against its reverse.

        With `include_points`, each has the two intercepts of a sample of groups.
        """
        if self.evidence is None:
            return []
        slope_log_odds = self.evidence.slope_log_odds
        return [
            DirectionTest(
                cause=a,
                effect=b,
                p_value=min(p_value, _compute_p_value_bound(signed_log_odds)),
                de_finetti_p=p_value,
                likelihood_p=_compute_p_value_bound(signed_log_odds),
                intercept_correlation=round(intercepts.correlation, 2),
                intercepts=_sample_intercept_points(intercepts) if include_points else None,
            )
            for (a, b), p_value, signed_log_odds, intercepts in zip(
                (self.arrow, self.arrow[::-1]),
                self.evidence.p_values,
                (slope_log_odds, -slope_log_odds),
                self.evidence.intercepts,
            )
        ]


class _LevelResult(NamedTuple):
    """One level's evidence on an edge, and its log odds of first -> second."""

    column: str
    log_odds: float
    evidence: EdgeEvidence


class GroupOrienter:
    """Calculator of direction verdicts, which caches each level's evidence on each edge family.

    The levels' random effects are independent, so their log odds add. `correlation_scales` has
    each level's latest estimate of the standard deviation of intercept correlations.
    """

    def __init__(
        self,
        names: Sequence[str],
        levels: Sequence[LevelData],
        options: DiscoveryOptions,
        use_triplets: bool = False,
    ) -> None:
        self._names, self._levels, self._use_triplets = names, levels, use_triplets
        self._samples = [level.data.testing_sample for level in levels]
        self._options, self._alpha = options, options.alpha or DEFAULT_GROUP_ALPHA
        self._evidence_cache: dict[tuple[int, EdgeFamily], EdgeEvidence | int] = {}
        self.correlation_scales = [0.0] * len(levels)

    def compute_verdicts(
        self, families: Sequence[EdgeFamily], executor: TaskExecutor
    ) -> list[DirectionVerdict]:
        """Return a verdict for each of `families`, and update `correlation_scales`."""
        results: dict[EdgeFamily, list[_LevelResult]] = {family: [] for family in families}
        group_counts, test_count = dict.fromkeys(families, 0), 0
        for index, level in enumerate(self._levels):
            keys = [(index, f) for f in families if level.is_testable[list(f[:2])].all()]
            uncached = [key for key in keys if key not in self._evidence_cache]
            computed = executor.map_tasks(
                self._compute_evidence, uncached, lambda: "orienting by groups"
            )
            self._evidence_cache |= zip(uncached, computed)
            tested: dict[EdgeFamily, EdgeEvidence] = {}
            for _, family in keys:
                evidence = self._evidence_cache[index, family]
                if isinstance(evidence, EdgeEvidence):
                    tested[family] = evidence
                else:
                    group_counts[family] = max(group_counts[family], evidence)
            log_odds, self.correlation_scales[index] = compute_direction_log_odds(
                list(tested.values()), self._options.tolerance
            )
            for (family, evidence), value in zip(tested.items(), log_odds.tolist()):
                results[family].append(_LevelResult(level.column, value, evidence))
            test_count += len(tested)
        verdicts = []
        for family in families:
            edge = self._names[family[0]], self._names[family[1]]
            if results[family]:
                verdicts.append(self._build_verdict(edge, results[family], test_count))
            else:
                reason = messages.TooFewGroups(group_counts[family], MIN_ORIENTING_GROUP_COUNT)
                verdicts.append(DirectionVerdict("undecided", edge, reason))
        return verdicts

    def _compute_evidence(self, key: tuple[int, EdgeFamily]) -> EdgeEvidence | int:
        """Return a level's evidence on a family, or its count of usable groups if too small."""
        level_index, family = key
        data = self._samples[level_index].select_complete_cases(family).testing_sample
        if len(data.grouping) < MIN_ORIENTING_GROUP_COUNT:
            return len(data.grouping)
        row_count = MAX_GROUP_TEST_CELL_COUNT // len(self._names)
        return compute_edge_evidence(data, row_count, self._use_triplets)

    def _build_verdict(
        self, edge: NamePair, results: list[_LevelResult], test_count: int
    ) -> DirectionVerdict:
        signed_log_odds = sum((result.log_odds for result in results), -0.0)
        sign, log_odds = math.copysign(1, signed_log_odds), abs(signed_log_odds)
        is_decisive = log_odds > 0 and math.tanh(log_odds / 2) >= self._options.certainty
        evidence = max(results, key=lambda result: sign * result.log_odds).evidence
        worst_fit = min((result.evidence for result in results), key=lambda e: max(e.p_values))
        is_conflict = not is_decisive and max(worst_fit.p_values) <= self._alpha / test_count
        if is_conflict:
            evidence = worst_fit
        if sign < 0:
            edge, evidence = edge[::-1], evidence.reverse_direction()
        reverse_intercepts = evidence.intercepts[1]
        robustness = reverse_intercepts.compute_correlation_bound(self._alpha)
        verdict: Verdict = "undecided"
        reason: Message = messages.DirectionOdds(*edge, log_odds)
        if evidence.matched_endpoint is not None:
            reason = messages.MatchedDesign(edge[evidence.matched_endpoint])
        elif is_decisive:
            correlation: float | None = abs(reverse_intercepts.correlation)
            if _compute_p_value_bound(-evidence.slope_log_odds) <= self._alpha:
                robustness, correlation = 1.0, None
            verdict, reason = "oriented", messages.DecisiveOdds(*edge, log_odds, correlation)
        elif is_conflict:
            verdict, reason = "conflict", messages.BothDirectionsRejected(evidence.p_values)
        shares = {result.column: sign * result.log_odds for result in results}
        return DirectionVerdict(verdict, edge, reason, log_odds, robustness, evidence, shares)


def _sample_intercept_points(intercepts: RandomIntercepts) -> list[list[float]]:
    step = -(-intercepts.points.shape[1] // _MAX_PLOTTED_GROUP_COUNT)
    points: list[list[float]] = (intercepts.points[:, ::step].round(2) + 0.0).tolist()
    return points


def _compute_p_value_bound(log_odds: float) -> float:
    """Return an upper bound on the p-value of a hypothesis with `log_odds` (Markov bound)."""
    return math.exp(min(log_odds, 0.0))
