"""One case's use of an agent process, and the accounting of error responses."""

from collections.abc import Awaitable, Callable
from typing import Any, Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.connection import CaseConnection
from acp_conformance.peer.errors import NotApplicableError
from acp_conformance.peer.formatting import describe_error
from acp_conformance.peer.results import Violation
from acp_conformance.suites.agent.support.process import AgentProcess
from acp_conformance.suites.agent.support.process_pool import AgentProcessPool
from acp_harness.protocol import Turn
from acp_harness.protocol.builders import build_prompt_params
from acp_harness.protocol.version import BASELINE, has_capability
from acp_harness.rules import NONEXISTENT_MARKER, Finding, Level
from acp_harness.wire.json_access import get_array, get_nested, get_text
from acp_harness.wire.jsonrpc import (
    AUTH_REQUIRED,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    NOT_FOUND,
    REQUEST_CANCELLED,
)
from acp_harness.wire.transcript import AGENT, Message, Transcript

PROMPT: Final = "session/prompt"
DRAFT_FEATURE: Final = "unstable.advertised"
EMPTY_PROMPT: Final = build_prompt_params(NONEXISTENT_MARKER)
"""Params for the one method that every agent has, on which no agent can act."""

_PING_TIMEOUT_SECONDS: Final = 1.0
_AUTH_METHODS: Final = "authMethods"
_DRAFT_CAPABILITIES: Final = {
    "session/fork": "{session}.fork",
    "session/archive": "{session}.archive",
    "session/status": "{session}.status",
    "quota/status": "quota",
    "providers/list": "providers",
}
_ERROR_FORM_RULES: Final = ("rpc.error-message", "error.code-range", "ext.meta-keys")
_REFUSAL_CODES: Final = (INVALID_REQUEST, INVALID_PARAMS, NOT_FOUND, REQUEST_CANCELLED)
_RULES_BY_METHOD: Final = {
    "initialize": "init.response",
    "auth/status": "auth.status",
    "logout": "auth.logout",
    "auth/logout": "auth.logout",
    "session/new": "session.new",
    "session/load": "load.replays-all",
    "session/resume": "resume.succeeds",
    "session/close": "close.succeeds",
    "session/list": "list.succeeds",
    "session/delete": "delete.unlisted",
    "session/set_title": "title.set",
    "session/set_mode": "mode.set",
    "session/set_config_option": "config.set-complete",
    "session/options": "unstable.options",
    PROMPT: "prompt.succeeds",
}
"""The rule under which an unexpected error response to each method is reported."""


