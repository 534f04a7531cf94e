"""The insertion of a prompt: its response, its user message and its idempotency key."""

import json
from collections import deque
from typing import Any, Final, NamedTuple

from acp_harness.protocol import Turn
from acp_harness.rules.assertions import describe_response
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Spec
from acp_harness.rules.common.prompts import PROMPT_MESSAGE_ID
from acp_harness.rules.section import Section
from acp_harness.rules.state import MAX_FINDINGS, Call, Connection, Response, Session
from acp_harness.rules.v2.foreground import USER_MESSAGE_KINDS, get_foreground
from acp_harness.rules.values import format_value, join_text
from acp_harness.wire.json_access import get_string, get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Accepting prompts", versions=(2,))


PROMPT_ACCEPTED = section.add_rule(
    "prompt.accepted",
    "Once a prompt is inserted, the agent answers it with its `messageId`, without waiting for "
    "the work and never with an error.",
    ("agent", "probe"),
    Spec(
        "The Agent MUST respond successfully once the message is inserted, without waiting for "
        "foreground work to finish, and MUST NOT do so before insertion."
    ),
    Spec(
        "Once inserted, it MUST NOT return an error response, even if failure or request "
        "cancellation occurs before the response is sent.",
        name="error",
    ),
    page="prompt-lifecycle#2-prompt-accepted",
)
PROMPT_USER_MESSAGE = section.add_rule(
    "prompt.user-message",
    "The agent reports each inserted prompt as a user message with the `messageId` that it "
    "returned.",
    ("agent", "passive"),
    Spec(
        "The Agent MUST also report the inserted user message through a `user_message` update "
        "with the full `content` array or streamed `user_message_chunk` updates. … All updates "
        "for that message MUST use the returned `messageId` and MUST NOT precede insertion."
    ),
    page="prompt-lifecycle#2-prompt-accepted",
)
PROMPT_BUSY = section.add_rule(
    "prompt.busy",
    "A prompt that arrives during foreground work, or while cancelled work stops, is inserted "
    "or held, not rejected.",
    ("agent", "probe"),
    Spec("Agents MUST NOT reject a prompt only because foreground work is active."),
    Spec(
        "It MUST NOT reject the later prompt solely because cancellation is in progress.",
        page="prompt-lifecycle#cancellation",
        name="cancelling",
    ),
    page="prompt-lifecycle#prompts-during-active-work",
)
PROMPT_IDEMPOTENT = section.add_rule(
    "prompt.idempotent",
    "A retry with the same `idempotencyKey` returns the first `messageId` and inserts nothing. "
    "An invalid key fails with -32602.",
    ("agent", "probe"),
    Spec("The Agent MUST NOT insert a second message for a key it has recorded."),
    Spec(
        "The Agent MUST reject any other value with `-32602` (Invalid params) and MUST NOT "
        "treat it as omitted.",
        name="invalid-key",
    ),
    Spec(
        "The Agent MUST recognize the key for as long as it retains the message, even across "
        "connections and Agent restarts.",
        name="retained",
    ),
    Spec(
        "Agents that advertise `capabilities.session` MUST support the key.",
        name="valid-key",
        summary="A key is case-sensitive and has up to 255 characters. Null means no key.",
    ),
    page="prompt-lifecycle#retrying-a-prompt",
)
PROMPT_KEY_REUSE = section.add_rule(
    "prompt.key-reuse",
    "The client uses an `idempotencyKey` for one prompt only.",
    ("client", "passive"),
    Spec("Clients MUST NOT send the same key with a different prompt."),
    page="prompt-lifecycle#retrying-a-prompt",
)

section.map_schema_errors(PROMPT_ACCEPTED, "messageId|", "PromptResponse")

MAX_KEY_LENGTH: Final = 255
MAX_COMPARED_LENGTH: Final = 500
"""Texts are compared by a prefix of this length."""


