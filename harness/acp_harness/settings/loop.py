"""The settings of `cursorloop`."""

import math
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

from acp_harness.settings.cursor import API_KEY, parse_text
from acp_harness.settings.table import Setting, Table

SDK: Final = "sdk"
"""The value of `agent` that selects Cursor's SDK instead of a command."""
LOG_LEVELS: Final = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")

BILLING_TERMS: Final = (
    *("out_of_credits", "credits_required", "insufficient_credits", "no_credits"),
    *("credit_balance", "credit_balance_exhausted", "add_credits", "purchase_credits"),
    *("top_up", "topup_required", "usage_limit", "usage_limit_reached", "usage_limit_exceeded"),
    *("usage_exceeded", "out_of_usage", "increase_your_limit", "included_usage", "plan_limit"),
    *("plan_quota", "plan_exhausted", "quota_exceeded", "monthly_limit", "monthly_quota"),
    *("request_limit_reached", "usage_not_included", "spend_limit", "spending_limit"),
    *("hard_limit", "budget_exceeded", "cap_reached", "spend_cap", "admin_limit", "team_limit"),
    *("payment_required", "payment_failed", "billing", "billing_error", "upgrade_required"),
    *("subscription_expired", "subscription_inactive", "trial_expired", "trial_ended"),
)
RATE_LIMIT_TERMS: Final = (
    *("too_many_requests", "rate_limit_exceeded", "rate_limited", "slow_down"),
    *("concurrent_limit", "requests_per", "try_again_in", "temporarily"),
)


def _build_number_parser(
    expected: str, is_valid: Callable[[float], bool]
) -> Callable[[Any], float]:
    def parse_number(value: Any) -> float:
        with suppress(ValueError, OverflowError):
            if type(value) in (str, int, float):
                number = float(value)
                if math.isfinite(number) and is_valid(number):
                    return int(number) if number.is_integer() else number
        raise ValueError(expected)

    return parse_number


_parse_positive = _build_number_parser("a finite number above 0", lambda number: number > 0)
_parse_non_negative = _build_number_parser(
    "a finite number of 0 or more", lambda number: number >= 0
)


def _build_integer_parser(minimum: int) -> Callable[[Any], int]:
    def parse_integer(value: Any) -> int:
        with suppress(ValueError):
            if type(value) in (str, int) and int(value) >= minimum:
                return int(value)
        raise ValueError(f"an integer of {minimum} or more")

    return parse_integer


def _parse_protocol_version(value: Any) -> int:
    if str(value).strip() not in ("1", "2"):
        raise ValueError("1 or 2")
    return int(value)


def _parse_log_level(value: Any) -> str:
    if (level := str(value).strip().upper()) not in LOG_LEVELS:
        raise ValueError("one of " + ", ".join(LOG_LEVELS))
    return level


def _parse_path(value: Any) -> str:
    if "\0" in parse_text(value):
        raise ValueError("a path")
    return os.path.abspath(os.path.expanduser(parse_text(value)))


