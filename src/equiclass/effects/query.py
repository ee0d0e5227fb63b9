"""Evaluation of one estimand under an assumed graph or a posterior over graphs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from fractions import Fraction
from math import exp

from equiclass.effects import messages
from equiclass.effects.allocation import find_allocation_roles
from equiclass.effects.covariates import (
    list_unadjusted_columns,
    select_excluded_covariates,
)
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import AnnotatedEstimate, EstimationData
from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.identification.adjustment_cases import AdjustmentCase, resolve_node_pair
from equiclass.effects.identification.ancestral import list_mags
from equiclass.effects.identification.assumed_graph import AssumedGraph
from equiclass.effects.identification.back_door import NodeSet
from equiclass.effects.identification.posterior_graphs import (
    PLAUSIBILITY_THRESHOLD,
    PosteriorGraphs,
)
from equiclass.effects.identification.strategy import IdentificationStrategy, NotIdentifiedError
from equiclass.effects.pooling import (
    EstimateCluster,
    cluster_estimates,
    find_undecided_variables,
    pool_estimates,
)
from equiclass.effects.results import Effect, EffectBasis, EffectEstimate, UncleanedEstimate
from equiclass.effects.screening import AdjustmentScreen
from equiclass.effects.subgroups import (
    compute_modification_p_value,
    is_shared_model_adequate,
    list_subgroups,
)
from equiclass.errors import format_list, validate_parameter
from equiclass.graphs.graph import Graph
from equiclass.graphs.reachability import find_possible_descendants
from equiclass.messages import Message

GraphSource = AssumedGraph | PosteriorGraphs


class EffectQuery:
    """Evaluator of one `Estimand` that caches the estimate of each strategy."""

    def __init__(
        self, estimation_data: EstimationData, estimand: Estimand, confidence: float
    ) -> None:
        validate_parameter("confidence", confidence, 0 < confidence < 1, "in (0, 1)")
        if estimand.within is not None and estimand.subgroup is None:
            estimation_data = estimation_data.with_design_cache()
        self.estimand, self.confidence, self._data = estimand, confidence, estimation_data
        self._estimate_cache: dict[IdentificationStrategy, AnnotatedEstimate] = {}

    def estimate_effect(self, graph_source: GraphSource) -> Effect:
        """Return the effect under `graph_source`, with subgroup effects if requested.

        Raise `NotEstimableError` if the effect is not identified or the data cannot estimate it.
        """
        cause, outcome = self.estimand.cause, self.estimand.outcome
        names = list_censoring_covariates(self._data, graph_source, self.estimand)
        self.estimand = self.estimand._replace(censoring_covariates=names)
        try:
            effect = (
                self._estimate_in_assumed_graph(graph_source)
                if isinstance(graph_source, AssumedGraph)
                else self._estimate_in_posterior(graph_source)
            )
        except (NotEstimableError, NotIdentifiedError) as error:
            reason = f"Can't estimate the effect of {cause} on {outcome}: {error}"
            raise NotEstimableError(_join_sentences([reason])) from None
        if self.estimand.within is None or self.estimand.subgroup is not None:
            return effect
        return self._add_subgroup_effects(effect, graph_source, self.estimand.within)

    def _add_subgroup_effects(
        self, effect: Effect, graph_source: GraphSource, column: str
    ) -> Effect:
        cause, notes, subgroups = self.estimand.cause, list(effect.notes), {}
        if isinstance(graph_source, PosteriorGraphs):
            predecessors = graph_source.find_predecessors(cause)
            if column not in predecessors:
                notes.append(str(messages.UnaffectedSubgroups(cause, column)))
        if graph_source.may_affect(cause, column):
            raise NotEstimableError(
                f"Can't split the effect by {column}, since {cause} may affect it. If it came "
                "first, say so in the graph or the knowledge."
            )
        estimands = list_subgroups(self._data, self.estimand, column)
        for level, estimand in estimands.items():
            subgroup_query = EffectQuery(self._data, estimand, self.confidence)
            try:
                subgroups[level] = subgroup_query.estimate_effect(graph_source)
            except NotEstimableError as error:
                notes.append(str(messages.SubgroupNotEstimable(column, level, error)))
        if not all(subgroup.identified for subgroup in subgroups.values()):
            notes.append(str(messages.ModificationNotTested(column)))
        p_value = compute_modification_p_value(subgroups.values())
        has_poor_overlap = any(e.overlap and e.overlap.is_poor for e in subgroups.values())
        if p_value is not None and column not in self._data.encoder.levels and not has_poor_overlap:
            with suppress(NotEstimableError):
                shared = {
                    level: EffectQuery(
                        self._data, estimands[level]._replace(shares_model=True), self.confidence
                    ).estimate_effect(graph_source)
                    for level in subgroups
                }
                if is_shared_model_adequate(shared.values(), subgroups.values()):
                    subgroups = shared
                    notes.append(str(messages.SharedSubgroupModel(column)))
        return replace(
            effect, subgroups=subgroups, notes=tuple(notes), modification_p_value=p_value
        )

    def _build_null_estimate(self, weight: Fraction) -> EffectEstimate:
        """Return the estimate for graphs without a causal path: 0, or a curve's mean outcome."""
        if self.estimand.dose_index is None:
            return _build_zero_effect(weight)
        strategy = IdentificationStrategy((), frozenset([self.estimand.outcome]))
        estimand = self.estimand._replace(dose_index=-1)
        estimate, _ = self._data.compute_estimate(estimand, strategy, self.confidence)
        return replace(estimate, weight=weight, adjustment=None, method=None)

    def _estimate_in_assumed_graph(self, assumed_graph: AssumedGraph) -> Effect:
        required_names = {*self.estimand[:2], *self.estimand.conditioned_columns}
        if latent_names := assumed_graph.latent & required_names:
            raise NotIdentifiedError(f"the graph marks {min(latent_names)} as latent")
        estimates = self._estimate_cases(assumed_graph)
        notes: list[Message] = [n for n in self._list_unmatched_nodes(assumed_graph) if n.nearest]
        if assumed_graph.selected:
            notes.append(messages.SelectedRows(tuple(sorted(assumed_graph.selected))))
        if assumed_graph.unearned:
            affected = find_possible_descendants(assumed_graph.graph, [self.estimand.cause])
            if edges := tuple(sorted(e for e in assumed_graph.unearned if e[1] in affected)):
                notes.append(messages.UnearnedArrows(edges))
        return self._build_effect(estimates, "graph", ("graph",), notes)

    def _list_unmatched_nodes(self, assumed_graph: AssumedGraph) -> list[messages.UnmatchedNode]:
        """Return the nodes that have no column and no role, each with the nearest free column."""
        graph, encoder = assumed_graph.graph, self._data.encoder
        free_names = {*encoder.types, *self._data.adjustable_names}.difference(graph.nodes)
        name_by_key = {name.casefold(): name for name in sorted(free_names)}
        unmatched = _find_unmeasured_nodes(self._data, graph).difference(
            encoder.excluded_columns, assumed_graph.latent, assumed_graph.selected
        )
        notes = []
        for name in sorted(unmatched):
            matches = get_close_matches(name.casefold(), name_by_key, n=1, cutoff=0.7)
            notes.append(messages.UnmatchedNode(name, name_by_key[matches[0]] if matches else None))
        return notes

    def _estimate_cases(
        self, assumed_graph: AssumedGraph, mediators: Iterable[str] = ()
    ) -> list[EffectEstimate]:
        """Return one estimate per adjustment case, adding `mediators` to each case."""
        try:
            return [
                self._estimate_case(
                    assumed_graph, case._replace(mediators=case.mediators.union(mediators))
                )
                for case in assumed_graph.list_cases(*self.estimand[:2])
            ]
        except NotIdentifiedError as error:
            sentences = [str(error), *self._list_mag_effects(assumed_graph)]
            raise NotIdentifiedError(_join_sentences(sentences)) from None

    def _list_mag_effects(self, assumed_graph: AssumedGraph) -> list[str]:
        """Return at most one sentence, which lists the effect in each MAG of a PAG, as in LV-IDA.

        If the PAG does not identify the effect, neither do some of its MAGs, so the values are not
        bounds.
        """
        mags, value_counts = list_mags(assumed_graph.graph), Counter[str]()
        for mag in map(AssumedGraph, mags):
            with suppress(NotIdentifiedError, NotEstimableError):
                (case,) = mag.list_cases(*self.estimand[:2])
                estimate = self._estimate_case(mag, case)
                estimate = _to_ratio(estimate) if self.estimand.ratio else estimate
                value_counts[f"{estimate.value:.3g}"] += 1
        if not value_counts:
            return []
        value_text = format_list(
            f"{value} in {count}" for value, count in value_counts.most_common()
        )
        unidentified_count = len(mags) - value_counts.total()
        return [
            f"Of the {len(mags)} MAGs that remain, it is {value_text}, and not identified in "
            f"{unidentified_count}"
        ]

    def _estimate_case(self, assumed_graph: AssumedGraph, case: AdjustmentCase) -> EffectEstimate:
        """Return the estimate of the first strategy with enough rows, or else the smallest set.

        The optimal adjustment set is tried first.
        """
        if not case.mediators:
            return self._build_null_estimate(case.weight)
        estimand, unmeasured = (
            self.estimand,
            _find_unmeasured_nodes(self._data, assumed_graph.graph),
        )
        candidates, failures = [], []
        try:
            for strategy in assumed_graph.iter_strategies(
                case, *estimand[:2], estimand.conditioned_columns, unmeasured
            ):
                try:
                    candidates.append(estimate := self._apply_strategy(strategy, case.weight))
                except NotEstimableError as error:
                    failures.append(error)
                    continue
                if estimate.rows >= MIN_ROWS_PER_TERM * len(strategy.covariates):
                    return estimate
        except NotIdentifiedError as error:
            reasons = self._data.encoder.excluded_columns
            sentences = [str(error), *map(str, self._list_unmatched_nodes(assumed_graph)[:12])]
            sentences += [
                f"{name} is excluded, and so unmeasured: {reasons[name]}"
                for name in sorted(unmeasured & reasons.keys())
            ]
            raise NotIdentifiedError(_join_sentences(sentences)) from None
        if not candidates:
            raise failures[-1]
        return min(candidates, key=lambda estimate: len(estimate.adjustment or ()))

    def _estimate_in_posterior(self, graphs: PosteriorGraphs) -> Effect:
        cause, outcome = self.estimand[:2]
        if outcome not in graphs.earned_graph.nodes and outcome in self._data.encoder.types:
            graphs = graphs.add_isolated_node(outcome)
        resolve_node_pair(graphs.earned_graph, cause, outcome)
        if outcome in graphs.find_established_predecessors(cause):
            source = _get_order_source(graphs, outcome, cause)
            return self._build_effect([self._build_null_estimate(Fraction(1))], "fit", (source,))
        if cause in graphs.knowledge.randomised:
            return self._estimate_randomised(graphs)
        if graphs.draws is None and not graphs.is_reversed(cause, outcome):
            estimates = self._estimate_cases(AssumedGraph(graphs.earned_graph), {outcome})
            effect = self._build_effect(estimates, "graph", ("arrows",))
        elif cause in graphs.knowledge.exogenous:
            estimate = self._estimate_given_parents(graphs, graphs.find_exogenous_neighbours(cause))
            effect = self._build_effect([estimate], "fit", ("knowledge",))
        else:
            effect = self._estimate_over_draws(graphs)
        used_sets = [set(e.adjustment) for e in effect.possibilities if e.adjustment is not None]
        used_names = {cause, outcome, *(used_sets[0] if used_sets else ())}
        if unadjusted := list_unadjusted_columns(self._data, cause, used_names):
            return replace(
                effect, notes=(*effect.notes, str(messages.UnadjustedColumns(unadjusted)))
            )
        return effect

    def _estimate_randomised(self, graphs: PosteriorGraphs) -> Effect:
        """Return the effect adjusted for the known baseline and the randomisation strata."""
        cause, outcome = self.estimand[:2]
        tiers = graphs.knowledge.tier_index_by_name
        unordered = frozenset(
            name
            for name in graphs.earned_graph.nodes
            if tiers.get(name, 0) <= tiers.get(cause, 0)
            and (cause, name) not in graphs.knowledge.required
        )
        baseline = graphs.get_known_predecessors(cause)
        unordered -= {cause, outcome, *baseline}
        strata, undecided, presumed_responses = find_allocation_roles(
            self._data, cause, outcome, unordered, baseline
        )
        estimates = [self._estimate_given_parents(graphs, strata)]
        if undecided:
            with suppress(NotEstimableError):
                estimates.append(self._estimate_given_parents(graphs, strata | undecided))
        notes = list[Message]()
        if strata:
            notes.append(messages.AllocationStrata(cause, tuple(sorted(strata))))
        if presumed_responses:
            notes.append(messages.PresumedResponses(cause, tuple(sorted(presumed_responses))))
        clusters = cluster_estimates(estimates, [], self.confidence)
        return self._pool_effect(clusters, "randomised", ("randomisation",), notes)

    def _estimate_over_draws(self, graphs: PosteriorGraphs) -> Effect:
        """Return the effect over the parent sets of the cause, and over both unsettled orders."""
        cause, outcome = self.estimand[:2]
        known = graphs.get_known_predecessors(cause) | self.estimand.conditioned_columns
        estimates, failed_weight, notes = [], Fraction(0), []
        cases = sorted(graphs.list_parent_set_cases(cause, outcome, known), key=lambda c: -c.weight)
        strategies = {p: self._build_strategy(graphs, p) for _, p in cases if p is not None}
        screen = AdjustmentScreen(self._data, self.estimand, list(strategies.values()))
        for weight, parents in cases:
            try:
                if parents is None:
                    estimates.append(self._build_null_estimate(weight))
                else:
                    evaluated = (item.estimate for item in self._estimate_cache.values())
                    estimate = screen.approximate_estimate(strategies[parents], evaluated)
                    estimate = estimate or self._apply_strategy(strategies[parents], weight)
                    estimates.append(replace(estimate, weight=weight))
            except NotEstimableError as error:
                if (failed_weight := failed_weight + weight) > 0.5:
                    raise
                notes = [messages.GraphsNotEstimable(float(failed_weight), error)]
        alternatives = []
        try:
            minimal_parents = graphs.find_minimal_parents(cause, outcome)
            alternatives.append(self._estimate_given_parents(graphs, minimal_parents))
        except NotEstimableError:
            if all(estimate.adjustment is None for estimate in estimates):
                raise
        # An absent or unearned edge does not say which of two dependent variables is the cause.
        null = self._build_null_estimate(Fraction(0))
        null_weight = sum(item.weight for item in estimates if item.low <= null.value <= item.high)
        if null_weight < PLAUSIBILITY_THRESHOLD and cause not in graphs.find_predecessors(outcome):
            alternatives.append(null)
        sources = _list_sources(graphs, cause, outcome)
        benchmarks = graphs.select_benchmark_covariates(cause, outcome)
        clusters = cluster_estimates(estimates, alternatives, self.confidence)
        strategy_by_set = {strategy.covariates: strategy for strategy in strategies.values()}
        for cluster in clusters:  # a reported estimate is never an approximation
            if (covariates := cluster[0].adjustment) is not None and covariates in strategy_by_set:
                cluster[0] = self._apply_strategy(strategy_by_set[covariates], cluster[0].weight)
        return self._pool_effect(clusters, "fit", sources, notes, benchmarks)

    def _estimate_given_parents(self, graphs: PosteriorGraphs, parents: NodeSet) -> EffectEstimate:
        return self._apply_strategy(self._build_strategy(graphs, parents), Fraction(1))

    def _build_strategy(self, graphs: PosteriorGraphs, parents: NodeSet) -> IdentificationStrategy:
        """Return the adjustment for `parents` and everything known to precede the cause."""
        cause, outcome = self.estimand[:2]
        covariates = parents | graphs.get_known_predecessors(cause)
        covariates |= select_excluded_covariates(self._data, cause, covariates)
        covariates -= {outcome, *self.estimand.conditioned_columns}
        mediators = graphs.find_mediators(cause, outcome)
        return IdentificationStrategy(tuple(sorted(covariates)), mediators)

    def _apply_strategy(self, strategy: IdentificationStrategy, weight: Fraction) -> EffectEstimate:
        if strategy not in self._estimate_cache:
            self._estimate_cache[strategy] = self._data.compute_estimate(
                self.estimand, strategy, self.confidence
            )
        return replace(self._estimate_cache[strategy].estimate, weight=weight)

    def _pool_effect(
        self,
        clusters: Sequence[EstimateCluster],
        basis: EffectBasis,
        sources: tuple[messages.IdentificationSource, ...],
        notes: Iterable[Message],
        benchmarks: tuple[str, ...] = (),
    ) -> Effect:
        """Build the `Effect` with one possibility per cluster of compatible estimates."""
        pooled = [pool_estimates(cluster, self.confidence) for cluster in clusters]
        effect = self._build_effect(pooled, basis, sources, notes, benchmarks)
        return replace(effect, undecided=find_undecided_variables(clusters, self.estimand.outcome))

    def _build_effect(
        self,
        estimates: list[EffectEstimate],
        basis: EffectBasis,
        sources: tuple[messages.IdentificationSource, ...],
        notes: Iterable[Message] = (),
        benchmarks: tuple[str, ...] = (),
    ) -> Effect:
        """Build the `Effect`, with the notes of the reported `estimates` only."""
        estimand, all_notes, reported = self.estimand, list[Message](), []
        strategy_by_key = {
            _get_estimate_key(annotated.estimate): strategy
            for strategy, annotated in self._estimate_cache.items()
        }
        for estimate in estimates:
            if estimate.adjustment is not None:
                strategy = strategy_by_key[_get_estimate_key(estimate)]
                all_notes += self._estimate_cache[strategy].notes
                if basis == "randomised":
                    estimate = replace(estimate, robustness=None)
                elif benchmarks and estimate.robustness and not strategy.covariates:
                    estimate = self._add_benchmark(
                        estimate, strategy._replace(covariates=benchmarks)
                    )
            reported.append(_to_ratio(estimate) if estimand.ratio else estimate)
        is_zero = reported[0].adjustment is None
        assumptions = messages.IdentificationAssumptions(estimand.cause, sources, is_zero)
        return Effect(
            estimand.cause,
            estimand.outcome,
            estimand.meaning,
            tuple(reported),
            self.confidence,
            tuple(dict.fromkeys(map(str, [*all_notes, *notes]))),
            basis=basis,
            ratio=estimand.ratio,
            assumptions=str(assumptions) if len(reported) == 1 else None,
        )

    def _add_benchmark(
        self, estimate: EffectEstimate, strategy: IdentificationStrategy
    ) -> EffectEstimate:
        """Compare the robustness of the unadjusted `estimate` with the covariates of `strategy`."""
        with suppress(NotEstimableError):
            benchmark = self._data.compute_robustness(self.estimand, strategy)
            if benchmark is not None and estimate.robustness is not None:
                robustness = replace(benchmark, value=estimate.robustness.value)
                return replace(estimate, robustness=robustness)
        return estimate


