"""Enumeration of minimal adjustment sets for a graph or a discovery result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from typing import Protocol, runtime_checkable

from equiclass.effects.identification.adjustment_cases import AdjustmentCase
from equiclass.effects.identification.assumed_graph import AssumedGraph
from equiclass.effects.identification.back_door import BackDoorCriterion, NodeSet
from equiclass.effects.identification.indirect import IndirectEstimand
from equiclass.effects.identification.posterior_graphs import (
    PLAUSIBILITY_THRESHOLD,
    PosteriorGraphs,
)
from equiclass.effects.identification.strategy import NotIdentifiedError
from equiclass.effects.messages import OpenNoncausalPath
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, validate_parameter
from equiclass.formats.output import PathLike
from equiclass.graphs.graph import Graph

NodeSelection = str | Iterable[str]

_MAX_DAG_COUNT = 200
"""Maximum number of posterior DAGs on which a candidate adjustment set is validated."""


@runtime_checkable
class SupportsEffects(Protocol):
    """A discovery result that supplies the graphs used for identification."""

    def get_effect_graphs(self) -> PosteriorGraphs | AssumedGraph:
        """Return the graphs under which effects are identified."""
        ...


@dataclass(frozen=True, repr=False)
class AdjustmentSets:
    """The covariate sets that identify a total effect.

    Iteration and `len` apply to `minimal`.

    Attributes
    ----------
    causes, outcomes : tuple of str
        The sorted names of the causes and of the outcomes.
    minimal : tuple of tuple of str
        The minimal valid sets, smallest first. `((),)` if no adjustment is needed, and `()` if no
        set is valid.
    optimal : tuple of str or None
        The valid set with minimum asymptotic variance, if the graph determines one.
    complete : bool
        False if there may be more minimal sets than those in `minimal`.
    reason : str or None
        Why no set is valid, if `minimal` is empty.
    instruments : tuple of IndirectEstimand
        Instrumental variables, grouped by the covariates that they require.
    front_door : IndirectEstimand or None
        Mediators that satisfy the front-door criterion.
    """

    causes: tuple[str, ...]
    outcomes: tuple[str, ...]
    minimal: tuple[tuple[str, ...], ...] = ()
    optimal: tuple[str, ...] | None = None
    complete: bool = True
    reason: str | None = None
    instruments: tuple[IndirectEstimand, ...] = ()
    front_door: IndirectEstimand | None = None

    @property
    def exists(self) -> bool:
        """Whether at least one valid adjustment set exists."""
        return bool(self.minimal)

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return iter(self.minimal)

    def __len__(self) -> int:
        return len(self.minimal)

    def __str__(self) -> str:
        from equiclass.views.effects import format_adjustment_sets

        return format_adjustment_sets(self)

    def __repr__(self) -> str:
        return f"<AdjustmentSets for {self.causes} on {self.outcomes}>"


def adjustment_sets(
    graph: Graph | EquivalenceClass | PathLike | SupportsEffects,
    x: NodeSelection | None = None,
    y: NodeSelection | None = None,
    *,
    include: NodeSelection | None = None,
    exclude: NodeSelection = (),
    limit: int = 100,
) -> AdjustmentSets:
    """List the minimal sets that identify the total effect of `x` on `y`.

    For an equivalence class, a set must be valid in every member. For a discovery result, it must
    be valid in at least 90% of the sampled DAGs.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, Discovery, str or path
        The causal graph, as an object, as text or as a file.
    x : str or iterable of str, default None
        The causes. None selects the nodes with the dagitty role `exposure`.
    y : str or iterable of str, default None
        The outcomes. None selects the nodes with the role `outcome`.
    include : str or iterable of str, default None
        Variables that every set must contain. None selects the nodes with the role `adjusted`.
    exclude : str or iterable of str, default ()
        Variables that no set may contain, such as unmeasured ones. Nodes with the role `latent`
        are always excluded.
    limit : int, default 100
        The maximum number of sets to list.

    Returns
    -------
    AdjustmentSets
        The minimal sets, the optimal set, and any instruments or front-door mediators.

    Raises
    ------
    InputError
        If there is no cause or no outcome, a name is unknown or has conflicting roles, or `limit`
        is less than 1. Also if there are several causes or outcomes and `graph` is not a DAG, with
        or without bidirected edges.

    Examples
    --------
    >>> import equiclass as eq
    >>> sets = eq.adjustment_sets("X <- A -> B -> Y; X -> Y", "X", "Y")
    >>> sets.minimal
    (('A',), ('B',))
    >>> sets.optimal
    ('B',)
    """
    graph_source = (
        graph.get_effect_graphs() if isinstance(graph, SupportsEffects) else AssumedGraph(graph)
    )
    causal_graph = (
        graph_source.graph if isinstance(graph_source, AssumedGraph) else graph_source.earned_graph
    )
    labels, roles = causal_graph.labelled_skeleton, causal_graph.roles

    def resolve_nodes(names: NodeSelection | None, default_role: str) -> NodeSet:
        indices = labels.get_indices(roles.get(default_role, ()) if names is None else names)
        return frozenset(labels.get_names(indices))

    causes, outcomes = resolve_nodes(x, "exposure"), resolve_nodes(y, "outcome")
    included = resolve_nodes(include, "adjusted")
    excluded = resolve_nodes(exclude, "latent") | roles.get("latent", frozenset())
    validate_parameter("x", x, bool(causes), "at least one node")
    validate_parameter("y", y, bool(outcomes), "at least one node")
    validate_parameter("limit", limit, limit >= 1, "at least 1")
    if repeated := causes & outcomes | (causes | outcomes | excluded) & included:
        raise InputError(
            f"{min(repeated)!r} is in more than one of x, y, include and exclude",
            parameter="include" if min(repeated) in included else "y",
            value=min(repeated),
        )
    if not isinstance(graph_source, AssumedGraph) or graph_source.kind not in ("dag", "admg"):
        validate_parameter("x", x, len(causes) == 1, "one node, unless graph is a DAG")
        validate_parameter("y", y, len(outcomes) == 1, "one node, unless graph is a DAG")
    result = AdjustmentSets(_sort_names(causes), _sort_names(outcomes))
    try:
        if isinstance(graph_source, AssumedGraph):
            return _find_sets_in_assumed_graph(graph_source, result, included, excluded, limit)
        return _find_sets_in_posterior(graph_source, result, included, excluded, limit)
    except NotIdentifiedError as error:
        return replace(result, reason=str(error))


def _find_sets_in_assumed_graph(
    assumed_graph: AssumedGraph,
    result: AdjustmentSets,
    included: NodeSet,
    excluded: NodeSet,
    limit: int,
) -> AdjustmentSets:
    (x, *other_causes), (y, *other_outcomes) = result.causes, result.outcomes
    case = AdjustmentCase(Fraction(1), None, frozenset(), assumed_graph.graph)
    if not other_causes and not other_outcomes:
        case, *other_cases = assumed_graph.list_cases(x, y)
        if other_cases:
            raise NotIdentifiedError(f"it depends on the undirected edges at {x}")
        front_door, instruments = assumed_graph.find_indirect_estimands(x, y, included, excluded)
        result = replace(result, front_door=front_door, instruments=tuple(instruments))
    criterion = BackDoorCriterion(assumed_graph.select_member(case), result.causes, result.outcomes)
    conditioned = included | assumed_graph.selected
    assumed_graph.validate_conditioning(criterion, included, case.forbidden)
    minimal_sets = list(
        islice(criterion.iter_minimal_sets(conditioned, excluded | case.forbidden), limit + 1)
    )
    if not minimal_sets:
        return replace(result, reason=str(OpenNoncausalPath()))
    optimal_set = frozenset(case.optimal or ())
    is_optimal_valid = (
        included <= optimal_set
        and not optimal_set & excluded
        and criterion.is_valid_set(optimal_set | conditioned)
    )
    optimal = (
        _sort_names(optimal_set - assumed_graph.selected)
        if is_optimal_valid and case.optimal is not None
        else None
    )
    minimal = _sort_sets(node_set | included for node_set in minimal_sets[:limit])
    return replace(result, minimal=minimal, optimal=optimal, complete=len(minimal_sets) <= limit)


def _find_sets_in_posterior(
    posterior_graphs: PosteriorGraphs,
    result: AdjustmentSets,
    included: NodeSet,
    excluded: NodeSet,
    limit: int,
) -> AdjustmentSets:
    """Return `result` with the sets that are valid in nearly all posterior DAGs.

    The candidates are one minimal set from each of up to 20 DAGs, the possible parents of the
    cause, and all its non-descendants. Each valid candidate is reduced by backward elimination.
    """
    (x,), (y,) = result.causes, result.outcomes
    if posterior_graphs.is_reversed(x, y):
        raise NotIdentifiedError(f"{y} precedes {x}, so there is no effect to adjust for")
    if (
        x in posterior_graphs.knowledge.randomised
        and included <= posterior_graphs.find_predecessors(x)
    ):
        return replace(result, minimal=_sort_sets([included]))
    if posterior_graphs.draws is None:
        return _find_sets_in_assumed_graph(
            AssumedGraph(posterior_graphs.earned_graph), result, included, excluded, limit
        )
    criteria = [
        BackDoorCriterion(dag, [x], [y]) for dag in posterior_graphs.subsample_dags(_MAX_DAG_COUNT)
    ]

    def is_valid(covariates: NodeSet) -> bool:
        valid_count = sum(criterion.is_valid_set(covariates) for criterion in criteria)
        return valid_count >= (1 - PLAUSIBILITY_THRESHOLD) * len(criteria)

    non_descendants = (
        frozenset(posterior_graphs.earned_graph.nodes)
        - posterior_graphs.find_plausible_descendants(x)
        - excluded
        - {x, y}
    )
    parent_probabilities = posterior_graphs.compute_parent_probabilities(x)
    candidates = [
        next(criterion.iter_minimal_sets(included, excluded), non_descendants) | included
        for criterion in criteria[:20]
    ]
    candidates.append(non_descendants & set(parent_probabilities) | included)
    candidates.append(non_descendants | included)
    minimal_sets = set()
    for covariates in filter(is_valid, dict.fromkeys(candidates)):
        for name in sorted(
            covariates - included, key=lambda name: (parent_probabilities.get(name, 0), name)
        ):
            covariates = covariates - {name} if is_valid(covariates - {name}) else covariates
        minimal_sets.add(covariates)
    if not minimal_sets:
        raise NotIdentifiedError(f"the posterior graphs disagree on which variables precede {x}")
    return replace(
        result, minimal=_sort_sets(minimal_sets)[:limit], complete=minimal_sets == {included}
    )


def _sort_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names))


def _sort_sets(sets: Iterable[NodeSet]) -> tuple[tuple[str, ...], ...]:
    """Return `sets` as sorted tuples, ordered by size and then by name."""
    return tuple(sorted(map(_sort_names, sets), key=lambda names: (len(names), names)))
