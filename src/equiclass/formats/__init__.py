"""Reading and writing of graph and knowledge files, and conversion to other libraries."""

from equiclass.formats.files import graph_text, read_graph, read_knowledge, write_graph
from equiclass.formats.interop import (
    from_causal_learn,
    from_networkx,
    from_pgmpy,
    to_causal_learn,
    to_dowhy,
    to_networkx,
    to_pgmpy,
)
from equiclass.formats.matrices import from_matrix, to_matrix

__all__ = [
    "from_causal_learn",
    "from_matrix",
    "from_networkx",
    "from_pgmpy",
    "graph_text",
    "read_graph",
    "read_knowledge",
    "to_causal_learn",
    "to_dowhy",
    "to_matrix",
    "to_networkx",
    "to_pgmpy",
    "write_graph",
]
