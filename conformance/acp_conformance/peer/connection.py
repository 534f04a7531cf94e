"""One case's use of a connection: its requests, its waits and its findings.

Every request goes through `send` or `write`, and every required wait through `wait_until`. A
timeout or an exit is recorded there as a finding, whichever case or side is involved.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final, NamedTuple, NoReturn, TypeAlias

from acp_conformance.peer.driver import Call, Expect, Peer
from acp_conformance.peer.errors import ProcessExitedError, ResponseTimeoutError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.peer.results import Violation
from acp_conformance.peer.timeouts import MAX_EXTENSION_FACTOR, TimeoutPolicy, get_loop_time
from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.rules import Finding, Level
from acp_harness.rules.clauses import LEVELS
from acp_harness.transport.errors import format_tail
from acp_harness.wire.jsonrpc import build_notification
from acp_harness.wire.transcript import Message

Condition: TypeAlias = Callable[[], object]

ONE_RESPONSE: Final = "rpc.one-response"
TURN_END: Final = "state.idle"
PING: Final = "_acp-harness/ping"
_MAX_QUOTE_LENGTH: Final = 300
_UNREADABLE_RESPONSE_RULES: Final = ("rpc.id-echo", "rpc.envelope", "stdio.one-line", "stdio.utf8")


class _Attribution(NamedTuple):
    rule: str
    expected: str
    entries: tuple[int, ...]
    clause: str


class CaseConnection:
    """The subject as one case sees it. Subclasses add what is specific to a side."""

    def __init__(self, peer: Peer, timeouts: TimeoutPolicy, protocol: ProtocolVersion = V1) -> None:
        self.peer = peer
        self.protocol = protocol
        self.timeouts = timeouts
        self.calls: list[Call] = []
        self.findings: list[Finding] = []
        self.failure_findings: list[Finding] = []
        """The findings that record a timeout or an exit."""
        self.timeout_index: int | None = None
        """The transcript index at which a required wait expired."""
        self.exercised: set[str] = set()
        self.is_warning_only = False
        """Set before traffic that the subject need not handle. Timeouts and exits then warn."""
        self._sent_indexes: list[int] = []
        self._attribution: _Attribution | None = None

    @property
    def next_index(self) -> int:
        """The transcript index of the next entry."""
        return len(self.peer.transcript)

    def send_messages(self, *messages: Message, expect: Expect = Expect.RESULT) -> list[Call]:
        """Send `messages` in one write, and return a call for each request among them."""
        return self._track_calls(self.next_index, self.peer.send_messages(*messages), expect)

    def write(self, data: bytes) -> list[Call]:
        """Write raw bytes. The requests whose lines they complete may get any response."""
        return self._track_calls(self.next_index, self.peer.write(data), Expect.ANY_RESPONSE)

    def send_request(self, method: str, params: Any = None, expect: Expect = Expect.RESULT) -> Call:
        """Send a request without waiting for its response."""
        return self.send_messages(self.peer.build_request(method, params), expect=expect)[0]

    def send_notification(self, method: str, params: Any = None) -> int:
        """Send a notification, and return its transcript index."""
        self.send_messages(build_notification(method, params))
        return self.next_index - 1

    def build_ping(self) -> Message:
        """Return a request without side effects, to which the subject responds at once."""
        return self.peer.build_request(PING, {})

    def send_ping(self, expect: Expect = Expect.ANY_RESPONSE) -> Call:
        """Send a ping without waiting for its response."""
        return self.send_messages(self.build_ping(), expect=expect)[0]

    async def call_method(
        self, method: str, params: Any = None, expect: Expect = Expect.RESULT
    ) -> Call:
        """Send a request and wait for its response."""
        return await self.wait_for_response(self.send_request(method, params, expect))

    async def wait_until_processed(self) -> None:
        """Wait until the subject has read everything sent so far, and has had time to respond."""
        await self.wait_for_response(self.send_ping())

    async def wait_for_response(self, call: Call) -> Call:
        """Wait for the response to `call`."""
        await self.wait_until(lambda: call.done, f"a response to {call.method}", call)
        return call

    async def wait_until(
        self, condition: Condition, description: str, call: Call | None = None
    ) -> None:
        """Wait for a required event, which `description` names and `call` should cause.

        Records a finding and raises `SubjectFailureError` if the subject exits or times out.
        """
        if condition():
            return
        description = self._attribution.expected if self._attribution else description
        timeout, start_time = self.timeouts.get_timeout(description), get_loop_time()
        is_shortened = timeout < self.timeouts.response
        if not self.peer.last_response_time:
            timeout += self.timeouts.startup
        while (remaining := self._get_deadline(start_time, timeout) - get_loop_time()) > 0:
            if await self.wait_optional(condition, remaining):
                self.timeouts.record_latency(description, get_loop_time() - start_time)
                return
            self.raise_if_interrupted()
            if self.peer.close_reason:
                self._fail_on_exit(description, call)
        self.timeout_index = self.next_index
        if is_shortened:
            reason = f"timed out waiting for {description}, as an earlier case did"
            raise ResponseTimeoutError(reason, description)
        got = f"none within {get_loop_time() - start_time:.0f} s (--timeout){self.quote_output()}"
        self._record_failure("timeout", got, call)
        raise ResponseTimeoutError(f"timed out waiting for {description}", description)

    async def wait_optional(self, condition: Condition, seconds: float | None = None) -> bool:
        """Wait for an event that is not required, and return whether it occurred."""
        seconds = self.timeouts.optional if seconds is None else seconds
        await self.peer.wait_optional(lambda: condition() or self.is_interrupted(), seconds)
        return bool(condition())

    async def resolve_requests(self) -> None:
        """Wait for every response that is still required. Called at the end of each case."""
        for call in self.calls:
            if call.expect is not Expect.NOTHING:
                await self.wait_for_response(call)

    def is_interrupted(self) -> bool:
        """Return whether the subject has done something legal that ends all waits."""
        return False

    def raise_if_interrupted(self) -> None:
        """Raise `CaseSkippedError` if `is_interrupted`."""

    @contextmanager
    def attribute_failure_to(
        self, rule: str, expected: str, *entries: int, clause: str = "", exercises: bool = True
    ) -> Iterator[None]:
        """Report a timeout or an exit in the block under `rule`.

        `entries` default to the first entry that the block sends. Completing the block exercises
        the rule, unless `exercises` is False because that is no evidence for it.
        """
        outer = self._attribution
        self._attribution = _Attribution(rule, expected, entries or (self.next_index,), clause)
        try:
            yield
        finally:
            self._attribution = outer
        if exercises:
            self.exercised.add(rule)

    def report_violation(
        self,
        rule: str,
        expected: str,
        got: str,
        *entries: int,
        clause: str = "",
        max_level: Level = "MUST",
    ) -> None:
        """Record a violation that the checker cannot detect. The last entry is the faulty one."""
        valid = [index for index in entries if 0 <= index < self.next_index]
        entries = tuple(dict.fromkeys(reversed(valid)))[::-1]
        side, version = self.peer.subject_side, self.protocol.number
        finding = Finding(rule, side, expected, got, entries, clause=clause, version=version)
        self.findings.append(limit_level(finding, max_level))
        self.exercised.add(rule)

    def report_response(
        self,
        rule: str,
        expected: str,
        call: Call,
        *entries: int,
        clause: str = "",
        max_level: Level = "MUST",
    ) -> None:
        """Record that the response to `call` violates `rule`."""
        entries = (*entries, call.index, call.response_index)
        got = describe_response(call)
        self.report_violation(rule, expected, got, *entries, clause=clause, max_level=max_level)

    def assert_rule(
        self, holds: object, rule: str, expected: str, call: Call, clause: str = ""
    ) -> None:
        """Exercise `rule`. Unless `holds`, the response to `call` violates it."""
        self.exercised.add(rule)
        if not holds:
            self.report_response(rule, expected, call, clause=clause)

    def build_violation(self, finding: Finding) -> Violation:
        """Return `finding` with the transcript that shows it."""
        return Violation(finding, self.peer.transcript)

    def describe_exit(self) -> str:
        """Return a sentence about how the subject disconnected."""
        return f"the {self.peer.subject_side} {self.peer.close_reason}"

    def quote_output(self) -> str:
        """Return a clause with the end of the subject's diagnostic output, if there is any."""
        return format_tail("stderr", self.peer.stderr_tail, _MAX_QUOTE_LENGTH)

    def is_exit_legal(self) -> bool:
        """Return whether the subject was free to disconnect with a request pending."""
        return False

    def _get_last_progress_time(self) -> float:
        """Return when the subject last showed that it is slow rather than hung, or 0."""
        return 0.0

    def _get_deadline(self, start_time: float, timeout: float) -> float:
        extended = max(start_time, self._get_last_progress_time()) + timeout
        return min(extended, start_time + MAX_EXTENSION_FACTOR * timeout)

    def _track_calls(self, start_index: int, calls: list[Call], expect: Expect) -> list[Call]:
        self._sent_indexes += range(start_index, self.next_index)
        for call in calls:
            call.expect = expect
        self.calls += calls
        return calls

    def _fail_on_exit(self, description: str, call: Call | None) -> NoReturn:
        self._record_failure("exit", reason := self.describe_exit(), call)
        raise ProcessExitedError(reason, description)

    def _record_failure(self, clause: str, got: str, call: Call | None) -> None:
        """File the failure under the attributed rule, and under `rpc.one-response` if it is due."""
        pending = [other for other in self.calls if not other.done]
        if not call and pending and (clause == "exit" or not self._attribution):
            call = pending[-1]
        if clause == "timeout" and call and has_unreadable_response(self.peer, call):
            return
        # Any pending request may be the cause, so all are cited. The awaited one is last.
        entries = [other.index for other in pending if other is not call]
        entries += [call.index] if call else []
        entries += [self.next_index - 1] if clause == "exit" else []
        max_level: Level = "SHOULD" if self.is_warning_only else "MUST"
        first_index = len(self.findings)
        causes: tuple[int, ...] = ()
        if self._attribution:
            rule, expected, causes, rule_clause = self._attribution
            self.report_violation(
                rule, expected, got, *causes, *entries, clause=rule_clause, max_level=max_level
            )
        is_reported = self.is_warning_only and self._attribution
        if call and call.done and self.protocol is not V1 and call.method == "session/prompt":
            expected = "the state idle after an accepted prompt"
            clause = "exit" if clause == "exit" else ""
            self.report_violation(
                TURN_END, expected, got, *causes, *entries, clause=clause, max_level=max_level
            )
        elif call and not is_reported and not (clause == "exit" and self.is_exit_legal()):
            clause = "invalid-request" if self.is_warning_only else clause
            expected = f"a response to {call.method}"
            self.report_violation(ONE_RESPONSE, expected, got, *causes, *entries, clause=clause)
        self.failure_findings += self.findings[first_index:]


def has_unreadable_response(peer: Peer, call: Call) -> bool:
    """Return whether the checker has failed a malformed message that followed `call`."""
    return any(
        finding.side == peer.subject_side
        and finding.rule in _UNREADABLE_RESPONSE_RULES
        and finding.level == "MUST"
        and max(finding.entries, default=-1) > call.index
        for finding in peer.checker.findings
    )


def limit_level(finding: Finding, max_level: Level) -> Finding:
    """Return `finding` with a level no stricter than `max_level`."""
    return replace(finding, level=max(finding.level, max_level, key=LEVELS.index))
