"""Selection of expert questions by the expected number of edges that they orient.

Each posterior DAG determines an answer to each question. An answer orients some edges directly, and
others because nearly all draws consistent with it agree on their direction. Questions are selected
greedily, so the gain of a question excludes the edges oriented by earlier ones.
"""

from typing import NamedTuple

import numpy as np

from equiclass.diagnostics.assumption_checks import get_even_slice
from equiclass.diagnostics.messages import AnswerLabel, ExogeneityQuestion, OrderQuestion
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import validate_parameter
from equiclass.formats.command_line import build_knowledge_arguments, format_shell_command
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.jit import BoolMatrix, BoolVector, Float64Matrix, Float64Vector, Int32Matrix
from equiclass.posterior.dag_posterior import DagPosterior

_MAX_DRAW_COUNT, _MAX_EDGE_COUNT = 1000, 300
"""Maximum numbers of posterior draws and of undirected edges that are evaluated."""
_AGREEMENT_THRESHOLD = 0.95
"""Fraction of the draws containing an edge that must agree for it to count as oriented."""
_MIN_EXPECTED_GAIN = 0.05
"""Minimum expected number of oriented edges for a question to be selected."""


class Answer(NamedTuple):
    """One possible answer to a `Question`.

    Attributes
    ----------
    text : str
        The wording of the answer.
    knowledge : Knowledge
        The constraint that the answer implies, to pass to `discover`.
    """

    text: str
    knowledge: Knowledge

    @property
    def option(self) -> str:
        """The shell-quoted `equiclass discover` options equivalent to `knowledge`."""
        return format_shell_command(build_knowledge_arguments(self.knowledge))

    def __repr__(self) -> str:
        return f"<Answer {self.text!r}>"


class Question(NamedTuple):
    """A question about causal order for a domain expert.

    Attributes
    ----------
    text : str
        The wording of the question.
    variables : tuple of str
        The variables that it concerns.
    answers : tuple of Answer
        The answers that imply a constraint. Other answers are omitted.
    expected : float
        The expected number of edges that its answer orients, in addition to those oriented by
        the preceding questions.
    """

    text: str
    variables: tuple[str, ...]
    answers: tuple[Answer, ...]
    expected: float = 0.0

    def __repr__(self) -> str:
        return f"<Question {self.text!r}: {self.expected:g} edges expected>"


def build_order_question(a: str, b: str) -> Question:
    """Return the question whether `a` precedes `b`."""
    answers = (
        Answer(str(AnswerLabel("precedes")), Knowledge(forbidden=[(b, a)])),
        Answer(str(AnswerLabel("follows")), Knowledge(forbidden=[(a, b)])),
    )
    return Question(str(OrderQuestion(a, b)), (a, b), answers)


def build_exogeneity_question(name: str) -> Question:
    """Return the question whether any other variable can cause `name`."""
    answers = (Answer(str(AnswerLabel("exogenous")), Knowledge(exogenous=name)),)
    return Question(str(ExogeneityQuestion(name)), (name,), answers)


def select_questions(
    graph: Graph, posterior: DagPosterior, knowledge: Knowledge, question_count: int
) -> list[Question]:
    """Return up to `question_count` questions on the undirected edges of `graph`."""
    validate_parameter("n", question_count, question_count >= 0, "at least 0")
    names, pairs = posterior.names, posterior.draws.directed_edges
    draw_slice = get_even_slice(len(posterior.draws.edge_mask), _MAX_DRAW_COUNT)
    edge_mask = np.ascontiguousarray(posterior.draws.edge_mask[draw_slice])
    index_by_edge = {
        (names[a], names[b]): edge_index for edge_index, (a, b) in enumerate(pairs.tolist())
    }
    edges = _list_undirected_edges(graph, posterior, knowledge, list(index_by_edge))
    if not edges:
        return []
    padded = np.column_stack([edge_mask, np.zeros(len(edge_mask), bool)])
    forward = padded.take([index_by_edge.get((a, b), -1) for a, b in edges], axis=1)
    backward = padded.take([index_by_edge.get((b, a), -1) for a, b in edges], axis=1)
    directions = _EdgeDirections(forward.astype(np.float32), backward.astype(np.float32))
    questions, probabilities = [], []
    for edge_index, (a, b) in enumerate(edges):
        questions.append(build_order_question(a, b))
        answer_masks = [forward[:, edge_index], backward[:, edge_index]]
        probabilities.append(
            directions.compute_orientation_probabilities(answer_masks, [edge_index], True)
        )
    # Exogenous columns may be correlated, so only a grandparent contradicts exogeneity.
    has_parent = _find_edge_heads(edge_mask, pairs, len(names))
    has_grandparent = _find_edge_heads(edge_mask & has_parent[:, pairs[:, 0]], pairs, len(names))
    for name in dict.fromkeys(node for edge in edges for node in edge):
        is_exogenous = ~has_grandparent[:, names.index(name)]
        incident_indices = [edge_index for edge_index, edge in enumerate(edges) if name in edge]
        questions.append(build_exogeneity_question(name))
        probabilities.append(
            directions.compute_orientation_probabilities([is_exogenous], incident_indices, False)
        )
    return _select_greedily(
        questions, np.array(probabilities), (forward | backward).mean(0), question_count
    )


