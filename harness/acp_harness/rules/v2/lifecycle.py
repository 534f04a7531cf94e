"""The state transitions that foreground work requires."""

from acp_harness.protocol import V2, Turn
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.cancellation import CANCEL_NO_LATE_UPDATES
from acp_harness.rules.common.prompts import PROMPT_MESSAGE_ID, PROMPT_STOP_REASON
from acp_harness.rules.common.responses import get_agent_crash
from acp_harness.rules.common.tools import ToolCalls
from acp_harness.rules.common.unstable import check_anchor_reported
from acp_harness.rules.section import Section
from acp_harness.rules.state import PERMISSION_METHOD, Call, Connection, Session
from acp_harness.rules.v2.foreground import AGENT_MESSAGE_KINDS, Work, get_foreground, on_work_end
from acp_harness.rules.v2.prompts import Submission, Submissions
from acp_harness.rules.v2.tools import Items, WorkTools
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_object, get_string, get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Session states", versions=(2,))


STATE_RUNNING = section.add_rule(
    "state.running",
    "The agent reports `running` or `requires_action` when work starts, and `running` when "
    "blocked work resumes.",
    ("agent", "passive"),
    Spec(
        "When foreground work starts, the Agent MUST report `running`, or `requires_action` if "
        "the work starts blocked on user action."
    ),
    Spec(
        "Once reported, it MUST report `running` when foreground progress resumes.", name="resumed"
    ),
    Inferred(
        "If the Agent begins a response or workflow to act on a background result, that work is "
        "foreground work.",
        name="unprompted",
        summary="An idle session starts no agent message.",
    ),
    page="prompt-lifecycle#foreground-and-background-work",
)
STATE_IDLE = section.add_rule(
    "state.idle",
    "Foreground work ends with `idle`, after all of its updates.",
    ("agent", "probe"),
    Spec(
        "When foreground work ends, the Agent MUST report `idle` with a `state_update` "
        "notification and SHOULD include the corresponding stop reason:",
        page="prompt-lifecycle#4-report-completion",
    ),
    Spec(
        "The Agent MUST send any pending updates for the foreground work that ended before "
        "sending its idle update.",
        page="prompt-lifecycle#4-report-completion",
        name="late-update",
    ),
    Functional(name="exit", summary="The agent does not crash during the work for a valid prompt."),
    Inferred(
        name="pending",
        summary="A recording does not end before the work for an accepted prompt does.",
    ),
    page="prompt-lifecycle#4-report-completion",
)
STATE_REQUIRES_ACTION = section.add_rule(
    "state.requires-action",
    "Work that waits for a permission response is reported as `requires_action`.",
    ("agent", "tool"),
    Spec(
        "While foreground work is blocked on user action, the Agent SHOULD report "
        "`requires_action`."
    ),
    page="prompt-lifecycle#foreground-and-background-work",
)
UPDATE_ANY_ORDER = section.add_rule(
    "update.any-order",
    "The client accepts updates for ids that it has not seen, takes no unknown state for "
    "`idle`, and recognises an `idle` without a stop reason.",
    ("client", "probe"),
    Spec(
        "An update or chunk for an ID the Client hasn't seen creates the entity with its "
        "defaults and then applies, so a chunk can arrive before any full update. Clients MUST "
        "NOT drop it. … A Client that receives a state it doesn't recognize MUST NOT treat it "
        "as `idle`"
    ),
    Spec(
        "Clients MUST recognize `idle` as the end of foreground work even when the stop reason "
        "is omitted, `null`, or unknown.",
        page="prompt-lifecycle#stop-reasons",
        name="stop-reason",
    ),
    page="prompt-lifecycle",
)


class _AgentMessages(BoundedDict[tuple[str, str], tuple[int, Work | None]]):
    """The first index and the work of each agent message and thought, by type and id."""


