"""Summary statements about a discovery result.

The text, JSON, report and lab views all use these functions, so that they agree.
"""

import json
from collections.abc import Callable
from functools import partial, wraps
from typing import NamedTuple

from equiclass.diagnostics.elicitation import Answer, Question
from equiclass.errors import format_list, format_percent
from equiclass.graphs.graph import Graph, NamePair
from equiclass.jit.deadline import run_within_budget
from equiclass.pipeline.fit import DagFit, PagFit
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.result import Discovery
from equiclass.views.text import (
    describe_class_size,
    format_class_headline,
    format_class_size_stages,
    format_count,
    format_edge_differences,
)
from equiclass.views.time_series import format_lagged_headline

_MAX_ALTERNATIVE_COUNT = _MAX_QUESTION_COUNT = 3
"""The maximum number of alternative classes, and of elicitation questions, that are shown."""
_MIN_CLASS_PROBABILITY = 0.01
"""The posterior probability below which a class has too few samples to be ranked."""
_PAG_HEADLINE = "A partial ancestral graph, which allows unmeasured confounders"
_LOW_ORIENTATION_FRACTION = 0.25
"""The fraction of directed edges below which a result gets advice on orienting more."""
_MIN_REPORTED_OVERDISPERSION = 1.05
"""The overdispersion factor from which the reduced sample size is reported."""


class AlternativeClass(NamedTuple):
    """A class other than the best: its posterior `probability`, `graph` and edge `changes`."""

    probability: float
    graph: Graph
    changes: list[str]

    @property
    def text(self) -> str:
        """The first six differences from the best class, as one phrase."""
        return format_list(self.changes, 6)


def spend_time_budget[View](render: Callable[[Discovery], View]) -> Callable[[Discovery], View]:
    """Decorate `render` so that it is bounded by what remains of the result's `time_limit`."""

    @wraps(render)
    def render_within_budget(result: Discovery) -> View:
        with result.cache.time_budget.activate():
            return render(result)

    return render_within_budget


def list_known_arrows(result: Discovery) -> list[NamePair]:
    """Return the arrows whose reverse the prior knowledge forbids, which the data did not earn."""
    knowledge = result.options.knowledge
    return [(a, b) for a, b in result.graph.directed if knowledge.get_violation_reason(b, a)]


def format_edge_counts(result: Discovery) -> str:
    """Return a phrase that counts the directed, bidirected and remaining edges."""
    graph = result.graph
    directed_count, bidirected_count = len(graph.directed), len(graph.bidirected)
    remaining_count = len(graph.edges) - directed_count - bidirected_count
    noun = "undirected edge" if result.fit.equivalence_class else "other edge"
    known_count = len(list_known_arrows(result))
    phrases = [format_count(directed_count - known_count, "earned arrow")]
    if known_count:
        phrases.append(f"{format_count(known_count, 'arrow')} from prior knowledge")
    if bidirected_count:
        phrases.append(format_count(bidirected_count, "bidirected edge"))
    return f"{', '.join(phrases)} and {format_count(remaining_count, noun)}"


def format_headline(result: Discovery) -> list[str]:
    """Return the first lines of a result: edge counts, then the best class's probability.

    The lines about the class are omitted if the result allows latent confounders.
    """
    best_class = result.fit.equivalence_class
    prefix = "" if result.options.time is None else format_lagged_headline(result)
    if best_class is None:
        return [f"{prefix or f'{_PAG_HEADLINE}: '}{format_edge_counts(result)}."]
    if result.is_unfinished:
        return [f"{prefix}{format_edge_counts(result)}, from a search that did not finish."]
    if result.fit.posterior is None:
        return format_class_headline(best_class, len(result.unearned))
    return [
        f"{prefix}{format_edge_counts(result)}.",
        format_best_class(result),
        *format_class_size_stages(best_class),
    ]


def format_best_class(result: Discovery) -> str:
    """Return the best class's size and posterior probability; `result` must have both."""
    probability = get_best_class_probability(result)
    size_text = describe_class_size(result.equivalence_class)
    text = f"The best-scoring equivalence class has {size_text}"
    if probability is None:
        text += ". Its posterior probability is too small to estimate: many others fit as well."
    else:
        text += f" and, under the model, a posterior probability of {format_percent(probability)}."
    for alternative in list_alternative_classes(result):
        if alternative.probability > (probability or 0):
            return (
                f"{text} Another class has {format_percent(alternative.probability)}, since a "
                "class's probability sums over its DAGs, while the score rates one DAG and "
                "penalizes edges more."
            )
    return text


