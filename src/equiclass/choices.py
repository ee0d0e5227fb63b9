"""The `Literal` types of the options that the library and the command line share.

This module imports nothing heavy, because the command line reads it to print `--help`.
"""

from typing import Literal

Method = Literal["auto", "order", "ges", "pc", "fci"]
"""A structure learning method."""
Model = Literal["auto", "gaussian", "rank", "nonlinear", "categorical", "mixed"]
"""A data model."""
ColliderRule = Literal["evidence", "majority", "conservative"]
"""The rule by which PC and FCI orient unshielded triples."""
Intervention = Literal["soft", "hard"]
"""Whether an intervention's target keeps its causes (soft) or loses them (hard)."""
DeFinettiVariant = Literal["mates", "triplets"]
"""Whether `direction` tests all rows of each group (mates) or one pair (triplets)."""

DataKind = Literal["continuous", "categorical", "mixed", "nonlinear"]
"""The kind of data to simulate."""
GraphShape = Literal["random", "scale-free"]
"""The degree distribution of a random DAG."""

EdgeType = Literal[
    "directed",
    "undirected",
    "bidirected",
    "partially_directed",
    "nondirected",
    "partially_undirected",
]
"""The type of an edge, as in `Graph.edges`."""
MatrixConvention = Literal[
    "adjacency", "causal-learn", "pcalg-cpdag", "pcalg-pag", "gadjid", "flopsearch"
]
"""The name of a matrix convention that can be read and written."""
MatrixReadConvention = Literal[MatrixConvention, "weights", "lingam"]
"""The name of a matrix convention that can be read."""
_TextFormat = Literal["dagitty", "tetrad", "edges", "bnlearn", "json"]
GraphReadFormat = Literal[_TextFormat, "bif", "gr", MatrixReadConvention]
"""The name of a graph format that can be read."""
GraphWriteFormat = Literal[_TextFormat, "dot", "gml", "graphml", MatrixConvention]
"""The name of a graph format that can be written."""
Stage = Literal[
    "changes",
    "collinearity",
    "effects",
    "imputation",
    "layout",
    "questions",
    "ranking",
    "report",
    "stability",
    "strengths",
    "survives",
]
"""The stages, other than the search, that `time_limit` can cut short."""
