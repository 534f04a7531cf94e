"""Finds credentials by their position: in URLs, HTTP headers, commands, SQL and `.netrc`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from acp_harness.redaction.spans import Range
from acp_harness.redaction.values import (
    has_letter_and_digit,
    is_capitalised_password,
    is_literal_secret,
    is_random,
)


class _Position(NamedTuple):
    keyword: str
    """Must occur in the lower-case text. This test is much faster than `pattern`."""
    pattern: str
    """Matches lower-case text. The last group that matched is the candidate."""
    is_secret: Callable[[str], bool] = is_literal_secret


def _is_token(value: str) -> bool:
    is_opaque = is_random(value) or (len(value) >= 12 and has_letter_and_digit(value))
    return is_opaque and is_literal_secret(value)


def _is_generated(value: str) -> bool:
    return is_random(value, 6) and is_literal_secret(value)


def _is_random_token(value: str) -> bool:
    if re.search(r"(?i)key|token|secret|passw", value):  # A name such as `Ed25519PrivateKey`.
        return False
    return has_letter_and_digit(value) and is_random(value, 12) and is_literal_secret(value)


def _build_command_pattern(command: str) -> str:
    """Return a pattern for `command` and its arguments up to a space, across continued lines."""
    return rf"{command}\b(?:(?!{command} )[^\n]|(?<=\\)\n|(?<=\\\r)\n){{0,1000}}?\s"


_CURL = _build_command_pattern("curl")
_MYSQL = _build_command_pattern("mysql(?:dump|admin)?(?= )")
_USER = r"""[^\s/:"<>`?#\[\]]{0,200}+"""
# An image digest (`alpine:3@sha256:…`) and a version (`npm:a@1.2`) are not hosts.
_HOST = r"@(?!sha\d+:)(?=[\w\[${<%/])"
_WORD = r"""(?:'([^'\n]{1,200})'|"([^"\n]{1,200})"|([^\s"'`\\]{1,200}))"""
_SCHEME = r"(?:basic|bearer|token|bot|api-?key|negotiate|ntlm|ssws|key)"
# A secret's name and a random value that are not an assignment: prose, Markdown, a table, a call
# such as `define("PASSWORD", "V")`, `ENV NAME V`, or a YAML value on the next line.
_LABELS = {
    "pass": r"(?:password|passwd|passphrase|requirepass)",
    "secret": r"secret",
    "token": r"(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!continuation)(?<!progress)token",
    "key": r"(?:api|access|secret|private|license)[ _-]?key",
}
_LABEL_SEPARATOR = r"""(?:[\s:|*`"',>]|\\[n"]|&quot;|\bis\b){1,40}+"""
_RANDOM_VALUE = r"([\w+/=~!@#%^-]{12,512}+)(?![(:\[]|\.\w)"
_QUOTED_PAIR = r"""\(\s{0,9}["'][^"'\n]{0,100}["'], ?["']([^"'\n]{1,200})["']"""

_POSITIONS = (
    *(
        _Position(keyword, label + _LABEL_SEPARATOR + _RANDOM_VALUE, _is_random_token)
        for keyword, label in _LABELS.items()
    ),
    _Position(
        "pass", r"password is [*`]{0,2}([a-z]{6,40})(?:[.*`\r\n]|$)", is_capitalised_password
    ),
    _Position("auth", rf"auth ?=? ?{_QUOTED_PAIR}", _is_generated),
    _Position("%3a%2f%2f", r"%3a%2f%2f[\w.-]{1,200}+%3a([\w.~-]{4,200}+)%40"),
    _Position(":5432:", r":5432:[\w*-]{1,63}:[\w*-]{1,63}:(\S{1,200})"),  # A `.pgpass` line.
    _Position("--password-stdin", rf"echo +(?:-n +)?{_WORD} *\|[^\n]{{0,200}}?--password-stdin"),
    _Position("mongo", _build_command_pattern("mongo(?:sh|dump)?(?= )") + "-p +" + _WORD),
    _Position(" -a ", _build_command_pattern(r"\bhttps?(?= )") + r"-a [^\s:]{1,200}:" + _WORD),
    _Position("://", rf"""://{_USER}:(?!\d*[/?#])([^\s/"<>`]{{1,512}}){_HOST}"""),
    # A generated password is often pasted into a connection string with its slashes.
    _Position("://", rf"://{_USER}:(?!\d+/)([a-z0-9+/=]{{6,512}}+){_HOST}", _is_generated),
    _Position("://", rf"://([\w.~%-]{{16,512}}+)(?::(?:x-oauth-basic)?)?{_HOST}", is_random),
    _Position("|", r"(?<!\d)\d{15,16}\|([\w-]{27,40})(?![\w-])", is_random),  # Facebook.
    _Position("@tcp(", r"""\w:([^\s:"'`]{1,200})@tcp\("""),
    _Position("jdbc:oracle:", r"jdbc:oracle:\w+:\w+/([^\s@]{1,200})@"),
    _Position("hooks.slack.com/", r"hooks\.slack\.com/[a-z]+/([\w/+-]{20,})", _is_token),
    _Position("/api/webhooks/", r"discord(?:app)?\.com/api/webhooks/([\w/-]{20,})", _is_token),
    _Position("/webhookb2/", r"\.office\.com/webhookb2/([\w/@-]{20,})", _is_token),
    _Position("bearer ", r"bearer +([\w.~+/|:-]{11,}[\w+/-]=*)", _is_token),
    _Position(
        "authorization",
        rf"authorization\W{{1,8}}{_SCHEME} +([\w.~+/|:-]{{7,}}[\w+/-]=*)",
        lambda value: is_literal_secret(value) and (is_random(value, 8) or _is_token(value)),
    ),
    _Position(
        "curl",
        rf"{_CURL}(?:-[a-z]{{0,5}}u ?|--(?:proxy-)?user[ =])"
        r"""(?:'[^':\n]*:([^'\n]+)'|\\?"[^":\n]*:([^"\n]*[^"\n\\])\\?"|[^\s:"']*:([^\s"`]+))""",
    ),
    _Position("curl", rf"""{_CURL}(?:-u ?|--user[ =])["']?([\w-]+):["']?\s""", is_random),
    _Position("mysql", rf"{_MYSQL}-p(?!\d+\b){_WORD}"),
    _Position("sshpass", rf"sshpass +-p *{_WORD}"),
    _Position("docker login", _build_command_pattern("docker login") + "-p +" + _WORD),
    _Position("redis-cli", _build_command_pattern("redis-cli") + "-a +" + _WORD),
    _Position("_session=", r"_session=([\w%.-]{16,})", is_random),
    _Position("identified by", r"identified by +'([^'\n]{1,200})'"),
    _Position("password '", r"(?:with|login|encrypted) password '([^'\n]{1,200})'"),
    _Position("machine ", r"machine \S+\s[^\n]{0,80}?login \S+\s[^\n]{0,80}?password +" + _WORD),
)
_COOKIE_HEADER = r"""cookie\\?["']?: *\\?["']?([^\r\n"']{1,8192})"""
_BASE64_FIELD = r"(?m)[\w.-]: +[\"']?((?:[A-Za-z0-9+/]{4}){2,}+(?:\w\w==|\w{3}=)?)[\"']?\r?$"
_KUBERNETES_SECRET = r"(?s)kind: secret\b((?:(?!kind: ).){0,65536}+)"
_COOKIE_VALUE = r"=([^\s;\\]+)"
TRIGGERS = (*(position.pattern for position in _POSITIONS), _COOKIE_HEADER, "kind: secret")


def find_credentials(text: str, lower_text: str) -> Iterator[Range]:
    """Yield the range of each credential. `lower_text` is `text` in lower case."""
    for keyword, pattern, is_secret in _POSITIONS:
        for match in re.finditer(pattern, lower_text) if keyword in lower_text else ():
            start, end = match.span(match.lastindex or 0)
            if is_secret(text[start:end]):
                yield start, end
    for header in re.finditer(_COOKIE_HEADER, lower_text) if "cookie" in lower_text else ():
        cookies = re.compile(_COOKIE_VALUE).finditer(text, *header.span(1))
        yield from (cookie.span(1) for cookie in cookies if _is_token(cookie[1]))
    for manifest in re.finditer(_KUBERNETES_SECRET, lower_text) if "kind: " in lower_text else ():
        fields = re.compile(_BASE64_FIELD).finditer(text, *manifest.span(1))
        yield from (field.span(1) for field in fields if is_random(field[1], 8))
