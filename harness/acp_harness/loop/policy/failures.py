"""Classifies a failure. The class determines whether the run ends, waits or resends."""

import re
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

from acp_harness.backends.interface import Failure
from acp_harness.wire import jsonrpc

FailureClass: TypeAlias = Literal[
    "auth", "billing", "window", "busy", "config", "transient", "unknown"
]

_SEPARATORS: Final = str.maketrans(" -", "__")
# A bare 429 may be a line number or a port, so it needs a context.
_RATE_LIMIT_TEXT: Final = re.compile(
    r"\(429\)|(?:status|code|http|error)\W{1,3}429\b|\brate[ _-]limit(?:_error)?\b"
    r"|resource[ _](?:has been )?exhausted",
    re.IGNORECASE,
)


class FailurePatterns(NamedTuple):
    """The patterns of a failure class, in addition to its lexicon. One match is enough."""

    codes: tuple[int | str, ...] = ()
    phrases: tuple[str, ...] = ()
    exceptions: tuple[str, ...] = ()
    regex: re.Pattern[str] | None = None
    http: Sequence[int] = ()

    def matches_failure(self, failure: Failure) -> bool:
        code = failure.code
        return (
            (code.removeprefix("SDK_ERROR_CODE_") if isinstance(code, str) else code) in self.codes
            or any(phrase in failure.text for phrase in self.phrases)
            or any(name in failure.exceptions for name in self.exceptions)
            or failure.http_status in self.http
            or bool(self.regex and self.regex.search(failure.text))
        )


# The first match wins: "NonRetriableError" contains "RetriableError", and the SDK raises the same
# RateLimitError for an exhausted quota as for a rate limit.
FAILURE_PATTERNS: Final[dict[FailureClass, FailurePatterns]] = {
    "auth": FailurePatterns(
        codes=(jsonrpc.AUTH_REQUIRED,),
        phrases=("Please sign in to continue", "[unauthenticated]", "[permission_denied]"),
        exceptions=("AuthenticationError", "PermissionDeniedError"),
    ),
    "billing": FailurePatterns(
        codes=("USAGE_LIMIT_EXCEEDED", "PLAN_REQUIRED"),
        phrases=("Upgrade your plan to continue", "Add a payment method to continue"),
        http=(402,),
    ),
    "window": FailurePatterns(
        codes=("expired", 429),
        regex=_RATE_LIMIT_TEXT,
        phrases=("[resource_exhausted]",),
        exceptions=("RateLimitError",),
        http=(429,),
    ),
    "busy": FailurePatterns(phrases=("agent_busy",), exceptions=("AgentBusyError",)),
    "config": FailurePatterns(
        codes=(jsonrpc.INVALID_REQUEST, jsonrpc.METHOD_NOT_FOUND, jsonrpc.INVALID_PARAMS),
        phrases=("Check your settings to continue", "NonRetriableError", "ActionRequiredError"),
        exceptions=("ConfigurationError", "BadRequestError", "NotFoundError"),
    ),
    "transient": FailurePatterns(
        phrases=("RetriableError",),
        exceptions=("NetworkError", "APITimeoutError", "InternalServerError"),
        http=range(500, 1000),
    ),
}


class Lexicon:
    """Terms that match regardless of case and separator, but only at the start of a word."""

    def __init__(self, terms: Sequence[str]) -> None:
        choices = "|".join(re.escape(_normalize_term(term)) for term in terms)
        self._pattern = re.compile(rf"(?<![^\W_])(?:{choices})") if terms else None

    def matches_text(self, text: str) -> bool:
        return self._pattern is not None and self._pattern.search(_normalize_term(text)) is not None


def _normalize_term(text: str) -> str:
    return text.lower().translate(_SEPARATORS)


class FailureClassifier:
    """Classifies failures with `FAILURE_PATTERNS` and the run's two lexicons."""

    def __init__(self, billing_terms: Sequence[str], rate_limit_terms: Sequence[str]) -> None:
        self._lexicons = {"billing": Lexicon(billing_terms), "window": Lexicon(rate_limit_terms)}

    def classify_failure(self, failure: Failure) -> FailureClass:
        for name, patterns in FAILURE_PATTERNS.items():
            lexicon = self._lexicons.get(name)
            if patterns.matches_failure(failure) or (
                lexicon and lexicon.matches_text(failure.text)
            ):
                return name
        return "unknown"

    def matches_any_lexicon(self, text: str) -> bool:
        return any(lexicon.matches_text(text) for lexicon in self._lexicons.values())
