"""The address of a remote agent, with its headers, cookies, proxy and TLS settings."""

import base64
import io
import ipaddress
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Final
from urllib.parse import unquote, unquote_plus, urlsplit

from acp_harness.printable import escape_text
from acp_harness.protocol.transports import get_transport_kind

if TYPE_CHECKING:
    from http.cookiejar import CookieJar
    from urllib.request import Request

CONNECTION_ID_HEADER: Final = "acp-connection-id"
SESSION_ID_HEADER: Final = "acp-session-id"
JSON_TYPE: Final = "application/json"
EVENT_STREAM_TYPE: Final = "text/event-stream"

Verify = bool | str | os.PathLike[str] | ssl.SSLContext

_HTTP_SCHEMES: Final = {"ws": "http", "wss": "https", "http": "http", "https": "https"}
_URL_PREFIX = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]*://")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_MIN_SECRET_LENGTH: Final = 8
"""A shorter value, such as the `2` of a version header, also occurs in unrelated text."""
_MASK: Final = "[redacted]"


def is_url(value: object) -> bool:
    """Return whether `value` is a string that starts with a URL scheme."""
    return isinstance(value, str) and bool(_URL_PREFIX.match(value))


def is_loopback_host(host: str | None) -> bool:
    """Return whether `host` is `localhost` or a loopback address. It does not query DNS."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Parse `Name: value` lines. Raises `ValueError`, which does not quote the line."""
    headers: dict[str, str] = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not colon:
            raise ValueError("a header must have the form 'Name: value'")
        name, value = name.strip().lower(), value.strip()
        separator = "; " if name == "cookie" else ", "
        headers[name] = headers[name] + separator + value if name in headers else value
    return headers


def mask_header(line: str) -> str:
    """Return a `Name: value` line without its value."""
    return f"{line.partition(':')[0]}: {_MASK}"


class Endpoint:
    """Connections that share an endpoint share its cookies. The constructor raises `ValueError`.

    `verify` is True for the system's certificate authorities, the path of a PEM file, an
    `ssl.SSLContext`, or False to accept any certificate.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str] | None = None, verify: Verify = True
    ) -> None:
        try:
            self._parts = parts = urlsplit(url.strip())
            is_valid = parts.scheme in _HTTP_SCHEMES and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ValueError("the URL must be ws://, wss://, http:// or https://, HOST[:PORT]/PATH")
        self.kind = get_transport_kind(url)
        self.address = parts.netloc.rpartition("@")[2]
        """The host and port, for messages."""
        scheme = _HTTP_SCHEMES[parts.scheme]
        self.http_url = parts._replace(scheme=scheme, netloc=self.address, fragment="").geturl()
        """The URL of each request and of the WebSocket handshake, without user and password."""
        self.uses_tls = scheme == "https"
        self._headers = _validate_headers(headers or {})
        if parts.username is not None:
            credentials = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers.setdefault(
                "authorization", f"Basic {base64.b64encode(credentials).decode()}"
            )
        self.ssl_context = _create_ssl_context(verify) if self.uses_tls else None

    def __repr__(self) -> str:
        return f"<Endpoint {self.redacted_url}>"

    @property
    def redacted_url(self) -> str:
        """The URL without user, password and query values."""
        query = re.sub(r"(?<![^&])([^&=]*=)?[^&]+", rf"\1{_MASK}", self._parts.query)
        return self._parts._replace(netloc=self.address, query=query, fragment="").geturl()

    def list_secrets(self) -> list[str]:
        """Return the header values, query values and password, for a redactor."""
        raw_values = [field.partition("=")[2] for field in self._parts.query.split("&")]
        raw_values.append(self._parts.password or self._parts.username or "")
        # A server may echo a value as it was sent, or decoded in either way.
        forms = (form for raw in raw_values for form in (raw, unquote(raw), unquote_plus(raw)))
        values = list(dict.fromkeys(forms))
        for name, value in self._headers.items():
            if name == "cookie":
                values += [cookie.partition("=")[2] for cookie in value.split(";")]
            else:
                values.append(value.split(" ", 1)[-1] if name.endswith("authorization") else value)
        return [value for value in values if len(value) >= _MIN_SECRET_LENGTH]

    def find_proxy(self) -> str | None:
        """Return the URL of the proxy that the environment selects. Loopback never has one."""
        from urllib.request import getproxies, proxy_bypass

        if is_loopback_host(self._parts.hostname) or proxy_bypass(self.address):
            return None
        return getproxies().get(_HTTP_SCHEMES[self._parts.scheme])

    def build_headers(self) -> dict[str, str]:
        """Return the user's headers and the stored cookies, with lower-case names."""
        request = self._build_cookie_request()
        self._cookie_jar.add_cookie_header(request)
        cookies = filter(None, (self._headers.get("cookie"), request.get_header("Cookie")))
        return self._headers | ({"cookie": cookie} if (cookie := "; ".join(cookies)) else {})

    def store_cookies(self, set_cookie_values: Iterable[str]) -> None:
        """Store the cookies of a response."""
        from http.client import HTTPMessage
        from urllib.response import addinfourl

        headers = HTTPMessage()
        for value in set_cookie_values:
            headers["Set-Cookie"] = value
        if headers:
            response = addinfourl(io.BytesIO(), headers, self.http_url)
            self._cookie_jar.extract_cookies(response, self._build_cookie_request())  # type: ignore[arg-type]

    @cached_property
    def _cookie_jar(self) -> "CookieJar":
        from http.cookiejar import CookieJar

        return CookieJar()

    def _build_cookie_request(self) -> "Request":
        from urllib.request import Request

        return Request(self.http_url)


def _validate_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a header name must be a token such as Authorization")
        if not _HEADER_VALUE.fullmatch(value.strip()):
            raise ValueError(f"the value of the header {name} must be one line of ASCII")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _create_ssl_context(verify: Verify) -> ssl.SSLContext:
    if isinstance(verify, ssl.SSLContext):
        return verify
    path = None if isinstance(verify, bool) else os.fspath(verify)
    try:
        context = ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it has no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ValueError(f"cannot load the CA file {escape_text(path or '')}: {cause}") from None
    if verify is False:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
