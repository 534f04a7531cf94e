"""Finds values that are assigned to a secret name: in code, configuration, queries and headers."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from acp_harness.redaction.names import is_identifier_name, is_password_name, is_secret_name
from acp_harness.redaction.spans import Range
from acp_harness.redaction.values import (
    has_letter_and_digit,
    is_capitalised_password,
    is_literal_secret,
    is_random,
)

_QUOTE = r"""\\{0,3}["'`]"""
_KEYWORD = r"key|token|secret|pass|pwd|auth|cred|jwt|_pat\b|sig(?=nature=|=)|code(?==)"
_SEPARATORS = (
    # name = value, "name": value, env["name"] = value, name: str = value, name := value
    rf"(?:{_QUOTE}\]?)?(?:: ?&?[a-z]{{3,9}}(?= = [\"']))?"
    r"[ \t]{0,40}+(?P<operator>:=|=>|\?=|[:=])(?![=:?])",
    rf"(?:{_QUOTE})?,?\r?\s[^\n]{{0,80}}?\bvalue(?:{_QUOTE})?[:=]",  # name: N, value: V
    rf"{_QUOTE},{_QUOTE}value{_QUOTE}:",
    r">(?=[^\s<]{1,512}+</)",  # <name>value</name>
)
_ASSIGNMENT = re.compile(
    rf"(?P<name_end>(?:{_KEYWORD})[a-z0-9_-]{{0,40}}+)(?:{'|'.join(_SEPARATORS)})[ \t]{{0,40}}+"
)
_OPTION = re.compile(r"--(?P<name_end>[a-z-]{0,30}(?:key|token|secret|password|passphrase)) +(?!-)")
TRIGGERS = (_ASSIGNMENT.pattern, _OPTION.pattern)
_QUOTED_VALUE = re.compile(
    rf"[br@]?(?P<quote>{_QUOTE})(?P<value>(?:(?!(?P=quote))(?:\\.|[^\n\\])){{0,8192}}+)(?P=quote)"
)
_BARE_CHARACTER = r"""(?:[^\s"'`\\<{stop}]++|["'](?=\w)|<(?!/)|\\(?![nrt"'\\]))"""
_BARE_VALUES = {
    delimiter: re.compile(rf"(?:{_QUOTE})?({_BARE_CHARACTER.format(stop=stop)}{{1,16}}+)")
    for delimiter, stop in {"": "", "?": "&#", "&": "&#", ";": ";&"}.items()
}
_MAX_VALUE_LENGTH = 4096
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"
_EXPRESSION = re.compile(
    r"[-+*&!$@:(\[{]*[A-Za-z_][\w]*(?:(?:[?!]?\.|->|::)[A-Za-z_#]\w*)+[!?]?(?:$|[,;)(\[|<])"
    r"|[-+*&!$@(]*[A-Za-z_][\w]*!?[(\[<]|[(\[{/]|![01]\b|[A-Za-z_]\w*[,;)|]"
)
_CALL = re.compile(r"[A-Za-z_][\w.]*(?:[(\[]|\(.*\)|\[.*\])[,;)]*")
# Lower-case words, or a word with a digit or symbol inside. A label has neither form.
_PASSPHRASE = re.compile(r"[a-z0-9]+(?: [a-z0-9]+){2,}|(?=.*[A-Za-z][\d@$!#*][A-Za-z]).{6,64}")
_LETTER_PASSWORD = re.compile(r"[a-z][a-z.:-]{4,}|(?:[A-Z][a-z]+){3,}")
_CAPITALISED_WORDS = re.compile(r"(?=.{8})(?:[A-Z][a-z]+){1,2}")
_BRACED_VALUE = re.compile(r"\{(?P<value>[\w.]{0,200}+[^\w{}\n.][^{}\n]{0,200})\}")
_MENTIONS_SECRET = re.compile(r"(?i)pass|pwd|secret|token|key|cred|auth")
_SECRET_VARIABLE = re.compile(r"(?i)[\w.]+(?:key|token|secret|password)s?\d?")
_TOKEN_TEXT = re.compile(r"[\w+/=.~:|%@!#^*&$-]+", re.ASCII)
_NEXT_PARAMETER = re.compile(r"[;&](?=\w+=|[A-Z]\w+$)")
_VALUE_END = re.compile(r"$|[\r\n]|\\[rn]|</")
_WORD_VALUE_END = re.compile(rf"[ \t]*(?:{_VALUE_END.pattern})| +(?:#|--?[a-z])")
_TYPE_DECLARATION = re.compile(
    r"\b(?:class|struct|interface|type|enum) \w+|\b(?:import|use) (?:[({][^)}]{0,500}|.{0,200})"
)
_TYPE_SEARCH_LENGTH = 2000
_PATH_OR_URL = re.compile(r"\w+://|[.~]{0,2}/[a-z._-]+/|.*\.[a-z]{2,4}$")


def find_assigned_secrets(text: str, lower_text: str) -> Iterator[Range]:
    """Yield the range of each secret value. `lower_text` is `text` in lower case."""
    for pattern in (_ASSIGNMENT, _OPTION):
        matches, position = list(pattern.finditer(lower_text)), 0
        # An unquoted value holds at most one more assignment, so no text is examined over twice.
        limits = [*(match.start() for match in matches[2:]), len(text), len(text)]
        for match, limit in zip(matches, limits, strict=False):
            is_new = match.start() >= position
            if is_new and (value_range := _find_secret_value(text, match, limit)):
                yield value_range
                position = value_range[1]


class _Assignment(NamedTuple):
    name: str
    operator: str
    """Empty for an option followed by a space, an XML element, or a name and value pair."""
    is_compact: bool
    """Whether the form is exactly `name=value`."""
    delimiter: str
    """`?`, `&` or `;` before the name, in a query or a connection string. Otherwise empty."""


def _parse_assignment(text: str, match: re.Match[str]) -> _Assignment:
    before = text[max(0, match.start() - 80) : match.start()]
    context = before.rstrip(_NAME_CHARACTERS)
    name = before[len(context) + context.endswith("\\") :] + text[slice(*match.span("name_end"))]
    operator = match.groupdict().get("operator") or ""
    is_compact = operator == "=" and match.end() == match.end("name_end") + 1
    delimiter = context[-1] if is_compact and context.endswith(("?", "&", ";")) else ""
    return _Assignment(name, operator, is_compact, delimiter)


def _find_secret_value(text: str, match: re.Match[str], limit: int) -> Range | None:
    """Return the range of the value after `match`. An unquoted one ends by index `limit`."""
    name, operator, is_compact, delimiter = assignment = _parse_assignment(text, match)
    is_signature = bool(delimiter) and name.lower().endswith(("sig", "signature", "code"))
    is_password = is_password_name(name)
    if not (is_password or is_signature or (is_secret_name(name) and not is_identifier_name(name))):
        return None
    is_explicit = bool(delimiter) or (is_compact and _is_shell_name(name))
    braced = _BRACED_VALUE.match(text, match.end()) if delimiter == ";" else None  # As in ODBC.
    if quoted := braced or _QUOTED_VALUE.match(text, match.end()):
        start, end = quoted.span("value")
    else:
        window = match.end(), min(limit, match.end() + _MAX_VALUE_LENGTH)
        start, end = _find_bare_value(text, window, assignment, may_be_code=not is_explicit)
    value = text[start:end]
    if not is_literal_secret(value):
        return None
    if not is_password:
        return (start, end) if _is_key(name, value, is_explicit=is_explicit) else None
    if quoted and _CAPITALISED_WORDS.fullmatch(value) and not _MENTIONS_SECRET.search(value):
        return start, end
    if is_capitalised_password(value) and _is_whole_value(text, start, end):
        return start, end
    is_element = not operator and match.re is not _OPTION
    is_configuration = (is_compact or operator == ":" or is_element) and _VALUE_END.match(text, end)
    is_data = bool(quoted or is_explicit or is_configuration)
    return (start, end) if _is_password(value, is_data=is_data, is_explicit=is_explicit) else None


def _find_bare_value(
    text: str, window: Range, assignment: _Assignment, *, may_be_code: bool
) -> Range:
    """Return the range of the unquoted value that `window` starts with; empty if it is code."""
    start = window[0]
    match = _BARE_VALUES[assignment.delimiter].match(text, *window)
    if not match:
        return start, start
    value = _NEXT_PARAMETER.split(match[1], maxsplit=1)[0]
    stripped = value.rstrip(",;.)}>")
    is_token = _TOKEN_TEXT.fullmatch(stripped) and is_random(stripped, 24)
    is_code = _SECRET_VARIABLE.fullmatch(stripped) or (_EXPRESSION.match(value) and not is_token)
    if _CALL.fullmatch(value) or (may_be_code and is_code):
        return start, start
    return match.start(1), match.start(1) + len(stripped)


def _is_whole_value(text: str, start: int, end: int) -> bool:
    """Return whether the word from `start` to `end` ends its value, and is not a nearby type."""
    if not _WORD_VALUE_END.match(text, end):
        return False
    nearby = text[max(0, start - _TYPE_SEARCH_LENGTH) : end + _TYPE_SEARCH_LENGTH]
    word = text[start:end]
    return not any(word in declaration for declaration in _TYPE_DECLARATION.findall(nearby))


def _is_shell_name(name: str) -> bool:
    """Return whether `name` is written as an environment variable or an option is."""
    return name.startswith("--") or name.rpartition("-")[2].isupper()


def _is_password(value: str, *, is_data: bool, is_explicit: bool) -> bool:
    """`is_data` means that `value` is a literal, and cannot be the name of a variable."""
    is_label = _MENTIONS_SECRET.search(value) is not None
    if " " in value:
        return not is_label and (is_explicit or _PASSPHRASE.fullmatch(value) is not None)
    if _PATH_OR_URL.match(value) or not any(map(str.isascii, value)):
        return is_random(value) and "://" not in value and "." not in value
    if re.fullmatch(r"[A-Za-z_.:-]+", value) and not is_random(value, 12):
        is_plain = is_data and not is_label and _LETTER_PASSWORD.fullmatch(value) is not None
        return is_plain or (is_explicit and value.isalpha() and len(value) >= 6)
    return len(value) >= 6 and (is_data or not value.isdigit())


def _is_key(name: str, value: str, *, is_explicit: bool) -> bool:
    """`is_explicit` means that the value stands in a query or an environment variable."""
    if " " in value or not value.isascii() or (_PATH_OR_URL.match(value) and "." in value):
        return False
    if not _TOKEN_TEXT.fullmatch(value):  # More likely a regular expression or a template.
        return (is_explicit or name.lower().endswith("secret_key")) and is_random(value)
    if name.lower().lstrip("-_") in ("key", "keys", "code") and not is_explicit:
        return is_random(value, 32)
    return is_random(value) or (
        has_letter_and_digit(value) and (is_random(value, 10) or (is_explicit and len(value) >= 8))
    )