class WorkOutcome:
    """What happened in one interval of work."""

    stop_reason: str | None = None
    permission: Call | None = None
    """The last permission request of the work."""
    continued_message: tuple[str, int, int] | None = None
    """The id, first index and last index of its last message, if earlier work began that."""
    unblocked_message_index: int | None = None
    """The index of its last message that began in `requires_action` with no request pending."""


class _PromptStart:
    was_idle = False


def is_background_request(session: Session, call: Call) -> bool:
    """Whether the request `call` names an item of the latest `background` list."""
    subject = get_object(call.params, "subject") or call.params
    tool_call_id = get_text(subject.get("toolCall", subject), "toolCallId")
    tool = session.check_state.get_instance(Items).get(("tool_call", tool_call_id))
    terminal_ids = (get_text(subject, "terminalId"), *(tool.terminal_ids if tool else ()))
    keys = {("tool_call", tool_call_id), *(("terminal", id) for id in terminal_ids)}
    return not keys.isdisjoint(get_foreground(session).background)


@section.on_session_call("session/prompt")
def _record_prompt_start(conn: Connection, session: Session, call: Call) -> None:
    call.check_state.get_instance(_PromptStart).was_idle = (
        get_foreground(session).state == "idle" and not session.turns
    )


@section.on_turn_end()
def _check_active_state_reported(
    conn: Connection, session: Session, call: Call, turn: Turn
) -> None:
    if turn.message_id is None or call.check_state.get_instance(Submission).may_be_retry:
        return
    foreground = get_foreground(session)
    conn.mark_exercised(STATE_IDLE, AGENT)
    if foreground.last_active_index > call.index:
        conn.mark_exercised(STATE_RUNNING, AGENT)
    # A cancel may stop an inserted prompt before its work starts.
    elif call.check_state.get_instance(_PromptStart).was_idle and not turn.cancel_requested:
        conn.report_violation(
            STATE_RUNNING,
            AGENT,
            "running before idle",
            "no active state",
            call.index,
            offending_index=foreground.state_index,
        )


@section.on_update("cursor_update")
def _check_anchor_message(conn: Connection, session: Session, update: Message) -> None:
    kind, id = get_text(update, "anchor", "type"), get_text(update, "anchor", "messageId")
    if kind == "user_message":
        user_messages = session.check_state.get_instance(Submissions).reported
        check_anchor_reported(conn, session, update, user_messages, id)
    elif kind in AGENT_MESSAGE_KINDS:
        agent_messages = session.check_state.get_instance(_AgentMessages)
        check_anchor_reported(conn, session, update, agent_messages, (kind, id))


@section.on_update(*AGENT_MESSAGE_KINDS)
def _check_message_timing(conn: Connection, session: Session, update: Message) -> None:
    kind, id = update["sessionUpdate"], get_text(update, "messageId")
    messages, foreground = session.check_state.get_instance(_AgentMessages), get_foreground(session)
    key, is_chunk = (kind.removesuffix("_chunk"), id), kind.endswith("_chunk")
    first_index, work = messages.get(key) or (conn.index, foreground.work)
    if first_index == conn.index:
        messages[key] = first_index, work
    if session.root.restore_request or session.ended:
        return
    if foreground.work:
        outcome = foreground.work.check_state.get_instance(WorkOutcome)
        is_continued = is_chunk and work is not None and work.end_index is not None
        outcome.continued_message = (id, first_index, conn.index) if is_continued else None
        if first_index == conn.index and foreground.state == "requires_action":
            is_answered = outcome.permission and not conn.pending_requests[AGENT]
            outcome.unblocked_message_index = conn.index if is_answered else None
    elif work and work.end_index is not None and is_chunk:
        is_cancelled = work.check_state.get_instance(WorkOutcome).stop_reason == "cancelled"
        rule, clause = (CANCEL_NO_LATE_UPDATES, "") if is_cancelled else (STATE_IDLE, "late-update")
        conn.report_violation(
            rule,
            AGENT,
            "all chunks before idle",
            f"{kind} after it",
            first_index,
            work.end_index,
            clause=clause,
        )
    elif (
        first_index == conn.index
        and foreground.state == "idle"
        and foreground.last_active_index >= 0
        and not session.turns
    ):
        conn.report_violation(
            STATE_RUNNING,
            AGENT,
            "running first",
            f"{kind} while idle",
            foreground.state_index,
            clause="unprompted",
        )


