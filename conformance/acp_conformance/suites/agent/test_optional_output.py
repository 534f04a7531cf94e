"""Occasions for output that is optional and that no capability advertises."""

from acp_conformance.suites.agent.support.actions import build_touch_step
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext

LINE_RULE = "path.line-one-based"
TERMINAL_RULES = ("terminal.release", "terminal.live-id")


@case(LINE_RULE)
async def test_a_read_of_the_first_line(context: AgentContext) -> None:
    await context.require_scripted_model()
    session = await context.open_session()
    session.on_permission = session.allow_permission
    context.allow_cued_tools(session)
    (path := session.workspace / "lines.txt").write_text("one\ntwo\nthree\n")
    turn = await session.run_turn({"read": {"path": str(path), "line": 1, "limit": 1}})
    if not turn.has_completed_tool_call and not context.is_tool_absent("read"):
        raise context.build_model_skip("the agent read no file")
    context.mark_unused("line numbers", LINE_RULE)


@case(*TERMINAL_RULES)
async def test_a_command_for_a_client_with_terminals(context: AgentContext) -> None:
    await context.require_scripted_model()
    session = await context.open_session()
    session.on_permission = session.allow_permission
    context.allow_cued_tools(session)
    turn = await session.run_turn(build_touch_step(marker_file := session.workspace / "made"))
    if not marker_file.exists():
        raise context.build_model_skip("the agent ran no command")
    if not turn.get_requests("terminal/create"):
        context.mark_unused("the client's terminals", *TERMINAL_RULES)
