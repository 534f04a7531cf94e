"""Classifies a candidate by its characters: random, ordinary word, sample value or reference."""

import os
import re

# Default values of secret variables. They protect nothing and occur in unrelated text.
_STOCK_VALUES = frozenset(
    {"password", "postgres", "changeme", "disabled", "required", "optional", "undefined"}
    | {"localhost", "production", "development", "anonymous", "placeholder", "application/json"}
)
_SAMPLE_PARTS = re.compile(
    r"pass(?:word|phrase|wd)?s?|pwd?|secrets?|tokens?|keys?|api|auth|access|credentials?|hash(?:ed)?"
    r"|test(?:ing)?|example|sample|dummy|fake|mock|demo|placeholder|change|replace|default|redacted"
    r"|(?:in)?valid|(?:in)?correct|wrong|bad|new|old|other|some|your|here|this|not|the|my|me|value"
    r"|user(?:name)?|admin|root|guest|postgres|mysql|redis|local(?:host)?|dev|db|client|app"
    r"|foo|bar|baz|abc(?:def?)?|xyz|x{3,}|true|false|none|null|string|required|optional|undefined"
    r"|0?1(?:2(?:3(?:4(?:5(?:6(?:7(?:8(?:90?)?)?)?)?)?)?)?)?|456|789|2|3|0+"
)
_INSTRUCTION = re.compile(r"(?:your|change|replace|insert|enter)[-_ ][a-z_ -]+")
_REFERENCE = re.compile(
    r"\$\{|^\$\(|\{\{|\{[A-Za-z_][\w.]*\}|\{\d?\}|%\(\w+\)|\.\.\.|…|\*\*\*|\[redacted"
    r"|^(?:\$[A-Z_][A-Z0-9_]*|\$[A-Za-z_]+|\$\d|<.*>|\[.*\]|%\w+%|%[sdrqv])$"
)
_LETTER_RUN = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])")
_PRONOUNCEABLE = re.compile(r"(?i)(?!.*[^aeiouy]{5})(?=.*[aeiouy]).{3,20}$")
# Random lower-case text is often pronounceable, but its digits tell it from an identifier.
_MIXED_RUN = re.compile(r"(?<![a-z0-9])(?=[a-z0-9]{16})(?:[a-z]*+\d++){2}")
_ORDINARY_NAME = re.compile(r"[A-Za-z]+(?:[-_. ][A-Za-z]+){0,2}[-_]?\d{0,4}")
_CAPITALISED_WORDS = re.compile(r"(?=.{6})(?:[A-Z][a-z]{2,}){1,2}")
# The words of a type annotation, a form's label or a status, where a password could stand.
_DESCRIPTIVE_WORD = re.compile(
    r"(?i)pass|pwd|secret|token|key|cred|auth|crypt|hash|secur|login|argon"
    r"|(?-i:(?:Str|String|Text|Char|Chars|Bytes?|Binary|Blob|Buffer|Data|Value|Varchar|Unicode"
    r"|Int|Integer|Number|Float|Double|Bool|Boolean|Any|Object|Symbol|Array|List|Sequence|Vector"
    r"|Map|Mapped|Dict|Record|Tuple|Union|Option|Optional|Options|Maybe|Nullable|Literal|Annotated"
    r"|Final|Callable|Callback|Function|Promise|Signal|Ref|Reference|Type|Field|Column|Input|Edit"
    r"|Control|Element|Widget|Schema|Model|Config|Settings|Policy|Rules?|Spec|Source|Store|Provider"
    r"|Manager|Service|Encoder|Validator|Error|Incomplete|Expr|Sensitive|Plain|Plaintext|Cleartext"
    r"|None|Nothing|Empty|Blank|Unset|Missing|Unknown|Undefined|Default|Required|Invalid|Valid"
    r"|Incorrect|Correct|Wrong|Expired|Changed|Unchanged|Updated|Enabled|Disabled|Hidden|Masked"
    r"|Removed|Omitted|Provided|Present|Generated|Random|Strong|Medium|Prompt)(?![a-z]))"
)
_MAX_WORD_SHARE = 0.7
_EXAMINED_LENGTH = 256


def is_random(value: str, min_length: int = 16) -> bool:
    """Return whether `value` has `min_length` characters and does not consist mainly of words."""
    if len(value) < min_length or len(set(value)) < 5:
        return False
    value = value[:_EXAMINED_LENGTH]
    if "abcdefghijklmnopqrstuvwxyz" in value and "ABCDEFGHIJKLMNOPQRSTUVWXYZ" in value:
        return False  # An alphabet.
    if _MIXED_RUN.search(value):
        return True
    words = filter(_PRONOUNCEABLE.match, _LETTER_RUN.findall(value))
    return sum(map(len, words)) < _MAX_WORD_SHARE * sum(map(str.isalnum, value))


def is_sample(value: str) -> bool:
    """Return whether `value` is built only of sample words, as `testpass123` is."""
    value = value[:_EXAMINED_LENGTH].lower()
    if _INSTRUCTION.fullmatch(value):
        return True
    has_few_digits = sum(map("123456789".__contains__, value)) < 10
    return has_few_digits and not any(map(str.isalnum, _SAMPLE_PARTS.sub("", value)))


def is_reference(value: str) -> bool:
    """Return whether `value` is a template, a variable reference or already masked."""
    return _REFERENCE.search(value[:_EXAMINED_LENGTH]) is not None


def is_literal_secret(value: str) -> bool:
    """Return whether `value`, found where a password belongs, could be a real one."""
    return len(value) >= 4 and not is_sample(value) and not is_reference(value)


def is_capitalised_password(value: str) -> bool:
    """Return whether `value` is one or two capitalised words, and not a type name or a status."""
    is_words = _CAPITALISED_WORDS.fullmatch(value) and not _DESCRIPTIVE_WORD.search(value)
    return bool(is_words) and not is_sample(value)


def is_ordinary_name(value: str) -> bool:
    """Return whether `value` could be a word or a directory name, as `my-project` could."""
    return _ORDINARY_NAME.fullmatch(value) is not None and not is_random(value, 0)


def has_letter_and_digit(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_searchable(value: str) -> bool:
    """Return whether a declared secret is long and rare enough to replace wherever it occurs."""
    if value.lower() in _STOCK_VALUES or (value.startswith("/") and os.path.exists(value)):
        return False
    return len(value) >= (6 if has_letter_and_digit(value) else 8)


def is_opaque(value: str) -> bool:
    """Return whether an `env` or header value is a likely secret although its name is not."""
    if value.startswith(("/", "http://", "https://")) or len(value) < 12:
        return False
    return any(map(str.isdigit, value)) or (len(value) >= 16 and " " not in value)
