"""The names of the audit's cases, the counts that they report, and the claims that they test."""

from fractions import Fraction
from typing import Literal

from equiclass.messages import Message

ClaimName = Literal[
    "members_acyclic",
    "pattern_matches_oracle",
    "accepted_dags_equivalent",
    "rejected_dags_differ",
    "directed_edges_invariant",
    "undirected_edges_reversible",
    "intervention_refines",
    "sizes_match",
    "pag_adjacencies",
    "enumerated_mags",
    "accepted_mags",
    "pag_marks_invariant",
    "triplet_independent",
    "mirror_triplet_dependent",
    "causes_dependent",
    "varying_equals_intervention",
    "engine_partition",
    "all_varying_identifies",
    "known_class_counts",
    "one_row_independent",
    "two_rows_dependent",
    "known_dag_count",
    "exact_probabilities",
    "exact_draws",
    "mcmc_draws",
]


class Claim(Message, frozen=True):
    """A statement that the audit verifies."""

    name: ClaimName


class InterventionCase(Message, frozen=True):
    """The DAG `name`, observed and under an intervention on each of `target_sets`."""

    name: str
    target_sets: tuple[tuple[str, ...], ...]


class LatentCase(Message, frozen=True):
    """The DAG `name`, with the nodes `hidden` latent."""

    name: str
    hidden: tuple[str, ...]


class GroupCase(Message, frozen=True):
    """One example of grouped data."""

    example: Literal["asymmetry", "counterexample"]


class ExhaustiveCase(Message, frozen=True):
    """All DAGs on `node_count` nodes."""

    subject: Literal["groups", "posterior"]
    node_count: int


class OrientationCounts(Message, frozen=True):
    """The class size, among the acyclic orientations of a skeleton."""

    member_count: int
    orientation_count: int
    separation_count: int


class MagCounts(Message, frozen=True):
    """The class size, among the ancestral graphs with one skeleton."""

    member_count: int
    candidate_count: int


class SeparationCount(Message, frozen=True):
    """The number of d-separations in a doubled graph."""

    separation_count: int


class ClassCounts(Message, frozen=True):
    """The number of equivalence classes with 0, 1, ... varying mechanisms."""

    dag_count: int
    class_counts: tuple[int, ...]


class ConditionalProbabilities(Message, frozen=True):
    """The distinct values of a probability given one, and two, other rows of the group."""

    given_one_row: tuple[Fraction, ...]
    given_two_rows: tuple[Fraction, ...]


class SamplerError(Message, frozen=True):
    """The maximum absolute error of the samplers' edge frequencies."""

    dag_count: int
    max_error: float
