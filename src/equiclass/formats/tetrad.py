"""Tetrad's text formats for graphs and for knowledge."""

import re
from itertools import islice
from typing import Any

from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError
from equiclass.formats.validation import check_names
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL

_LEFT_SYMBOLS = {TAIL: "-", ARROW: "<", CIRCLE: "o"}
_RIGHT_SYMBOLS = {TAIL: "-", ARROW: ">", CIRCLE: "o"}
_SYMBOLS = {
    (left, right): f"{_LEFT_SYMBOLS[left]}-{_RIGHT_SYMBOLS[right]}"
    for left in _LEFT_SYMBOLS
    for right in _RIGHT_SYMBOLS
}
MARKS = {symbol: marks for marks, symbol in _SYMBOLS.items()}
_EDGE_SYMBOL = re.compile(rf"\s({'|'.join(MARKS)})\s")
_EDGE_NUMBER = re.compile(rf"\d+\.\s++(?!({'|'.join(MARKS)})\s)")
_MAX_NAME_WORD_COUNT = 50
"""The maximum number of words matched as the name of an edge's second node."""

_DELIMITERS = {"comma": ",", "semicolon": ";", "colon": ":", "tab": "\t", "pipe": "|"}
_SECTIONS = {"addtemporal": "tiers", "forbiddirect": "forbidden", "requiredirect": "required"}


def _enumerate_lines(text: str) -> list[tuple[int, str]]:
    """Return the 1-based line number and stripped text of each non-blank line."""
    numbered_lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(line_number, line) for line_number, line in numbered_lines if line]


def read_tetrad(text: str) -> Graph:
    """Parse a Tetrad graph, ignoring edge annotations and the sections after the edges."""
    lines = _enumerate_lines(text)
    line_texts = [line for _, line in lines]
    if line_texts[:1] != ["Graph Nodes:"] or "Graph Edges:" not in line_texts:
        raise InputError("A Tetrad graph starts with 'Graph Nodes:', followed by 'Graph Edges:'.")
    edges_index = line_texts.index("Graph Edges:")
    node_text = "\n".join(line_texts[1:edges_index])
    delimiter = r"[;,\n]" if re.search("[;,]", node_text) else r"\s"  # older versions use spaces
    names = _split_names(node_text, delimiter)
    latent = frozenset(name[1:-1] for name in names if name[0] + name[-1] == "()")
    nodes = {*latent, *(name for name in names if name[0] + name[-1] != "()")}
    edges = []
    for line_number, line in lines[edges_index + 1 :]:
        number_match = _EDGE_NUMBER.match(line)
        edge_text = line[number_match.end() :] if number_match else line
        source, *remainder = _EDGE_SYMBOL.split(edge_text, maxsplit=1)
        if remainder:
            symbol, target_text = remainder
            target = _match_longest_name(target_text.strip(), nodes)
            edges.append((source.strip(), target, *MARKS[symbol]))
        elif not number_match and (line.endswith(":") or "triples" in line.lower()):
            break
        else:
            raise InputError(f"Line {line_number} is not an edge like '1. A --> B': {line[:60]!r}.")
    graph = Graph.from_marked_edges(nodes, edges)
    return graph.with_annotations(None, {"latent": latent}) if latent else graph


def _match_longest_name(text: str, nodes: set[str]) -> str:
    """Return the longest of `nodes` that starts `text`, or else the first word.

    Names may contain spaces, and annotations may follow them.
    """
    words = islice(re.finditer(r"\S+", text), _MAX_NAME_WORD_COUNT)
    prefixes = [text[: word.end()] for word in words]
    return next(filter(nodes.__contains__, reversed(prefixes)), prefixes[0])


def write_tetrad(graph: Graph) -> str:
    """Return `graph` in Tetrad's text format."""
    rule = "names contain no space, comma or semicolon, and parentheses mark a latent variable"
    check_names(graph, r"\A\Z|[\s;,]|\A\(.*\)\Z", "Tetrad's format", rule)
    edges = [
        f"{edge_number}. {a} {_SYMBOLS[EDGE_TYPES[edge_type]]} {b}"
        for edge_number, (a, b, edge_type) in enumerate(graph.edges, 1)
    ]
    latent = graph.roles.get("latent", ())
    nodes = [f"({node})" if node in latent else node for node in graph.nodes]
    return "\n".join(["Graph Nodes:", ";".join(nodes), "", "Graph Edges:", *edges, ""])


def _split_names(text: str, delimiter: str) -> list[str]:
    return [name for token in re.split(delimiter, text) if (name := token.strip())]


def read_tetrad_knowledge(text: str) -> Knowledge:
    """Parse the tiers, forbidden edges and required edges of a Tetrad knowledge file."""
    pairs: dict[str, Any] = {"forbidden": [], "required": []}
    tiers: dict[int, list[str]] = {}
    unlinked, section, delimiter = set(), None, r"[\s,]"
    for line_number, line in _enumerate_lines(text):
        if heading := re.fullmatch(r"/knowledge(?:\s+(\w+))?", line.lower()):
            if heading[1] in _DELIMITERS:
                delimiter = re.escape(_DELIMITERS[heading[1]])
            continue
        if line.startswith("//"):
            continue
        if line.lower() in _SECTIONS:
            section = _SECTIONS[line.lower()]
        elif section == "tiers" and (tier := re.match(r"([0-9]{1,9})(\*?)(?![^\s,])", line)):
            tiers.setdefault(int(tier[1]), []).extend(_split_names(line[tier.end() :], delimiter))
            if tier[2]:
                unlinked.add(int(tier[1]))
        elif section in pairs and len(names := _split_names(line, delimiter)) == 2:
            pairs[section].append(names)
        else:
            raise InputError(
                f"Line {line_number} of the knowledge can't be read: {line[:60]!r}. The section "
                "addtemporal takes tiers such as '1 A B' or '2* C D'; forbiddirect and "
                "requiredirect take pairs."
            )
    order = sorted(tiers)
    return Knowledge(
        tiers=[tiers[tier] for tier in order],
        unlinked_tiers=[index for index, tier in enumerate(order) if tier in unlinked],
        **pairs,
    )
