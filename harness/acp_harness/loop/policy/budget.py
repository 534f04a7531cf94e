"""Tracks a run's spend, in decimal, and decides whether another attempt fits under the cap."""

import math
import operator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final, Literal, Self

from acp_harness.backends.interface import Update

ZERO: Final = Decimal(0)


def to_decimal_dollars(amount: float) -> Decimal:
    """Round `amount` to nine digits, which removes the agent's floating-point error."""
    return Decimal(f"{amount:.9f}")


def format_dollars(amount: Decimal) -> str:
    """Format `amount` with two decimal digits, or more if they are significant."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def parse_reported_cost(update: Update) -> Decimal | None:
    """Return the session total of a `usage_update` if it is a finite, non-negative USD amount."""
    cost = update.get("cost")
    if not isinstance(cost, dict) or cost.get("currency") != "USD":
        return None
    amount = cost.get("amount")
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        return None
    return to_decimal_dollars(amount) if 0 <= amount < math.inf else None


@dataclass(frozen=True)
class UnreportedCost:
    """Attempts whose cost no report covers."""

    charged: Decimal = ZERO
    """The total charged at `turn_cost`."""
    unknown_count: int = 0
    """The count of completed attempts without a price. Their cost is unknown."""
    aborted_count: int = 0
    """The count of attempts without a price that were aborted or left the total unchanged."""
    shortfall: Decimal = ZERO
    """The estimated cost of aborted attempts beyond their last report."""

    def __add__(self, other: "UnreportedCost") -> "UnreportedCost":
        return UnreportedCost(*map(operator.add, vars(self).values(), vars(other).values()))

    def apply_price(self, price: Decimal) -> "UnreportedCost":
        charged = self.charged + price * (self.unknown_count + self.aborted_count)
        return UnreportedCost(charged, shortfall=self.shortfall)

    def to_json(self) -> dict[str, Any]:
        return {
            "booked": str(self.charged),
            "silent": self.unknown_count,
            "cut_short": self.aborted_count,
            "shortfall": str(self.shortfall),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        counts = int(saved["silent"]), int(saved["cut_short"])
        return cls(Decimal(saved["booked"]), *counts, Decimal(saved["shortfall"]))


class Budget:
    """The spend of a run, summed over its sessions."""

    def __init__(self, cap: float | None, turn_cost: float | None) -> None:
        self.cap = None if cap is None else Decimal(str(cap))
        self.price = None if turn_cost is None else Decimal(str(turn_cost))
        self.has_reports = False
        self.attempt: Literal["none", "unreported", "unchanged", "reported"] = "none"
        """Whether an attempt is open and, if so, how its reports have changed the total."""
        self._reported = ZERO
        self._session_total = ZERO  # The session's last report.
        self._current_session = UnreportedCost()  # Replaced by the next report.
        self._earlier_sessions = UnreportedCost()  # No report will cover these.
        self._max_turn_cost = ZERO  # Excludes the current turn.
        self._turn_start_spend = ZERO

    @property
    def spend(self) -> Decimal:
        """The sum of reported cost and of attempts charged at `turn_cost`."""
        return self._reported + self._current_session.charged + self._earlier_sessions.charged

    @property
    def has_unknown_cost(self) -> bool:
        """Whether a completed attempt has neither a report nor a price."""
        return bool(self._current_session.unknown_count or self._earlier_sessions.unknown_count)

    @property
    def known_spend(self) -> Decimal | None:
        """The spend, or None if any part of it is unknown."""
        has_source = self.has_reports or self.price is not None or self.spend > 0
        return self.spend if has_source and not self.has_unknown_cost else None

    @property
    def estimate(self) -> Decimal:
        """The estimated cost of the next attempt."""
        return max(self._max_turn_cost, self.spend - self._turn_start_spend, self.price or ZERO)

    @property
    def awaits_report(self) -> bool:
        """Whether an attempt is open and no report has shown a cost for it."""
        return self.attempt in ("unreported", "unchanged")

    @property
    def reached_cap(self) -> bool:
        return self.cap is not None and self.spend >= self.cap

    @property
    def reserved(self) -> Decimal:
        """The estimated cost of attempts whose report is pending."""
        unreported = self._current_session + self._earlier_sessions
        return self.estimate * unreported.aborted_count + unreported.shortfall

    @property
    def can_afford_attempt(self) -> bool:
        """Whether one more attempt fits under the cap."""
        if self.cap is None:
            return True
        return not self.reached_cap and self.spend + self.reserved + self.estimate <= self.cap

    def start_turn(self) -> None:
        self._max_turn_cost = max(self._max_turn_cost, self.spend - self._turn_start_spend)
        self._turn_start_spend = self.spend

    def record_session_total(self, total: Decimal) -> None:
        """Record the session's cumulative cost.

        An unchanged `total` covers no attempt: it may lag, or the agent may lack the model's price.
        """
        if total < self._session_total:
            self.restart_counter()
        self.has_reports = True
        if self.awaits_report:
            self.attempt = "reported" if total > self._session_total else "unchanged"
        if total > self._session_total:
            self._reported += total - self._session_total
            self._session_total, self._current_session = total, UnreportedCost()

    def restart_counter(self) -> None:
        """Expect later reports to count from zero, as in a new session."""
        self._earlier_sessions += self._current_session
        self._session_total, self._current_session = ZERO, UnreportedCost()

    def close_attempt(self, *, free: bool = False, is_aborted: bool = False) -> None:
        """Account for the attempt that has just ended, unless a report covered it."""
        if self.awaits_report and not free:
            is_unknown = self.attempt == "unreported" and not is_aborted
            attempt = UnreportedCost(
                unknown_count=int(is_unknown), aborted_count=int(not is_unknown)
            )
            self._current_session += (
                attempt if self.price is None else attempt.apply_price(self.price)
            )
        elif self.attempt == "reported" and is_aborted:
            self._current_session += UnreportedCost(
                shortfall=self.estimate - (self.spend - self._turn_start_spend)
            )
        self.attempt = "none"

    def to_json(self) -> dict[str, Any]:
        """Return the state as JSON, with amounts as decimal strings."""
        return {
            "reported": str(self._reported),
            "counter": str(self._session_total),
            "dearest": str(self._max_turn_cost),
            "turn_start": str(self._turn_start_spend),
            "has_reports": self.has_reports,
            "attempt": self.attempt,
            "recent": self._current_session.to_json(),
            "earlier": self._earlier_sessions.to_json(),
        }

    def restore_from_json(self, saved: dict[str, Any]) -> None:
        """Load the result of `to_json`, and apply `price` to attempts that had none."""
        self._reported, self._session_total = Decimal(saved["reported"]), Decimal(saved["counter"])
        self._max_turn_cost, self._turn_start_spend = (
            Decimal(saved["dearest"]),
            Decimal(saved["turn_start"]),
        )
        self.has_reports, self.attempt = saved["has_reports"], saved["attempt"]
        self._current_session = UnreportedCost.from_json(saved["recent"])
        self._earlier_sessions = UnreportedCost.from_json(saved["earlier"])
        self.close_attempt(is_aborted=True)
        if self.price is not None:
            self.start_turn()
            self._current_session = self._current_session.apply_price(self.price)
            self._earlier_sessions = self._earlier_sessions.apply_price(self.price)
            # Retroactive charges must not raise `_max_turn_cost`.
            self._turn_start_spend = self.spend