def list_censoring_covariates(
    data: EstimationData, source: GraphSource, estimand: Estimand
) -> tuple[str, ...]:
    """Return the measured parents of a censored outcome, which separate it from earlier nodes."""
    graph = source.graph if isinstance(source, AssumedGraph) else source.earned_graph
    if estimand.event is None or estimand.outcome not in graph.nodes:
        return ()
    names = graph.parents(estimand.outcome) - _find_unmeasured_nodes(data, graph)
    if isinstance(source, AssumedGraph):
        names -= source.latent
    return tuple(sorted(names.difference(data.encoder.survival)))


def _find_unmeasured_nodes(data: EstimationData, graph: Graph) -> NodeSet:
    return frozenset(graph.nodes).difference(data.encoder.types, data.adjustable_names)


def _get_order_source(
    graphs: PosteriorGraphs, earlier: str, later: str
) -> messages.IdentificationSource:
    """Return the strongest kind of evidence that puts the node `earlier` before `later`."""
    if earlier not in graphs.find_established_predecessors(later):
        return "arrows"
    without_experiments = replace(graphs, experiment_edges=frozenset())
    is_known = earlier in without_experiments.find_established_predecessors(later)
    return "knowledge" if is_known else "experiment"


def _list_sources(
    graphs: PosteriorGraphs, cause: str, outcome: str
) -> tuple[messages.IdentificationSource, ...]:
    """Return the kinds of evidence that order `cause` relative to the other nodes."""
    sources = {_get_order_source(graphs, cause, outcome)}
    if known := graphs.get_known_predecessors(cause):
        sources.add("knowledge")
    tiers = graphs.knowledge.tier_index_by_name
    later = {name for name, tier in tiers.items() if tier > tiers.get(cause, tier)}
    if not set(graphs.earned_graph.nodes) <= {cause, outcome, *known, *later}:
        sources.add("arrows")
    return tuple(sorted(sources, reverse=True))


def _join_sentences(sentences: list[str]) -> str:
    return " ".join(text if text.endswith((".", "?")) else f"{text}." for text in sentences)


def _get_estimate_key(estimate: EffectEstimate) -> tuple[object, ...]:
    """Return a key that identifies `estimate` and is unchanged by pooling."""
    return estimate.adjustment, estimate.through, estimate.value


def _build_zero_effect(weight: Fraction) -> EffectEstimate:
    return EffectEstimate(0.0, 0.0, 0.0, 0.0, weight, None, False, 0)


def _to_ratio(log_estimate: EffectEstimate) -> EffectEstimate:
    """Exponentiate `log_estimate`, with a delta-method standard error."""
    estimate = _exponentiate_estimate(log_estimate)
    uncleaned = log_estimate.uncleaned and _exponentiate_estimate(log_estimate.uncleaned)
    return replace(estimate, error=estimate.value * log_estimate.error, uncleaned=uncleaned)


def _exponentiate_estimate[T: (EffectEstimate, UncleanedEstimate)](estimate: T) -> T:
    value, low, high = (exp(min(v, 700)) for v in (estimate.value, estimate.low, estimate.high))
    return replace(estimate, value=value, low=low, high=high)
