"""Finds the secrets that a command line, a `.env` file or a JSON value declares by name."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from acp_harness.redaction.names import is_auth_field, is_secret_name
from acp_harness.redaction.values import is_opaque, is_sample

VARIABLE_FIELDS = frozenset({"env", "environment", "headers"})
"""JSON fields that hold named values, as an object or as a list of name and value objects."""
DECLARING_FIELDS = VARIABLE_FIELDS | {"args", "token"}
"""With the auth fields, all the keys that `find_json_secrets` reads."""

_HEADER_OPTIONS = ("-H", "--header")
# What follows the first `=` of a URL whose query values are all placeholders already.
_MASKED_QUERY = r"\[redacted\](?:&(?:[^&=]*=)?\[redacted\])+"
_DOTENV_ASSIGNMENT = (
    r"""(?m)^\ufeff?[ \t]*(?:export +)?([\w.-]+) *= *(?:"([^"]+)"|'([^']+)'|([^\s"']\S*))"""
)


def find_secret_arguments(argv: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yield (index, name, value) for `--api-key V`, `--token=V`, `-H 'Name: V'`, `API_KEY=V`."""
    for index, argument in enumerate(argv):
        previous = argv[index - 1] if index else ""
        name, equals, value = argument.partition("=")
        if previous in _HEADER_OPTIONS or (equals and name in _HEADER_OPTIONS):
            name, _, value = (argument if previous in _HEADER_OPTIONS else value).partition(":")
        elif _is_secret_option(previous) and not argument.startswith("--"):
            name, value = previous, argument
        elif previous in ("-u", "--user") and os.path.basename(argv[0]) == "curl":
            name, value = "password", argument.partition(":")[2]
        elif " " in name or not is_secret_name(name):
            continue
        if (value := value.strip()) and not re.fullmatch(_MASKED_QUERY, value):
            yield index, name.rpartition("?")[2].lstrip("-"), value


def find_dotenv_secrets(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield (name, value start, value end) for each likely secret in the text of a `.env` file."""
    for match in re.finditer(_DOTENV_ASSIGNMENT, text):
        start, end = match.span(match.lastindex or 0)
        has_long_run = re.search(r"(?=[A-Za-z]{0,99}\d)[A-Za-z0-9]{20}", text[start:end])
        if is_secret_name(match[1]) or has_long_run:
            yield match[1], start, end


def is_dotenv(path: str) -> bool:
    """Return whether `path` is a `.env` file, and not a sample such as `.env.example`."""
    name = os.path.basename(path)
    is_template = name.endswith((".example", ".sample", ".template"))
    return not is_template and (name.startswith(".env") or name.endswith(".env"))


def find_json_secrets(value: Any) -> Iterator[tuple[str, str]]:
    """Yield (name, value) for the auth fields and the secret `env`, `headers` and `args` values."""
    containers = [value]
    for container in containers:
        if isinstance(container, list):
            containers += container
        elif isinstance(container, dict):
            for key, item in container.items():
                if isinstance(item, str):
                    is_secret = is_auth_field(str(key)) or (key == "token" and is_opaque(item))
                    if is_secret and not is_sample(item):
                        yield str(key), item
                elif isinstance(item, dict | list):
                    containers.append(item)
                    if key in VARIABLE_FIELDS or key == "args":
                        yield from filter(is_likely_secret, _list_named_values(key, item))


def is_likely_secret(named_value: tuple[str, str]) -> bool:
    name, value = named_value
    return is_secret_name(name) or is_opaque(value)


def is_argv(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def is_name_value_pair(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("value"), str)


def _list_named_values(key: str, container: dict[str, Any] | list[Any]) -> list[tuple[str, str]]:
    if key == "args":
        arguments = find_secret_arguments(container) if is_argv(container) else ()
        return [(name, value) for _, name, value in arguments]
    if isinstance(container, dict):
        return [(name, value) for name, value in container.items() if isinstance(value, str)]
    return [
        (str(pair.get("name")), pair["value"]) for pair in filter(is_name_value_pair, container)
    ]


def _is_secret_option(argument: str) -> bool:
    takes_value = argument.startswith("--") and "=" not in argument
    is_negation = argument.startswith(("--no-", "--skip-"))
    return takes_value and not is_negation and is_secret_name(argument)
