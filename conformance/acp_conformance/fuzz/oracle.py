"""Executes a case and reports what went wrong.

That is an exit or a timeout, a response that differs from the response to the request's plain form,
an error for a valid prompt, or a finding of the checker.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Final, Literal, NamedTuple

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import Case, Line, get_params, iter_strings
from acp_conformance.fuzz.case_loader import replace_workspace
from acp_conformance.fuzz.executor import CaseExecutor, FailureType, TargetFailure
from acp_conformance.fuzz.input_errors import NOT_JSON, UNTERMINATED
from acp_conformance.fuzz.input_features import build_plain_form
from acp_conformance.fuzz.search import get_finding_key
from acp_conformance.fuzz.target import Target
from acp_conformance.fuzz.timeouts import SHORT_DROP_SECONDS
from acp_conformance.peer import Call
from acp_conformance.peer.formatting import describe_error
from acp_harness.rules import Finding, Level
from acp_harness.rules.checker import check
from acp_harness.rules.values import format_value
from acp_harness.wire.framing import encode
from acp_harness.wire.jsonrpc import get_message_kind, make_id_key
from acp_harness.wire.transcript import Stderr, Transcript

BAD_INPUT: Final = "rpc.bad-input"
PROMPT_SUCCEEDS: Final = "prompt.succeeds"
TARGET_FAILURE_KEY: Final = "target-failure"
"""The key of every failure whose rule depends on its cause. One fault can show in several ways."""
MAX_CACHED_SIGNATURES: Final = 10_000

_OUTPUT_RULES: Final = ("stdio.stdout-clean", "stdio.stdin-clean", "stdio.utf8", "stdio.one-line")


class ObservedFailure(NamedTuple):
    """One thing that went wrong in one execution."""

    key: str
    """Equal for the same failure in another case."""
    transcript: Transcript
    """The handshake, followed by the case."""
    expected: str
    got: str
    entries: tuple[int, ...]
    type: FailureType | Literal["different-response"] | Finding
    """A `Finding` if the rule is already known; otherwise the cause determines the rule."""
    is_certain: bool = True
    """False if a longer timeout, or a repeated comparison, could give another result."""
    follows_invalid_input: bool = False
    """Whether this or an earlier case sent the process traffic that no conforming peer sends."""


class ResponseSignature(NamedTuple):
    """The part of a response that must not depend on the request's form, unlike ids or lists."""

    code: Any
    echoes: frozenset[str]
    """The request's non-ASCII strings that the error quotes in full."""

    def __str__(self) -> str:
        outcome = "a result" if self.code is None else f"error {self.code}"
        return outcome + (f" that quotes {format_value(min(self.echoes))}" if self.echoes else "")


