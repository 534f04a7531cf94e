"""Initialization, capabilities and authentication."""

from acp_harness.wire.transcript import CLIENT, Eof
from tests.rules.transcript_builder import INFO, build_select, build_text_block
from tests.rules.violations.table import (
    ARCHIVE,
    BY_TERMINAL,
    LOGIN,
    SWITCH,
    add_agent_case,
    add_client_case,
    build_image,
    build_session_capabilities,
    build_system_prompt,
    select_if,
)

add_client_case(
    "init.first",
    lambda t, violate: (
        t.send_initialize()
        .apply_if(not violate, lambda t: t.send_initialize_result())
        .send_new_session()
    ),
)
add_agent_case(
    "init.response",
    lambda t, violate: (
        t.send_initialize().send_initialize_result("1" if violate else 1).create_session()
    ),
    versions=(1,),
)
add_agent_case(
    "init.response",
    lambda t, violate: (
        t.send_initialize()
        .apply_if(violate, lambda t: t.send_error(-32603).send_initialize())
        .send_initialize_result()
    ),
)
add_agent_case(
    "init.version-echo",
    lambda t, violate: (
        t.send_initialize()
        .send_initialize_result(0 if violate else 1)
        .create_session()
        .send_prompt()
        .end_turn()
    ),
    versions=(1,),
)
add_agent_case(
    "init.version-fallback",
    lambda t, violate: t.send_initialize(99, info=INFO).send_initialize_result(
        99 if violate else 1
    ),
    versions=(1,),
)
add_agent_case(
    "init.version-fallback",
    lambda t, violate: (
        t.send_initialize(99, info=INFO)
        .apply_if(violate, lambda t: t.send_error(-32602))
        .apply_if(not violate, lambda t: t.send_initialize_result())
    ),
)
add_agent_case(
    "init.version-kept",
    lambda t, violate: t.start_turn().send_update(
        "state_update" if violate else "session_info_update"
    ),
    versions=(1,),
)
add_agent_case(
    "init.version-kept",
    lambda t, violate: t.start_turn().send_result(
        **{"messageId": "m"} if violate else {"stopReason": "refusal"}
    ),
    versions=(1,),
)
add_client_case(
    "init.version-kept",
    lambda t, violate: t.add_handshake().send_call("auth/logout" if violate else "logout"),
    versions=(1,),
)
add_client_case(
    "init.version-refused",
    lambda t, violate: (
        t.send_initialize()
        .send_initialize_result(99)
        .apply_if(violate, lambda t: t.send_new_session())
        .add_event(CLIENT, Eof())
    ),
    versions=(1,),
)
add_client_case(
    "init.info",
    lambda t, violate: t.send_initialize(clientInfo=None if violate else INFO),
    versions=(1,),
)
add_agent_case(
    "init.info",
    lambda t, violate: t.add_handshake(agentInfo=None if violate else INFO),
    versions=(1,),
)
add_client_case(
    "cap.agent-method",
    lambda t, violate: t.add_handshake(agent={"loadSession": not violate}).send_load(),
    clause="session/load",
)
add_client_case(
    "cap.prompt-content",
    lambda t, violate: (
        t.open_session(agent=select_if(violate, {"promptCapabilities": {}}))
        .send_prompt(build_image(""))
        .send_error(-32602)
    ),
    partial=True,
)
add_client_case(
    "cap.mcp-transport",
    lambda t, violate: t.add_handshake().send_new_session(
        mcpServers=[
            {
                "type": "sse" if violate else "http",
                "name": "m",
                "url": "http://localhost",
                "headers": [],
            },
            {"type": "stdio", "name": "n", "command": "/m", "args": [], "env": []},
        ]
    ),
    versions=(1,),
)
add_client_case(
    "cap.session-fields",
    lambda t, violate: t.add_handshake(
        agent=select_if(violate, {"sessionCapabilities": {}})
    ).send_new_session(additionalDirectories=["/a"]),
)
add_client_case(
    "cap.session-fields",
    lambda t, violate: t.add_handshake(
        agent=select_if(
            not violate, build_session_capabilities(systemPrompt={"mode": {"override": {}}})
        )
    ).send_new_session(systemPrompt=build_system_prompt(build_text_block(), mode="override")),
    clause="system-prompt",
)
add_agent_case(
    "cap.fs",
    lambda t, violate: (
        t.start_turn({"fs": {"readTextFile": True}})
        .send_tool_call(kind="edit")
        .apply_if(
            violate,
            lambda t: t.send_in_session("fs/write_text_file", path="/a", content="").send_error(
                -32601
            ),
        )
    ),
)
add_agent_case(
    "cap.terminal",
    lambda t, violate: (
        t.start_turn({"terminal": False})
        .send_tool_call(kind="execute")
        .apply_if(violate, lambda t: t.send_terminal_request("release").send_error(-32601))
    ),
)
add_agent_case(
    "cap.elicitation",
    lambda t, violate: (
        t.start_turn(select_if(violate, {"elicitation": {}})).request_form().send_error(-32602)
    ),
    partial=True,
)
add_agent_case(
    "cap.boolean-config",
    lambda t, violate: t.open_session(
        {"session": {}}, configOptions=[SWITCH if violate else build_select()]
    ),
)
add_agent_case(
    "cap.terminal-auth",
    lambda t, violate: t.add_handshake({"auth": {}}, authMethods=BY_TERMINAL if violate else LOGIN),
)
add_agent_case(
    "cap.update-kind",
    lambda t, violate: t.start_turn(select_if(violate, {"plan": None})).send_update(
        "plan_removed", planId="p"
    ),
    clause="plan",
    partial=True,
)
add_agent_case(
    "cap.update-kind",
    lambda t, violate: t.start_turn(select_if(violate, {"subagents": None})).send_tool_call(
        content=[{"type": "session", "sessionId": "s"}]
    ),
    clause="subagents",
    partial=True,
)
add_client_case(
    "auth.method-id",
    lambda t, violate: (
        t.add_handshake(authMethods=LOGIN + BY_TERMINAL)
        .send_call("authenticate", methodId="tty" if violate else "key")
        .send_error(-32602)
    ),
)
add_agent_case(
    "auth.methods-usable", lambda t, violate: t.add_handshake(authMethods=LOGIN * (1 + violate))
)
add_agent_case(
    "auth.methods-usable",
    lambda t, violate: (
        t.add_handshake(authMethods=[] if violate else LOGIN).send_new_session().send_error(-32000)
    ),
    versions=(1,),
)
add_agent_case(
    "auth.unlocks",
    lambda t, violate: (
        t.add_handshake(authMethods=LOGIN)
        .send_new_session()
        .send_error(-32000)
        .send_call("authenticate", methodId="key")
        .send_result()
        .send_new_session()
        .send_error_or_result(violate and -32000, sessionId="s")
    ),
)
add_agent_case(
    "auth.logout",
    lambda t, violate: (
        t.open_session().send_call("logout").send_error_or_result(violate and -32603)
    ),
    versions=(1,),
)
add_agent_case(
    "auth.status",
    lambda t, violate: (
        t.add_handshake()
        .send_call("auth/status")
        .send_error_or_result(violate and -32000, state="unauthenticated")
    ),
    clause="auth-required",
)
add_agent_case(
    "auth.status-update",
    lambda t, violate: t.add_handshake(agent=select_if(violate, {"auth": {}})).send_call(
        "auth/status_update", state="unknown"
    ),
)
add_agent_case(
    "auth.status-update",
    lambda t, violate: (
        t.send_initialize()
        .apply_if(not violate, lambda t: t.send_initialize_result())
        .send_call("auth/status_update", state="unknown")
    ),
    versions=(1,),
)
add_client_case(
    "auth.method-id",
    lambda t, violate: t.add_handshake(authMethods=LOGIN).send_call(
        "authenticate", methodId="z" if violate else "key"
    ),
    clause="unlisted",
)
add_client_case(
    "cap.agent-method",
    lambda t, violate: t.add_handshake(agent=select_if(not violate, ARCHIVE)).send_call(
        "session/options", cwd="/a"
    ),
    clause="session/options",
    partial=True,
)
add_client_case(
    "cap.session-fields",
    lambda t, violate: t.add_handshake(agent=select_if(not violate, ARCHIVE)).send_new_session(
        configOptions=[{"configId": "a", "value": "b"}]
    ),
    clause="config-options",
    partial=True,
    versions=(1,),
)
add_agent_case(
    "cap.boolean-config",
    lambda t, violate: (
        t.add_handshake({"session": {}}, ARCHIVE)
        .send_call("session/options", cwd="/a")
        .send_result(configOptions=[SWITCH if violate else build_select()])
    ),
)
add_agent_case(
    "auth.methods-usable",
    lambda t, violate: t.add_handshake(
        authMethods=[
            BY_TERMINAL[0]
            | {
                "env": {
                    "AUTH": "browser",
                    "API_KEY" if violate else "PROFILE": "a-long-enough-value",
                }
            }
        ]
    ),
    clause="terminal-env",
    versions=(1,),
)
add_agent_case(
    "auth.accounts-private",
    lambda t, violate: t.add_handshake().send_call(
        "auth/status_update",
        state="authenticated",
        accounts=[{"label": "ghp_" + ("a1B2c3D4e5F6" * 3 if violate else "…e5F6")}],
    ),
)