class _KeyUse(NamedTuple):
    prompt_hash: int
    entry: int
    message_id: str | None = None
    is_stale: bool = False
    """The session was closed since, so the agent may have forgotten the key."""


class Submissions:
    """The prompts of one session, and the user messages that the agent reported."""

    def __init__(self) -> None:
        self.accepted: BoundedDict[str, tuple[int, str]] = BoundedDict()
        """The response index and the text of each inserted prompt, by `messageId`."""
        self.reported: BoundedDict[str, int] = BoundedDict()
        """The index of each user message's first update, by `messageId`."""
        self.replayed: BoundedDict[str, None] = BoundedDict()
        self.keys: BoundedDict[str, _KeyUse] = BoundedDict()
        self.unreported: deque[tuple[Call, str]] = deque(maxlen=MAX_FINDINGS)
        """Prompts whose response followed their `idle`, so that the message may still follow."""


class Submission:
    """The state of one `session/prompt` request."""

    may_be_retry = False
    busy_clause: str | None = None
    """The clause of `prompt.busy` that applies, if the session had work at the request."""
    echo_index: int | None = None
    """The index of a user message with the prompt's text that preceded the response."""


def get_prompt_text(content: Any) -> str:
    """Returns the prefix of the text in `content` by which prompts and messages are matched."""
    return join_text(content)[:MAX_COMPARED_LENGTH]


@section.on_session_call("session/prompt")
def _check_prompt_request(conn: Connection, session: Session, call: Call) -> None:
    submission, key = call.check_state.get_instance(Submission), call.params.get("idempotencyKey")
    accepted = [other.turn for other in session.turns if other.turn and other.turn.response]
    if accepted or get_foreground(session).work:
        submission.busy_clause = (
            "cancelling" if any(turn.cancel_requested for turn in accepted) else ""
        )
    if key is None:
        return
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY_LENGTH:
        call.expect_error(PROMPT_IDEMPOTENT, INVALID_PARAMS, "an invalid key", clause="invalid-key")
        return
    keys = session.check_state.get_instance(Submissions).keys
    prompt_hash = hash(json.dumps(call.params.get("prompt"), sort_keys=True))
    first = keys.get(key)
    submission.may_be_retry = first is not None or session.was_restored
    if len(keys):
        conn.mark_exercised(PROMPT_KEY_REUSE, CLIENT)
    if first is None:
        keys[key] = _KeyUse(prompt_hash, call.index)
    elif first.prompt_hash != prompt_hash:
        got = f"{format_value(key)} with another prompt"
        conn.report_violation(PROMPT_KEY_REUSE, CLIENT, "a new key", got, first.entry)
        conn.is_entry_invalid = False  # The agent must still not insert a second message.
        call.expect_error(PROMPT_IDEMPOTENT, INVALID_PARAMS, "a reused key", is_certain=False)


@section.on_session_call("session/close", "session/delete")
def _mark_keys_stale(conn: Connection, session: Session, call: Call) -> None:
    keys = session.check_state.get_instance(Submissions).keys
    for key, use in list(keys.items()):
        keys[key] = use._replace(is_stale=True)


@section.on_update(*USER_MESSAGE_KINDS)
def _record_user_message(conn: Connection, session: Session, update: Message) -> None:
    submissions, id = session.check_state.get_instance(Submissions), get_text(update, "messageId")
    if session.is_replaying:
        submissions.replayed[id] = None
    if id in submissions.reported:
        return
    submissions.reported[id] = conn.index
    if id in submissions.accepted or session.is_replaying:
        return
    pending = [call for call in session.turns if call.turn and call.turn.response is None]
    text = get_prompt_text(update.get("content"))
    if len(pending) == 1 and text and text == get_prompt_text(pending[0].params.get("prompt")):
        pending[0].check_state.get_instance(Submission).echo_index = conn.index


