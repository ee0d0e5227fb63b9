"""The public records of a check: its tests, repairs, untested assumptions and effects."""

from dataclasses import dataclass
from typing import Literal

from equiclass.checking.implications import ClaimKind
from equiclass.effects.results import Effect
from equiclass.equivalence.experiment_plan import ExperimentPlan
from equiclass.graphs.graph import Graph, NamePair

Verdict = Literal[
    "rejected and large", "rejected but negligible", "too few rows to tell", "consistent"
]
RepairAction = Literal["add", "reverse", "confound", "remove"]


@dataclass(frozen=True, repr=False)
class GraphTest:
    """The test of one claim that a graph makes.

    Attributes
    ----------
    kind : {"independence", "between groups", "experiment", "direction"}
        The claim. "independence": `x` and `y` are independent given `given`; with groups, within
        them. "between groups": the same holds for the group means. "experiment": the experiment
        `x` does not change `y` given `given`. "direction": the variation between groups agrees
        with the arrow from `x` to `y`.
    x, y : str
        The two variables. For an experiment, `x` is its label.
    given : tuple of str
        The sorted conditioning set.
    effect_size : float
        The partial correlation if `is_signed`, and otherwise the correlation with the same mutual
        information. For a direction, the correlation of the two mechanisms' random intercepts. NaN
        if the data have no information on the claim.
    low, high : float
        The interval of `effect_size`, with coverage 1 - alpha and no correction.
    is_signed : bool
        Whether `effect_size` has a sign.
    p_value : float
        The p-value before correction.
    adjusted_p_value : float
        The p-value after Holm's correction for all tests of the check.
    verdict : str
        "rejected and large", "rejected but negligible", "too few rows to tell" or "consistent".
        A rejection is negligible if the effect size is below the threshold `negligible`, except
        for a direction. A claim that is not rejected is consistent if its whole interval is below
        that threshold.
    """

    kind: ClaimKind
    x: str
    y: str
    given: tuple[str, ...]
    effect_size: float
    low: float
    high: float
    is_signed: bool
    p_value: float
    adjusted_p_value: float
    verdict: Verdict

    @property
    def is_rejected(self) -> bool:
        """Whether `adjusted_p_value` is at most the significance level."""
        return self.verdict in ("rejected and large", "rejected but negligible")

    def __str__(self) -> str:
        from equiclass.views.graph_check import format_claim

        return format_claim(self)

    def __repr__(self) -> str:
        return f"<GraphTest of {self.x!r} and {self.y!r}: {self.verdict}>"


@dataclass(frozen=True, repr=False)
class Repair:
    """One edit of the checked graph.

    Attributes
    ----------
    action : {"add", "reverse", "confound", "remove"}
        Add the edge `a -> b`, reverse it, add an unmeasured confounder of `a` and `b`, or remove
        the edge. A removal fixes no test; it is offered where the data show a negligible
        dependence along an edge.
    a, b : str
        The endpoints of the edge.
    graph : Graph
        The edited graph. The repair of a CPDAG or a PAG is again a class.
    fixes : tuple of GraphTest
        The rejected tests whose claim `graph` drops, or replaces by one that is not rejected.
    rejected_count : int
        The number of tests that reject `graph`.
    """

    action: RepairAction
    a: str
    b: str
    graph: Graph
    fixes: tuple[GraphTest, ...]
    rejected_count: int

    def __str__(self) -> str:
        from equiclass.views.graph_check import format_repair

        return format_repair(self)

    def __repr__(self) -> str:
        return f"<Repair: {self.action} {self.a!r}, {self.b!r}; fixes {len(self.fixes):,}>"


@dataclass(frozen=True, repr=False)
class Untested:
    """The parts of a graph that no test on these data could reject.

    Attributes
    ----------
    assumed_arrows : tuple of (str, str)
        The arrows that some graph with the same test results lacks.
    known_arrows : tuple of (str, str)
        Those of `assumed_arrows` that the prior knowledge fixes.
    inseparable_pairs : tuple of (str, str)
        The measured pairs that have no edge, but that no set of measured variables separates.
    equivalent_count : int or None
        The number of graphs that pass equally and agree with the knowledge, including the checked
        one. None if they could not be counted.
    is_ancestral : bool
        Whether those graphs are MAGs, because of unmeasured variables. Otherwise they are DAGs.
    equivalent_graph : Graph or None
        Their essential graph or PAG. None if the rows were selected on a node.
    experiment : str or None
        The variable whose manipulation would best tell those graphs apart.
    plan : ExperimentPlan or None
        The ranking of experiments, for a class of several DAGs.
    """

    assumed_arrows: tuple[NamePair, ...]
    known_arrows: tuple[NamePair, ...]
    inseparable_pairs: tuple[NamePair, ...]
    equivalent_count: int | None
    is_ancestral: bool
    equivalent_graph: Graph | None
    experiment: str | None
    plan: ExperimentPlan | None

    def __repr__(self) -> str:
        return f"<Untested: {len(self.assumed_arrows):,} assumed arrows>"


@dataclass(frozen=True, repr=False)
class Stake:
    """The chosen effect under one alternative to the checked graph, or under that graph.

    Attributes
    ----------
    basis : {"graph", "class", "repair"}
        The checked graph, the graphs that pass equally, or a repaired graph.
    repair : Repair or None
        The repair, if `basis` is "repair".
    effect : Effect or None
        The estimate, or None if there is none.
    refusal : str or None
        The reason why `effect` is None.
    """

    basis: Literal["graph", "class", "repair"]
    repair: Repair | None
    effect: Effect | None
    refusal: str | None

    def __repr__(self) -> str:
        value = "no estimate" if self.effect is None else f"{self.effect.mean:.3g}"
        return f"<Stake under the {self.basis}: {value}>"
