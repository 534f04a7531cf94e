"""Classifies the name of a variable, option, header or JSON field."""

import re
from functools import lru_cache

_PASSWORD_WORDS = ("password", "passwd", "passphrase", "secret")
_SECRET_WORDS = frozenset(
    {"key", "keys", "pass", "pwd", "pat", "dsn", "jwt", "auth", "authorization", "cookie"}
    | {"credential", "credentials", "creds", "secrets"}
)
_SECRET_WORD_ENDINGS = ("apikey", "accesskey", "secretkey", "authkey", "token", *_PASSWORD_WORDS)
# A name that ends with one of these says where a secret is stored or how it is used.
_METADATA_WORDS = frozenset(
    {"file", "path", "dir", "sock", "url", "method", "type", "mode", "name", "source", "helper"}
    | {"user", "username", "provider", "header", "host", "enabled", "domain", "port", "backend"}
    | {"model", "class"}
)
# With one of these, a key or token is an identifier and grants no access.
_IDENTIFIER_WORDS = frozenset(
    {"public", "pub", "publishable", "cache", "primary", "foreign", "sort", "partition", "row"}
    | {"idempotency", "page", "next", "continuation", "progress", "fingerprint", "checksum"}
)
AUTH_FIELD = re.compile(
    r"(?i)(?:(?:api|secret|private|access)[-_]?key"
    r"|(?:access|refresh|auth|api|id|bearer|session)[-_]?token|secret(?:[-_]?value)?"
    r"|passw(?:or)?d|passphrase|authorization(?:[-_]?token)?|bearer|cookie)$"
)


def split_words(name: str) -> list[str]:
    """Return the lower-case words of a name in snake, kebab or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a variable, option or header called `name` is likely to hold a secret."""
    words = split_words(name)
    if not words or words == ["pwd"] or words[-1] in _METADATA_WORDS:
        return False
    return any(word in _SECRET_WORDS or word.endswith(_SECRET_WORD_ENDINGS) for word in words)


def is_password_name(name: str) -> bool:
    """Return whether `name` denotes a secret that a person chooses, and so need not be random."""
    last_word = "".join(split_words(name)[-1:])
    return last_word.endswith(_PASSWORD_WORDS) or (last_word in ("pass", "pwd") and name != "PWD")


def is_identifier_name(name: str) -> bool:
    """Return whether `name` denotes a key or token that is public, as `cache_key` does."""
    words = split_words(name)
    return not _IDENTIFIER_WORDS.isdisjoint(words[-2:]) or words[-1:] == ["id"]


@lru_cache(maxsize=4096)
def is_auth_field(key: str) -> bool:
    """Return whether the JSON field `key` holds a secret. `key` and `token` alone do not count."""
    return AUTH_FIELD.search(key) is not None
