"""The workbench's HTTP routes.

They must be mounted under the secret path, because their responses contain the table's data. Each
request names the `state` that its page shows, so browser tabs don't affect each other.
"""

import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

import anyio
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from equiclass.errors import InputError, TooLargeError
from equiclass.interruption import run_interruptibly
from equiclass.lab.exports import DOWNLOADS
from equiclass.lab.json_routes import (
    await_json_response,
    build_json_response,
    build_json_route,
    read_body,
)
from equiclass.lab.spelling import respell_options
from equiclass.lab.table_file import MAX_CELLS, MAX_COLUMNS, TableFile
from equiclass.lab.workbench import ProgressCallback, Workbench
from equiclass.lab.workbench_panels import render_edge_panel, render_workbench_panels
from equiclass.views.templating import get_template_environment, render_page

MAX_FILE_BYTES = 100 * 2**20
"""The maximum size of an uploaded or opened table file."""
_MAX_STATE_COUNT = 300
"""The number of most recent states that a page can continue from."""
_FILE_TOO_LARGE_MESSAGE = f"The workbench is limited to files of {MAX_FILE_BYTES // 2**20} MB."


class _JobCancelledError(Exception):
    """Aborts a job. It is not an `InputError`, because the search may catch those."""


class WorkbenchSession:
    """The states of the workbench by identifier, with one job running at a time.

    If `path` is None, no table is open until one is uploaded.
    """

    def __init__(self, path: Path | None) -> None:
        self._files = WeakSet[TableFile]()
        self._states, self._latest_id = {"0": Workbench()}, 0
        self._job_limiter = anyio.CapacityLimiter(1)
        self._cancelled_job_ids, self._is_closed, self._status = set[str](), False, ""
        if path is not None:
            if not path.is_file():
                raise InputError(f"There is no file {str(path)!r}.")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise TooLargeError(_FILE_TOO_LARGE_MESSAGE)
            file = self._copy_file(str(path), partial(shutil.copyfile, path))
            self._states["0"] = Workbench().open_table(file)

    def build_routes(self) -> list[Route]:
        """Return the routes for the page, uploads, edits, plots, progress and downloads."""
        limits = {"columns": MAX_COLUMNS, "cells": MAX_CELLS, "bytes": MAX_FILE_BYTES}
        scripts = ["select.js", "graph_view.js", "panels.js", "workbench.js"]
        page = render_page(
            get_template_environment("equiclass.lab"), "workbench.html", scripts, limits=limits
        )
        return [
            Route("/", lambda request: HTMLResponse(page)),
            Route("/table", self._handle_upload, methods=["POST"]),
            build_json_route("/edit", partial(self._run_job, self._handle_edit)),
            build_json_route("/evidence", partial(self._run_job, self._handle_evidence_request)),
            build_json_route("/progress", self._handle_progress),
            *(Route(f"/{name}", self._build_download_handler(name)) for name in DOWNLOADS),
        ]

    def close(self) -> None:
        """Cancel any search, and delete the copies of the tables."""
        self._is_closed = True
        for file in list(self._files):
            file.delete()

    async def _run_job[Payload, Result](
        self, job: Callable[[Request, Payload], Result], request: Request, payload: Payload
    ) -> Result:
        """Run `job` in a worker thread after any earlier job has finished.

        An `InputError` is raised again with the workbench's controls in place of Python options.
        """
        try:
            return await anyio.to_thread.run_sync(job, request, payload, limiter=self._job_limiter)
        except InputError as error:
            raise InputError(respell_options(str(error))) from error
        except _JobCancelledError:
            raise InputError("Cancelled. Nothing was changed.") from None
        finally:
            self._cancelled_job_ids.discard(request.query_params.get("job", ""))

    def _get_workbench(self, request: Request) -> Workbench:
        """Return the state that `request` names, or the latest one if it names none."""
        state_id = request.query_params.get("state") or str(self._latest_id)
        if state_id not in self._states:
            raise InputError(
                "This tab's work has expired, after many steps in another. Open a new tab to see "
                "the latest work."
            )
        return self._states[state_id]

    def _store_workbench(self, workbench: Workbench, progress: ProgressCallback) -> dict[str, Any]:
        """Store `workbench` as the latest state, and return its identifier and its panels."""
        state_id = str(self._latest_id + 1)
        progress("preparing the results")
        panels = render_workbench_panels(workbench, state_id) if workbench.steps else {}
        progress("")  # a step that was cancelled while its panels were drawn is discarded
        self._states[state_id], self._latest_id = workbench, self._latest_id + 1
        self._states.pop(str(self._latest_id - _MAX_STATE_COUNT), None)
        step = workbench.steps[-1] if workbench.steps else None
        return {
            "state": state_id,
            "panels": panels,
            "own_graph": step.spec.own_graph if step else "",
            "needs_search": step is not None and step.result is None,
        }

    def _handle_edit(self, request: Request, edit: object) -> dict[str, Any]:
        workbench, progress = self._get_workbench(request), partial(self._report_progress, request)
        progress("")

        def apply_edit() -> dict[str, Any]:
            edited = workbench if edit == ["show"] else workbench.apply_edit(edit, progress)
            return self._store_workbench(edited, progress)

        # A worker thread receives no signal, and estimates and checks take no progress callback.
        return run_interruptibly(
            apply_edit,
            partial(self._raise_if_cancelled, request),
            partial(self._is_cancelled, request),
        )

    def _is_cancelled(self, request: Request) -> bool:
        return self._is_closed or request.query_params.get("job", "") in self._cancelled_job_ids

    def _raise_if_cancelled(self, request: Request) -> None:
        if self._is_cancelled(request):
            raise _JobCancelledError

    def _report_progress(self, request: Request, status: str) -> None:
        """Store the `status` of the job of `request`, or abort the job if it was cancelled."""
        self._raise_if_cancelled(request)
        self._status = status

    async def _handle_progress(self, request: Request, payload: object) -> dict[str, str]:
        if payload == "cancel":
            self._cancelled_job_ids.add(request.query_params.get("job", ""))
        return {"status": self._status}

    def _handle_evidence_request(self, request: Request, edge_key: object) -> dict[str, Any]:
        return {"panels": render_edge_panel(self._get_workbench(request).current_step, edge_key)}

    async def _handle_upload(self, request: Request) -> Response:
        content = await read_body(request, MAX_FILE_BYTES)
        if content is None:
            return build_json_response({"error": _FILE_TOO_LARGE_MESSAGE}, 413)
        return await await_json_response(self._run_job(self._open_upload, request, content))

    def _open_upload(self, request: Request, content: bytes) -> dict[str, Any]:
        """Open and search the uploaded table as one step, so that cancelling undoes both."""
        name = request.query_params.get("name", "")[-200:] or "table.csv"
        progress = partial(self._report_progress, request)
        progress("reading the table")
        file = self._copy_file(name, lambda path: path.write_bytes(content))
        workbench = self._get_workbench(request).open_table(file)
        progress("searching")
        with suppress(
            InputError
        ):  # the page repeats the search, and shows the error by the columns
            workbench = workbench.apply_edit(["run"], progress)
        return self._store_workbench(workbench, progress)

    def _copy_file(self, name: str, write_copy: Callable[[Path], object]) -> TableFile:
        self._files.add(file := TableFile(name, write_copy))
        return file

    def _build_download_handler(self, name: str) -> Callable[[Request], Awaitable[Response]]:
        media_type, export = DOWNLOADS[name]

        def export_step(request: Request, _: None) -> str:
            return export(self._get_workbench(request).current_step)

        async def handle_request(request: Request) -> Response:
            try:
                text = await self._run_job(export_step, request, None)
            except InputError as error:
                return PlainTextResponse(str(error), 409)
            return Response(text, media_type=media_type)

        return handle_request