def _get_dag_posterior(result: Discovery) -> DagPosterior | None:
    return result.fit.posterior if isinstance(result.fit, DagFit) else None


def get_best_class_probability(result: Discovery) -> float | None:
    """Return the posterior probability of the best class.

    Return None if there is no class or posterior, if only one chain ran, or if the probability is
    below `_MIN_CLASS_PROBABILITY`.
    """
    posterior, best_class = _get_dag_posterior(result), result.fit.equivalence_class
    if posterior is None or best_class is None or posterior.is_unfinished:
        return None
    probability = posterior.get_class_probability(best_class.graph)
    return probability if probability >= _MIN_CLASS_PROBABILITY else None


def list_alternative_classes(result: Discovery) -> list[AlternativeClass]:
    """Return the most probable classes other than the best, in descending order."""
    posterior, best_class = _get_dag_posterior(result), result.fit.equivalence_class
    if posterior is None or best_class is None:
        return []
    return [
        AlternativeClass(probability, graph, format_edge_differences(graph, best_class.graph))
        for graph, probability, _ in posterior.rank_classes(_MAX_ALTERNATIVE_COUNT + 1)
        if probability >= _MIN_CLASS_PROBABILITY and graph != best_class.graph
    ][:_MAX_ALTERNATIVE_COUNT]


def list_top_questions(result: Discovery) -> list[Question]:
    """Return the best elicitation questions, or [] without a posterior over DAGs."""
    can_rank = result.fit.posterior is not None and result.fit.equivalence_class is not None
    if not can_rank:
        return []
    return run_within_budget(partial(result.questions, _MAX_QUESTION_COUNT), "questions") or []


def format_earning_rule(result: Discovery) -> str:
    """Return a sentence on the `certainty` threshold, or "" if there are no probabilities."""
    if result.fit.posterior is None:
        return ""
    subject = "An edge mark" if isinstance(result.fit, PagFit) else "An arrow"
    rule = (
        f"{subject} is earned if it is compelled with a posterior probability of at least "
        f"{100 * result.options.certainty:g}%"
    )
    if result.options.knowledge:
        rule += "; prior knowledge also directs every edge whose reverse it forbids"
    return f"{rule}."


def format_overdispersion_note(result: Discovery) -> str:
    """Return a note on overdispersion and misspecification, or "" if no prior was estimated."""
    prior, row_count = result.fit.prior, result.data.rows
    if not prior:
        return ""
    text = "Nonadjacent pairs show little or no overdispersion."
    if prior.overdispersion >= _MIN_REPORTED_OVERDISPERSION:
        text = (
            "Nonadjacent pairs are more dependent than the model predicts (overdispersion "
            f"{prior.overdispersion:.2f}), so the effective sample size is "
            f"{row_count / prior.overdispersion:,.0f} instead of {row_count:,}."
        )
    if prior.misspecification_weight:
        text += (
            f" The tests of fit leave a weight of {format_percent(prior.misspecification_weight)} "
            "on the model being misspecified, in which case an arrow is only as reliable as "
            "similar arrows in real tables."
        )
    return text


def format_orientation_advice(result: Discovery) -> str:
    """Return advice on further evidence if few edges are directed, and otherwise "".

    Results with time or latent confounders get no advice.
    """
    directed_count, edge_count = len(result.graph.directed), len(result.graph.edges)
    if result.fit.equivalence_class is None or result.options.time is not None:
        return ""
    if result.is_unfinished or directed_count >= _LOW_ORIENTATION_FRACTION * edge_count:
        return ""
    text = (
        "The data show which variables are adjacent, but they orient "
        f"{'few' if directed_count else 'none'} of the edges. Prior knowledge would help most"
    )
    if result.fit.posterior is not None:
        text += " (see the questions at the end)"
    designs = {"an experiment": result.data.experiments, "heterogeneous groups": result.data.groups}
    missing_designs = [design for design, count in designs.items() if not count]
    return f"{text}, followed by {' or '.join(missing_designs)}." if missing_designs else f"{text}."


def format_answer_knowledge(answer: Answer) -> str:
    """Return the `knowledge=` argument of `discover` that states `answer`, as Python code."""
    fields = {name: entries for name, entries in answer.knowledge.to_dict().items() if entries}
    return f"knowledge={json.dumps(fields, ensure_ascii=False)}"
