"""Work that outlives its turn, and requests to stop one tool call or terminal (v2)."""

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Turn
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_nested, get_objects
from acp_harness.wire.transcript import Message

ID_KEYS = {"tool_call": "toolCallId", "terminal": "terminalId"}
"""By the `type` of a background item, which is also the prefix of its update and cancel method."""
BACKGROUND_COMMAND = "sleep 20"


@case("tool.cancel")
async def test_stopping_work_that_does_not_exist(context: AgentContext) -> None:
    session = await context.open_session(await context.connect_probe())
    for kind, key in ID_KEYS.items():
        await session.call_method(
            f"{kind}/cancel", Expect.ANY_RESPONSE, **{key: NONEXISTENT_MARKER}
        )


@case(
    *("background.every-state", "background.announced", "background.outcome"),
    *("tool.cancel", "terminal.exit-last", "resume.state"),
)
async def test_a_command_that_outlives_its_turn(context: AgentContext) -> None:
    """Each state that is reported while the command runs has to list it: a turn's, a resume's."""
    await context.require_scripted_model()
    session = await context.open_session()
    agent, session.on_permission = session.agent, session.allow_permission
    turn = await session.run_turn({"run": {"command": BACKGROUND_COMMAND, "background": True}}, SAY)
    if not _get_background(turn):
        raise CaseSkippedError("the agent listed no background work")
    await session.run_turn(SAY)
    await session.call_method("session/resume", **build_setup_params(session.cwd))
    for item in _get_background(turn):
        key = ID_KEYS.get(kind := str(item.get("type")))
        if key and _is_cancellable(turn, f"{kind}_update", key, item.get(key)):
            await session.call_method(
                f"{kind}/cancel", Expect.RESULT_OR_REFUSAL, **{key: item[key]}
            )
            await agent.wait_optional(lambda: item not in _get_background(turn))  # noqa: B023


def _get_background(turn: Turn) -> list[Message]:
    """Return the items in the latest state of the turn's session."""
    states = list(turn.get_updates("state_update", late=True).values())
    return get_objects(states[-1], "background") if states else []


def _is_cancellable(turn: Turn, update_kind: str, id_key: str, item_id: object) -> bool:
    updates = turn.get_updates(update_kind, late=True).values()
    reports = [each for each in updates if each.get(id_key) == item_id and "capabilities" in each]
    return bool(reports) and get_nested(reports[-1], "capabilities", "cancel") is not None
