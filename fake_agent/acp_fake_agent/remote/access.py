"""Admits only local clients that have the token. A web page can also reach a loopback port."""

import hmac
from urllib.parse import parse_qs, urlsplit

from acp_fake_agent.remote.asgi import HttpError, Request
from acp_harness.transport.remote.endpoint import is_loopback_host


def check_access(request: Request, token: str) -> None:
    """Raise `HttpError` for a foreign `Host` or `Origin`, or without `token`."""
    if not _is_loopback_url(f"//{request.headers.get('host', '')}"):
        raise HttpError(403, "the Host header must name localhost or a loopback address")
    if "origin" in request.headers and not _is_loopback_url(request.headers["origin"]):
        raise HttpError(403, "the Origin header must name localhost or a loopback address")
    candidates = parse_qs(request.scope["query_string"].decode("latin-1")).get("token", [])
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        candidates.append(credentials.strip())
    if not any(hmac.compare_digest(value.encode(), token.encode()) for value in candidates):
        raise HttpError(401, "pass the token as ?token=TOKEN or as Authorization: Bearer TOKEN")


def _is_loopback_url(url: str) -> bool:
    try:
        return is_loopback_host(urlsplit(url).hostname)
    except ValueError:
        return False
