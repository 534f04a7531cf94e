"""Errors."""

from acp_harness.rules import NONEXISTENT_MARKER
from tests.rules.transcript_builder import build_modes, build_select
from tests.rules.violations.table import add_agent_case, add_client_case

add_agent_case(
    "error.unknown-method",
    lambda t, violate: (
        t.add_handshake()
        .send_call(f"_{NONEXISTENT_MARKER}")
        .send_error_or_result(not violate and -32601)
    ),
)
add_agent_case(
    "error.unknown-method",
    lambda t, violate: (
        t.add_handshake(agent={"auth": {}})
        .send_call("logout")
        .send_error(-32603 if violate else -32601)
    ),
    provoked=True,
    versions=(1,),
)
add_client_case(
    "error.unknown-method",
    lambda t, violate: (
        t.start_turn({"elicitation": None}).request_form().send_error(-32603 if violate else -32601)
    ),
    provoked=True,
)
add_agent_case(
    "error.invalid-params",
    lambda t, violate: (
        t.add_handshake().send_call("session/new").send_error(-32603 if violate else -32602)
    ),
    provoked=True,
)
add_agent_case(
    "error.invalid-params",
    lambda t, violate: (
        t.open_session(modes=build_modes())
        .send_in_session("session/set_mode", modeId="z")
        .send_error_or_result(not violate and -32602)
        .send_update("current_mode_update", currentModeId="z" if violate else "a")
    ),
    provoked=True,
    versions=(1,),
)
add_agent_case(
    "error.invalid-params",
    lambda t, violate: (
        t.open_session(configOptions=[build_select()])
        .set_option("z")
        .send_error_or_result(not violate and -32602, configOptions=[build_select(current="z")])
    ),
    provoked=True,
    versions=(1,),
)
add_agent_case(
    "error.unknown-session",
    lambda t, violate: (
        t.add_handshake().send_prompt().send_error(-32602 if violate else -32002, sessionId="s")
    ),
    provoked=True,
)
add_agent_case(
    "error.unknown-session",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_prompt()
        .send_error(-32603 if violate else -32002, sessionId="s")
    ),
)
add_agent_case(
    "error.unknown-session",
    lambda t, violate: (
        t.add_handshake()
        .send_load(NONEXISTENT_MARKER)
        .send_error(-32002, sessionId=None if violate else NONEXISTENT_MARKER)
    ),
)
add_client_case(
    "error.not-found",
    lambda t, violate: (
        t.start_turn()
        .send_in_session("fs/read_text_file", path=f"/{NONEXISTENT_MARKER}")
        .send_error_or_result(not violate and -32002, content="")
    ),
)
add_client_case(
    "error.not-found",
    lambda t, violate: (
        t.start_turn().send_terminal_request("kill").send_error(-32603 if violate else -32002)
    ),
    provoked=True,
)
add_agent_case(
    "error.before-init",
    lambda t, violate: t.send_new_session().send_error_or_result(
        not violate and -32600, sessionId="s"
    ),
    provoked=True,
)
add_agent_case(
    "error.code-range",
    lambda t, violate: t.start_turn().send_error(-32042 if violate else 401),
    versions=(1,),
)
