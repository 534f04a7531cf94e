"""Access control and HTTP errors. Only the user who owns the token may send requests."""

import hmac
import re

from aiohttp import web

from acp_harness.bridge.policy.backend import parse_bearer_value
from acp_harness.wire.framing import encode

MAX_BODY_BYTES = 32 * 1024 * 1024

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]*)?", re.IGNORECASE)
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}


class HttpError(Exception):
    """An error response. `code` is the class of the failure if a turn failed."""

    def __init__(self, status: int, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self._code = status, code

    def build_response(self) -> web.Response:
        """Return the error in OpenAI's format."""
        default_type = "api_error" if self._code else "invalid_request_error"
        error = {"message": str(self), "type": _ERROR_TYPES.get(self.status, default_type)}
        code = {"code": self._code} if self._code else {}
        return build_json_response({"error": error | code}, self.status)


def build_json_response(body: object, status: int = 200) -> web.Response:
    """Return a response with `body` as JSON."""
    return web.Response(body=encode(body), status=status, content_type="application/json")


def check_local(request: web.Request) -> None:
    """Reject a browser's request: one with an `Origin`, or a `Host` from DNS rebinding."""
    if "Origin" in request.headers:
        raise HttpError(403, "Requests from web pages are not served.")
    if not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
        raise HttpError(403, "The Host header must be 127.0.0.1, localhost or [::1].")


def check_token(request: web.Request, token: str) -> None:
    """Reject a request that has `token` in neither `X-Bridge-Token` nor `Authorization`."""
    provided = request.headers.get("X-Bridge-Token", ""), _get_bearer_value(request)
    if not any(_matches_token(value, token) for value in provided):
        raise HttpError(
            401, "Send the text of the bridge's token file as X-Bridge-Token or as a Bearer token."
        )


def get_api_key(request: web.Request, token: str) -> str | None:
    """Return the request's Bearer value as a Cursor API key, unless it is the bridge's token."""
    return None if _matches_token(_get_bearer_value(request), token) else _get_bearer_value(request)


async def read_json(request: web.Request) -> bytes:
    """Return the body. Raises `HttpError` unless it is JSON of at most `MAX_BODY_BYTES`."""
    if request.content_type != "application/json":
        raise HttpError(415, "The Content-Type must be application/json.")
    blocks: list[bytes] = []
    size = 0
    try:
        while max(size, request.content_length or 0) <= MAX_BODY_BYTES:
            if not (block := await request.content.readany()):
                return b"".join(blocks)
            blocks.append(block)
            size += len(block)
    except web.RequestPayloadError:
        raise HttpError(400, "The body is truncated or wrongly encoded.") from None
    raise HttpError(413, f"The body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB.")


def _get_bearer_value(request: web.Request) -> str:
    return parse_bearer_value(request.headers.get("Authorization", ""))


def _matches_token(provided: str, token: str) -> bool:
    return hmac.compare_digest(provided.encode(errors="replace"), token.encode())
