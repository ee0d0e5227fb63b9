"""Typed notes on a check of a user's graph."""

from typing import Literal

from equiclass.messages import Message


class UnmeasuredNodes(Message, frozen=True):
    """The nodes `names` are not declared latent, but have no usable column."""

    names: tuple[str, ...]


class ExcludedNode(Message, frozen=True):
    """The column of the node `name` was excluded for `reason`."""

    name: str
    reason: Message


class SmallExperiments(Message, frozen=True):
    """The experiments `labels` have fewer than `min_row_count` rows, and were not used."""

    labels: tuple[str, ...]
    min_row_count: int


class UntestedDirections(Message, frozen=True):
    """The design could not test the directions of edges, for `reason`."""

    reason: Literal["no_targets", "ancestral_graph"]


class UnrestrictedLags(Message, frozen=True):
    """The graph has no lagged node, so every test conditions on the lags up to `max_lag`."""

    max_lag: int


class UnweightedTests(Message, frozen=True):
    """The tests do not use the sampling weights in `column`."""

    column: str


class IncompletePag(Message, frozen=True):
    """The PAG is not that of any DAG with latent nodes, so one completion was tested."""
