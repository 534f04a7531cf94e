"""Loading and resuming a session: first on its own connection, then in a new process."""

from typing import NamedTuple

from acp_conformance.peer import Expect
from acp_conformance.peer.client_capabilities import BARE
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.agent.support.actions import (
    IMAGE,
    connect_successor,
    find_unique_texts,
    generate_unique_text,
    open_stored_session,
    prepare_rewrite_steps,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.case_context import MOCK_MODEL_REMEDY, AgentContext
from acp_conformance.suites.agent.support.model_input import check_model_receives
from acp_conformance.suites.agent.support.session import TOOL_UPDATES, Exchange, Session, Step, Turn
from acp_conformance.suites.agent.support.session_setup import (
    build_setup_params,
    call_with_login,
    find_unconfirmed_state,
)
from acp_conformance.suites.agent.support.smoke_turn import MARKER_WORD, SAY
from acp_harness.protocol import V1
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, NOT_FOUND

REPLAYS_ALL, RESUMES, HISTORY = "load.replays-all", "resume.succeeds", "session.history"
LOAD, RESUME = "session/load", "session/resume"
"""In v2, `LOAD` stands for `session/resume` with `replayFrom`."""
RULES_BY_METHOD = {LOAD: (REPLAYS_ALL, "load.replay-first"), RESUME: (RESUMES, "resume.no-replay")}
V2_RULES = (
    *("replay.complete", "replay.history-only", "replay.chunks-cleared", "replay.message-ids"),
    "resume.state",
)

START = {"type": "start"}


class Restoration(NamedTuple):
    """One attempt to restore a session."""

    exchange: Exchange
    missing: str = ""
    """The parts of the history that a successful load did not replay."""

    @property
    def is_complete(self) -> bool:
        return self.exchange.call.ok and not self.missing


@case(
    *RULES_BY_METHOD[LOAD],
    *RULES_BY_METHOD[RESUME],
    *V2_RULES,
    "path.absolute",
    "content.base64",
    HISTORY,
    prompts=4,
)
async def test_after_a_restart(context: AgentContext) -> None:
    """The agent may lose sessions in a restart, or refuse to reopen an active one, but not both."""
    shared, methods = await context.connect_shared(), []
    for method, rules in RULES_BY_METHOD.items():
        if shared.supports_feature(context.protocol.load_method if method == LOAD else method):
            methods.append(method)
        else:
            context.mark_not_applicable(shared.describe_unsupported(method), *rules)
    if not methods:
        return
    original = await context.connect_new()
    turns: dict[str, Turn] = {}
    for method in methods:  # One at a time: a hang of overlapping turns is not about restoring.
        turns[method] = turn = await _start_history(context, original, method)
        if not (await turn.wait_for_end()).has_succeeded or turn.failure_notice:
            raise CaseSkippedError(f"the turn to restore failed with {turn.describe_end()}")
    await original.wait_until_processed()
    before = {method: await _restore_session(original, method, turns[method]) for method in methods}
    await original.resolve_requests()
    # If the shared process fails because it started too early, the second attempt has a new one.
    successor = await connect_successor(context, original)
    for method, turn in turns.items():
        after = await _restore_session(successor, method, turn)
        if not _has_history(turn) and not (before[method].is_complete or after.is_complete):
            reason = "the turn to restore did not go as cued"
            context.skip_rules(reason, *RULES_BY_METHOD[method], remedy=MOCK_MODEL_REMEDY)
        elif method == LOAD:
            _check_loads(before[method], after)
        else:
            await _check_resumes(context, before[method], after)
        if after.exchange.call.ok and (replies := find_unique_texts(turn.get_text())):
            description = f"the turn before {after.exchange.call.method}"
            await check_model_receives(
                after.exchange.session, replies, HISTORY, "context", description
            )


@case(
    "resume.bad-cursor",
    "resume.failure",
    "resume.no-replay",
    "replay.complete",
    "replay.history-only",
    "session.initial-state",
    RESUMES,
    versions=(2,),
    prompts=1,
)
async def test_each_kind_of_replay_cursor(context: AgentContext) -> None:
    """The first replay is empty. An agent need not store a session without a prompt."""
    agent = await context.connect_shared()
    empty, session = await context.open_session(agent), await open_stored_session(context, agent)
    setup, expect = build_setup_params(session.cwd), Expect.RESULT_OR_REFUSAL
    control = await empty.call_method(RESUME, expect, **setup, replayFrom=START)
    if (await empty.call_method("session/close")).ok:  # Now no live update can cross the request.
        call = await empty.call_method(RESUME, expect, **setup, replayFrom=START)
        _check_no_notice_before_marker(Exchange(empty, call), Exchange(empty, control))
        empty.sent_methods.discard("session/close")
    call = await session.call_method(RESUME, expect, **setup, replayFrom=None)
    if call.code == control.code == INTERNAL_ERROR:  # Then it is not about one session.
        agent.report_response(RESUMES, "a session/resume that can succeed", call, control.index)
    elif call.ok:
        for invalid in ({"type": f"_{NONEXISTENT_MARKER}"}, {}):
            await session.call_method(RESUME, Expect.ANY_RESPONSE, **setup, replayFrom=invalid)
        await _check_overlapping_replays(session)
    await agent.wait_until_processed()


@case("session.initial-state")
async def test_a_new_session_that_is_not_idle(context: AgentContext) -> None:
    """A client may drop the updates that precede the response, so the state has to follow it."""
    session = await context.open_session()
    agent, setup = session.agent, session.setup
    if (index := find_unconfirmed_state(agent, setup)) is None:
        return
    rule, expected = "session.initial-state", "a state_update after the session/new response"
    with agent.attribute_failure_to(rule, expected, index, setup.response_index, clause="state"):
        await agent.wait_until(lambda: find_unconfirmed_state(agent, setup) is None, expected)


@case("cap.update-kind", "cap.boolean-config", "unstable.update-gates", versions=(1,), prompts=1)
async def test_loading_in_a_client_with_no_capability(context: AgentContext) -> None:
    """The history may hold updates that only the first client had advertised."""
    (await context.connect_shared()).require_features(LOAD)
    original = await context.connect_new()
    session = await context.open_session(original)
    steps: list[Step] = [{"plan": ["Look"]}, "compact", {"subagent": {"steps": [SAY]}}]
    turn = await session.run_turn(SAY, *(steps if context.config.scripted else ()))
    await _restore_session(await connect_successor(context, original, BARE), LOAD, turn)


async def _check_overlapping_replays(session: Session) -> None:
    """The checker cannot attribute updates to either request, so the markers are counted here."""
    agent, params = session.agent, session.build_params(**build_setup_params(session.cwd))
    requests = [agent.peer.build_request(RESUME, params | {"replayFrom": START}) for _ in range(2)]
    first, second = agent.send_messages(*requests, expect=Expect.ANY_RESPONSE)
    await agent.resolve_requests()
    if not first.ok:
        return
    markers = Exchange(session, first).get_updates("replay_complete", late=True)
    follows_first = [index > first.response_index for index in markers]
    if second.ok and follows_first != [False, True]:
        got = f"{follows_first.count(False)} markers before it and {sum(follows_first)} after it"
    elif not second.ok and second.code != INVALID_REQUEST:
        got = describe_response(second)
    else:
        return
    expected = "error -32600 for a second replay, or its marker after the first response"
    entries = (first.index, second.index, *markers, first.response_index, second.response_index)
    agent.report_violation("replay.complete", expected, got, *entries, clause="overlap")


async def _start_history(context: AgentContext, agent: AgentConnection, method: str) -> Turn:
    session = await context.open_session(agent)
    session.on_permission = session.allow_permission
    has_tools = method == LOAD and context.pool.shares_files
    steps = prepare_rewrite_steps(session.workspace / "note.txt") if has_tools else []
    has_image = context.config.scripted and agent.supports_feature("prompt.image")
    steps.append({"say": generate_unique_text()})
    return await session.start_turn(*steps, blocks=[IMAGE] if has_image else [])


def _has_history(turn: Turn) -> bool:
    """A reply that we did not cue may be an error, after which an agent need store nothing."""
    return MARKER_WORD in turn.get_text() or bool(turn.tool_calls)


async def _restore_session(agent: AgentConnection, method: str, turn: Turn) -> Restoration:
    session = turn.session
    params = build_setup_params(session.cwd, sessionId=session.id)
    if is_load := method == LOAD:
        method = agent.protocol.load_method
        params = agent.protocol.build_load_params(session.id, params)
    call = await call_with_login(agent, method, params, Expect.RESULT_OR_REFUSAL)
    if agent is not session.agent:
        session = Session(agent, session.id, session.roots, call)
    replay = Exchange(session, call)
    if not is_load or not call.ok:
        return Restoration(replay)
    await agent.wait_until_processed()
    _check_prompt_id(turn, replay)
    late_parts = _describe_missing_history(turn, replay)
    if late_parts and await agent.wait_optional(
        lambda: not _describe_missing_history(turn, replay, late=True)
    ):
        *_, (last_index, _) = replay.iter_messages(late=True)
        expected, got = "all history before the response", f"{late_parts} after it"
        agent.report_violation("load.replay-first", expected, got, call.response_index, last_index)
    return Restoration(replay, _describe_missing_history(turn, replay, late=True))


def _check_prompt_id(turn: Turn, replay: Exchange) -> None:
    """The checker compares the ids on one connection. This also covers a restart."""
    updates = replay.get_updates("user_message", "user_message_chunk")
    ids = [update.get("messageId") for update in updates.values()]
    is_retained = MARKER_WORD in replay.get_text("user_message_chunk")
    if (
        turn.message_id
        and turn.agent is not replay.agent
        and is_retained
        and turn.message_id not in ids
    ):
        expected, got = f"the messageId {turn.message_id!r} after a restart", repr(ids[-1])
        replay.agent.report_violation(
            "replay.message-ids", expected, got, replay.call.index, *updates
        )


def _describe_missing_history(turn: Turn, replay: Exchange, *, late: bool = False) -> str:
    """A replay may be split and reworded, so only the marker word and announced tools count."""
    announcement_kind = turn.agent.protocol.build_tool_call("", "")["sessionUpdate"]
    is_missing = {
        "the user's message": MARKER_WORD not in replay.get_text("user_message_chunk", late=late),
        "the agent's reply": MARKER_WORD in turn.get_text()
        and MARKER_WORD not in replay.get_text(late=late),
        "the tool call": turn.has_completed_tool_call
        and bool(turn.get_updates(announcement_kind))
        and not replay.get_updates(*TOOL_UPDATES, late=late),
    }
    return " and ".join(part for part in is_missing if is_missing[part])


def _check_loads(*attempts: Restoration) -> None:
    """An empty replay only warns if the other attempt shows that the agent can replay."""
    can_replay = any(attempt.is_complete for attempt in attempts)
    for replay, missing in attempts:
        agent, call = replay.agent, replay.call
        if call.ok and not missing:
            agent.exercised.update(RULES_BY_METHOD[LOAD])
        elif call.ok:
            kinds = ("user_message_chunk", "agent_message_chunk")
            is_empty = not any(replay.get_text(kind, late=True) for kind in kinds)
            may_discard = agent.protocol is not V1  # v2 requires only the retained history.
            agent.report_violation(
                REPLAYS_ALL,
                "the whole conversation",
                f"a replay without {missing}",
                *(call.index, call.response_index),
                max_level="SHOULD" if may_discard or (can_replay and is_empty) else "MUST",
            )
    if not any(attempt.exchange.call.ok for attempt in attempts):
        _report_never_restored(attempts[0].exchange, REPLAYS_ALL, "error")


async def _check_resumes(context: AgentContext, before: Restoration, after: Restoration) -> None:
    """Only the session in the new process is prompted, unless that process refused it."""
    if after.is_complete:
        session = after.exchange.session
        session.agent.exercised.add("resume.no-replay")
    elif before.is_complete:
        session = await open_stored_session(context, after.exchange.agent)
        if not (await _restore_session(session.agent, RESUME, session.turns[0])).is_complete:
            raise CaseSkippedError("the agent refused to resume a further session")
    else:
        _report_never_restored(before.exchange, RESUMES)
        return
    turn = await session.run_turn(SAY)
    is_not_from_model = turn.error_code in (NOT_FOUND, INVALID_PARAMS) or context.config.scripted
    if not turn.has_succeeded and is_not_from_model:
        turn.report_end(RESUMES, "a turn in the resumed session")


def _report_never_restored(exchange: Exchange, rule: str, clause: str = "") -> None:
    expected = "the session, on its own connection or after a restart"
    exchange.agent.report_response(rule, expected, exchange.call, clause=clause)


def _check_no_notice_before_marker(replay: Exchange, earlier_replay: Exchange) -> None:
    """The checker takes the notice for a replayed one, which needs a notice outside a replay."""
    notices = Exchange(replay.session, replay.session.setup).get_updates("notice", late=True)
    first_index = min(notices.keys() - earlier_replay.get_updates("notice"), default=-1)
    if replay.call.index < first_index < min(replay.get_updates("replay_complete"), default=-1):
        expected = "replay_complete as the first update of an empty replay"
        entries = replay.call.index, first_index
        replay.agent.report_violation(
            "replay.history-only", expected, "a notice", *entries, clause="live"
        )
