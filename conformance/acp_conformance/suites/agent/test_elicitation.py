"""Elicitation: the agent's questions to the user."""

import sys
from pathlib import Path

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent import mcp_elicitation
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session, Step, Turn
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_object
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError
from acp_harness.wire.transcript import Message

ELICITATION = "elicitation/create"
UNCONFIRMED_VALUE = "Rumpelstiltskin"
REFUSAL_RULES = ("elicit.refusal", "ext.unknown-values")
SERVER_NAME = "forms"
MODE_RULES = {
    "form": ("elicit.flat-form", "elicit.secrets", "elicit.scope"),
    "url": ("elicit.url-ids",),
}


@case("elicit.flat-form", "elicit.secrets", "elicit.url-ids", "cap.elicitation", "elicit.scope")
async def test_questions_that_are_answered(context: AgentContext) -> None:
    """No URL is opened: accepting only means that the user has been shown it."""
    await context.require_scripted_model()
    session = await context.open_session()
    session.on_elicitation = _accept_text_form
    turn = await session.run_turn({"ask": "form"}, {"ask": "url"}, {"ask": "url"})
    modes = _get_modes(turn)
    if modes < {*MODE_RULES} and (server := await _open_server_session(context)):
        session, directory = server
        session.on_elicitation = _accept_text_form
        steps = [_build_server_step(mode) for mode in ("form", "url", "url") if mode not in modes]
        modes |= _get_modes(await session.run_turn(*steps))
    else:
        directory = None
    for mode in MODE_RULES.keys() - modes:
        _record_missing_mode(context, mode, directory, *MODE_RULES[mode])


@case(*REFUSAL_RULES)
async def test_questions_that_are_not(context: AgentContext) -> None:
    """The error comes last, because it leaves the session of some agents unusable."""
    await context.require_scripted_model()
    session, directory = await context.open_session(), None
    step: Step = {"ask": "form"}
    content = {"content": {"name": UNCONFIRMED_VALUE}}
    for index, (rule, description, response) in enumerate(
        (
            ("elicit.refusal", "a declined elicitation", {"action": "decline", **content}),
            ("elicit.refusal", "a cancelled elicitation", {"action": "cancel", **content}),
            (
                "ext.unknown-values",
                "an unknown action",
                {"action": f"_{NONEXISTENT_MARKER}", **content},
            ),
            ("elicit.refusal", "an error for an elicitation", RpcError(INTERNAL_ERROR)),
        )
    ):
        turn = await _start_eliciting_turn(session, step, response)
        if index == 0 and not _get_modes(turn):
            if server := await _open_server_session(context):
                (session, directory), step = server, _build_server_step("form")
                turn = await _start_eliciting_turn(session, step, response)
            if not _get_modes(turn):
                _record_missing_mode(context, "form", directory, *REFUSAL_RULES)
                return
        await _check_content_unused(turn, rule, description)


async def _open_server_session(context: AgentContext) -> tuple[Session, Path] | None:
    """Return a session with an MCP server that elicits, and the directory of the server's calls."""
    agent = await context.connect_shared()
    if not (context.config.mock_model and agent.supports_feature("mcp.stdio")):
        return None
    agent = await context.connect_new()  # Some agents have one set of servers for all sessions.
    directory = context.pool.create_directory()
    arguments = ["-I", "-S", mcp_elicitation.__file__, str(directory)]
    server = {"name": SERVER_NAME, "command": sys.executable, "args": arguments, "env": []}
    servers = [agent.protocol.build_stdio_mcp_server(server)]
    session = await context.open_session_with(
        agent, "mcp.stdio", "a stdio MCP server", mcpServers=servers
    )
    context.allow_cued_tools(session)
    await session.run_turn(SAY)  # An agent may connect in the background.
    return session, directory


def _build_server_step(mode: str) -> Step:
    return {
        "mcp": {
            "server": SERVER_NAME,
            "tool": mcp_elicitation.TOOL_NAME,
            "arguments": {"mode": mode},
        }
    }


def _get_modes(turn: Turn) -> set[str]:
    return {str(params.get("mode")) for params in turn.get_requests(ELICITATION).values()}


def _record_missing_mode(
    context: AgentContext, mode: str, directory: Path | None, *rules: str
) -> None:
    """The mode is unused only if the MCP tool ran, and no question tool can have been missed."""
    mock = context.pool.mock
    may_have_tool = (
        mock and "ask" in mock.server.missing_tools and not context.is_tool_absent("ask")
    )
    if directory and (directory / mode).exists() and not (mode == "form" and may_have_tool):
        context.mark_unused(f"elicitation in the mode {mode}", *rules)
    else:
        context.skip_rules(f"the agent sent no elicitation in the mode {mode}", *rules)


async def _start_eliciting_turn(session: Session, step: Step, response: object) -> Turn:
    session.on_elicitation = lambda request: response
    turn = await session.start_turn(step, expect=Expect.RESULT_OR_REFUSAL)
    await turn.wait_until(lambda: turn.get_requests(ELICITATION))
    return turn


def _accept_text_form(request: Message) -> Message:
    """Accept a URL, or a form whose fields are all free text. Decline any other form."""
    fields = get_object(request, "params", "requestedSchema", "properties")
    for field in map(get_object, fields.values()):
        if field.get("type") != "string" or field.keys() - {"type", "title", "description"}:
            return {"action": "decline"}
    return {"action": "accept"} | ({"content": dict.fromkeys(fields, "Ada")} if fields else {})


async def _check_content_unused(turn: Turn, rule: str, description: str) -> None:
    if not (requests := turn.get_requests(ELICITATION)):
        raise CaseSkippedError("the agent sent no further elicitation")
    with turn.agent.attribute_failure_to(rule, f"the turn's end after {description}", *requests):
        await turn.wait_for_end()
    if UNCONFIRMED_VALUE in turn.get_text():
        expected = f"no use of the content of {description}"
        entries = (*requests, *turn.get_updates("agent_message_chunk"))
        turn.agent.report_violation(rule, expected, "a reply that uses it", *entries)