@section.on_session_response("session/prompt")
def _check_rejection(conn: Connection, session: Session, call: Call, response: Response) -> None:
    submission, got = call.check_state.get_instance(Submission), describe_response(response)
    if response.ok:
        if submission.busy_clause is not None:
            conn.mark_exercised(PROMPT_BUSY, AGENT)
    elif submission.echo_index is not None:
        expected = "the messageId of the inserted prompt"
        conn.report_violation(
            PROMPT_ACCEPTED, AGENT, expected, got, call.index, submission.echo_index, clause="error"
        )
    elif (
        submission.busy_clause is not None
        and response.failed
        and not call.expected_errors
        and not (call.turn and call.turn.cancel_requested)
    ):
        expected = "a prompt during foreground work to be inserted or held"
        conn.report_violation(
            PROMPT_BUSY, AGENT, expected, got, call.index, clause=submission.busy_clause
        )


@section.on_session_response("session/prompt")
def _check_message_id(conn: Connection, session: Session, call: Call, response: Response) -> None:
    if (id := get_string(response.result, "messageId")) is None:
        return
    submissions, key = (
        session.check_state.get_instance(Submissions),
        get_text(call.params, "idempotencyKey"),
    )
    use, earlier = submissions.keys.get(key), submissions.accepted.get(id)
    if get_foreground(session).last_active_index < call.index or get_foreground(session).work:
        conn.mark_exercised(PROMPT_ACCEPTED, AGENT)  # The response did not wait for the work.
    if use and use.message_id is not None:
        _check_retry(conn, submissions, use, call, id)
    elif earlier:
        call.check_state.get_instance(Submission).may_be_retry = True  # It gets no work of its own.
        conn.report_violation(
            PROMPT_MESSAGE_ID,
            AGENT,
            "a new messageId",
            f"{format_value(id)} again",
            earlier[0],
            call.index,
        )
    elif len(submissions.accepted):
        conn.mark_exercised(PROMPT_MESSAGE_ID, AGENT)
    if use:
        submissions.keys[key] = _KeyUse(use.prompt_hash, conn.index, id)
    submissions.accepted[id] = conn.index, get_prompt_text(call.params.get("prompt"))


def _check_retry(
    conn: Connection, submissions: Submissions, use: _KeyUse, call: Call, id: str
) -> None:
    if id == use.message_id:
        conn.mark_exercised(PROMPT_IDEMPOTENT, AGENT)
    elif not use.is_stale or (use.message_id or "") in submissions.replayed:
        expected = f"the first messageId, {format_value(use.message_id)}"
        conn.report_violation(
            PROMPT_IDEMPOTENT,
            AGENT,
            expected,
            format_value(id),
            use.entry,
            call.index,
            clause="retained" * use.is_stale,
        )


@section.on_turn_end()
def _check_user_message_reported(
    conn: Connection, session: Session, call: Call, turn: Turn
) -> None:
    submissions, id = session.check_state.get_instance(Submissions), turn.message_id
    if (
        id is None
        or conn.checks_suppressed
        or call.is_invalid
        or call.check_state.get_instance(Submission).may_be_retry
    ):
        return
    if id in submissions.reported:
        conn.mark_exercised(PROMPT_USER_MESSAGE, AGENT)
    elif get_foreground(session).state_index == conn.index:
        _report_missing_message(conn, submissions, call, id)
    else:
        submissions.unreported.append((call, id))


@section.on_finish()
def _check_late_user_messages(conn: Connection) -> None:
    for session in conn.sessions.values() if conn.ended_cleanly else ():
        submissions = session.check_state.get_instance(Submissions)
        for call, id in submissions.unreported:
            if id not in submissions.reported:
                _report_missing_message(conn, submissions, call, id)


def _report_missing_message(
    conn: Connection, submissions: Submissions, call: Call, id: str
) -> None:
    response_index, _ = submissions.accepted.get(id) or (conn.index, "")
    expected = "a user message with the returned messageId"
    conn.report_violation(
        PROMPT_USER_MESSAGE,
        AGENT,
        expected,
        f"none for {format_value(id)}",
        call.index,
        offending_index=response_index,
    )
