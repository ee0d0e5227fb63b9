"""The structure of a Bayesian network in the Bayesian Interchange Format (BIF)."""

import re

from equiclass.errors import InputError
from equiclass.graphs.graph import Graph

_NAME = r'"[^"]*"|[^\s,|(){}"]+'
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_VARIABLE = re.compile(rf"\bvariable\s++({_NAME})\s*+\{{")
_FAMILY = re.compile(r"\bprobability\s*+\(([^(){}]*+)\)\s*+\{")


def read_bif(text: str) -> Graph:
    """Parse the DAG of the BIF `text`, ignoring its probability tables."""
    text = _COMMENT.sub(r"\1", text)
    nodes = [name.strip('"') for name in _VARIABLE.findall(text)]
    families = [
        [n.strip('"') for n in re.findall(_NAME, declaration)]
        for declaration in _FAMILY.findall(text)
    ]
    if not nodes or sorted(family[:1] for family in families) != sorted([node] for node in nodes):
        raise InputError("A BIF file has one `variable` and one `probability` block for each node.")
    return Graph(nodes, [(parent, child) for child, *parents in families for parent in parents])
