"""Evaluation of mediation and of joint interventions under a graph or a posterior over graphs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product
from math import ceil

from equiclass.effects import messages
from equiclass.effects.covariates import list_unadjusted_columns, select_excluded_covariates
from equiclass.effects.estimand import CauseSetting, Estimand, MediationPart, RegimeContrast
from equiclass.effects.estimation_data import (
    ROWS_REQUIRED_MESSAGE,
    AnnotatedEstimate,
    EstimationData,
)
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.identification.assumed_graph import AssumedGraph
from equiclass.effects.identification.posterior_graphs import (
    PLAUSIBILITY_THRESHOLD,
    PosteriorGraphs,
)
from equiclass.effects.identification.sequential import (
    SequentialCase,
    add_acyclic_edges,
    force_edges,
    identify_joint_effect,
    identify_mediation,
    select_member_mag,
)
from equiclass.effects.identification.strategy import IdentificationStrategy, NotIdentifiedError
from equiclass.effects.pooling import cluster_estimates, find_undecided_variables, pool_estimates
from equiclass.effects.query import GraphSource, list_censoring_covariates
from equiclass.effects.results import Effect, EffectEstimate
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, format_list, validate_parameter
from equiclass.graphs.graph import Graph
from equiclass.graphs.reachability import find_descendants
from equiclass.messages import Message

MAX_DRAW_COUNT = 40
"""Maximum number of posterior draws in which the variables are identified."""
MAX_REVERSED_PARENT_COUNT = 3
"""Maximum number of a cause's unearned parents that are also tried as its effects."""
MAX_MEMBER_COUNT = 500
"""Size of a supplied class above which a uniform sample of its members is used."""

EffectCache = dict[tuple[str, str, str], Effect]
"""Effects by (cause, outcome, meaning)."""


