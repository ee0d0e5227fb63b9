"""GML output, which passes a DAG to DoWhy when that runs in another Python environment."""

import re

from equiclass.formats.validation import check_dag, check_names
from equiclass.graphs.graph import Graph


def write_gml(dag: Graph) -> str:
    """Return `dag` in the Graph Modelling Language, with the node names as labels."""
    check_dag(dag, "GML")
    check_names(dag, r"\A(\(\)|\[\])\Z", "GML", "networkx reads it as an empty sequence")
    node_ids = {node: index for index, node in enumerate(dag.nodes)}
    lines = [
        "directed 1",
        *(f'node [ id {index} label "{_escape_label(node)}" ]' for node, index in node_ids.items()),
        *(f"edge [ source {node_ids[a]} target {node_ids[b]} ]" for a, b, _ in dag.edges),
    ]
    return "\n".join(["graph [", *(f"  {line}" for line in lines), "]", ""])


def _escape_label(label: str) -> str:
    """Replace quotes, ampersands and all but printable ASCII by character references."""
    return re.sub(r'[^ -~]|["&]', lambda match: f"&#{ord(match[0])};", label)
