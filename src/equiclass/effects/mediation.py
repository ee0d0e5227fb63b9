"""Mediation and joint interventions: their arguments, and their estimation under a user's graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from equiclass.effects.estimand import CauseSetting, Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.g_formula_query import EffectCache, GFormulaQuery
from equiclass.effects.numeric_cause import resolve_doses
from equiclass.effects.output import EstimateOutput
from equiclass.effects.query import GraphSource
from equiclass.effects.results import Effect
from equiclass.effects.total_effect import read_graph_and_table
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import build_unknown_name_error, validate_parameter
from equiclass.formats.data_frames import build_data_frame
from equiclass.formats.output import PathLike
from equiclass.graphs.graph import Graph
from equiclass.input_types import GroupColumns, TableLike, to_name
from equiclass.jit.blas import limit_blas_threads
from equiclass.tables.column_types import ColumnTypes

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]

JointCauses = Mapping[str, Sequence[object] | None] | Sequence[str]
"""The causes of a joint intervention: names, or the two values of each name."""

_FRAME_COLUMNS = (
    *("part", "cause", "outcome", "meaning", "identified", "mean", "low", "high"),
    *("least", "greatest"),
)


@dataclass(frozen=True, repr=False)
class Mediation(EstimateOutput):
    """A total effect, split into the part through some mediators and the remainder.

    Attributes
    ----------
    direct : Effect
        The effect of the cause while the mediators keep their values under its reference value.
    indirect : Effect
        The effect of the mediators' response while the cause keeps its treatment value.
    total : Effect
        The sum of both, in each graph.
    mediators : tuple of str
        The mediators, which are treated as one block.
    affected_confounders : tuple of str
        The confounders of a mediator and the outcome that the cause affects. If there are any, the
        effects are the interventional analogues of the natural effects.
    """

    direct: Effect
    indirect: Effect
    total: Effect
    mediators: tuple[str, ...]
    affected_confounders: tuple[str, ...]

    @property
    def is_interventional(self) -> bool:
        """Whether the effects are interventional, because the natural ones are not identified."""
        return bool(self.affected_confounders)

    @property
    def parts(self) -> dict[str, Effect]:
        """The three effects, by the keys "direct", "indirect" and "total"."""
        return {"direct": self.direct, "indirect": self.indirect, "total": self.total}

    def to_frame(self) -> pandas.DataFrame:
        """Return the effects as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row each for the direct, the indirect and the total effect.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        rows = (
            (part, e.cause, e.outcome, e.meaning, e.identified, e.mean, *e.interval, *e.bounds)
            for part, e in self.parts.items()
        )
        return build_data_frame(_FRAME_COLUMNS, rows)

    def __str__(self) -> str:
        from equiclass.views.mediation import format_mediation

        return format_mediation(self, self.total.failed_check_provider())

    def __repr__(self) -> str:
        return f"<Mediation: direct {self.direct.mean:.3g}, indirect {self.indirect.mean:.3g}>"

    def _repr_html_(self) -> str:
        from equiclass.views.mediation import render_mediation

        return render_mediation(self)


def _build_setting(
    data: EstimationData, name: str, outcome: str, values: Sequence[object] | None, parameter: str
) -> CauseSetting:
    """Validate the two `values` of the cause `name`; a discrete one has default levels."""
    encoder = data.encoder
    default_levels = encoder.build_estimand(name, outcome).contrast
    if values is None:
        return CauseSetting(name, *(default_levels or (None, None)))
    is_pair = not isinstance(values, str) and hasattr(values, "__len__") and len(values) == 2
    validate_parameter(parameter, values, is_pair, f"two values for {name}")
    if default_levels is not None:
        for level in values:
            if str(level) not in (levels := encoder.levels[name]):
                raise build_unknown_name_error(level, levels, f"level of {name}", parameter)
        return CauseSetting(name, str(values[0]), str(values[1]))
    estimand = Estimand(
        name, outcome, None, None, doses=encoder.parse_doses(parameter, name, values)
    )
    has_percentile = any(isinstance(dose, str) for dose in estimand.doses)
    numbers = resolve_doses(data.require_store(), estimand) if has_percentile else estimand.doses
    return CauseSetting(name, *numbers)


