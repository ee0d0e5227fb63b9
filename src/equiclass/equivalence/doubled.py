"""The joint graph of two rows from one group (Guo, Tóth, Schölkopf and Huszár 2023)."""

from collections.abc import Sequence

from equiclass.equivalence.constraints import Targets
from equiclass.errors import InputError
from equiclass.graphs.graph import Graph


def doubled_graph(dag: Graph, varying: Targets | None = None) -> Graph:
    """Return the graph of two rows from the same group.

    Parameters
    ----------
    dag : Graph
        The DAG of one row.
    varying : str or iterable of str, default None
        The nodes whose mechanism varies between groups. None means all nodes.

    Returns
    -------
    Graph
        Two copies of `dag`, in which node `A` is named `A.n` and `A.m`. For each node in `varying`,
        `A.n <-> A.m` represents the latent parameter that the two rows share.

    Raises
    ------
    InputError
        If `dag` is not a DAG, or a name in `varying` is unknown.

    Examples
    --------
    >>> import equiclass as eq
    >>> eq.doubled_graph(eq.Graph.parse("X -> Y"), varying="Y").one_line
    'X.m -> Y.m; X.n -> Y.n; Y.m <-> Y.n'
    """
    if dag.kind != "dag":
        raise InputError(
            f"Only a DAG can be doubled; this graph has the kind {dag.kind!r}.",
            parameter="dag",
            value=dag,
        )
    varying_nodes: Sequence[str] = dag.nodes
    if varying is not None:
        varying_nodes = dag.labelled_skeleton.get_names(dag.labelled_skeleton.get_indices(varying))
    return Graph(
        [f"{node}.{suffix}" for node in dag.nodes for suffix in "nm"],
        [(f"{a}.{suffix}", f"{b}.{suffix}") for a, b in dag.directed for suffix in "nm"],
        bidirected=[(f"{node}.n", f"{node}.m") for node in varying_nodes],
    )
