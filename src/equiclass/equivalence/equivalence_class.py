"""The equivalence class of DAGs that the available evidence cannot distinguish."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, Self, overload

import numpy as np

from equiclass.equivalence.constraints import (
    EVIDENCE_SOURCES,
    EvidenceSource,
    Interventions,
    OrientationConstraint,
    Targets,
    find_knowledge_constraints,
    find_orientation_constraints,
)
from equiclass.equivalence.counting import ExtensionSet
from equiclass.equivalence.derivation import Derivation, Reason
from equiclass.equivalence.experiment_plan import ExperimentPlan, plan_experiments
from equiclass.equivalence.knowledge import Knowledge
from equiclass.equivalence.messages import NonadjacentPair, ReversibleEdge
from equiclass.equivalence.shares import ParentSetFamily, ShareCalculator, to_fraction
from equiclass.equivalence.size_format import format_dag_count, to_printable_int
from equiclass.errors import (
    InputError,
    TooLargeError,
    format_list,
    validate_choice,
    validate_parameter,
)
from equiclass.graphs.extension import (
    BucketDecomposition,
    complete_pdag,
    compute_first_extension,
    create_enumerator,
    decompose_buckets,
    enumerate_extensions,
)
from equiclass.graphs.graph import Graph, NamePair, check_acyclic, wrap_mark_matrix
from equiclass.graphs.meek import find_v_structures
from equiclass.graphs.skeleton import ARROW, compute_topological_order
from equiclass.jit.numerics import create_random_stream

MAX_LIST_LENGTH = 10**8
"""The maximum class size for which `list(equivalence_class)` is allowed."""
MAX_PARENT_SET_COUNT = 100_000
"""The maximum number of parent sets that are enumerated for one node."""
_MAX_BATCH_BYTES = 2**17
"""The approximate maximum size of the marks that iteration generates per batch."""


class EquivalenceClass:
    """The set of DAGs that keep a graph's directed edges and add no v-structure.

    For a CPDAG this is its Markov equivalence class. Orientations implied by Meek's rules are
    added. The class supports lazy iteration and `in`.

    Parameters
    ----------
    graph : Graph or str
        A graph with directed and undirected edges, or its dagitty text.
    observational : bool, default False
        Whether to require that the directed edges are exactly those that independences compel.
    constraints : mapping of (str, str) to OrientationConstraint, default None
        The evidence for directed edges that independences do not compel. Those without an entry are
        explained as "given".

    Attributes
    ----------
    graph : Graph
        The essential graph.
    size : int
        The exact number of DAGs.
    components : list of set of str
        The connected components of the undirected edges.
    sources : list of str
        The kinds of evidence that oriented an edge.
    is_observational : bool
        Whether independences compel every directed edge.
    orientation_constraints : dict of (str, str) to OrientationConstraint
        The evidence for each edge that is oriented directly, without Meek's rules.

    Raises
    ------
    InputError
        If `graph` allows unmeasured confounders or has no consistent extension, or if it fails the
        check that `observational` requests.

    Examples
    --------
    >>> import equiclass as eq
    >>> chain = eq.EquivalenceClass("A -- B -- C")
    >>> chain.size
    3
    >>> eq.Graph.parse("A -> B <- C") in chain
    False
    """

    def __init__(
        self,
        graph: Graph | str,
        *,
        observational: bool = False,
        constraints: Mapping[NamePair, OrientationConstraint] | None = None,
    ) -> None:
        graph = to_graph(graph)
        marks = graph.get_pdag_marks("an equivalence class")
        self._buckets = complete_pdag(graph.labelled_skeleton, marks)
        self._graph = Graph.from_marks(graph.labelled_skeleton, self._buckets.marks)
        self.orientation_constraints = dict(constraints or {})
        if observational:
            self._check_observational(graph)

    @classmethod
    def of(
        cls,
        dag: Graph | str,
        interventions: Interventions | None = None,
        varying: Targets | None = None,
        knowledge: Knowledge | Mapping[str, object] | None = None,
        *,
        constraints: Mapping[NamePair, OrientationConstraint] | None = None,
    ) -> Self:
        """Return the class of `dag` under observation and any further evidence.

        Parameters
        ----------
        dag : Graph or str
            A DAG, or its dagitty text.
        interventions : iterable or mapping, default None
            The targets of each experiment, or a mapping from its label to its targets. Targets are
            one name or an iterable of names.
        varying : str or iterable of str, default None
            The nodes whose mechanism varies between groups.
        knowledge : Knowledge or mapping, default None
            Prior knowledge, or the keyword arguments of `Knowledge`.
        constraints : mapping of (str, str) to OrientationConstraint, default None
            Further edges of `dag` whose direction is fixed, each with its evidence.

        Returns
        -------
        EquivalenceClass
            The DAGs that the evidence cannot distinguish from `dag`.

        Raises
        ------
        InputError
            If `dag` is not a DAG, a name is unknown, or `knowledge` contradicts `dag`.

        Examples
        --------
        >>> import equiclass as eq
        >>> eq.EquivalenceClass.of("A -> B -> C").size
        3
        >>> eq.EquivalenceClass.of("A -> B -> C", interventions=[{"C"}]).graph.one_line
        'B -> C; A -- B'
        """
        dag = to_graph(dag, "dag")
        if dag.kind != "dag":
            dag.get_pdag_marks("an equivalence class")  # raises unless `dag` is a PDAG
            edge_list = format_list(f"{a} -- {b}" for a, b in sorted(dag.undirected))
            raise InputError(
                f"Expected a DAG, but {edge_list} has no direction. For an essential graph, use "
                "EquivalenceClass(graph).",
                parameter="dag",
                value=dag,
            )
        self = object.__new__(cls)
        self.orientation_constraints = find_orientation_constraints(
            dag, interventions or (), varying or (), Knowledge.from_value(knowledge)
        )
        self.orientation_constraints |= constraints or {}
        self.derivation = Derivation(dag, self.orientation_constraints, None)
        self._graph = Graph.from_marks(dag.labelled_skeleton, self.derivation.closure.marks)
        return self

    def apply_constraints(self, constraints: Mapping[NamePair, OrientationConstraint]) -> Self:
        """Return the subclass whose members have some further directed edges.

        :meta private:

        Parameters
        ----------
        constraints : mapping of (str, str) to OrientationConstraint
            The directed edges `(cause, effect)`, each with its evidence.

        Returns
        -------
        EquivalenceClass
            The members that have every edge in `constraints`.

        Raises
        ------
        InputError
            If no member has them all.
        """
        marks, labelled_skeleton = self._graph.marks.copy(), self._graph.labelled_skeleton
        for a, b in constraints:
            half_edge = labelled_skeleton.find_half_edge(a, b)
            if half_edge < 0 or marks[self._get_reverse_half_edge(half_edge)] == ARROW:
                raise InputError(f"No DAG of the class has {a} -> {b}.", value=(a, b))
            marks[half_edge] = ARROW
        check_acyclic(labelled_skeleton, marks)
        subclass = type(self)(
            Graph.from_marks(labelled_skeleton, marks),
            constraints={**constraints, **self.orientation_constraints},
        )
        if subclass.extension() not in self:
            edge_list = format_list(f"{a} -> {b}" for a, b in constraints)
            raise InputError(
                f"No DAG of the class has all of {edge_list}.", value=list(constraints)
            )
        return subclass

    def knowing(self, knowledge: Knowledge | Mapping[str, object]) -> Self:
        """Return the subclass that is consistent with prior knowledge.

        Parameters
        ----------
        knowledge : Knowledge or mapping
            Prior knowledge, or the keyword arguments of `Knowledge`.

        Returns
        -------
        EquivalenceClass
            The members that satisfy `knowledge`.

        Raises
        ------
        InputError
            If `knowledge` has an unknown name, or no member satisfies it.
        """
        constraints = find_knowledge_constraints(self._graph, Knowledge.from_value(knowledge))
        return self.apply_constraints(constraints) if constraints else self

    @property
    def graph(self) -> Graph:
        """The essential graph: an edge is directed if and only if all members agree on it."""
        return self._graph

    @cached_property
    def size(self) -> int:
        """The exact number of members.

        Raises `TooLargeError` if counting exceeds the branch budget, which only prior knowledge can
        cause.
        """
        return to_printable_int(self._extensions.size)

    @property
    def components(self) -> list[set[str]]:
        """The node sets connected by undirected edges. Each is oriented independently."""
        nodes_by_bucket: dict[int, set[str]] = {}
        for node, bucket in zip(self._graph.nodes, self._buckets.bucket_labels.tolist()):
            nodes_by_bucket.setdefault(bucket, set()).add(node)
        return [nodes for nodes in nodes_by_bucket.values() if len(nodes) > 1]

    @property
    def sources(self) -> list[EvidenceSource]:
        """The kinds of evidence that oriented an edge, in the order of application."""
        return self.derivation.sources

    @property
    def is_observational(self) -> bool:
        """Whether independences alone compel every directed edge."""
        return set(self.sources) <= {"independences"}

    def after(self, source: EvidenceSource) -> Self:
        """Return the class defined by the evidence up to and including `source`.

        Parameters
        ----------
        source : {"independences", "experiment", "groups", "time", "knowledge", "given"}
            The last kind of evidence to apply. The kinds are applied in this order.

        Returns
        -------
        EquivalenceClass
            A superset of this class.

        Raises
        ------
        InputError
            If `source` is not one of those values.
        """
        validate_choice("source", source, EVIDENCE_SOURCES)
        graph = self.derivation.build_graph_after(source)
        constrained_edges = sorted(graph.directed.intersection(self.orientation_constraints))
        constraints = {edge: self.orientation_constraints[edge] for edge in constrained_edges}
        return type(self)(graph, constraints=constraints)

    def why(self, a: str, b: str) -> Reason:
        """Explain the orientation of the edge between `a` and `b`, or its absence.

        Parameters
        ----------
        a, b : str
            The names of two nodes, in either order.

        Returns
        -------
        Reason
            A sentence that also has the attributes `kind`, `arrow`, `premises` and `source`.

        Raises
        ------
        InputError
            If `a` or `b` is not in the graph.

        Examples
        --------
        >>> import equiclass as eq
        >>> eq.EquivalenceClass.of("A -> B <- C; B -> D").why("B", "D").kind
        'rule 1'
        """
        labelled_skeleton, marks = self._graph.labelled_skeleton, self._graph.marks
        half_edge = labelled_skeleton.find_half_edge(a, b)
        if half_edge < 0:
            return Reason(NonadjacentPair(a, b), "absent")
        for directed_edge in (half_edge, self._get_reverse_half_edge(half_edge)):
            if marks[directed_edge] == ARROW:
                return self.derivation.explain_edge(directed_edge)
        return Reason(ReversibleEdge(a, b), "undirected")

    def extension(self) -> Graph:
        """Return one member of the class.

        Returns
        -------
        Graph
            An arbitrary but deterministic consistent extension of the essential graph.
        """
        labelled_skeleton = self._graph.labelled_skeleton
        marks = compute_first_extension(labelled_skeleton.skeleton, self._buckets)
        return Graph.from_marks(labelled_skeleton, marks)

    def sample(self, count: int, seed: int = 0) -> Sequence[Graph]:
        """Draw members uniformly and independently.

        Parameters
        ----------
        count : int
            The number of draws.
        seed : int, default 0
            The random seed.

        Returns
        -------
        sequence of Graph
            A lazy sequence, in which each DAG is generated when it is accessed.

        Raises
        ------
        InputError
            If `count` or `seed` is negative.
        TooLargeError
            On access, if prior knowledge makes counting exceed the branch budget.
        """
        validate_parameter("count", count, count >= 0, "at least 0")
        validate_parameter("seed", seed, seed >= 0, "at least 0")
        first_key = create_random_stream(seed).counter
        return _LazySample(self._extensions, range(first_key, first_key + count))

    def share(self, a: str, b: str) -> Fraction:
        """Return the fraction of members that have the edge `a -> b`.

        This is a ratio of DAG counts, not the probability that the edge is true.

        Parameters
        ----------
        a, b : str
            The names of the parent and the child.

        Returns
        -------
        fractions.Fraction
            The exact fraction, which is 0 if the nodes are not adjacent.

        Raises
        ------
        InputError
            If `a` or `b` is not in the graph.
        TooLargeError
            If prior knowledge makes counting exceed the branch budget.

        Examples
        --------
        >>> import equiclass as eq
        >>> eq.EquivalenceClass("A -- B -- C").share("A", "B")
        Fraction(1, 3)
        """
        labelled_skeleton, marks = self._graph.labelled_skeleton, self._graph.marks
        half_edge = labelled_skeleton.find_half_edge(a, b)
        if half_edge < 0 or marks[self._get_reverse_half_edge(half_edge)] == ARROW:
            return Fraction(0)
        if marks[half_edge] == ARROW:
            return Fraction(1)
        parent, child = labelled_skeleton.get_indices([a, b])
        return to_fraction(self._share_calculator.compute_edge_share(parent, child))

    def shares(self) -> dict[NamePair, Fraction]:
        """Return `share(a, b)` for every undirected edge.

        Returns
        -------
        dict of (str, str) to fractions.Fraction
            For each `(a, b)` in `graph.undirected`, the fraction of members that have `a -> b`.

        Raises
        ------
        TooLargeError
            If prior knowledge makes counting exceed the branch budget.
        """
        return {(a, b): self.share(a, b) for a, b in sorted(self._graph.undirected)}

    def parent_sets(self, node: str) -> dict[frozenset[str], Fraction]:
        """Return the possible parent sets of `node`, with their shares.

        Parameters
        ----------
        node : str
            The name of a node.

        Returns
        -------
        dict of frozenset of str to fractions.Fraction
            For each parent set that occurs, the fraction of members that have it.

        Raises
        ------
        InputError
            If `node` is not in the graph.
        TooLargeError
            If there are more than 100,000 parent sets, or counting exceeds the branch budget.
        """
        labelled_skeleton = self._graph.labelled_skeleton
        compelled_parents = self._graph.parents(node)
        if not self._graph.neighbours(node):
            return {compelled_parents: Fraction(1)}
        families = self.list_parent_set_families(labelled_skeleton.get_index(node))
        if sum(family.parent_set_count for family in families) > MAX_PARENT_SET_COUNT:
            raise TooLargeError(
                f"{node} has more than {MAX_PARENT_SET_COUNT:,} possible sets of parents.",
                parameter="node",
                value=node,
            )
        return {
            compelled_parents.union(labelled_skeleton.get_names(parents)): to_fraction(family.share)
            for family in families
            for parents in family.iter_parent_sets()
        }

    def list_parent_set_families(self, node: int) -> list[ParentSetFamily]:
        """Return the orientations of the undirected edges at one node.

        :meta private:

        Parameters
        ----------
        node : int
            The index of the node in `graph.nodes`.

        Returns
        -------
        list of ParentSetFamily
            The orientations. Those that differ only by exchangeable neighbours form one family.

        Raises
        ------
        TooLargeError
            If there are more than 100,000 families, or counting exceeds the branch budget.
        """
        return self._share_calculator.list_parent_set_families(node, MAX_PARENT_SET_COUNT)

    def plan(self) -> ExperimentPlan:
        """Rank single-variable experiments by the class size that they leave.

        Returns
        -------
        ExperimentPlan
            The ranking, and a set of experiments that identifies the DAG whichever member is true.

        Raises
        ------
        TooLargeError
            If prior knowledge makes counting exceed the branch budget.

        Examples
        --------
        >>> import equiclass as eq
        >>> eq.EquivalenceClass("A -- B -- C").plan().sufficient
        ('B',)
        """
        return plan_experiments(self._graph, self._share_calculator, self.size, self.sample)

    def __iter__(self) -> Iterator[Graph]:
        labelled_skeleton, marks = self._graph.labelled_skeleton, self._graph.marks
        enumerator, batch_size = create_enumerator(labelled_skeleton.skeleton, marks), 1
        while True:
            mark_matrix = np.empty((batch_size, len(marks)), np.int8)
            filled_count = enumerate_extensions(enumerator, mark_matrix)
            yield from wrap_mark_matrix(labelled_skeleton, mark_matrix[:filled_count])
            if filled_count < batch_size:
                return
            batch_size = min(8 * batch_size, 512, 1 + _MAX_BATCH_BYTES // (1 + len(marks)))

    def __length_hint__(self) -> int:
        """Make `list(self)` raise `TooLargeError` immediately instead of exhausting memory."""
        if len(self._graph.get_half_edges("undirected")) >= MAX_LIST_LENGTH.bit_length():
            self.check_listable(MAX_LIST_LENGTH)
        return 0

    def check_listable(self, max_size: int) -> None:
        """Check that the class is small enough to list.

        :meta private:

        Parameters
        ----------
        max_size : int
            The maximum number of members.

        Raises
        ------
        TooLargeError
            If the class has more than `max_size` members.
        """
        if self.size > max_size:
            raise TooLargeError(
                f"The class has {format_dag_count(self.size)}, too many to list (the limit is "
                f"{max_size:,}). Draw a uniform sample instead, with `sample(100)`."
            )

    def __contains__(self, dag: object) -> bool:
        if (
            not isinstance(dag, Graph)
            or dag.labelled_skeleton != self._graph.labelled_skeleton
            or dag.kind != "dag"
        ):
            return False
        skeleton, marks = dag.labelled_skeleton.skeleton, self._graph.marks
        order = compute_topological_order(skeleton, dag.marks)
        colliders = find_v_structures(skeleton, dag.marks, order)
        return bool((colliders.marks <= marks).all() and (marks <= dag.marks).all())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EquivalenceClass) and self._graph == other._graph

    def __hash__(self) -> int:
        return hash(self._graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._graph,), {"orientation_constraints": self.orientation_constraints}

    def _repr_svg_(self) -> str:
        from equiclass.views.pictures import draw

        return draw(self).svg

    def __str__(self) -> str:
        return f"EquivalenceClass({self._graph.one_line!r})"

    def __repr__(self) -> str:
        return f"EquivalenceClass({self._graph!r})"

    @cached_property
    def _buckets(self) -> BucketDecomposition:
        return decompose_buckets(self._graph.labelled_skeleton, self._graph.marks)

    @cached_property
    def _extensions(self) -> ExtensionSet:
        return ExtensionSet(self._graph.labelled_skeleton, self._buckets)

    @cached_property
    def _share_calculator(self) -> ShareCalculator:
        return ShareCalculator(self._extensions)

    @cached_property
    def derivation(self) -> Derivation:
        """The order and the reasons in which the directed edges follow.

        :meta private:
        """
        return Derivation(self.extension(), self.orientation_constraints, self._graph)

    def _get_reverse_half_edge(self, half_edge: int) -> int:
        return int(self._graph.labelled_skeleton.skeleton.reverse_half_edge[half_edge])

    def _check_observational(self, input_graph: Graph) -> None:
        """Raise `InputError` unless `input_graph` directs exactly the edges of its CPDAG."""
        essential_graph = self.derivation.build_graph_after("independences")
        for directed_edges, reason in (
            (input_graph.directed - essential_graph.directed, "independences alone do not compel"),
            (essential_graph.directed - input_graph.directed, "it leaves undirected the compelled"),
        ):
            if directed_edges:
                edge_list = format_list(f"{a} -> {b}" for a, b in sorted(directed_edges))
                raise InputError(
                    f"This is not the graph of an observational class: {reason} {edge_list}.",
                    parameter="graph",
                    value=sorted(directed_edges),
                )


class _LazySample(Sequence[Graph]):
    """A uniform sample that generates each DAG on access, from its random key."""

    def __init__(self, extensions: ExtensionSet, keys: range) -> None:
        self._extensions, self._keys = extensions, keys

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, index: int) -> Graph: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Graph]: ...
    def __getitem__(self, index: int | slice) -> Graph | Sequence[Graph]:
        if isinstance(index, slice):
            return _LazySample(self._extensions, self._keys[index])
        marks = self._extensions.sample_marks(self._keys[index])
        return Graph.from_marks(self._extensions.labelled_skeleton, marks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<uniform sample of {format_dag_count(len(self))}>"


def to_graph(graph: Graph | str, parameter: str = "graph") -> Graph:
    """Return `graph`, the value of `parameter`, as a `Graph`. Text is parsed."""
    if isinstance(graph, str):
        return Graph.parse(graph)
    validate_parameter(parameter, graph, isinstance(graph, Graph), "a Graph or graph text")
    return graph
