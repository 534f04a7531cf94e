"""Classifying the failure of a turn, and wording it for the user."""

import re
from dataclasses import dataclass
from typing import Literal

from acp_harness.printable import escape_text

MAX_MESSAGE_LENGTH = 200

_ANSI = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_PATH_OR_FILE_NAME = re.compile(r"[/\\]|\w\.[a-z]")
_AUTH = re.compile(
    r"not logged in|please sign in|invalid api key|\bun(authenticated|authorized)\b"
    r"|\bauth(entication|orization)? (is )?(required|failed|failure|error|expired)"
    r"|(failed|unable) to authenticate|not authenticated"
)
_DATE = re.compile(r"(?<!\d)\d{1,2}/\d{1,2}/\d{4}(?!\d)")
_REFUSED_MODEL = re.compile(r"cannot use this model:\s*(\S+)", re.IGNORECASE)
# Clients retry 429 and 5xx. A failure that a retry cannot fix must have neither.
_HTTP_STATUSES = {"quota": 402, "rate_limit": 429, "auth": 401, "model": 400, "image": 400}


@dataclass(frozen=True)
class Diagnosis:
    """The class of a failure, the advice for the user, and the details that its text contained."""

    kind: Literal["quota", "rate_limit", "auth", "network", "model", "image", "denial", "unknown"]
    advice: str
    recoverable: bool = False
    reset_date: str | None = None
    model: str | None = None

    @property
    def notice(self) -> str:
        """The message for the user."""
        return "cursor-acp error: " + escape_text(self.advice, keep="\n\t")

    @property
    def http_status(self) -> int:
        """The response status if the turn failed before any output."""
        return _HTTP_STATUSES.get(self.kind, 503 if self.recoverable else 424)


def strip_ansi(text: str) -> str:
    """Return `text` without ANSI control sequences."""
    return _ANSI.sub("", text)


def diagnose_ignored_denial(tool: str) -> Diagnosis:
    """Return the diagnosis for a call to `tool` that Cursor executed although it is denied."""
    advice = (
        f"Cursor executed a denied `{tool[:40]}` call itself, outside OpenCode's permissions. "
        "The call was not forwarded. Check the workspace for changes, and update Cursor's CLI."
    )
    return Diagnosis("denial", advice)


def diagnose_failure(failure_text: str) -> Diagnosis:
    """Return the first class that matches `failure_text`. Paths and file names are ignored."""
    text = strip_ansi(failure_text).strip()
    prose = " ".join(word for word in text.lower().split() if not _PATH_OR_FILE_NAME.search(word))
    if "usage limit" in prose:
        date = match[0] if (match := _DATE.search(text.lower().partition("reset")[2])) else None
        advice = "Cursor's usage limit is reached. Choose another model or raise the spend limit."
        return Diagnosis("quota", advice + (f" It resets on {date}." if date else ""), False, date)
    if re.search("rate.limit|too many requests", prose):
        return Diagnosis("rate_limit", "Cursor's rate limit is reached. Retry later.", True)
    if _AUTH.search(prose):
        return Diagnosis("auth", "Cursor is not logged in. Run `cursor-agent login`.")
    if re.search(r"econnrefused|\bnetwork\b|fetch failed", prose):
        advice = "Cursor could not be reached. Check the network and retry."
        return Diagnosis("network", advice, True)
    if re.search("model not found|invalid model|cannot use this model", prose):
        model = match[1].removesuffix(".") if (match := _REFUSED_MODEL.search(text)) else None
        advice = f"Cursor cannot use the model {model or 'that was requested'}."
        return Diagnosis("model", f"{advice} `cursor-bridge models` lists yours.", model=model)
    if "does not accept images" in prose:
        return Diagnosis("image", "The agent does not accept images. Remove them from the chat.")
    is_timeout = bool(re.search("timeout|etimedout", prose))
    return Diagnosis("unknown", text[:MAX_MESSAGE_LENGTH], is_timeout)
