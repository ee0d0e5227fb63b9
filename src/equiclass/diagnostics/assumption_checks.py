"""Result types and shared context of the tests of a discovery's assumptions."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np

from equiclass.diagnostics.messages import (
    AffectedEdges,
    CheckAdvice,
    CheckAssumption,
    CheckName,
    NotTested,
    Remedy,
    RowScope,
)
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.skeleton import ARROW, compute_topological_order
from equiclass.jit import Float64Vector
from equiclass.jit.deadline import run_within_budget
from equiclass.messages import Message
from equiclass.scores.query import IndependenceTest, Query, allocate_query, evaluate_query
from equiclass.tables.sorting import compute_canonical_row_order
from equiclass.tables.table import Table

CHECK_ALPHA = 0.002
"""Family-wise type I error rate of one check, enforced by Bonferroni correction."""

CheckStatus = Literal["passed", "noted", "warning", "untested"]


@dataclass(frozen=True, repr=False)
class Check:
    """The outcome of testing one assumption against the data.

    Attributes
    ----------
    name : str
        The name of the check, such as "row order".
    status : {"passed", "noted", "warning", "untested"}
        "passed" means only that no violation was detected. A violation is "noted" if the posterior
        probabilities account for it, if it often arises by chance, or if it affects no claim of
        the result.
    assumption : str
        The assumption under test.
    finding : str
        What the test found, or why it was not run.
    advice : str
        The suggested remedy, if any.
    variables : tuple of str
        The affected columns.
    """

    name: str
    status: CheckStatus
    assumption: str
    finding: str
    advice: str = ""
    variables: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Check of {self.name}: {self.status}>"

    def __str__(self) -> str:
        return f"{self.name} ({self.status}): {self.finding} {self.advice}".rstrip()


class Checks(tuple[Check, ...]):
    """A tuple of all `Check` records of a discovery result."""

    @property
    def warnings(self) -> tuple[Check, ...]:
        """The checks whose `status` is "warning"."""
        return tuple(check for check in self if check.status == "warning")

    def get_check(self, name: str) -> Check:
        """Return the check called `name`.

        Parameters
        ----------
        name : str
            The name of the check, such as "row order".

        Returns
        -------
        Check
            The outcome of that check.

        Raises
        ------
        KeyError
            If there is no check called `name`.
        """
        return {check.name: check for check in self}[name]

    def __str__(self) -> str:
        from equiclass.views.checks import format_checks

        return format_checks(self)

    def __repr__(self) -> str:
        return f"<Checks: {len(self.warnings)} warnings in {len(self)} checks>"

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_checks

        return render_checks(self)


@dataclass(frozen=True)
class CheckDefinition:
    """A factory of the `Check` called `name`, which converts typed findings to text."""

    name: CheckName

    def run(self, compute_check: Callable[[CheckContext], Check], context: CheckContext) -> Check:
        """Return `compute_check(context)`, or an untested check if the time limit intervenes."""
        check = run_within_budget(lambda: compute_check(context))
        return check or self.report_untested(NotTested("time_limit"))

    def report_passed(self, finding: Message) -> Check:
        """Return a `Check` with status "passed"."""
        return self._build_check("passed", finding)

    def report_untested(self, reason: Message) -> Check:
        """Return a `Check` with status "untested" and `reason` as its finding."""
        return self._build_check("untested", reason)

    def report_violation(
        self,
        finding: Message,
        remedy: Remedy | None = None,
        variables: Sequence[str] = (),
        *,
        is_minor: bool = False,
    ) -> Check:
        """Return a `Check` with status "noted" if `is_minor`, and otherwise "warning"."""
        return self._build_check("noted" if is_minor else "warning", finding, remedy, variables)

    def _build_check(
        self,
        status: CheckStatus,
        finding: Message,
        remedy: Remedy | None = None,
        variables: Sequence[str] = (),
    ) -> Check:
        assumption = str(CheckAssumption(self.name))
        advice = "" if remedy is None else str(CheckAdvice(remedy))
        return Check(self.name, status, assumption, str(finding), advice, tuple(variables))


@dataclass(frozen=True)
class CheckContext:
    """The parts of a discovery result that the checks read.

    Attributes
    ----------
    table : Table
        The data.
    dag : Graph or None
        A member of the result's equivalence class.
    model : str
        The name of the data model.
    conflicting_pairs : Collection
        The pairs of nodes on whose direction the groups give conflicting evidence.
    build_ci_test : callable or None
        Builds the data model's independence test; None for a user-defined score or test.
    earned : Collection
        The directed edges that the data earned without prior knowledge.
    knowledge : Knowledge
        The prior knowledge.
    overdispersion : float or None
        The factor by which the posterior divides the sample size; None without a posterior.
    """

    table: Table
    dag: Graph | None
    model: str
    conflicting_pairs: Collection[NamePair]
    build_ci_test: Callable[[Table], IndependenceTest] | None
    earned: Collection[NamePair]
    knowledge: Knowledge
    overdispersion: float | None

    def get_incident_earned_edges(self, names: Collection[str]) -> list[NamePair]:
        """Return the sorted earned edges that have an endpoint in `names`."""
        return sorted(edge for edge in self.earned if edge[0] in names or edge[1] in names)

    def add_affected_edges(self, check: Check) -> Check:
        """Return `check` with the affected columns and earned edges added to its finding."""
        if not check.variables:
            return check
        edges = tuple(self.get_incident_earned_edges(check.variables))
        return replace(check, finding=f"{check.finding} {AffectedEdges(check.variables, edges)}")

    @cached_property
    def iid_table(self) -> Table:
        """An i.i.d. subset of `table`: the largest experiment, and one row per group."""
        table = self.table
        if table.experiments is not None:
            codes = table.experiments.codes
            table = table.select_rows(codes == np.bincount(codes).argmax())
        if table.groups is not None:
            group_sizes = np.bincount(table.groups.codes)
            row_indices = group_sizes.cumsum() - 1 - np.random.default_rng(0).integers(group_sizes)
            table = table.select_rows(compute_canonical_row_order(table)[row_indices])
        return table

    @property
    def row_scope(self) -> RowScope:
        """The rows that `iid_table` retains."""
        experiments = self.iid_table.experiments
        experiment = None if experiments is None else experiments.labels[0]
        return RowScope(self.table.groups is not None, experiment)

    @cached_property
    def required_graph(self) -> Graph:
        """The graph of the edges that `knowledge` requires."""
        return Graph(self.table.names, self.knowledge.required)

    @cached_property
    def parents(self) -> list[list[int]]:
        """The parent indices of each node in `dag`; empty lists if `dag` is None."""
        parents: list[list[int]] = [[] for _ in self.table.names]
        if self.dag is not None:
            skeleton, is_arrowhead = self.dag.labelled_skeleton.skeleton, self.dag.marks == ARROW
            tails, heads = skeleton.source[is_arrowhead], skeleton.neighbour[is_arrowhead]
            for parent, child in zip(tails.tolist(), heads.tolist()):
                parents[child].append(parent)
        return parents

    @cached_property
    def node_order(self) -> list[int]:
        """The node indices in topological order; in table order if `dag` is None."""
        if self.dag is None:
            return list(range(len(self.table.names)))
        skeleton = self.dag.labelled_skeleton.skeleton
        order: list[int] = compute_topological_order(skeleton, self.dag.marks).tolist()
        return order

    def compute_log_p_values(
        self, node: int, conditioning_set: Sequence[int], candidates: Sequence[int]
    ) -> Float64Vector:
        """Return log p-values for the independence of `node` from each of `candidates`."""
        test, query = self._ci_test
        return evaluate_query(test.callback, query, node, conditioning_set, candidates)[1]

    @cached_property
    def _ci_test(self) -> tuple[IndependenceTest, Query]:
        assert self.build_ci_test is not None
        return self.build_ci_test(self.iid_table), allocate_query(len(self.table.names))


def get_even_slice(item_count: int, max_count: int) -> slice:
    """Return a slice that selects at most `max_count` evenly spaced of `item_count` items."""
    return slice(None, None, max(math.ceil(item_count / max(max_count, 1)), 1))


def subsample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return at most `max_count` evenly spaced elements of `items`."""
    return list(items[get_even_slice(len(items), max_count)])


def compute_critical_z(test_count: int) -> float:
    """Return the two-sided Bonferroni critical z-score for `test_count` tests."""
    return -NormalDist().inv_cdf(CHECK_ALPHA / 2 / max(test_count, 1))