class Oracle:
    """Executes cases on `target`, and stops a process that a case may have damaged."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.ignored_keys: set[str] = set()
        """The keys of failures that are already reported."""
        self.waits_for_user = False
        """True once a client has left a permission request pending, which is legal."""
        self.last_executor: CaseExecutor | None = None
        self._plain_signatures: dict[bytes, ResponseSignature | None] = {}

    async def find_failures(
        self, case: Case, *, is_repeat: bool = False, full_timeout: bool = False
    ) -> list[ObservedFailure]:
        """Execute `case`. With `is_repeat`, also return findings that the process showed before."""
        connection = await self.target.get_connection()
        if not self.target.config.scripted and messages.count_method(case, messages.PROMPT):
            full_timeout = True  # The latency of a real model is unpredictable.
        executor = self.last_executor = CaseExecutor(connection, full_timeout=full_timeout)
        try:
            await executor.execute_case(case)
            failures = [
                *self._find_checker_failures(executor, is_repeat),
                *self._find_prompt_errors(executor),
                *await self._find_missing_parse_error(executor),
            ]
            end_index = connection.next_index
            await executor.clean_up_sessions(executor.new_sessions)
        except TargetFailure as error:
            failures = self._convert_target_failure(executor, error)
            await self.target.stop_process()
            return failures
        except BaseException:  # Cancelled, possibly in the middle of a line.
            await self.target.stop_process()
            raise
        if difference := await self._find_difference(executor, end_index):
            await self.target.stop_process()
            return [difference]
        connection.seen_finding_count = len(connection.peer.checker.findings)
        return [failure for failure in failures if failure.key not in self.ignored_keys]

    def _convert_target_failure(
        self, executor: CaseExecutor, error: TargetFailure
    ) -> list[ObservedFailure]:
        connection = executor.connection
        methods = {sent.line.method for sent in executor.sent} - {connection.probe["method"]}
        if error.type == "timeout" and messages.PERMISSION in methods:
            self.waits_for_user = True
            return []
        if connection.is_exit_legal():
            return []
        expected = (
            f"a response to {error.call.method}" if error.call else "responses to later requests"
        )
        if error.type == "endless-turn":
            expected = "an idle state_update"
        elif executor.sent and executor.sent[-1].input_error == UNTERMINATED:
            expected = "the end of the connection"
        failure = _build_failure(executor, expected, error.got, error.type)
        is_timeout = error.type in ("timeout", "endless-turn")
        return [failure._replace(is_certain=executor.full_timeout or not is_timeout)]

    def _find_checker_failures(
        self, executor: CaseExecutor, is_repeat: bool
    ) -> Iterator[ObservedFailure]:
        """A checker reports each violation once, so seeing one again needs a new checker."""
        connection, config = executor.connection, self.target.config
        new_findings = connection.peer.checker.findings[connection.seen_finding_count :]
        if not is_repeat and not new_findings:
            return
        transcript, new_rules = _extract_transcript(executor), {new.rule for new in new_findings}
        for finding in check(transcript).findings:
            is_selected = finding.side == config.side and config.includes_rule(finding.rule)
            if is_selected and (is_repeat or finding.rule in new_rules):
                level = _get_max_level(finding, executor)
                yield _wrap_finding(replace(finding, level=level), transcript)

    def _find_prompt_errors(self, executor: CaseExecutor) -> Iterator[ObservedFailure]:
        """A prompt may fail if the case cancels anything, or sends invalid input."""
        interruptions = (*messages.TURN_ENDING_METHODS, messages.CANCEL_REQUEST)
        if any(sent.input_error or sent.line.method in interruptions for sent in executor.sent):
            return
        config, connection = self.target.config, executor.connection
        offset = connection.handshake_length - executor.start_index
        for _, call, _ in executor.sent:
            if call and (turn := connection.get_turn(call)) and turn.error is not None:
                finding = Finding(
                    PROMPT_SUCCEEDS,
                    config.side,
                    "a result for a valid prompt",
                    describe_error(turn.error),
                    (call.index + offset, connection.get_end_index(call) + offset),
                    clause="" if config.scripted else "unconfirmed",  # A real model can fail.
                    version=config.protocol_version,
                )
                yield _wrap_finding(finding, _extract_transcript(executor))
                return

    async def _find_missing_parse_error(self, executor: CaseExecutor) -> list[ObservedFailure]:
        connection, side = executor.connection, self.target.config.side
        if [sent.input_error for sent in executor.sent] != [NOT_JSON]:
            return []
        expected = "error -32700 with a null id"
        finding = Finding(
            BAD_INPUT, side, expected, "no response", version=connection.protocol.number
        )
        if get_finding_key(finding) in self.ignored_keys:
            return []

        def has_responded() -> bool:
            entries = connection.peer.transcript[executor.start_index :]
            kinds = [get_message_kind(event) for _, event, *_ in entries if isinstance(event, dict)]
            return kinds.count("response") > 1  # One is the response to the fence.

        if await connection.wait_optional(has_responded, SHORT_DROP_SECONDS):
            return []
        transcript = _extract_transcript(executor)
        finding = replace(finding, entries=_select_evidence(executor, transcript))
        return [_wrap_finding(finding, transcript)._replace(is_certain=executor.full_timeout)]

    async def _find_difference(
        self, executor: CaseExecutor, end_index: int
    ) -> ObservedFailure | None:
        for line, call, input_error in executor.sent:
            if not (call and call.response) or input_error or _depends_on_state(line, executor):
                continue
            request_id, response_id = call.request["id"], call.response["id"]
            if make_id_key(request_id) != make_id_key(response_id):
                expected = f"a response with the id {format_value(request_id)}"
                got = f"the id {format_value(response_id)}"
                return _build_failure(executor, expected, got, "wrong-id", end_index)
            signature = _get_signature(call)
            plain_signature = await self._get_plain_signature(line, executor.full_timeout)
            if plain_signature not in (None, signature):
                expected, got = f"{plain_signature}, as for the plain form,", str(signature)
                failure = _build_failure(executor, expected, got, "different-response", end_index)
                return failure._replace(is_certain=False)
        return None

    async def _get_plain_signature(self, line: Line, refresh: bool) -> ResponseSignature | None:
        """Return None if the plain form fails as well. The search reports that as its own case."""
        plain = build_plain_form(line)
        key = encode(plain.content)
        if refresh or key not in self._plain_signatures:
            if len(self._plain_signatures) > MAX_CACHED_SIGNATURES:
                self._plain_signatures.clear()
            executor = CaseExecutor(await self.target.get_connection(), full_timeout=False)
            try:
                await executor.execute_case((plain,))
                await executor.clean_up_sessions(executor.new_sessions)
            except TargetFailure:
                await self.target.stop_process()
                return None
            signatures = (_get_signature(sent.call) for sent in executor.sent if sent.call)
            self._plain_signatures[key] = next(signatures, None)
        return self._plain_signatures[key]


def _get_max_level(finding: Finding, executor: CaseExecutor) -> Level:
    """No response to input that a conforming peer would not send may fail the subject."""
    is_in_case = max(finding.entries, default=0) >= executor.connection.handshake_length
    if not is_in_case or not any(sent.input_error for sent in executor.sent):
        return finding.level
    is_undefined = any(sent.is_malformed for sent in executor.sent)
    return "INFO" if is_undefined and finding.rule not in _OUTPUT_RULES else "SHOULD"


def _depends_on_state(line: Line, executor: CaseExecutor) -> bool:
    """Return whether the response to `line` depends on earlier messages, or on a user or model."""
    cancelled_ids = [
        get_params(sent.line.message).get("requestId")
        for sent in executor.sent
        if sent.line.method == messages.CANCEL_REQUEST
    ]
    return (
        get_params(line.message).get("sessionId") in executor.new_sessions
        or line.method in (messages.PERMISSION, messages.PROMPT)
        or line.message.get("id") in cancelled_ids
    )


def _get_signature(call: Call) -> ResponseSignature:
    params = {key: value for key, value in get_params(call.request).items() if key != "_meta"}
    texts = [text for text in iter_strings([call.method, params]) if not text.isascii()]
    error_texts = list(iter_strings((call.response or {}).get("error"))) if texts else []
    echoes = (text for text in texts if any(text in error_text for error_text in error_texts))
    return ResponseSignature(call.code, frozenset(echoes))


def _extract_transcript(executor: CaseExecutor, end_index: int | None = None) -> Transcript:
    """Return the transcript as if the case had directly followed the handshake."""
    transcript, handshake = (
        executor.connection.peer.transcript,
        executor.connection.handshake_length,
    )
    entries = transcript[executor.start_index : end_index]
    entries = replace_workspace(entries, executor.connection.workspace)
    shift = transcript[executor.start_index - 1].at - transcript[handshake - 1].at
    return transcript[:handshake] + [entry._replace(at=entry.at - shift) for entry in entries]


def _select_evidence(executor: CaseExecutor, transcript: Transcript) -> tuple[int, ...]:
    """Select the subject's entries, or else its response to a fence, and then the case's lines."""
    handshake, side = executor.connection.handshake_length, executor.connection.peer.subject_side
    entries = list(enumerate(transcript))[handshake:]
    sent = [index for index, entry in entries if entry.writes is not None]
    fences = {fence.response_index - executor.start_index + handshake for fence in executor.fences}
    received = [
        index
        for index, entry in entries
        if entry.sender == side and not isinstance(entry.message, Stderr)
    ]
    received = [index for index in received if index not in fences] or received[:1]
    return (*received[:3], *received[3:][-3:], *sent[-5:])


def _build_failure(
    executor: CaseExecutor,
    expected: str,
    got: str,
    type: FailureType | Literal["different-response"],
    end_index: int | None = None,
) -> ObservedFailure:
    transcript = _extract_transcript(executor, end_index)
    entries = _select_evidence(executor, transcript)
    follows_invalid_input = executor.connection.has_sent_invalid_input
    return ObservedFailure(
        TARGET_FAILURE_KEY, transcript, expected, got, entries, type, True, follows_invalid_input
    )


def _wrap_finding(finding: Finding, transcript: Transcript) -> ObservedFailure:
    key = get_finding_key(finding)
    return ObservedFailure(key, transcript, finding.expected, finding.got, finding.entries, finding)
