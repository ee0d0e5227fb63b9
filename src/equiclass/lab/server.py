"""The lab's web server, which listens on loopback and accepts only same-origin requests."""

import secrets
import socket
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from equiclass.audit.cases import PRESETS
from equiclass.errors import InputError
from equiclass.lab.json_routes import build_json_route
from equiclass.lab.panels import render_audit_panels, render_class_panels, render_recovery_panels
from equiclass.lab.state import MAX_EDGES, MAX_NODES, ROW_COUNT_OPTIONS, LabState
from equiclass.lab.workbench_routes import WorkbenchSession
from equiclass.pipeline.fit import DagFit
from equiclass.result import Discovery
from equiclass.views.classes import format_graph_line
from equiclass.views.report import render_report
from equiclass.views.templating import get_template_environment, render_page

HOST = "127.0.0.1"
_MAX_CONNECTIONS = 32
"""Uvicorn's limit on concurrent connections."""
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
# This request loads every JIT kernel of the class panels, so that no later request waits for one.
_WARM_UP_PAYLOAD = {"graph": " -> ".join("ABCDEFGHIJKLMNOP"), "do": ["P"]}
_PANEL_RENDERERS = {
    "class": render_class_panels,
    "audit": render_audit_panels,
    "recovery": render_recovery_panels,
}


def build_app(saved_result: Discovery | None = None, table_path: Path | None = None) -> Starlette:
    """Return the lab application, optionally opened on `saved_result` or `table_path`.

    All accounts on a computer share its loopback address, so a saved result and the workbench are
    served under a random secret path. Any other path, such as a bookmark from an earlier run, gets
    the class explorer without them. `app.state.home` is the path of the front page, and
    `app.state.session` is the `WorkbenchSession`.
    """
    session, secret_path = WorkbenchSession(table_path), f"/{secrets.token_urlsafe(16)}"
    private_routes = [
        Mount("/data", routes=session.build_routes()),
        *_build_class_routes(saved_result, is_private=True),
    ]
    public_routes = _build_class_routes(None, is_private=False)
    routes: list[BaseRoute] = [
        Mount(secret_path, routes=private_routes),
        *public_routes,
        Mount("/{expired_path}", routes=public_routes),
    ]
    _handle_panel_request("class", _WARM_UP_PAYLOAD, "", None)
    middleware = [
        Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),
        Middleware(BaseHTTPMiddleware, dispatch=_enforce_same_origin),
    ]
    app = Starlette(
        routes=routes, middleware=middleware, exception_handlers={404: _handle_unknown_path}
    )
    app.router.redirect_slashes = False
    app.state.home = f"{secret_path}/" if table_path is None else f"{secret_path}/data/"
    app.state.session = session
    return app


def _build_class_routes(saved_result: Discovery | None, is_private: bool) -> list[Route]:
    """Return the routes of the class explorer.

    The front page redirects to the report if `saved_result` has no DAG, has a time column, or
    exceeds `MAX_NODES` or `MAX_EDGES`.
    """
    initial_graph, is_editable = PRESETS["chain"].text, saved_result is None
    if saved_result and isinstance(saved_result.fit, DagFit) and not saved_result.fit.time:
        best_dag = saved_result.fit.best_dag
        if len(best_dag.nodes) <= MAX_NODES and len(best_dag.edges) <= MAX_EDGES:
            initial_graph, is_editable = format_graph_line(best_dag), True
    page = render_page(
        get_template_environment("equiclass.lab"),
        "lab.html",
        ["select.js", "graph_view.js", "panels.js", "lab.js"],
        presets=PRESETS,
        saved_graph=None if saved_result is None else initial_graph,
        row_counts=ROW_COUNT_OPTIONS,
        is_private=is_private,
    )

    def build_panel_route(kind: str) -> Route:
        # Each panel kind has its own one-thread limiter, so slow kinds can't block "class".
        run_in_thread = partial(anyio.to_thread.run_sync, limiter=anyio.CapacityLimiter(1))
        return build_json_route(
            f"/panels/{kind}",
            lambda request, payload: run_in_thread(
                _handle_panel_request, kind, payload, initial_graph, saved_result
            ),
        )

    def get_index_page(request: Request) -> Response:
        return HTMLResponse(page) if is_editable else RedirectResponse("report")

    routes = [Route("/", get_index_page), *map(build_panel_route, _PANEL_RENDERERS)]
    if saved_result is not None:
        get_report = cache(lambda: render_report(saved_result))
        routes.append(Route("/report", lambda request: HTMLResponse(get_report())))
    return routes


def _handle_panel_request(
    kind: str, payload: Any, initial_graph: str, saved_result: Discovery | None
) -> dict[str, Any]:
    """Return the state parsed from `payload`, its nodes, and the rendered panels of `kind`."""
    state = LabState.from_json(payload, initial_graph)
    return {
        "state": state.to_json(),
        "nodes": state.dag.nodes,
        "panels": _PANEL_RENDERERS[kind](state, saved_result),
    }


class _LabServer(uvicorn.Server):
    """A Uvicorn server that closes the workbench session on shutdown."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Cancel any workbench search first, so that Ctrl-C doesn't wait for it."""
        self.config.app.state.session.close()  # type: ignore[union-attr]
        await super().shutdown(sockets)


def run_server(app: Starlette, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve `app` on `port` until interrupted; port 0 selects a free port.

    `on_ready` is called with the front page's URL once the socket is listening. Raise `InputError`
    if the port can't be bound.
    """
    try:
        listener = socket.create_server((HOST, port))
    except OSError:
        raise InputError(
            f"Can't listen on port {port}. Choose another with `port=`.",
            parameter="port",
            value=port,
        ) from None
    with listener:
        on_ready(f"http://{HOST}:{listener.getsockname()[1]}{app.state.home}")
        config = uvicorn.Config(app, log_level="warning", limit_concurrency=_MAX_CONNECTIONS)
        _LabServer(config).run([listener])


async def _enforce_same_origin(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Reject a foreign Origin header with status 403; otherwise add the security headers."""
    origin = request.headers.get("origin")
    if origin not in (None, f"http://{request.headers['host']}"):
        return PlainTextResponse("The lab accepts only same-origin requests.", 403)
    response = await call_next(request)
    response.headers.update(_SECURITY_HEADERS)
    return response


def _handle_unknown_path(request: Request, error: Exception) -> Response:
    return PlainTextResponse("Not found. Open the address that equiclass lab printed.", 404)
