"""Graph text for dagitty, which supports fewer node names than equiclass does."""

import logging
import re

from equiclass.errors import format_list
from equiclass.graphs.graph import Graph

_UNSUPPORTED_NAME = re.compile(r'\A(graph|node)\Z|[\0-\x1f\x7f]|\\(["\\]|\Z)')


def write_dagitty(graph: Graph) -> str:
    """Return `graph` as dagitty text, logging a warning for names that dagitty misreads."""
    if names := list(filter(_UNSUPPORTED_NAME.search, graph.nodes)):
        logging.getLogger("equiclass").warning(
            "equiclass reads this text back, but dagitty will misread %s. It allows no node named "
            "graph or node, no control character, and no backslash at the end of a name or before "
            "a quote or another backslash.",
            format_list(map(repr, names)),
        )
    return f"{graph}\n"
