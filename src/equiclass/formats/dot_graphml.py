"""Writers for DOT and GraphML, the formats of visualisation tools. Neither has a reader."""

from equiclass.formats.validation import check_names
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL

_ARROW_SHAPES = {TAIL: "none", ARROW: "normal", CIRCLE: "odot"}
_SYMMETRIC_EDGE_TYPES = {
    edge_type for edge_type, (left, right) in EDGE_TYPES.items() if left == right
}


def list_arcs(graph: Graph) -> list[tuple[str, str, str]]:
    """Return the (source, target, type) arcs of `graph`, with symmetric edges listed twice."""
    edges = graph.edges
    reversed_edges = [(b, a, kind) for a, b, kind in edges if kind in _SYMMETRIC_EDGE_TYPES]
    return edges + reversed_edges


def _quote_dot_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def write_dot(graph: Graph) -> str:
    """Return `graph` as Graphviz DOT text, with edge marks as arrow shapes."""
    check_names(graph, "\0", "DOT", "names can't contain a null character")
    lines = ['node [label="\\N"]']
    for node in graph.nodes:  # Graphviz would read &lt; in a label as an entity
        label = f" [label={_quote_dot_string(node.replace('&', '&amp;'))}]" if "&" in node else ""
        lines.append(_quote_dot_string(node) + label)
    for a, b, edge_type in graph.edges:
        tail_shape, head_shape = (_ARROW_SHAPES[mark] for mark in EDGE_TYPES[edge_type])
        style = ""
        if edge_type != "directed":
            style = f" [dir=both, arrowtail={tail_shape}, arrowhead={head_shape}]"
        lines.append(f"{_quote_dot_string(a)} -> {_quote_dot_string(b)}{style}")
    return "\n".join(["digraph {", *(f"  {line};" for line in lines), "}", ""])


def write_graphml(graph: Graph) -> str:
    """Return `graph` as directed GraphML, with each edge's type in the attribute `type`."""
    check_names(
        graph, "[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "GraphML", "XML has no such character"
    )
    from xml.etree import ElementTree

    add_element = ElementTree.SubElement
    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    add_element(
        root, "key", {"id": "type", "for": "edge", "attr.name": "type", "attr.type": "string"}
    )
    graph_element = add_element(root, "graph", edgedefault="directed")
    for node in graph.nodes:
        add_element(graph_element, "node", id=node)
    for a, b, edge_type in list_arcs(graph):
        edge_element = add_element(graph_element, "edge", source=a, target=b)
        add_element(edge_element, "data", key="type").text = edge_type
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