def _find_edge_heads(edge_mask: BoolMatrix, pairs: Int32Matrix, node_count: int) -> BoolMatrix:
    """Return a (draw_count, node_count) mask of the heads of the edges in `edge_mask`."""
    is_head = np.zeros((len(edge_mask), node_count), bool)
    draw_indices, edge_indices = np.nonzero(edge_mask)
    is_head[draw_indices, pairs[edge_indices, 1]] = True
    return is_head


def _list_undirected_edges(
    graph: Graph, posterior: DagPosterior, knowledge: Knowledge, directed_edges: list[NamePair]
) -> list[NamePair]:
    """Return the most probable undirected edges, each in its more probable direction.

    Ties are broken by the order of `directed_edges`, so the result does not depend on node names.
    """
    edges: dict[NamePair, NamePair] = {}
    undirected = graph.undirected
    for a, b in directed_edges:
        if sort_pair(a, b) in undirected and not knowledge.is_noncausal_pair(a, b):
            forward_probability = posterior.get_edge_probability(a, b)
            is_reversed = posterior.get_edge_probability(b, a) > forward_probability + 1e-9
            edges.setdefault(sort_pair(a, b), (b, a) if is_reversed else (a, b))
    ranked = sorted(
        edges.values(), key=lambda edge: -round(posterior.get_adjacency_probability(*edge), 6)
    )
    return ranked[:_MAX_EDGE_COUNT]


class _EdgeDirections(NamedTuple):
    """Indicators of each edge's direction, each with shape (draw_count, edge_count)."""

    forward: BoolMatrix
    backward: BoolMatrix

    def compute_orientation_probabilities(
        self, answer_masks: list[BoolVector], stated_indices: list[int], is_exhaustive: bool
    ) -> Float64Vector:
        """Return the probability that the answer to a question orients each edge.

        Each of `answer_masks` selects the draws that give one answer. Every answer orients the
        edges at `stated_indices`. If `is_exhaustive`, the answer probabilities are normalised to
        sum to 1.
        """
        draw_masks = np.array(answer_masks)
        draw_counts = draw_masks.sum(1)
        total_count = draw_counts.sum() if is_exhaustive else len(self.forward)
        answer_probabilities = draw_counts / max(total_count, 1)
        had_consensus = self._find_consensus(np.ones_like(draw_masks[:1]))
        is_oriented = self._find_consensus(draw_masks) & ~had_consensus
        is_oriented[:, stated_indices] = True
        return answer_probabilities @ is_oriented

    def _find_consensus(self, draw_masks: BoolMatrix) -> BoolMatrix:
        """Return, per mask and edge, whether nearly all selected draws agree on direction."""
        weights = draw_masks.astype(np.float32)
        forward_counts, backward_counts = weights @ self.forward, weights @ self.backward
        min_counts = _AGREEMENT_THRESHOLD * (forward_counts + backward_counts + 1)
        return np.maximum(forward_counts, backward_counts) >= min_counts


def _select_greedily(
    questions: list[Question],
    probabilities: Float64Matrix,
    undirected_probabilities: Float64Vector,
    question_count: int,
) -> list[Question]:
    """Select up to `question_count` questions greedily by expected gain.

    `probabilities[i, j]` is the probability that question `i` orients edge `j`.
    `undirected_probabilities[j]` is the probability that edge `j` exists and is still undirected.
    """
    selected: list[Question] = []
    while len(selected) < question_count:
        gains = (probabilities @ undirected_probabilities).round(9)
        best_index = int(gains.argmax())
        if gains[best_index] < _MIN_EXPECTED_GAIN:
            break
        selected.append(questions[best_index]._replace(expected=round(float(gains[best_index]), 2)))
        undirected_probabilities = undirected_probabilities * (1 - probabilities[best_index])
        probabilities[best_index] = 0
    return selected
