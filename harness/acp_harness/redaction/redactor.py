"""The redactor for text, JSON values and command lines."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import quote

from acp_harness.redaction import declarations, placeholder, values
from acp_harness.redaction.ansi import find_displayed_spans, strip_escapes
from acp_harness.redaction.base64_text import find_encoded_secrets
from acp_harness.redaction.index import SecretIndex
from acp_harness.redaction.names import is_auth_field, is_password_name, is_secret_name
from acp_harness.redaction.scanner import Detector, scan_text, select_detectors
from acp_harness.redaction.spans import Span, drop_enclosed, merge_spans, replace_spans
from acp_harness.redaction.stream import RedactedStream

# The values of these fields belong to the protocol, even if a variable has the same value.
_PROTOCOL_FIELDS = frozenset(
    {"method", "sessionUpdate", "stopReason", "type", "subtype", "kind", "status", "outcome"}
    | {"role", "priority", "mimeType", "methodId"}
)
_PATH_FIELDS = frozenset({"path", "oldPath", "cwd", "file_path", "filePath"})
_PROTOCOL_VALUE = re.compile(r"[a-z_/$]+")
_AUTH_SCHEME = re.compile(r"(?i)^(?:bearer|basic|token) ")


class TextRedactor:
    """Replaces the secrets that it was given or has learned, and those that `scan_text` finds.

    It learns the secret variables of `environ` and the secret options of `argv`. Each item of
    `extra` is a secret of any length, or a pattern. A secret becomes `[redacted:NAME]`, or
    `[redacted]` if it has no name; with `mask`, every secret becomes that text.
    """

    def __init__(
        self,
        environ: Mapping[str, str] | None = None,
        argv: Sequence[str] = (),
        extra: Iterable[str | re.Pattern[str]] = (),
        *,
        mask: str | None = None,
    ) -> None:
        self._mask = mask
        self._index = SecretIndex()
        self._patterns: list[re.Pattern[str]] = []
        self._explicit_secrets: set[str] = set()
        self.learn_environment(environ or {})
        self.learn_arguments(argv)
        for secret in extra:
            self.add_secret(secret)

    def add_secret(self, secret: str | re.Pattern[str], name: str = "") -> None:
        """Replace `secret` wherever it occurs, also in its JSON and URL encodings."""
        if isinstance(secret, str):
            self._explicit_secrets.add(secret)
            self._index_secret(name, secret, whole_word=False)
        else:
            self._patterns.append(secret)

    def learn_environment(self, environ: Mapping[str, str]) -> None:
        """Learn the values of secret variables, and secrets inside others, such as in a URL."""
        for name, value in sorted(environ.items()):
            if is_secret_name(name):
                self._learn_secret(name, value)
            if (
                value not in self._index
                and is_password_name(name)
                and values.is_literal_secret(value)
            ):
                self.add_secret(re.compile(f"(?<={re.escape(name)}=){re.escape(value)}"))
        for name, value in sorted(environ.items()):
            for secret in _find_variable_secrets(value):
                self._learn_undeclared(name, secret)

    def learn_arguments(self, argv: Sequence[str]) -> None:
        """Learn the values of the secret options and headers of a command line."""
        for _, name, value in declarations.find_secret_arguments(argv):
            if declarations.is_likely_secret((name, value)):
                self._learn_secret(name, value)

    def learn_json(self, value: Any) -> None:
        """Learn the secrets that `value` declares in auth fields, `env`, `headers` and `args`."""
        for name, secret in declarations.find_json_secrets(value):
            self._learn_secret(name, secret)

    def learn_dotenv(self, text: str) -> None:
        """Learn the secrets in the `text` of a `.env` file."""
        for name, start, end in declarations.find_dotenv_secrets(text):
            self._learn_secret(name, text[start:end])

    def redact_text(self, text: str) -> str:
        return replace_spans(text, self.find_spans(text))

    def redact_argv(self, argv: Sequence[str]) -> list[str]:
        """Return `argv` without secrets. A secret option's value is replaced however short."""
        return self._mask_arguments([self.redact_text(argument) for argument in argv])

    def redact_json(self, value: Any, *, learn: bool = True) -> Any:
        """Return a copy of `value` without secrets. With `learn`, remember those it declares."""
        if learn:
            self.learn_json(value)
        return self._redact_value(value, "", self.redact_text)

    def open_stream(self) -> RedactedStream:
        """Return a redactor for one text that arrives in chunks."""
        return RedactedStream(self.find_spans, self._index.find_partial_secret)

    def find_spans(self, text: str) -> list[Span]:
        """Return the secrets of `text` with their placeholders. Overlapping ones are merged."""
        if not (spans := self._list_unmerged_spans(text)):
            return spans
        return [
            (start, end, known or self._name_undeclared(strip_escapes(text[start:end])))
            for start, end, known in self._drop_protected(text, merge_spans(spans))
        ]

    def has_secret(self, text: str) -> bool:
        """Return False if `find_spans` finds nothing. Unlike it, this never names a secret."""
        return bool(self._list_unmerged_spans(text))

    def _list_unmerged_spans(self, text: str) -> list[Span]:
        if "ansi" in (detectors := select_detectors(text)):
            return list(find_displayed_spans(text, self._find_candidates))
        if detectors or self._patterns or self._index.may_match(text):
            return list(self._find_candidates(text, detectors))
        return []

    def _format_placeholder(self, name: str, secret: str) -> str:
        """Return the replacement of `secret`, whose `name` may be empty."""
        return placeholder.format_placeholder(name) if self._mask is None else self._mask

    def _name_undeclared(self, secret: str) -> str:
        """Return the replacement of a `secret` that a pattern or the scanner found."""
        return self._format_placeholder("", secret)

    def _drop_protected(self, text: str, spans: list[Span]) -> list[Span]:
        """Return the `spans` that are to be replaced: those outside existing placeholders."""
        matches = re.finditer(f"{placeholder.PATTERN}|{placeholder.ESCAPED_PATTERN}", text)
        return drop_enclosed(spans, (match.span() for match in matches))

    def _find_candidates(
        self, text: str, detectors: Collection[Detector] | None = None
    ) -> Iterator[Span]:
        """Yield unsorted spans. Only those of known secrets have a replacement yet."""
        if self._index.may_match(text):
            yield from self._index.find_spans(text)
        detectors = select_detectors(text) if detectors is None else detectors
        encoded = find_encoded_secrets(text, self._find_candidates) if "base64" in detectors else ()
        for start, end in chain(scan_text(text, detectors), encoded):
            yield start, end, ""
        for pattern in self._patterns:
            yield from ((*match.span(), "") for match in pattern.finditer(text) if match[0])

    def _index_secret(self, name: str, secret: str, *, whole_word: bool) -> None:
        if not secret.strip() or placeholder.is_placeholder(secret):
            return
        replacement = self._format_placeholder(name, secret)
        url_encoded = quote(secret, safe="", errors="surrogateescape")
        escaped = (json.dumps(secret, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False))
        for encoding in dict.fromkeys((secret, secret.strip(), *escaped, url_encoded)):
            self._index.add_secret(encoding, replacement, whole_word=whole_word)

    def _learn_secret(self, name: str, value: str) -> None:
        secret = _AUTH_SCHEME.sub("", value).strip()
        if secret not in self._index and values.is_searchable(secret):
            self._index_secret(name, secret, whole_word=values.is_ordinary_name(secret))

    def _learn_undeclared(self, name: str, secret: str) -> None:
        """Learn a `secret` that the scanner found, unless it could be an unrelated word."""
        if len(secret) >= 8 and not (secret.isalpha() and values.is_ordinary_name(secret)):
            self._learn_secret(name, secret)

    def _redact_value(
        self, value: Any, key: str, redact: Callable[[str], str], in_server: bool = False
    ) -> Any:
        """Redact the JSON `value` of the field `key`. `in_server`: it is inside `mcpServers`."""
        if isinstance(value, str):
            return self._redact_field(value, key, redact(value))
        if isinstance(value, dict):
            in_server = in_server or key == "mcpServers"
            result: Any = {
                _redact_key(name, redact): self._redact_value(item, str(name), redact, in_server)
                for name, item in value.items()
            }
        elif isinstance(value, list | tuple):
            in_server = in_server or key == "mcpServers"
            item_key = "" if key in declarations.VARIABLE_FIELDS else key
            result = [self._redact_value(item, item_key, redact, in_server) for item in value]
        else:
            return value
        if key in declarations.VARIABLE_FIELDS:
            return self._mask_variables(result, mask_all=in_server)
        is_argv = key == "args" and declarations.is_argv(result)
        return self._mask_arguments(result) if is_argv else result

    def _redact_field(self, text: str, key: str, redacted: str) -> str:
        """Choose between the `text` of the field `key`, its `redacted` form and a placeholder."""
        if redacted == text:
            return self._mask_value(key, text) if is_auth_field(key) else text
        if key in _PROTOCOL_FIELDS and _PROTOCOL_VALUE.fullmatch(text):
            return text
        if key in _PATH_FIELDS and values.is_ordinary_name(text):
            return redacted if any(secret in text for secret in self._explicit_secrets) else text
        return redacted

    def _mask_value(self, name: str, value: str) -> str:
        """Return the placeholder for a declared `value`, unless it is empty or already one."""
        secret = _AUTH_SCHEME.sub("", value)
        if not secret or secret == self._mask or placeholder.is_placeholder(secret):
            return value
        return self._format_placeholder(name, value)

    def _mask_variables(self, variables: Any, *, mask_all: bool) -> Any:
        """Replace the `env` or `headers` values that are too short or common to search for."""

        def mask_variable(name: str, value: Any) -> Any:
            is_secret = isinstance(value, str) and (mask_all or is_secret_name(name))
            return self._mask_value(name, value) if is_secret else value

        if isinstance(variables, dict):
            return {name: mask_variable(name, value) for name, value in variables.items()}
        return [
            pair | {"value": mask_variable(str(pair.get("name")), pair["value"])}
            if declarations.is_name_value_pair(pair)
            else pair
            for pair in variables
        ]

    def _mask_arguments(self, argv: list[str]) -> list[str]:
        masked = list(argv)
        for index, name, value in declarations.find_secret_arguments(argv):
            before, _, after = argv[index].rpartition(value)
            masked[index] = before + self._mask_value(name, value) + after
        return masked


@lru_cache(maxsize=1024)  # Each client of a test run scans nearly the same environment.
def _find_variable_secrets(value: str) -> tuple[str, ...]:
    return tuple(value[start:end] for start, end in scan_text(value))


def _redact_key(key: Any, redact: Callable[[str], str]) -> Any:
    return redact(key) if isinstance(key, str) and not key.isalpha() else key
