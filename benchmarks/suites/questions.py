"""Edges oriented by ranked versus random questions, on `tiers` in EQUICLASS_DATA.

Answers follow the temporal order: randomised and first-tier columns have no causes, and an earlier
tier precedes a later one. Other questions are unanswered but count towards `QUESTION_COUNT`.
"""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.diagnostics.elicitation import build_exogeneity_question, build_order_question

QUESTION_COUNT = 5


def answer_question(question, metadata):
    tier = {name: index for index, names in enumerate(metadata["tiers"]) for name in names}
    if len(question.variables) == 1:
        (name,) = question.variables
        is_exogenous = tier.get(name) == 0 or name in metadata["randomised"]
        return question.answers[0] if is_exogenous else None
    a, b = map(tier.get, question.variables)
    if None in (a, b) or a == b:
        return None
    return question.answers[0 if a < b else 1]


def select_ranked_questions(result, rng):
    return result.questions(QUESTION_COUNT)


def select_random_questions(result, rng):
    pairs = sorted(result.graph.undirected)
    names = sorted({name for pair in pairs for name in pair})
    candidates = [
        *map(build_exogeneity_question, names),
        *(build_order_question(*pair) for pair in pairs),
    ]
    return [candidates[index] for index in rng.permutation(len(candidates))[:QUESTION_COUNT]]


def discover_tables(directory, _):
    """Return the metadata, path and result of each table."""
    tables = []
    for metadata in json.loads((directory / "tiers.json").read_text()):
        path = directory / f"{metadata['name']}.csv.gz"
        tables.append((metadata, path, eq.discover(path, group=metadata["group"])))
    return tables


def count_new_orientations(select_questions, tables):
    """Count the undirected edges that become earned arrows once questions are answered."""
    rng, oriented_count = np.random.default_rng(0), 0
    for metadata, path, initial_result in tables:
        knowledge = eq.Knowledge()
        for question in select_questions(initial_result, rng):
            if answer := answer_question(question, metadata):
                knowledge |= answer.knowledge
        if knowledge:
            updated_graph = eq.discover(path, group=metadata["group"], knowledge=knowledge).graph
            oriented_count += sum(
                tuple(sorted(edge)) in initial_result.graph.undirected
                for edge in updated_graph.directed
            )
    return oriented_count


SELECTORS = {
    EQUICLASS_LABEL: select_ranked_questions,
    "random, of undirected edges": select_random_questions,
}
WORKLOADS = []
if data_root := os.environ.get("EQUICLASS_DATA"):
    implementations = {
        name: Implementation(partial(count_new_orientations, select_questions))
        for name, select_questions in SELECTORS.items()
    }
    WORKLOADS.append(
        Workload(
            f"{QUESTION_COUNT} questions per table",
            partial(discover_tables, Path(data_root, "tiers")),
            implementations,
            lambda tables, oriented_count: {"tables": len(tables), "oriented": oriented_count},
        )
    )
