"""Reading of a graph or a saved result as the equivalence class that it represents."""

import json
import logging

from equiclass.errors import format_list
from equiclass.formats.files import read_graph, read_graph_text
from equiclass.formats.json_graphs import read_json
from equiclass.formats.output import PathLike
from equiclass.graphs.graph import Graph, check_acyclic
from equiclass.graphs.unearned_marks import orient_edges


def read_completed_graph(source: PathLike | Graph) -> Graph:
    """Read a graph like `read_graph`, orienting the unearned edges of a JSON result.

    The result's best class needs those orientations; a warning lists them. A PAG is returned
    unchanged.
    """
    if isinstance(source, Graph) or not str(source).lower().endswith(".json"):
        return read_graph(source)
    text, _ = read_graph_text(source)
    graph, record = read_json(text), json.loads(text)
    if graph.kind == "pag":  # its unearned marks remain circles
        return graph
    earned_edges = graph.directed
    if record.get("best_class"):
        graph = read_json(json.dumps({"nodes": record["nodes"], "edges": record["best_class"]}))
    else:
        edges = [(e["from"], e["to"]) for e in record["edges"] if e.get("earned") is False]
        graph = orient_edges(graph, edges)
        check_acyclic(graph.labelled_skeleton, graph.marks)
    unearned_edges = sorted(graph.directed - earned_edges)
    if unearned_edges:
        logging.getLogger("equiclass").warning(
            "This uses the result's best class, which has arrows that are not earned: %s.",
            format_list(f"{a!r} -> {b!r}" for a, b in unearned_edges),
        )
    return graph
