"""The demo's data set: pupils grouped by school, with effects of plausible signs."""

import numpy as np

from equiclass.graphs.graph import Graph
from equiclass.simulate.independent import Simulation

SCHOOL_COUNT, PUPILS_PER_SCHOOL = 150, 20
"""The number of groups, and of rows per group."""
TRUE_GRAPH = "Income -> Books -> Reading -> Grade <- Sleep"
EFFECT_OF_BOOKS = 0.8 * 0.6
"""The true total effect of one unit of Books on Grade."""


def simulate_schools(seed: int = 0) -> Simulation:
    """Simulate `TRUE_GRAPH`, with a random intercept per school for Reading only."""
    rng, school = np.random.default_rng(seed), np.arange(SCHOOL_COUNT).repeat(PUPILS_PER_SCHOOL)
    income, books, reading, sleep, grade = rng.normal(size=(5, len(school)))
    books += 0.7 * income
    reading += 0.8 * books + rng.normal(size=SCHOOL_COUNT)[school]
    grade += 0.6 * reading + 0.4 * sleep
    data = {"Income": income, "Books": books, "Reading": reading, "Sleep": sleep, "Grade": grade}
    return Simulation({"school": school, **data}, Graph.parse(TRUE_GRAPH))