def compute_mediation(
    data: EstimationData,
    graphs: GraphSource,
    x: str,
    y: str,
    mediators: Sequence[str] | str,
    contrast: Sequence[object] | None,
    level: object,
    confidence: float,
    cache: EffectCache,
    *,
    horizon: float | None = None,
    restricted_mean: bool = False,
) -> Mediation:
    """Validate the arguments of `estimate_mediation`, and estimate its effects through `cache`."""
    x, y = to_name(x), to_name(y)
    validate_parameter("y", y, x != y, "different from x")
    names = sorted({*map(to_name, [mediators] if isinstance(mediators, str) else mediators)})
    is_valid = bool(names) and {x, y}.isdisjoint(names)
    validate_parameter("mediators", mediators, is_valid, "one or more columns other than x and y")
    setting = _build_setting(data, x, y, contrast, "contrast")
    is_change = contrast is None or setting.reference != setting.treatment
    validate_parameter("contrast", contrast, is_change, f"two different values of {x}")
    for name in names:
        data.encoder.build_estimand(name, y)  # raises if the column is unknown or excluded
    estimand = data.encoder.build_estimand(
        x, y, level=level, horizon=horizon, restricted_mean=restricted_mean
    )
    query = GFormulaQuery(data.with_design_cache(), graphs, [setting], estimand, names)
    return Mediation(
        query.estimate_effect("direct", confidence, cache),
        query.estimate_effect("indirect", confidence, cache),
        query.estimate_effect("total", confidence, cache),
        tuple(names),
        query.affected_confounders,
    )


def compute_joint_effect(
    data: EstimationData,
    graphs: GraphSource,
    causes: JointCauses,
    y: str,
    level: object,
    confidence: float,
    cache: EffectCache,
    *,
    horizon: float | None = None,
    restricted_mean: bool = False,
) -> Effect:
    """Validate the arguments of `estimate_joint_effect`, and estimate it through `cache`."""
    y = to_name(y)
    values = causes if isinstance(causes, Mapping) else dict.fromkeys(causes)
    is_valid = not isinstance(causes, str) and len(values) >= 2 and y not in map(to_name, values)
    validate_parameter("causes", causes, is_valid, "two or more columns other than y")
    settings = [
        _build_setting(data, to_name(name), y, pair, "causes") for name, pair in values.items()
    ]
    for name, reference, _ in settings:
        constraint = f"given with two values for {name}, which is numeric"
        validate_parameter("causes", causes, reference is not None, constraint)
    is_change = any(setting.reference != setting.treatment for setting in settings)
    validate_parameter("causes", causes, is_change, "given with two different values for a cause")
    estimand = data.encoder.build_estimand(
        settings[0].name, y, level=level, horizon=horizon, restricted_mean=restricted_mean
    )
    return GFormulaQuery(data, graphs, settings, estimand).estimate_effect(None, confidence, cache)


def _add_table_notes(effect: Effect, data: EstimationData) -> Effect:
    return replace(effect, notes=(*effect.notes, *data.table_notes))


