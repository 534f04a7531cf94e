"""Steps that the cases of several modules share."""

import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.client_capabilities import FULL, CapabilityProfile
from acp_conformance.peer.connection import Condition
from acp_conformance.peer.errors import CaseSkippedError, SharedProcessConflictError
from acp_conformance.suites.agent.support.case_connection import DRAFT_FEATURE, AgentConnection
from acp_conformance.suites.agent.support.case_context import MOCK_MODEL_REMEDY, AgentContext
from acp_conformance.suites.agent.support.session import Session, Step, Turn
from acp_conformance.suites.agent.support.session_setup import adopt_session, call_with_login
from acp_conformance.suites.agent.support.smoke_turn import MARKER_WORD, SAY, has_said_marker
from acp_harness.client.results import ConfigOption
from acp_harness.wire.json_access import get_objects, get_string, get_text
from acp_harness.wire.jsonrpc import AUTH_REQUIRED
from acp_harness.wire.transcript import Message

_MAX_LIST_PAGES: Final = 10
_RESTRICTIVE_MODES: Final = re.compile(r"plan|ask|read[-_ ]?only", re.IGNORECASE)
_BLACK_SQUARE_PNG: Final = (
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQAAAABbAUdZAAAADElEQVR42mNgGNwAAACgAAGO+7G0AAAAAElFTkSuQmCC"
)
IMAGE: Final[Message] = {"type": "image", "mimeType": "image/png", "data": _BLACK_SQUARE_PNG}


def build_touch_step(path: Path) -> Step:
    """Return the cue for a command that creates `path`. Agents request permission for it."""
    return {"run": f"touch {shlex.quote(str(path))}"}


def build_write_step(path: Path) -> Step:
    """Return the cue to write `path` with the agent's file tool."""
    return {"write": {"path": str(path), "content": "one"}}


def prepare_rewrite_steps(path: Path) -> list[Step]:
    """Create `path`, and return the cues to read and overwrite it.

    Some agents cannot write a file that the client reports as missing, and others cannot change
    one that they have not read.
    """
    path.write_text("old")
    return [{"read": {"path": str(path), "line": 1}}, build_write_step(path)]


def find_restrictive_mode(values: Sequence[Any], current: Any) -> Any:
    """Return one of `values` that names a restrictive mode, or else `current`."""
    others = (value for value in values if value != current)
    return next((value for value in others if _RESTRICTIVE_MODES.fullmatch(str(value))), current)


def find_safe_value(option: ConfigOption) -> Any:
    """Return another value of `option` that grants the agent nothing, or else the current one."""
    current = option.current_value
    if option.category == "thought_level":
        return next((value for value in option.choices if value != current), current)
    return find_restrictive_mode(option.choices, current)


def get_config_options(call: Call) -> list[ConfigOption]:
    """Return the `configOptions` in the result of `call`."""
    return ConfigOption.wrap_all(call.result.get("configOptions"))


def find_non_mode_option(setup: Call) -> ConfigOption | None:
    """Return an option in the result of `setup` whose current value is safe to select again."""
    options = [each for each in get_config_options(setup) if each.current_value in each.choices]
    # A boolean that is on may skip permission requests, as a mode may.
    safe = (each for each in options if "mode" not in (each.category, each.id))
    return next((each for each in safe if each.current_value is not True), None)


def generate_unique_text() -> str:
    """Return text that distinguishes the mock model's reply to one turn from all others."""
    return f"{MARKER_WORD} {secrets.token_hex(4)} "


def find_unique_texts(text: str) -> list[str]:
    """Return each result of `generate_unique_text` in `text`, without its trailing space."""
    return re.findall(f"{MARKER_WORD} [0-9a-f]{{8}}", text)


async def wait_for_model_reply(turn: Turn, text: str, is_visible: Condition) -> None:
    """Wait until the model has replied with `text`, and briefly until the agent shows that."""
    pool = turn.agent.pool
    if pool.mock:
        await turn.wait_until(lambda: is_visible() or pool.count_model_replies(text))
    await turn.agent.wait_optional(lambda: turn.has_ended or is_visible())


async def start_long_turn(context: AgentContext, session: Session) -> tuple[Turn, bool]:
    """Return a turn in progress, and whether it is certain never to end by itself."""
    is_scripted, text = await context.is_scripted(), generate_unique_text()
    if is_scripted:
        turn = await session.start_turn({"say": text}, {"stream": 200}, "stall")
        await wait_for_model_reply(turn, text, lambda: has_said_marker(turn))  # It may buffer text.
    else:
        turn = await session.start_turn({"stream": 100})
        await turn.wait_until(lambda: turn.get_text() or turn.get_text("agent_thought_chunk"))
    if turn.has_ended:
        reason = "the turn ended before it could be interrupted"
        raise (
            SharedProcessConflictError(reason) if is_scripted else context.build_model_skip(reason)
        )
    has_started = has_said_marker(turn) or context.pool.count_model_replies(text) > 0
    return turn, is_scripted and has_started


