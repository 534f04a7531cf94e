"""Turns, cancellation and tools."""

from acp_harness.wire.transcript import AGENT
from tests.rules.transcript_builder import OPTIONS
from tests.rules.violations.table import add_agent_case, add_client_case, select_if

add_agent_case(
    "prompt.stop-reason",
    lambda t, violate: t.start_turn().end_turn("done" if violate else "max_tokens"),
    versions=(1,),
)
add_agent_case(
    "prompt.message-id",
    lambda t, violate: (
        t.start_turn()
        .send_chunk("user_message", messageId="m")
        .send_chunk(messageId="m" if violate else "n")
        .end_turn()
    ),
    versions=(1,),
)
add_agent_case(
    "prompt.message-id",
    lambda t, violate: (
        t.start_turn()
        .send_chunk(messageId="m")
        .end_turn()
        .send_prompt()
        .send_chunk(messageId="m" if violate else "n")
        .end_turn()
    ),
    versions=(1,),
)
add_agent_case(
    "cancel.stop-reason",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .send_cancel()
        .select_option(None)
        .end_turn("end_turn" if violate else "cancelled")
    ),
    versions=(1,),
)
add_agent_case(
    "cancel.stop-reason",
    lambda t, violate: (
        t.start_turn()
        .send_cancel()
        .request_permission()
        .select_option(None)
        .send_error_or_result(violate and -32800, stopReason="cancelled")
    ),
    versions=(1,),
)
add_agent_case(
    "cancel.no-late-updates",
    lambda t, violate: (
        t.start_turn()
        .send_cancel()
        .end_turn("cancelled")
        .apply_if(not violate, lambda t: t.send_prompt())
        .send_chunk()
    ),
    partial=True,
    versions=(1,),
)
add_client_case(
    "cancel.permission",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .add_round_trip(AGENT)
        .send_cancel()
        .select_option("no" if violate else None)
        .end_turn("cancelled")
    ),
    versions=(1,),
)
add_client_case(
    "cancel.permission",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .advance_clock(2)
        .send_cancel()
        .apply_if(not violate, lambda t: t.select_option(None))
        .end_turn("cancelled", 0)
        .send_prompt()
    ),
    versions=(1,),
)
add_client_case(
    "cancel.permission",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .advance_clock(2)
        .send_cancel()
        .apply_if(not violate, lambda t: t.select_option(None))
        .close_connection()
    ),
    versions=(1,),
)

add_agent_case(
    "tool.id-unique",
    lambda t, violate: (
        t.start_turn().send_tool_call().send_tool_call("t" if violate else "u", "pending")
    ),
)
add_agent_case(
    "tool.id-unique",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call()
        .end_turn()
        .send_prompt()
        .send_tool_call("t" if violate else "u")
        .end_turn()
    ),
)
add_agent_case(
    "tool.update-known",
    lambda t, violate: (
        t.start_turn().send_tool_call().send_tool_update("u" if violate else "t").end_turn()
    ),
)
add_agent_case(
    "tool.in-progress",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .select_option()
        .send_tool_update(status="pending" if violate else "in_progress")
        .send_tool_update(status="completed")
    ),
)
add_agent_case(
    "tool.final-status",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(status="pending")
        .send_tool_update(status="in_progress" if violate else "failed")
        .end_turn()
    ),
)
add_agent_case(
    "permission.option-ids",
    lambda t, violate: (
        t.start_turn().request_permission(options=OPTIONS * (1 + violate)).select_option()
    ),
)
add_client_case(
    "permission.answer",
    lambda t, violate: (
        t.start_turn().request_permission().select_option("allow" if violate else "no")
    ),
    clause="unlisted-option",
)
add_client_case(
    "permission.answer",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .send_error_or_result(violate and -32601, outcome={"outcome": "selected", "optionId": "no"})
    ),
)
add_client_case(
    "fs.read-window",
    lambda t, violate: (
        t.start_turn()
        .send_in_session("fs/read_text_file", path="/a", limit=2)
        .send_result(content="a\n" * (2 + violate))
    ),
    partial=True,
    clause="window",
)
add_agent_case(
    "terminal.release",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("kill" if violate else "release")
        .send_result()
        .end_turn()
        .close_connection()
    ),
)
add_agent_case(
    "terminal.live-id",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("release" if violate else "kill")
        .send_result()
        .send_terminal_request("output")
        .send_error_or_result(violate and -32002, output="", truncated=False)
    ),
    clause="released",
)
add_agent_case(
    "terminal.live-id",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_tool_call(content=[{"type": "terminal", "terminalId": "y" if violate else "x"}])
    ),
    clause="never-created",
)
add_client_case(
    "terminal.output",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("wait_for_exit")
        .send_result(exitCode=0)
        .send_terminal_request("output")
        .send_result(output="", truncated=False, exitStatus=select_if(not violate, {"exitCode": 0}))
    ),
    partial=True,
    clause="exit-status",
)
add_client_case(
    "terminal.truncate",
    lambda t, violate: (
        t.start_turn()
        .create_terminal(outputByteLimit=4)
        .send_terminal_request("output")
        .send_result(output="é" * (2 + violate), truncated=True)
    ),
    partial=True,
    clause="limit",
)
add_client_case(
    "terminal.wait",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("wait_for_exit")
        .send_result(signal=select_if(not violate, "SIGKILL"))
    ),
    partial=True,
    clause="exit-status",
)
add_client_case(
    "terminal.kill",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("kill")
        .send_result()
        .send_terminal_request("wait_for_exit")
        .send_error_or_result(violate and -32002, exitCode=1)
    ),
    partial=True,
)
add_client_case(
    "terminal.release-kills",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("release")
        .send_result()
        .send_terminal_request("kill")
        .send_error_or_result(not violate and -32002)
    ),
    provoked=True,
    partial=True,
    clause="released-id",
)
add_agent_case(
    "terminal.live-id",
    lambda t, violate: (
        t.start_turn()
        .create_terminal()
        .send_terminal_request("release" if violate else "kill")
        .send_result()
        .send_tool_call(content=[{"type": "terminal", "terminalId": "x"}])
    ),
)