class GFormulaQuery:
    """The effects of `settings` on an outcome: joint, or of one cause split by `mediators`.

    `estimand` defines the outcome, with its level or horizon. The constructor identifies the
    effects, and raises `NotEstimableError` if that fails.

    Attributes
    ----------
    affected_confounders : tuple of str
        The confounders of a mediator or a later cause that a cause plausibly affects.
    """

    def __init__(
        self,
        data: EstimationData,
        graphs: GraphSource,
        settings: Sequence[CauseSetting],
        estimand: Estimand,
        mediators: Sequence[str] = (),
    ) -> None:
        self._data, self._graphs, self._mediators = data, graphs, tuple(mediators)
        self._settings = {setting.name: setting for setting in settings}
        self._causes, self._outcome = tuple(self._settings), estimand.outcome
        self._estimand = estimand._replace(
            censoring_covariates=list_censoring_covariates(data, graphs, estimand)
        )
        self._is_supplied = isinstance(graphs, AssumedGraph)
        if isinstance(graphs, PosteriorGraphs) and graphs.draws is None:
            self._graphs = graphs = AssumedGraph(graphs.earned_graph)
        self._notes: list[Message] = []
        with self._explain_failure():
            self._weights = self._identify_cases()
        confounder_weights = Counter[str]()
        for case, weight in self._weights.items():
            confounder_weights.update(
                dict.fromkeys(case.affected_confounders if case else (), weight)
            )
        threshold = PLAUSIBILITY_THRESHOLD if isinstance(graphs, PosteriorGraphs) else 0
        self.affected_confounders = tuple(
            sorted(name for name, weight in confounder_weights.items() if weight > threshold)
        )

    def estimate_effect(
        self, part: MediationPart | None, confidence: float, cache: EffectCache
    ) -> Effect:
        """Return one `part` of a mediation, or the joint effect if it is None, through `cache`."""
        validate_parameter("confidence", confidence, 0 < confidence < 1, "in (0, 1)")
        intervention = RegimeContrast(tuple(self._settings.values()), self._mediators, part)
        meaning = messages.RegimeDescription(
            self._estimand._replace(intervention=intervention), bool(self.affected_confounders)
        )
        key = " and ".join(self._causes), self._outcome, str(meaning)
        if key not in cache or cache[key].confidence != confidence:
            if self._data.table is None:
                raise InputError(f"This effect {ROWS_REQUIRED_MESSAGE}", parameter="data")
            with self._explain_failure():
                cache[key] = self._pool_cases(Effect(*key, (), confidence), part)
        return cache[key]

    @contextmanager
    def _explain_failure(self) -> Iterator[None]:
        try:
            yield
        except (NotEstimableError, NotIdentifiedError) as error:
            route = f" through {format_list(self._mediators)}" if self._mediators else ""
            raise NotEstimableError(
                f"Can't estimate the effect of {' and '.join(self._causes)} on "
                f"{self._outcome}{route}: {error}."
            ) from None

    def _list_dags(self) -> Sequence[Graph]:
        """Return equally weighted DAGs, or one MAG, that represent the graphs."""
        graphs, names = self._graphs, (*self._causes, *self._mediators, self._outcome)
        if isinstance(graphs, AssumedGraph):
            graphs.graph.labelled_skeleton.get_indices(names)
            if latent_names := graphs.latent.intersection(names):
                raise NotIdentifiedError(f"the graph marks {min(latent_names)} as latent")
            if graphs.selected:
                self._notes.append(messages.SelectedRows(tuple(sorted(graphs.selected))))
            if graphs.case_enumerator:
                members = EquivalenceClass(graphs.graph)
                is_small = members.size <= MAX_MEMBER_COUNT
                return list(members) if is_small else members.sample(MAX_MEMBER_COUNT)
            if not graphs.is_ancestral:
                return [graphs.graph]
            causes = [name for name in self._causes if name not in self._data.knowledge.randomised]
            return [select_member_mag(graphs.graph, [causes, self._mediators], self._outcome)]
        for name in sorted(set(names).difference(graphs.earned_graph.nodes)):
            self._graphs = graphs = graphs.add_isolated_node(name)
        return self._list_draws(graphs)

    def _list_draws(self, graphs: PosteriorGraphs) -> list[Graph]:
        """Return posterior draws, with the edges whose absence would assume part of the answer.

        A draw may omit a weak edge, so it determines only the order of the requested variables.
        Arrows from the data are sometimes reversed, so the requested order has a weight of about
        `PLAUSIBILITY_THRESHOLD` or more, unless another order is established.
        """
        sources = (*self._causes, *self._mediators)
        edges = [
            (tail, head)
            for head in (*sources, self._outcome)
            for tail in sorted(graphs.find_established_predecessors(head))
            if tail in (*sources, self._outcome)
        ]
        requested_edges = [
            *product(self._causes, (*self._mediators, self._outcome)),
            *product(self._mediators, [self._outcome]),
        ]
        requested_edges = [edge for edge in requested_edges if edge[::-1] not in edges]
        dags = [
            add_acyclic_edges(dag, [*edges, *requested_edges])
            for dag in graphs.subsample_dags(MAX_DRAW_COUNT)
        ]
        min_count = ceil(len(dags) * PLAUSIBILITY_THRESHOLD / (1 - PLAUSIBILITY_THRESHOLD))
        templates = dags[:: len(dags) // min_count]
        parent_counts = Counter(
            (cause, parent)
            for cause in self._causes
            for dag in dags
            for parent in sorted(dag.parents(cause) - graphs.find_predecessors(cause))
            if parent not in (*sources, self._outcome)
        )
        # An order that few draws have is still open unless an earned arrow excludes it.
        orders = [[], *([edge] for edge, _ in parent_counts.most_common(MAX_REVERSED_PARENT_COUNT))]
        return dags + [
            force_edges(template, [*order, *requested_edges])
            for order in orders
            if sum(dag.directed.issuperset([*order, *requested_edges]) for dag in dags) < min_count
            for template in templates
        ]

    def _identify_cases(self) -> dict[SequentialCase | None, Fraction]:
        """Return the weight of each case; None stands for the DAGs with no causal path."""
        dags, graphs = self._list_dags(), self._graphs
        measured = self._data.adjustable_names.union(self._data.encoder.types)
        if isinstance(graphs, AssumedGraph):
            measured -= graphs.latent
        weights: dict[SequentialCase | None, Fraction] = {}
        for dag, count in Counter(dags).items():
            try:
                case = self._identify_case(dag, measured)
            except NotIdentifiedError as error:
                if isinstance(graphs, AssumedGraph):
                    raise
                failure = error
                continue
            weights[case] = weights.get(case, Fraction(0)) + Fraction(count, len(dags))
        if (failed_weight := 1 - sum(weights.values())) > 0.5:
            raise failure
        if failed_weight:
            self._notes.append(messages.GraphsNotEstimable(float(failed_weight), failure))
        used_names = {name for case in weights if case for name in case.sequence}
        if unused := [name for name in self._mediators if name not in used_names]:
            raise NotIdentifiedError(
                f"no graph has {unused[0]} on a directed path from {self._causes[0]} to "
                f"{self._outcome}"
            )
        return weights

    def _identify_case(self, dag: Graph, measured: frozenset[str]) -> SequentialCase | None:
        selected = self._graphs.selected if isinstance(self._graphs, AssumedGraph) else frozenset()
        if self._mediators:
            arguments = self._causes[0], self._outcome, self._mediators
            case = identify_mediation(dag, *arguments, measured, selected)
        else:
            case = identify_joint_effect(dag, self._causes, self._outcome, measured, selected)
        if case is None or isinstance(self._graphs, AssumedGraph):
            return case
        # A parent of a cause may have a weak edge to the outcome that the draw omits.
        causes = [name for name in case.sequence if name in self._causes]
        parents = frozenset().union(*map(dag.parents, causes)) - find_descendants(dag, causes)
        case = case._replace(baseline=case.baseline | parents)
        return self._add_known_covariates(case, self._graphs)

    def _add_known_covariates(
        self, case: SequentialCase, graphs: PosteriorGraphs
    ) -> SequentialCase:
        """Return `case` adjusted for all that knowledge places before a cause or the mediators.

        A covariate that is known to follow the first cause is intermediate, even if the draw has no
        path to it.
        """
        first_cause, requested = case.sequence[0], {*self._causes, *self._mediators, self._outcome}
        baseline = (case.baseline | graphs.get_known_predecessors(first_cause)) - requested
        later = {n for n in baseline if first_cause in graphs.get_known_predecessors(n)}
        later -= graphs.get_known_predecessors(first_cause)
        baseline -= later
        baseline |= select_excluded_covariates(self._data, first_cause, baseline) - requested
        if case.mediators:
            known = frozenset.intersection(*map(graphs.get_known_predecessors, case.mediators))
            later = {n for n in later if not graphs.get_known_predecessors(n) & {*case.mediators}}
            confounders = (known | later).union(case.sequence) - baseline - requested
            sequence = [first_cause, *sorted(confounders), *case.mediators]
        else:
            sequence = [first_cause]
            for name in case.sequence[1:]:
                if name in self._causes:
                    unordered = {n for n in later if name not in graphs.get_known_predecessors(n)}
                    known = graphs.get_known_predecessors(name) | unordered
                    sequence += sorted(known.difference(baseline, requested, sequence))
                sequence += [] if name in sequence or name in baseline else [name]
        return case._replace(
            baseline=baseline, sequence=tuple(sequence), path_nodes=case.path_nodes - baseline
        )

    def _estimate_case(
        self, case: SequentialCase | None, part: MediationPart | None, confidence: float
    ) -> AnnotatedEstimate:
        sequence = case.sequence if case else ()
        settings = tuple(self._settings[name] for name in sequence if name in self._settings)
        is_changed = any(s.reference is None or s.reference != s.treatment for s in settings)
        if case is None or not is_changed or (part == "indirect" and not case.mediators):
            return AnnotatedEstimate(_build_zero_estimate(part), [])
        cause, reference, treatment = settings[0]
        is_contrast = isinstance(reference, str) and reference != treatment
        contrast = self._data.encoder.build_estimand(
            cause, self._outcome, (reference, treatment) if is_contrast else None
        ).contrast
        intervention = RegimeContrast(settings, case.mediators, part)
        strategy = IdentificationStrategy(
            tuple(sorted(case.baseline)),
            case.path_nodes.union(sequence[1:]),
            intermediates=sequence[1:],
        )
        estimate, notes = self._data.compute_estimate(
            self._estimand._replace(cause=cause, contrast=contrast, intervention=intervention),
            strategy,
            confidence,
        )
        through = tuple(name for name in estimate.through if name not in self._causes)
        return AnnotatedEstimate(replace(estimate, through=through), notes)

    def _pool_cases(self, effect: Effect, part: MediationPart | None) -> Effect:
        """Return `effect` with one possibility for each cluster of compatible estimates."""
        graphs, confidence = self._graphs, effect.confidence
        weights: dict[SequentialCase | None, Fraction] = {}
        representatives: dict[object, SequentialCase | None] = {}
        for case, weight in self._weights.items():
            case = representatives.setdefault(case and (case.baseline, case.sequence), case)
            weights[case] = weights.get(case, Fraction(0)) + weight
        estimates, notes_by_value = [], {}
        failed_weight, notes = Fraction(0), [*self._notes]
        for case, weight in weights.items():
            try:
                estimate, case_notes = self._estimate_case(case, part, confidence)
            except NotEstimableError as error:
                failed_weight += weight
                if failed_weight > 0.5 or isinstance(graphs, AssumedGraph):
                    raise
                notes[len(self._notes) :] = [
                    messages.GraphsNotEstimable(float(failed_weight), error)
                ]
                continue
            estimates.append(replace(estimate, weight=weight))
            notes_by_value[estimate.value] = case_notes
        clusters = cluster_estimates(
            estimates, self._list_alternatives(estimates, part, confidence), confidence
        )
        pooled = tuple(pool_estimates(cluster, confidence) for cluster in clusters)
        notes += [note for estimate in pooled for note in notes_by_value.get(estimate.value, ())]
        if self.affected_confounders:
            notes.insert(0, messages.AffectedConfounders(self.affected_confounders, bool(part)))
        used_names = {*self._causes, self._outcome, *(pooled[0].adjustment or ())}
        if not self._is_supplied and (
            unadjusted := list_unadjusted_columns(self._data, self._causes[0], used_names)
        ):
            notes.append(messages.UnadjustedColumns(unadjusted))
        assumptions = messages.GFormulaAssumptions(self._causes, self._mediators, self._is_supplied)
        return replace(
            effect,
            possibilities=pooled,
            notes=tuple(dict.fromkeys(map(str, notes))),
            basis="graph" if isinstance(graphs, AssumedGraph) else "fit",
            undecided=() if part else find_undecided_variables(clusters, self._outcome),
            assumptions=str(assumptions) if len(pooled) == 1 else None,
        )

    def _list_alternatives(
        self, estimates: Sequence[EffectEstimate], part: MediationPart | None, confidence: float
    ) -> list[EffectEstimate]:
        """Return the estimates under the orders that are not earned, however rarely drawn."""
        graphs, alternatives = self._graphs, []
        if isinstance(graphs, AssumedGraph):
            return []

        def is_ordered(*names: str) -> bool:
            return all(a in graphs.find_predecessors(b) for a, b in pairwise(names))

        may_be_zero = not any(is_ordered(cause, self._outcome) for cause in self._causes)
        if part and not any(is_ordered(self._causes[0], m, self._outcome) for m in self._mediators):
            may_be_zero |= part == "indirect"
            if part == "direct":
                case = max(filter(None, self._weights), key=self._weights.__getitem__)
                with suppress(NotEstimableError):
                    alternatives.append(self._estimate_case(case, "total", confidence).estimate)
        null_weight = sum(item.weight for item in estimates if item.low <= 0 <= item.high)
        if may_be_zero and null_weight < PLAUSIBILITY_THRESHOLD:
            alternatives.append(_build_zero_estimate(part))
        return alternatives


def _build_zero_estimate(part: MediationPart | None) -> EffectEstimate:
    method = "mediation formula" if part == "indirect" else None
    return EffectEstimate(0.0, 0.0, 0.0, 0.0, Fraction(1), None, False, 0, method)