def check_cancelled(turn: Turn, rule: str, cancel_index: int, *, is_certain: bool) -> None:
    """Check the stop reason of a cancelled turn. Unless `is_certain`, it may have ended first."""
    if turn.stop_reason == "cancelled" or turn.error_code == AUTH_REQUIRED:
        return
    if turn.has_succeeded and not is_certain:
        reason = "the turn may have ended before the agent read the cancel"
        raise CaseSkippedError(reason, "" if turn.agent.pool.config.scripted else MOCK_MODEL_REMEDY)
    turn.report_end(rule, 'stopReason "cancelled"', cancel_index)


async def start_blocked_turn(context: AgentContext) -> Turn:
    """Return a turn that waits for our response to a permission request.

    No other turn runs in its process, so that the checker's verdict does not depend on timing.
    """
    await context.require_working_model()
    session = await context.open_session(await context.connect_probe())
    session.on_permission = session.hold_permission
    turn = await session.start_turn(build_touch_step(session.workspace / "made"))
    if not await turn.wait_until(lambda: session.held_requests):
        raise context.build_model_skip("the agent requested no permission")
    return turn


async def cancel_and_wait(turn: Turn) -> int:
    """Cancel `turn`, wait for its end and any late updates, and return the cancel's index."""
    agent, rule = turn.agent, "cancel.stops-work"
    with agent.attribute_failure_to(rule, "the turn's end after session/cancel", exercises=False):
        cancel_index = turn.session.cancel_turn(keep_requests=True)
        await turn.wait_for_end()
    if turn.stop_reason == "cancelled":
        agent.exercised.add(rule)
    await agent.wait_until_processed()
    turn.session.cancel_permission_requests()
    return cancel_index


async def send_rejected_request(agent: AgentConnection, method: str, params: Message) -> Call:
    """Send a request that the specification tells an agent to reject. The checker judges it.

    A session that the agent creates regardless is cleaned up, and omitted from listings.
    """
    if agent.session_ids:  # No login is missing, so -32000 is only a rejection.
        call = await agent.call_method(method, params, Expect.ANY_RESPONSE)
    else:
        call = await call_with_login(agent, method, params, Expect.ANY_RESPONSE)
    if method in ("session/new", "session/fork") and (session := adopt_session(agent, call)):
        agent.pool.invalid_session_ids.add(session.id)
    return call


async def check_accepted(turn: Turn, rule: str, description: str) -> None:
    """Wait for `turn`. Plain prompts succeed, so an error for this one violates `rule`."""
    expected = f"a result for a prompt with {description}"
    with turn.agent.attribute_failure_to(rule, expected, turn.call.index):
        await turn.wait_for_end()
    if not turn.has_succeeded:
        turn.report_end(rule, expected)


def check_draft_method(agent: AgentConnection, call: Call) -> None:
    """Check that a valid request for an advertised draft method succeeded."""
    agent.assert_rule(call.ok, DRAFT_FEATURE, f"a result for {call.method}, as advertised", call)


async def open_stored_session(context: AgentContext, agent: AgentConnection) -> Session:
    """Return a session with one completed turn, because many agents store no empty session."""
    session = await context.open_session(agent)
    if not (turn := await session.run_turn(SAY)).has_succeeded:
        raise SharedProcessConflictError(f"a plain prompt got {turn.describe_end()}")
    return session


async def connect_successor(
    context: AgentContext, original: AgentConnection, profile: CapabilityProfile = FULL
) -> AgentConnection:
    """End the process of `original`, and connect to one that can restore its sessions.

    That is the shared process, unless the agent has issued one of their ids there too.
    """
    await original.process.close(graceful=True)
    agent = await context.connect_shared(profile)
    if not agent.process.sessions.keys().isdisjoint(original.session_ids):
        agent = await context.connect_new(profile)
    agent.related_transcripts.append(original.peer.transcript)
    return agent


async def list_sessions(
    agent: AgentConnection, expect: Expect = Expect.RESULT, **params: object
) -> tuple[dict[str, Message], Call]:
    """Return the sessions on all pages of `session/list` by id, and the last call."""
    sessions: dict[str, Message] = {}
    page: Message = {}
    for _ in range(_MAX_LIST_PAGES):
        call = await agent.call_method("session/list", params | page, expect)
        if not call.ok and expect is Expect.RESULT:
            raise SharedProcessConflictError("the agent answered session/list with an error")
        for info in get_objects(call.result, "sessions"):
            sessions[get_text(info, "sessionId")] = info
        page = {"cursor": get_string(call.result, "nextCursor")}
        if page["cursor"] is None:
            break
    return sessions, call


async def has_session_in(agent: AgentConnection, cwd: Path) -> tuple[bool, Call]:
    """Return whether the agent lists a session in `cwd`, and the last call."""
    sessions, call = await list_sessions(agent, cwd=str(cwd))
    return any(info.get("cwd") == str(cwd) for info in sessions.values()), call