@section.on_session_call(PERMISSION_METHOD)
def _record_permission_request(conn: Connection, session: Session, call: Call) -> None:
    if (work := get_foreground(session).work) and not is_background_request(session, call):
        work.check_state.get_instance(WorkOutcome).permission = call


@on_work_end
def _check_stop_reason(conn: Connection, session: Session, work: Work, update: Message) -> None:
    outcome = work.check_state.get_instance(WorkOutcome)
    outcome.stop_reason = get_string(update, "stopReason")
    conn.mark_exercised(PROMPT_STOP_REASON, AGENT)
    if outcome.stop_reason is None:
        conn.report_violation(PROMPT_STOP_REASON, AGENT, "a stop reason", "none", work.start_index)
    elif outcome.stop_reason == "error" and update.get("error") is None:
        conn.report_violation(
            PROMPT_STOP_REASON, AGENT, "error beside the stop reason", "none", clause="error"
        )
    if outcome.continued_message:
        id, first_index, index = outcome.continued_message
        got = f"{format_value(id)} in two intervals of work"
        conn.report_violation(
            PROMPT_MESSAGE_ID,
            AGENT,
            "an id for each message",
            got,
            first_index,
            clause="agent-message",
            offending_index=index,
        )


@on_work_end
def _check_blocked_states(conn: Connection, session: Session, work: Work, update: Message) -> None:
    request, foreground = (
        work.check_state.get_instance(WorkOutcome).permission,
        get_foreground(session),
    )
    if request is None:
        return
    id = get_text(V2.get_permission_tool_call(request.params), "toolCallId")
    tool = session.check_state.get_instance(ToolCalls).calls.get(id)
    if work.was_blocked:
        conn.mark_exercised(STATE_REQUIRES_ACTION, AGENT)
    # With several tool calls or a child, other work may have progressed.
    elif len(work.check_state.get_instance(WorkTools)) <= 1 and not session.has_children:
        conn.report_violation(
            STATE_REQUIRES_ACTION,
            AGENT,
            "requires_action during the request",
            "only running",
            request.index,
        )
    if foreground.state != "requires_action":
        return
    message_index = work.check_state.get_instance(WorkOutcome).unblocked_message_index or 0
    if tool and tool.approval_index and tool.status == "completed":
        got, evidence_index = f"idle after {format_value(id)} completed", tool.approval_index
    # Work that a cancel or a failure ends may report why, without resuming.
    elif message_index > (foreground.state_index or 0) and update.get("stopReason") == "end_turn":
        got, evidence_index = "idle after a new message", message_index
    else:
        return
    conn.report_violation(
        STATE_RUNNING,
        AGENT,
        "running after requires_action",
        got,
        foreground.state_index,
        evidence_index,
        clause="resumed",
    )


@section.on_recording_end()
def _check_unfinished_turns(conn: Connection) -> None:
    crash = get_agent_crash(conn)
    for session in conn.sessions.values():
        for call in session.turns if session.active and not session.state_unknown else ():
            if call.is_invalid or not (call.turn and call.turn.message_id):
                continue
            if crash:
                got = f"an exit with status {crash[1]}"
                conn.report_violation(
                    STATE_IDLE,
                    AGENT,
                    "idle",
                    got,
                    call.index,
                    clause="exit",
                    offending_index=crash[0],
                )
            elif (
                get_foreground(session).work
                or not call.check_state.get_instance(Submission).may_be_retry
            ):
                got = "none by the end of the recording"
                conn.report_violation(
                    STATE_IDLE, AGENT, "idle", got, clause="pending", offending_index=call.index
                )