@limit_blas_threads()
def estimate_mediation(
    graph: Graph | EquivalenceClass | PathLike,
    data: TableLike,
    x: str,
    y: str,
    mediators: Sequence[str] | str,
    *,
    contrast: Sequence[object] | None = None,
    level: object = None,
    horizon: float | None = None,
    restricted_mean: bool = False,
    survival: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | PathLike | None = None,
    weights: str | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> Mediation:
    """Split the effect of `x` on `y` into direct and indirect parts, under an assumed graph.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, str or path
        The graph, as for `effect`.
    data : data frame, mapping, array or path
        The table, in any form that `discover` accepts.
    x, y : str
        The cause and the outcome.
    mediators : str or sequence of str
        The mediators. The indirect effect is that of all paths through any of them.
    contrast : sequence of two values, default None
        The reference and treatment values of `x`. By default they are the first and last levels of
        a discrete `x`, and the effects of a numeric `x` are per unit at its mean.
    level : object, default None
        The level of a discrete `y` whose probability is the outcome; by default its last.
    horizon : float, optional
        For a time to an event `y`, the time by which its risk is compared; by default the median.
    restricted_mean : bool, default False
        Whether the outcome is the mean event-free time up to `horizon`, instead of the risk.
    survival : mapping of str to str, optional
        For each time column, the column that is 1 for an event and 0 for censoring.
    confidence : float, default 0.95
        The confidence level of the intervals, in (0, 1).
    group : str or list of str, default None
        The column of group labels. Standard errors are clustered by group.
    experiment : str, default None
        The column of experiment labels. Requires `targets`.
    targets : mapping or path, default None
        The intervention targets of each experiment label; empty for a control.
    weights : str, default None
        The column of sampling weights, which must be positive.
    types : mapping, default None
        The column types, as in `effect`.
    reading : mapping, default None
        Options for reading the table, such as `separator`.

    Returns
    -------
    Mediation
        The natural effects, or their interventional analogues if `x` affects a confounder of a
        mediator and `y`.

    Raises
    ------
    InputError
        If an argument is invalid, or the effects are not identified or not estimable.

    Examples
    --------
    >>> import equiclass as eq
    >>> import numpy as np
    >>> x, u, v = np.random.default_rng(0).normal(size=(3, 5000))
    >>> data = {"X": x, "M": x + u, "Y": 2 * (x + u) - x + v}
    >>> parts = eq.estimate_mediation("X -> M -> Y; X -> Y", data, "X", "Y", ["M"])
    >>> round(parts.direct.mean), round(parts.indirect.mean)
    (-1, 2)
    """
    graphs, estimation_data = read_graph_and_table(
        graph, data, group, experiment, targets, types, reading, weights, survival
    )
    parts = compute_mediation(
        estimation_data,
        graphs,
        x,
        y,
        mediators,
        contrast,
        level,
        confidence,
        {},
        horizon=horizon,
        restricted_mean=restricted_mean,
    )
    return replace(parts, total=_add_table_notes(parts.total, estimation_data))


@limit_blas_threads()
def estimate_joint_effect(
    graph: Graph | EquivalenceClass | PathLike,
    data: TableLike,
    causes: JointCauses,
    y: str,
    *,
    level: object = None,
    horizon: float | None = None,
    restricted_mean: bool = False,
    survival: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | PathLike | None = None,
    weights: str | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> Effect:
    """Estimate the effect on `y` of setting several causes at once, under an assumed graph.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, str or path
        The graph, as for `effect`.
    data : data frame, mapping, array or path
        The table, in any form that `discover` accepts.
    causes : mapping or sequence of str
        The reference and treatment values of each cause; equal values hold it fixed. A discrete
        cause without values goes from its first level to its last.
    y : str
        The outcome.
    level : object, default None
        The level of a discrete `y` whose probability is the outcome; by default its last.
    horizon : float, optional
        For a time to an event `y`, the time by which its risk is compared; by default the median.
    restricted_mean : bool, default False
        Whether the outcome is the mean event-free time up to `horizon`, instead of the risk.
    survival : mapping of str to str, optional
        For each time column, the column that is 1 for an event and 0 for censoring.
    confidence : float, default 0.95
        The confidence level of the interval, in (0, 1).
    group : str or list of str, default None
        The column of group labels. Standard errors are clustered by group.
    experiment : str, default None
        The column of experiment labels. Requires `targets`.
    targets : mapping or path, default None
        The intervention targets of each experiment label; empty for a control.
    weights : str, default None
        The column of sampling weights, which must be positive.
    types : mapping, default None
        The column types, as in `effect`.
    reading : mapping, default None
        Options for reading the table, such as `separator`.

    Returns
    -------
    Effect
        The mean of `y` under the treatment values, minus that under the reference values.

    Raises
    ------
    InputError
        If an argument is invalid, or the effect is not identified or not estimable.

    Examples
    --------
    >>> import equiclass as eq
    >>> import numpy as np
    >>> a, u, v, w = np.random.default_rng(0).normal(size=(4, 5000))
    >>> data = {"A": a, "L": a + u, "B": a + u + v, "Y": 2 * (a + u) + v + w}
    >>> graph = "A -> L -> B -> Y; L -> Y"
    >>> round(eq.estimate_joint_effect(graph, data, {"A": (0, 1), "B": (0, 1)}, "Y").mean)
    2
    """
    graphs, estimation_data = read_graph_and_table(
        graph, data, group, experiment, targets, types, reading, weights, survival
    )
    effect = compute_joint_effect(
        estimation_data,
        graphs,
        causes,
        y,
        level,
        confidence,
        {},
        horizon=horizon,
        restricted_mean=restricted_mean,
    )
    return _add_table_notes(effect, estimation_data)
