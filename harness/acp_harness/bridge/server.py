"""The HTTP routes."""

import logging
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from acp_harness.bridge import access
from acp_harness.bridge.access import HttpError, build_json_response
from acp_harness.bridge.backend_registry import MissingKeyError
from acp_harness.bridge.chat import ChatResponder
from acp_harness.bridge.log import Timeline
from acp_harness.bridge.modes import OpenCodeContext, select_mode
from acp_harness.bridge.output import Completion, Stream
from acp_harness.bridge.policy.request import InvalidRequestError, parse_request
from acp_harness.bridge.state import Bridge
from acp_harness.bridge.token_file import compute_proof


@asynccontextmanager
async def serve_requests(bridge: Bridge, listener: socket.socket) -> AsyncIterator[None]:
    """Serve on `listener` within the block. On exit, terminate every child of `bridge`."""
    routes = _Routes(bridge, listener.getsockname()[1])
    app = web.Application(middlewares=[routes.authorize_request])
    app.router.add_get("/health", routes.get_health, allow_head=False)
    for prefix in ("/v1", ""):
        app.router.add_get(f"{prefix}/models", routes.list_models, allow_head=False)
        app.router.add_post(f"{prefix}/chat/completions", routes.create_completion)
    # aiohttp logs the headers of a malformed request, which may contain the token.
    silent_logger = logging.Logger("aiohttp", logging.CRITICAL + 1)
    runner = web.AppRunner(
        app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None, logger=silent_logger
    )
    try:
        await runner.setup()
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
        await bridge.close()


class _Routes:
    def __init__(self, bridge: Bridge, port: int) -> None:
        self._bridge, self._port = bridge, port

    @web.middleware
    async def authorize_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.check_local(request)
            if request.path != "/health":
                access.check_token(request, self._bridge.token)
            return await handler(request)
        except web.HTTPException as error:
            http_error = HttpError(error.status, f"{error.reason}.")
        except HttpError as error:
            http_error = error
        except ConnectionError:
            raise
        except Exception as error:
            self._bridge.log.write("error", "server", "A request failed", cause=repr(error))
            raise
        self._bridge.log.write(
            "debug", "server", "Responded with an error", status=http_error.status
        )
        return http_error.build_response()

    async def get_health(self, request: web.Request) -> web.Response:
        response = build_json_response({"ok": True, "workspaceDirectory": self._bridge.workspace})
        if challenge := request.headers.get("X-Bridge-Challenge"):
            response.headers["X-Bridge-Proof"] = compute_proof(
                self._bridge.token, self._port, challenge
            )
        return response

    async def list_models(self, request: web.Request) -> web.Response:
        fields = {"object": "model", "created": int(time.time()), "owned_by": "cursor"}
        ids = await self._bridge.list_model_ids(self._select_api_key(request))
        return build_json_response(
            {"object": "list", "data": [{"id": model_id} | fields for model_id in ids]}
        )

    async def create_completion(self, request: web.Request) -> web.StreamResponse:
        bridge, timeline = self._bridge, Timeline()
        try:
            chat = parse_request(await access.read_json(request))
            timeline.mark_phase("body-parsed")
            api_key = self._select_api_key(request)
            route = bridge.backends.select_route(api_key, has_images=bool(chat.images))
        except InvalidRequestError as error:
            raise HttpError(400, str(error)) from None
        except MissingKeyError as error:
            raise HttpError(401, str(error)) from None
        output = Stream(chat.model, request) if chat.stream else Completion(chat.model)
        directory = unquote(request.headers.get("X-OpenCode-Directory", ""))
        opencode = OpenCodeContext(request.headers.get("X-OpenCode-Url"), directory)
        bridge.log.write(
            "debug",
            "request",
            "Received a chat request",
            requestId=output.id,
            model=chat.model,
            stream=chat.stream,
            messages=len(chat.messages),
            images=len(chat.images),
            tools=list(chat.tools),
            directory=directory,
        )
        try:
            mode = await select_mode(bridge, chat, opencode)
            return await ChatResponder(bridge, chat, route, mode, output, timeline).send_response()
        finally:
            level = "info" if bridge.settings.timing else "debug"
            timing = timeline.build_fields()
            bridge.log.write(level, "timing", "Request timing", requestId=output.id, **timing)

    def _select_api_key(self, request: web.Request) -> str | None:
        return self._bridge.select_api_key(access.get_api_key(request, self._bridge.token))
