"""Structural Hamming distance, precision and recall between two graphs."""

from dataclasses import dataclass

from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, format_list
from equiclass.formats.files import read_graph
from equiclass.formats.output import PathLike
from equiclass.graphs.graph import Graph


@dataclass(frozen=True)
class Comparison:
    """Metrics of an estimated graph against a reference graph.

    A precision or recall with a zero denominator is None.

    Attributes
    ----------
    shd : int
        The structural Hamming distance: the number of pairs whose edge is missing, extra or
        differently marked.
    adjacency_precision, adjacency_recall : float or None
        The precision and recall of the skeleton.
    arrow_precision, arrow_recall : float or None
        The precision and recall of the directed edges.
    unmatched : tuple of str
        The nodes that occur in only one graph. Their edges count as missing or extra.
    """

    shd: int
    adjacency_precision: float | None
    adjacency_recall: float | None
    arrow_precision: float | None
    arrow_recall: float | None
    unmatched: tuple[str, ...]

    def __repr__(self) -> str:
        fractions = (
            *(self.adjacency_precision, self.adjacency_recall),
            *(self.arrow_precision, self.arrow_recall),
        )
        texts = ["None" if fraction is None else f"{fraction:.2f}" for fraction in fractions]
        return (
            f"<Comparison: SHD {self.shd:,}; adjacency precision {texts[0]}, recall {texts[1]}; "
            f"arrow precision {texts[2]}, recall {texts[3]}>"
        )


def compare(
    found: Graph | PathLike, truth: Graph | PathLike, *, as_classes: bool = False
) -> Comparison:
    """Compare an estimated graph with a reference graph.

    Parameters
    ----------
    found : Graph, str or path
        The estimated graph, as an object, as text or as a file.
    truth : Graph, str or path
        The reference graph.
    as_classes : bool, default False
        If True, each argument that is a DAG is replaced by the CPDAG of its observational class.

    Returns
    -------
    Comparison
        The structural Hamming distance, and the precision and recall of adjacencies and arrows.

    Raises
    ------
    InputError
        If a graph cannot be read, or the graphs have no node in common.

    Examples
    --------
    >>> import equiclass as eq
    >>> comparison = eq.compare("A -> B; C", "A -> B -> C")
    >>> comparison.shd, comparison.adjacency_recall
    (1, 0.5)
    """
    estimate, truth = read_graph(found), read_graph(truth)
    if estimate.nodes and truth.nodes and set(estimate.nodes).isdisjoint(truth.nodes):
        raise InputError(
            f"The graphs have no node in common: one has {format_list(estimate.nodes, 3)}, and "
            f"the other has {format_list(truth.nodes, 3)}.",
            parameter="truth",
            value=truth,
        )
    if as_classes:
        estimate, truth = _convert_dag_to_cpdag(estimate), _convert_dag_to_cpdag(truth)
    estimated_edges, true_edges = set(estimate.edges), set(truth.edges)
    estimated_pairs, true_pairs, differing_pairs = (
        {frozenset(edge[:2]) for edge in edges}
        for edges in (estimated_edges, true_edges, estimated_edges ^ true_edges)
    )
    common_pair_count = len(estimated_pairs & true_pairs)
    common_directed_count = len(estimate.directed & truth.directed)
    return Comparison(
        shd=len(differing_pairs),
        adjacency_precision=_compute_ratio(common_pair_count, len(estimated_pairs)),
        adjacency_recall=_compute_ratio(common_pair_count, len(true_pairs)),
        arrow_precision=_compute_ratio(common_directed_count, len(estimate.directed)),
        arrow_recall=_compute_ratio(common_directed_count, len(truth.directed)),
        unmatched=tuple(sorted(set(estimate.nodes) ^ set(truth.nodes))),
    )


def _convert_dag_to_cpdag(graph: Graph) -> Graph:
    """Return the CPDAG of `graph` if it is a DAG, and otherwise `graph`."""
    return EquivalenceClass.of(graph).graph if graph.kind == "dag" else graph


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    """Return `numerator / denominator`, or None if `denominator` is 0."""
    return numerator / denominator if denominator else None