class AgentConnection(CaseConnection):
    """The agent as one case sees it. With `is_shared`, other cases use the process meanwhile."""

    def __init__(
        self,
        pool: AgentProcessPool,
        process: AgentProcess,
        require_working_model: Callable[[], Awaitable[object]],
        *,
        is_shared: bool,
    ) -> None:
        super().__init__(process.peer, pool.timeouts, process.protocol)
        self.pool = pool
        self.process = process
        self.cwd = process.cwd
        self.is_shared = is_shared
        self.require_working_model = require_working_model
        """Awaited before each prompt."""
        self.session_ids: list[str] = []
        self.turns: dict[Call, Turn] = {}
        self.cleanups: list[Callable[[bool], Awaitable[None]]] = []
        """Each takes whether its responses are required."""
        self.related_transcripts: list[Transcript] = []
        self._start_index = self.next_index if process.index_getters else 0
        self._end_index: int | None = None
        process.index_getters.append(self.get_indexes)

    def supports_feature(self, feature: str) -> bool:
        """Return whether the agent advertises a method, a named feature or a capability path."""
        result, path = self.process.initialize_result, self._get_capability_path(feature)
        if path == _AUTH_METHODS:
            return bool(get_array(result, path))
        return path == BASELINE or has_capability(
            self.protocol.get_capabilities(AGENT, result), path
        )

    def describe_unsupported(self, feature: str) -> str:
        """Return the skip reason for a `feature` that the agent lacks."""
        return f"the agent does not advertise {self._get_capability_path(feature)}"

    def require_features(self, *features: str) -> None:
        """End the case as not applicable unless the agent supports all `features`."""
        for feature in features:
            if not self.supports_feature(feature):
                raise NotApplicableError(self.describe_unsupported(feature))

    def build_ping(self) -> Message:
        if self.pool.answers_extensions is False:
            return self.peer.build_request(PROMPT, dict(EMPTY_PROMPT))
        return super().build_ping()

    async def wait_until_processed(self) -> None:
        """Fall back on an invalid prompt if the agent does not respond to extension requests."""
        calls, is_known = [self.send_ping()], self.pool.answers_extensions is not None
        if not is_known and not await self.wait_optional(
            lambda: calls[0].done, _PING_TIMEOUT_SECONDS
        ):
            calls.append(self.send_request(PROMPT, EMPTY_PROMPT, Expect.NOTHING))
        await self.wait_until(lambda: any(call.done for call in calls), "any response", calls[0])
        if self.pool.answers_extensions is None:
            self.pool.answers_extensions = calls[0].done

    def report_unexpected_errors(self) -> None:
        """Report each error response that no finding cites and that its request did not expect."""
        findings = (*self.findings, *self.peer.checker.findings)
        # A finding about the form of an error does not report that the request failed.
        cited = {
            finding.entries[-1]
            for finding in findings
            if finding.entries and finding.rule not in _ERROR_FORM_RULES
        }
        for call in self.calls:
            error, index = self._get_failure(call)
            is_unexplained = error is not None and index not in cited
            if is_unexplained and (level := self._get_error_level(call, get_nested(error, "code"))):
                previous = self._find_previous_message(call)
                after = get_text(self.peer.transcript[previous].message, "method")
                expected = f"a result for {call.method}" + f" after {after}" * (previous >= 0)
                rule = _RULES_BY_METHOD.get(call.method, DRAFT_FEATURE)
                clause = "unconfirmed" if call.method == PROMPT and level != "MUST" else ""
                if call.code == METHOD_NOT_FOUND:
                    clause, expected = "functional", f"{call.method} to exist, as advertised"
                got, entries = describe_error(error), (previous, call.index, index)
                self.report_violation(rule, expected, got, *entries, clause=clause, max_level=level)

    def get_indexes(self) -> set[int]:
        """Return the transcript indexes of this case's traffic."""
        if not self.is_shared:
            return set(range(self._start_index, self._end_index or self.next_index))
        indexes = {*self._sent_indexes, *(call.response_index for call in self.calls if call.done)}
        for session_id in self.session_ids:
            for member_id in (session_id, *self.process.get_subagent_ids(session_id)):
                indexes.update(self.process.get_session_indexes(member_id))
        return indexes

    def build_violation(self, finding: Finding) -> Violation:
        violation = self.process.build_violation(finding, self.get_indexes())
        return violation._replace(related=tuple(self.related_transcripts))

    def release_process(self) -> None:
        """Mark the end of this case's traffic on a process that the next case takes over."""
        self._end_index = self.next_index

    def _get_capability_path(self, feature: str) -> str:
        paths = self.protocol.capability_paths
        if feature in paths:
            return paths[feature]
        if feature == self.protocol.logout_method:
            return _AUTH_METHODS
        if feature in _DRAFT_CAPABILITIES:
            return _DRAFT_CAPABILITIES[feature].format(
                session=paths["session/delete"].split(".")[0]
            )
        method = self.protocol.methods.get(feature)
        return BASELINE if method and method.stable else feature

    def _get_failure(self, call: Call) -> tuple[Any, int]:
        """Return the error of a request or of its turn, if any, and the index of that error."""
        if turn := self.turns.get(call):
            error = self.protocol.get_turn_outcome(turn)[1] if turn.has_ended else None
            return error, self.process.turn_end_indexes.get(turn, -1)
        return get_nested(call.response, "error"), call.response_index

    def _get_error_level(self, call: Call, code: Any) -> Level | None:
        """A real model can fail at any time, so only a scripted prompt's error fails a rule."""
        if call.expect in (Expect.ANY_RESPONSE, Expect.NOTHING):
            return None
        if call.code == METHOD_NOT_FOUND:  # A valid request is for a method that must exist.
            return "MUST"
        may_refuse = call.expect is Expect.RESULT_OR_REFUSAL or code == AUTH_REQUIRED
        if call.method == PROMPT:
            return "INFO" if may_refuse else "MUST" if self.pool.config.scripted else "SHOULD"
        if may_refuse:
            return None if code in (AUTH_REQUIRED, *_REFUSAL_CODES) else "INFO"
        return "SHOULD"

    def _find_previous_message(self, call: Call) -> int:
        """Return the index of our last message about the session of `call` before it, or -1."""
        session_id = get_text(call.request, "params", "sessionId")
        for index in reversed(self._sent_indexes if session_id else ()):
            message = self.peer.transcript[index].message
            if index < call.index and get_text(message, "params", "sessionId") == session_id:
                return index
        return -1

    def _get_last_progress_time(self) -> float:
        """Responses to other cases show a queue; updates of a real model show a long turn."""
        is_queueing = self.is_shared and not self.process.is_retired
        times = [self.peer.last_response_time if is_queueing else 0.0]
        if not self.pool.config.scripted and not self._attribution:
            for session_id in self.session_ids:
                for index in self.process.get_session_indexes(session_id)[-1:]:
                    times.append(self.peer.start_time + self.peer.transcript[index].at)
        return max(times)
