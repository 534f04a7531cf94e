"""Renaming a session. The case renames only a session that it created."""

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.agent.support.actions import list_sessions, open_stored_session
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import NOT_FOUND

SET_TITLE, TITLE = "session/set_title", "title.set"


@case(TITLE, prompts=1)
async def test_setting_a_title(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features(SET_TITLE)
    session = await open_stored_session(context, agent)
    if not (call := await _rename_session(session, "Alpha")).ok:  # Refusing a title is legal.
        raise CaseSkippedError(f"the agent refused a title with {describe_response(call)}")
    if context.config.scripted:
        await session.run_turn(SAY)
        await _check_listed_title(session, call)
    await session.call_method(SET_TITLE, Expect.ANY_RESPONSE, title="")
    if agent.supports_feature("session/close") and (await session.call_method("session/close")).ok:
        call = await _rename_session(session, "Beta")
        if call.code == NOT_FOUND and (await _find_listed_title(session))[0] is not None:
            expected = "a closed session that is listed to be found"
            agent.report_response(TITLE, expected, call, clause="inactive")
    params = {"sessionId": NONEXISTENT_MARKER, "title": "Gamma"}
    await agent.call_method(SET_TITLE, params, Expect.ANY_RESPONSE)


async def _rename_session(session: Session, title: str) -> Call:
    """A third title in the list may be a generated one, so only the old one shows a lost rename."""
    old_title, _ = await _find_listed_title(session)
    call = await session.call_method(SET_TITLE, Expect.RESULT_OR_REFUSAL, title=title)
    await _check_listed_title(session, call, lost_titles=("", old_title))
    return call


async def _find_listed_title(session: Session) -> tuple[str | None, Call]:
    """Return the title in `session/list`, or None if the session is not listed, and the call."""
    if not session.agent.supports_feature("session/list"):
        return None, session.setup
    sessions, call = await list_sessions(session.agent, cwd=str(session.cwd))
    return get_text(sessions[session.id], "title") if session.id in sessions else None, call


async def _check_listed_title(
    session: Session, rename: Call, lost_titles: tuple[str | None, ...] = ()
) -> None:
    if not (title := get_text(rename.result, "title")):
        return
    listed, call = await _find_listed_title(session)
    if listed not in (None, title):
        session.agent.report_violation(
            TITLE,
            f"the title {title!r}",
            repr(listed) if listed else "none",
            *(rename.response_index, call.index, call.response_index),
            clause="listed" if listed in lost_titles else "replaced",
        )
