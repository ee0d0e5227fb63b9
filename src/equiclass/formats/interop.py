"""Conversion of graphs to and from the objects of other libraries, imported on demand."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from equiclass.errors import InputError, build_unknown_name_error, validate_parameter
from equiclass.formats.bayesian_networks import fit_bayesian_network
from equiclass.formats.dot_graphml import list_arcs
from equiclass.formats.matrices import from_matrix, to_matrix
from equiclass.formats.validation import check_dag
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.graphs.unrolled import format_lagged_name, unroll_graph
from equiclass.input_types import TableLike
from equiclass.tables.column_types import ColumnTypes
from equiclass.tables.header import check_unique_names
from equiclass.tables.prepare import read_table
from equiclass.tables.table import Table

if TYPE_CHECKING:
    import networkx
    from causallearn.graph.GeneralGraph import GeneralGraph
    from causallearn.graph.GraphClass import CausalGraph
    from pgmpy.base import DAG, PDAG

_PGMPY_MARKS = {"-": TAIL, ">": ARROW, "o": CIRCLE}


class DiscoveryResult(Protocol):
    """The members of `Discovery`, which is in a higher layer, that the conversions read."""

    @property
    def graph(self) -> Graph:
        """The graph with only the earned arrows."""

    @property
    def best_dag(self) -> Graph:
        """One highest-scoring DAG."""

    @property
    def fit(self) -> Any:
        """The output of the pipeline."""

    @property
    def table(self) -> Table | None:
        """The preprocessed table, unless the result was loaded without it."""

    def evidence(self, a: str, b: str) -> dict[str, Any]:
        """Return the statistics of the pair `a`, `b`."""


def to_networkx(graph: Graph | DiscoveryResult) -> networkx.DiGraph:
    """Convert a graph, or the graph of a discovery result, to a NetworkX directed graph.

    Each edge has the attribute `type`. A symmetric edge, such as an undirected one, is added in
    both directions.

    Parameters
    ----------
    graph : Graph or Discovery
        The graph to convert. The edges of a result also have the numbers of `Discovery.evidence`,
        such as `probability`, `forward`, `backward` and `strength`. With time, each earned lagged
        link is an edge with a `lag`, from a node such as "A at lag 2".

    Returns
    -------
    networkx.DiGraph or networkx.MultiDiGraph
        A `MultiDiGraph` if two nodes share both a directed and a bidirected edge.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.formats import to_networkx
    >>> list(to_networkx(eq.Graph.parse("A -> B")).edges(data="type"))
    [('A', 'B', 'directed')]
    """
    import networkx

    if not isinstance(graph, Graph):
        return _convert_result_to_networkx(graph)
    edges = list_arcs(graph)
    is_simple = len({edge[:2] for edge in edges}) == len(edges)
    network = networkx.DiGraph() if is_simple else networkx.MultiDiGraph()
    network.add_nodes_from(graph.nodes)
    network.add_edges_from((a, b, {"type": edge_type}) for a, b, edge_type in edges)
    return network


def _convert_result_to_networkx(result: DiscoveryResult) -> networkx.DiGraph:
    """Return the graph of `result` with numeric attributes only, which GraphML can store."""
    _validate_result(result)
    network = to_networkx(result.graph)
    for a, b, attributes in network.edges(data=True):
        attributes |= _select_numbers(result.evidence(a, b))
    if links := [link for link in result.fit.lagged_links if link.is_earned]:
        graph = unroll_graph(result.graph, result.fit.time.earned_links)
        edge_types = {(a, b): edge_type for a, b, edge_type in graph.edges}
        for link in links:
            edge = format_lagged_name(link.cause, link.lag), link.effect
            names = "lag", "probability", "strength", "margin"
            statistics = _select_numbers({name: getattr(link, name) for name in names})
            network.add_edge(*edge, type=edge_types[edge], **statistics)
    return network


def _select_numbers(statistics: dict[str, Any]) -> dict[str, float]:
    return {
        key: value
        for key, value in statistics.items()
        if type(value) is not bool and isinstance(value, int | float)
    }


def _validate_result(result: object) -> None:
    validate_parameter("graph", result, hasattr(result, "evidence"), "a Graph or a Discovery")


def from_networkx(network: networkx.Graph, two_way_is_undirected: bool = False) -> Graph:
    """Convert a NetworkX graph to a `Graph`.

    Parameters
    ----------
    network : networkx.Graph
        A graph of any NetworkX class. Nodes are converted to strings. An edge without the
        attribute `type` is directed if `network` is directed, and otherwise undirected.
    two_way_is_undirected : bool, default False
        Whether two opposite edges without `type` form one undirected edge, rather than a cycle.

    Returns
    -------
    Graph
        The converted graph.

    Raises
    ------
    InputError
        If node names collide, an edge type is unknown, or there is a directed cycle.

    Examples
    --------
    >>> import networkx
    >>> from equiclass.formats import from_networkx
    >>> sorted(from_networkx(networkx.DiGraph([("A", "B")])).directed)
    [('A', 'B')]
    """
    check_unique_names(list(map(str, network.nodes)))
    edges = []
    for a, b, edge_type in network.edges(data="type"):
        if edge_type is None:
            is_reciprocal = two_way_is_undirected and network.has_edge(b, a)
            edge_type = "directed" if network.is_directed() and not is_reciprocal else "undirected"
        if edge_type not in EDGE_TYPES:
            raise build_unknown_name_error(edge_type, EDGE_TYPES, "edge type", "network")
        edges.append((str(a), str(b), *EDGE_TYPES[edge_type]))
    return Graph.from_marked_edges(map(str, network.nodes), edges)


def to_dowhy(dag: Graph) -> networkx.DiGraph:
    """Convert a DAG to the NetworkX graph that DoWhy accepts.

    Parameters
    ----------
    dag : Graph
        A graph with only directed edges, such as one member of an equivalence class.

    Returns
    -------
    networkx.DiGraph
        The value for the `graph` argument of `dowhy.CausalModel`.

    Raises
    ------
    InputError
        If `dag` is not a DAG.
    """
    check_dag(dag, "DoWhy")
    return to_networkx(dag)


def to_pgmpy(
    graph: Graph | DiscoveryResult,
    *,
    fitted: bool = False,
    data: TableLike | None = None,
    types: ColumnTypes | None = None,
) -> DAG | PDAG:
    """Convert a graph or a discovery result to pgmpy, optionally with fitted parameters.

    Parameters
    ----------
    graph : Graph or Discovery
        A graph with only directed and undirected edges, or a result that has one.
    fitted : bool, default False
        Whether to return a Bayesian network with maximum likelihood parameters, on which pgmpy can
        answer queries. A result contributes its `best_dag` and its table.
    data : data frame, mapping, array or path, optional
        The table for the parameters of a `Graph`, which must be a DAG. It implies `fitted`.
    types : mapping, optional
        The column types of `data`, as in `discover`.

    Returns
    -------
    pgmpy.base.DAG or pgmpy.base.PDAG
        A `PDAG` if some edges are undirected. Nodes with the role "latent" are its `latents`.
        A fitted network is a `LinearGaussianBayesianNetwork`, or a `DiscreteBayesianNetwork` whose
        states are the level labels as strings.

    Raises
    ------
    InputError
        If `graph` allows hidden causes, as an ADMG, a MAG or a PAG does, or is a result with time.
        For a fitted network, also if the rows are missing, or mix discrete and continuous columns.
    TooLargeError
        If a conditional probability table would have more than 10 million cells.
    """
    validate_parameter("types", types, types is None or data is not None, "omitted without `data=`")
    if not isinstance(graph, Graph):
        validate_parameter("data", data, data is None, "omitted for a result, which has a table")
        return _convert_result_to_pgmpy(graph, fitted)
    if fitted or data is not None:
        validate_parameter("data", data, data is not None, "a table with `fitted=True`")
        check_dag(graph, "A Bayesian network")
        return fit_bayesian_network(graph, read_table(data, graph.nodes, types), {})
    graph.get_pdag_marks("pgmpy")
    from pgmpy.base import DAG, PDAG

    directed, undirected = sorted(graph.directed), sorted(graph.undirected)
    model = PDAG(directed, undirected) if undirected else DAG(directed)
    model.add_nodes_from([node for node in graph.nodes if node not in model])
    model.latents = set(graph.roles.get("latent", ()))
    return model


def _convert_result_to_pgmpy(result: DiscoveryResult, fitted: bool) -> DAG | PDAG:
    _validate_result(result)
    if result.fit.time is not None:
        raise InputError(
            "A result with `time=` has lagged links, which a pgmpy graph would omit. Convert its "
            "`unrolled` graph."
        )
    if not fitted:
        return to_pgmpy(result.graph)
    dag, experiments = result.best_dag, result.fit.experiments
    if result.table is None:
        raise InputError(
            "A fitted network needs the rows, which a saved result doesn't hold. Load the result "
            "with `data=`."
        )
    changed_nodes = {
        label: {*experiments.targets.get(label, ()), *experiments.shifted.get(label, ())}
        for label in (experiments.row_counts if experiments else ())
    }
    return fit_bayesian_network(dag, result.table, changed_nodes)


def from_pgmpy(model: networkx.Graph) -> Graph:
    """Convert a pgmpy model to a `Graph`.

    Parameters
    ----------
    model : networkx.Graph
        A pgmpy DAG, PDAG, ADMG, MAG or Bayesian network.

    Returns
    -------
    Graph
        The structure of `model`. Its latent variables get the role "latent".

    Raises
    ------
    InputError
        If node names collide, or there is a directed cycle.
    """
    if not any(base.__name__ == "AncestralBase" for base in type(model).__mro__):
        graph = from_networkx(model, two_way_is_undirected=True)
        kind = None
    else:
        check_unique_names(list(map(str, model.nodes)))
        edges = [
            (str(a), str(b), _PGMPY_MARKS[marks[a]], _PGMPY_MARKS[marks[b]])
            for a, b, marks in model.edges(data="marks")
        ]
        graph, kind = Graph.from_marked_edges(map(str, model.nodes), edges), "mag"
    latent = frozenset(map(str, getattr(model, "latents", ())))
    if kind or latent:
        return graph.with_annotations(kind, {"latent": latent} if latent else {})
    return graph


def to_causal_learn(graph: Graph, nodes: Sequence[str] | None = None) -> GeneralGraph:
    """Convert a graph to a causal-learn `GeneralGraph`.

    Parameters
    ----------
    graph : Graph
        The graph to convert.
    nodes : sequence of str, optional
        The node order; by default the sorted `graph.nodes`. causal-learn identifies variables
        by position, so pass the column order of the data.

    Returns
    -------
    causallearn.graph.GeneralGraph.GeneralGraph
        The converted graph.

    Raises
    ------
    InputError
        If `nodes` is not a permutation of `graph.nodes`, or two nodes share two edges.
    """
    from causallearn.graph.GeneralGraph import GeneralGraph
    from causallearn.graph.GraphNode import GraphNode

    nodes = graph.nodes if nodes is None else list(nodes)
    general_graph = GeneralGraph([GraphNode(node) for node in nodes])
    general_graph.graph = to_matrix(graph, "causal-learn", nodes).astype(int)
    general_graph.reconstitute_dpath(general_graph.get_graph_edges())
    return general_graph


def from_causal_learn(general: GeneralGraph | CausalGraph) -> Graph:
    """Convert a causal-learn graph to a `Graph`.

    Parameters
    ----------
    general : GeneralGraph or CausalGraph
        A `GeneralGraph`, or the `CausalGraph` that causal-learn's PC returns.

    Returns
    -------
    Graph
        The converted graph, with causal-learn's node names.

    Raises
    ------
    InputError
        If the matrix of `general` has an unsupported edge code, or there is a directed cycle.
    """
    general = getattr(general, "G", general)
    return from_matrix(general.graph, "causal-learn", general.get_node_names())
