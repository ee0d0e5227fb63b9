"""The workbench model: an immutable undo history of tables, specifications and results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from equiclass.api import discover
from equiclass.checking.result import GraphCheck
from equiclass.errors import InputError
from equiclass.lab.analysis_spec import AnalysisSpec
from equiclass.lab.estimand_form import EstimandCall, EstimandForm
from equiclass.lab.own_graph import build_own_view, run_check, select_check_options
from equiclass.lab.table_file import TableFile
from equiclass.result import Discovery, ResultCache
from equiclass.tables.prepare import read_table
from equiclass.tables.table import Table
from equiclass.views.graph_view import GraphView, build_graph_view, mark_changes
from equiclass.views.view_model import EdgeViewModel, GraphViewModel

_MAX_HISTORY_LENGTH = 200
"""The maximum number of steps in the undo history."""

ProgressCallback = Callable[[str], None]


class Estimation(NamedTuple):
    """The selected `call`, and its `value` or else its `error_message`.

    `result` caches this estimate and no other, as the result of the exported command does.
    """

    result: Discovery
    call: EstimandCall | None = None
    value: Any = None
    error_message: str = ""


@dataclass(frozen=True, eq=False)
class WorkbenchStep:
    """One entry of the undo history.

    Attributes
    ----------
    file : TableFile
        The open table.
    spec : AnalysisSpec
        The user's settings.
    table : Table
        All columns read under `spec`, including those that the user excluded.
    options : dict
        The keyword arguments of `discover`.
    result : Discovery or None
        None until a search has finished.
    edges : tuple of EdgeViewModel
        The edges of `result`, marked with the changes from the previous step.
    view, own_view : GraphView or None
        The drawings of `result` and of the user's own graph.
    check : GraphCheck or None
        The check of the user's own graph, if it was requested.
    check_error : str
        The reason why a requested check failed.
    """

    file: TableFile
    spec: AnalysisSpec
    table: Table
    options: dict[str, Any]
    result: Discovery | None = None
    edges: tuple[EdgeViewModel, ...] = ()
    view: GraphView | None = None
    own_view: GraphView | None = None
    check: GraphCheck | None = None
    check_error: str = ""

    def require_result(self) -> Discovery:
        """Return `result`; raise `InputError` if no search has finished."""
        if self.result is None:
            raise InputError("There is no result yet.")
        return self.result

    @cached_property
    def estimation(self) -> Estimation:
        """The estimate that `spec` selects; `InputError` is raised without a result."""
        result = self.require_result()
        result = replace(result, cache=ResultCache(checks=result.checks))
        call = EstimandForm(result, self.spec.estimand).call
        try:
            return Estimation(result, call, call and call.evaluate(result))
        except InputError as error:
            return Estimation(result, call, error_message=str(error))


@dataclass(frozen=True)
class Workbench:
    """An interactive analysis: the undo history `steps`, and the undone steps in `redo_stack`.

    Every change returns a new instance, so one that fails or is cancelled loses nothing, and
    several browser tabs can each continue from the same state.
    """

    steps: tuple[WorkbenchStep, ...] = ()
    redo_stack: tuple[WorkbenchStep, ...] = ()

    @property
    def current_step(self) -> WorkbenchStep:
        """The last step of the history; `InputError` is raised if there is none."""
        if not self.steps:
            raise InputError("No table is open.")
        return self.steps[-1]

    def open_table(self, file: TableFile) -> Self:
        """Return the workbench with a new step for `file`, which has no result yet."""
        return self._push_step(WorkbenchStep(file, AnalysisSpec(), file.table, {}))

    def apply_edit(self, edit: object, progress: ProgressCallback) -> Self:
        """Apply ["undo"], ["redo"], ["run"], ["rearrange"] or an edit of `AnalysisSpec`."""
        step, earlier_steps = self.current_step, self.steps[:-1]
        if edit == ["undo"]:
            undone = replace(self, steps=earlier_steps, redo_stack=(*self.redo_stack, step))
            return undone if earlier_steps else self
        if edit == ["redo"]:
            steps = *self.steps, *self.redo_stack[-1:]
            return replace(self, steps=steps, redo_stack=self.redo_stack[:-1])
        if edit in (["run"], ["rearrange"]):
            step = _build_step(replace(step, view=None, own_view=None), step.spec, progress)
            return replace(self, steps=(*earlier_steps, step))
        spec = step.spec.apply_edit(edit, step.file.columns)
        return self if spec == step.spec else self._push_step(_build_step(step, spec, progress))

    def _push_step(self, step: WorkbenchStep) -> Self:
        return replace(self, steps=(*self.steps[1 - _MAX_HISTORY_LENGTH :], step), redo_stack=())


def _build_step(
    previous: WorkbenchStep, spec: AnalysisSpec, progress: ProgressCallback
) -> WorkbenchStep:
    """Return the step for `spec`, reusing the table, result and check of `previous`."""
    table, result = previous.table, previous.result
    if spec.read_options != previous.spec.read_options:
        table = read_table(previous.file.path, **spec.read_options)
    options = spec.build_options(table)
    if result is None or options != previous.options:
        result = _run_discovery(previous, options, progress)
    view_model = GraphViewModel(result)
    edges = view_model.list_edges()
    if previous.result:
        edges = mark_changes(view_model, edges, GraphViewModel(previous.result).graph)
    view = build_graph_view(view_model, edges, previous=previous.view and previous.view.layout)
    step = WorkbenchStep(previous.file, spec, table, options, result, tuple(edges), view)
    if spec.is_check_requested:
        progress("checking your graph")
        step = _add_check(step, previous)
    layout = (previous.own_view if spec.own_graph and previous.own_view else view).layout
    own_view = build_own_view(spec.own_graph, result.graph.nodes, step.check, layout)
    return replace(step, own_view=own_view)


def _run_discovery(
    previous: WorkbenchStep, options: dict[str, Any], progress: ProgressCallback
) -> Discovery:
    """Return the result for `options`, sharing the previous result's table if it is equal."""
    result, earlier = discover(previous.file.path, **options, progress=progress), previous.result
    result = replace(result, data=replace(result.data, source=Path(previous.file.name).name))
    if earlier and earlier.data == result.data and earlier.fingerprint == result.fingerprint:
        return replace(result, table=earlier.table, fit=replace(result.fit, build_test=None))
    return result


def _add_check(step: WorkbenchStep, previous: WorkbenchStep) -> WorkbenchStep:
    """Return `step` with its check, or with the reason why its graph can't be checked."""
    inputs = [(s.spec.own_graph, select_check_options(s.options)) for s in (step, previous)]
    if previous.check and inputs[0] == inputs[1]:
        return replace(step, check=previous.check)
    try:
        return replace(step, check=run_check(step.spec.own_graph, step.file.path, step.options))
    except InputError as error:
        return replace(step, check_error=str(error))
