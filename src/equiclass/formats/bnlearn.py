"""The model strings of the R package bnlearn, such as `[A][B][C|A:B]`."""

import re

from equiclass.errors import InputError
from equiclass.formats.validation import check_dag, check_names
from equiclass.graphs.graph import Graph

_NAME = r"[^\[\]|:]++"
_FAMILY = re.compile(rf"\s*+\[({_NAME})(?:\|({_NAME}(?::{_NAME})*+))?\]")


def read_bnlearn(text: str) -> Graph:
    """Parse the model string `text` as a DAG."""
    text, offset = text.strip(), 0
    parents: dict[str, list[str]] = {}
    while offset < len(text):
        if (family := _FAMILY.match(text, offset)) is None:
            raise InputError(f"Expected [node] or [node|parent:parent] at {text[offset:][:30]!r}.")
        if family[1] in parents:
            raise InputError(f"The model string gives the parents of {family[1]!r} twice.")
        parents[family[1]] = family[2].split(":") if family[2] else []
        offset = family.end()
    return Graph(parents, [(parent, node) for node in parents for parent in parents[node]])


def write_bnlearn(graph: Graph) -> str:
    """Return the model string of `graph`, which must be a DAG."""
    check_dag(graph, "A bnlearn string")
    check_names(graph, r"\A\Z|[\[\]|:\r]", "A bnlearn string", "it has no escape for [ ] | and :")
    families = []
    for node in graph.nodes:
        parent_list = ":".join(sorted(graph.parents(node)))
        families.append(f"[{node}|{parent_list}]" if parent_list else f"[{node}]")
    return "".join(families) + "\n"
