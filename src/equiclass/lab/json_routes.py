"""Size-limited request parsing and JSON responses for the lab's routes."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from equiclass.errors import InputError

MAX_REQUEST_BYTES = 256 * 1024
"""The maximum size of a JSON request body."""


async def read_body(request: Request, max_bytes: int) -> bytes | None:
    """Return the request body, or None if it exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


def build_json_route(path: str, handler: Callable[[Request, Any], Awaitable[Any]]) -> Route:
    """Return a POST route that calls `handler(request, json_body)` and responds with JSON.

    An oversized body gets status 413, and invalid JSON gets status 400.
    """

    async def handle_request(request: Request) -> Response:
        body = await read_body(request, MAX_REQUEST_BYTES)
        if body is None:
            return build_json_response({"error": "The request is over the limit of 256 KB."}, 413)
        try:
            payload = json.loads(body)
        except ValueError, RecursionError:
            return build_json_response({"error": "The request is not JSON."}, 400)
        return await await_json_response(handler(request, payload))

    return Route(path, handle_request, methods=["POST"])


async def await_json_response(awaitable: Awaitable[Any]) -> Response:
    """Return the value of `awaitable` as JSON, or {"error": message} on `InputError`.

    A rejected edit is part of normal use, so the status is 200 in both cases.
    """
    try:
        return build_json_response(await awaitable)
    except InputError as error:
        return build_json_response({"error": str(error)})


def build_json_response(value: Any, status_code: int = 200) -> Response:
    """Return `value` as ASCII-escaped JSON, because a name may contain lone surrogates."""
    return Response(json.dumps(value), status_code, media_type="application/json")