def _parse_terms(value: Any) -> tuple[str, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        raise ValueError("a list of terms")
    return tuple(filter(None, map(str.strip, parts)))


def _parse_boolean(value: Any) -> bool:
    if not isinstance(value, str | bool):
        raise ValueError("true or false")
    return str(value).strip().lower() not in ("0", "false", "no", "off")


def _parse_command(value: Any) -> str:
    with suppress(ValueError):
        if shlex.split(command := parse_text(value))[0] and "\0" not in command:
            return command
    raise ValueError("a command with balanced quotes")


def _parse_shell_command(value: Any) -> str:
    if "\0" in (command := parse_text(value)):
        raise ValueError("a shell command")
    return command


class LoopSettings(Table):
    """Precedence: flag, variable, workspace file, user file, default."""

    api_key = API_KEY
    max_wait_seconds: Setting[float | None] = Setting(
        "S-2",
        "CURSORLOOP_MAX_WAIT",
        _parse_non_negative,
        None,
        "Seconds that a turn may wait for a rate limit to end; 0 never waits",
        flag="--max-wait",
        aliases=("max_wait",),
    )
    max_turns: Setting[int | None] = Setting(
        "S-3",
        "CURSORLOOP_MAX_TURNS",
        _build_integer_parser(1),
        None,
        "Turns that the run may send",
        "--max-turns",
    )
    max_dollars: Setting[float | None] = Setting(
        "S-4",
        "CURSORLOOP_MAX_DOLLARS",
        _parse_positive,
        None,
        "Dollars that the run may spend",
        flag="--max-dollars",
    )
    turn_timeout_seconds: Setting[float] = Setting(
        "S-5",
        "CURSORLOOP_TURN_TIMEOUT",
        _parse_positive,
        1800,
        "Seconds that a prompt may stay open",
        flag="--turn-timeout",
        aliases=("turn_timeout",),
    )
    stall_timeout_seconds: Setting[float] = Setting(
        "S-6",
        "CURSORLOOP_STALL_TIMEOUT",
        _parse_positive,
        600,
        "Seconds that the agent may stay silent in a turn",
        flag="--stall-timeout",
        aliases=("stall_timeout",),
    )
    log_level: Setting[str] = Setting(
        "S-7",
        "CURSORLOOP_LOG_LEVEL",
        _parse_log_level,
        "INFO",
        "DEBUG, INFO, WARNING, ERROR or CRITICAL",
        flag="--log-level",
    )
    log_file: Setting[str | None] = Setting(
        "S-8",
        "CURSORLOOP_LOG_FILE",
        _parse_path,
        None,
        "File to append JSON log lines to",
        "--log-file",
    )
    model: Setting[str | None] = Setting(
        "S-9",
        "CURSORLOOP_MODEL",
        parse_text,
        None,
        "Model, instead of the agent's choice",
        "--model",
    )
    billing_terms: Setting[tuple[str, ...]] = Setting(
        "S-10",
        "CURSORLOOP_BILLING_LEXICON",
        _parse_terms,
        BILLING_TERMS,
        "Comma list of the terms that mark a billing failure",
        flag="--billing-lexicon",
        aliases=("billing_lexicon",),
    )
    rate_limit_terms: Setting[tuple[str, ...]] = Setting(
        "S-11",
        "CURSORLOOP_RATE_LIMIT_LEXICON",
        _parse_terms,
        RATE_LIMIT_TERMS,
        "Comma list of the terms that mark a rate limit",
        flag="--rate-limit-lexicon",
        aliases=("rate_limit_lexicon",),
    )
    managed_hooks: Setting[bool] = Setting(
        "S-12",
        "CURSORLOOP_MANAGED_HOOKS",
        _parse_boolean,
        True,
        "Add the managed hooks to .cursor/hooks.json for the run",
        flag="--managed-hooks",
    )
    turn_cost: Setting[float | None] = Setting(
        "S-13",
        "CURSORLOOP_TURN_COST",
        _parse_non_negative,
        None,
        "Dollars to charge for a turn whose cost the agent does not report",
        flag="--turn-cost",
    )
    agent: Setting[str] = Setting(
        "S-14",
        "CURSORLOOP_AGENT",
        _parse_command,
        "agent acp",
        "The ACP agent's command, or `sdk` for Cursor's SDK",
        flag="--agent",
    )
    verify: Setting[str | None] = Setting(
        "S-18",
        "CURSORLOOP_VERIFY",
        _parse_shell_command,
        None,
        "Shell command that must succeed before the run is done",
        flag="--verify",
    )
    max_idle_turns: Setting[int] = Setting(
        "S-19",
        "CURSORLOOP_MAX_IDLE_TURNS",
        _build_integer_parser(0),
        5,
        "Consecutive turns without progress that end the run; 0 disables the limit",
        flag="--max-idle-turns",
    )
    max_time_seconds: Setting[float | None] = Setting(
        "S-20",
        "CURSORLOOP_MAX_TIME",
        _parse_positive,
        None,
        "Seconds that the whole run may take",
        flag="--max-time",
        aliases=("max_time",),
    )
    protocol_version: Setting[int] = Setting(
        "S-22",
        "CURSORLOOP_PROTOCOL_VERSION",
        _parse_protocol_version,
        1,
        "The highest ACP version to offer: 1 or 2",
        flag="--protocol-version",
    )
