"""The handshake, invalid requests and settings in v2."""

from acp_harness.wire.transcript import AGENT, CLIENT, Eof
from tests.rules.transcript_builder import INFO, build_select
from tests.rules.violations.table import (
    BY_TERMINAL,
    LINK,
    LOGIN,
    add_v2_case,
    build_image,
    build_session_capabilities,
    build_system_prompt,
)

SERVER = {"type": "stdio", "name": "m", "command": "/m"}
HTTP_SERVER = {"type": "http", "name": "h", "url": "https://example.com"}
INITIAL_VALUES = [{"configId": "model", "type": "id", "value": "a"}]
NO_HTTP = {"mcpCapabilities": {}}
OPTIONS_AGENT = build_session_capabilities(options={})


def build_grouped_select(*groups):
    entries = [
        {"groupId": id, "name": id, "options": build_select(values=values)["options"]}
        for id, values in groups
    ]
    return build_select() | {"options": entries}


def build_command(name):
    return {"type": "command", "name": name, "description": "A command"}


def request_scoped_url(t, **scope):
    return t.send_call(
        "elicitation/create",
        mode="url",
        message="Go",
        elicitationId="e",
        url="https://a.example",
        **scope,
    )


def start_login(t):
    return t.add_handshake(authMethods=LOGIN).send_call("auth/login", id=9, methodId="key")


add_v2_case(
    "rpc.id-plain",
    lambda t, violate: t.add_handshake().send_call("_a", id=2**53 if violate else 2**53 - 1),
    side=CLIENT,
)
add_v2_case(
    "rpc.invalid-id",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list", id=None)
        .send_error_or_result(not violate and -32600, sessions=[])
    ),
    provoked=True,
)
add_v2_case(
    "rpc.invalid-id:number",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list", id=1.5)
        .send_error_or_result(not violate and -32600, sessions=[])
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "init.first",
    lambda t, violate: (
        t.apply_if(violate, lambda t: t.send_call("_a")).add_handshake().add_round_trip()
    ),
    side=CLIENT,
)
add_v2_case(
    "init.info", lambda t, violate: t.send_initialize(info=None if violate else INFO), side=CLIENT
)
add_v2_case("init.info", lambda t, violate: t.add_handshake(info=None if violate else INFO))
add_v2_case(
    "init.response",
    lambda t, violate: (
        t.send_initialize()
        .apply_if(violate, lambda t: t.send_error(-32603))
        .apply_if(not violate, lambda t: t.send_initialize_result())
    ),
)
add_v2_case(
    "init.version-fallback",
    lambda t, violate: (
        t.send_initialize(99)
        .apply_if(violate, lambda t: t.send_error(-32602))
        .apply_if(not violate, lambda t: t.send_initialize_result())
    ),
)
add_v2_case(
    "init.version-fallback",
    lambda t, violate: t.send_initialize().send_initialize_result(3 if violate else 2),
    partial=True,
)
add_v2_case(
    "init.version-fallback",
    lambda t, violate: (
        t.send_initialize(1)
        .apply_if(violate, lambda t: t.send_initialize_result())
        .apply_if(not violate, lambda t: t.send_error(-32022, requested=1, supported=[2]))
    ),
    partial=True,
    provoked=True,
)
add_v2_case(
    "init.version-kept",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .apply_if(violate, lambda t: t.send_result(stopReason="end_turn"))
        .apply_if(not violate, lambda t: t.accept_prompt())
    ),
)
add_v2_case(
    "init.version-kept",
    lambda t, violate: t.start_turn().send_update(
        "tool_call" if violate else "tool_call_update", toolCallId="t", title="T"
    ),
)
add_v2_case(
    "init.version-kept",
    lambda t, violate: t.open_session().apply_if(
        violate, lambda t: t.send_in_session("session/load")
    ),
    side=CLIENT,
)
add_v2_case(
    "init.agent-silent",
    lambda t, violate: (
        t.send_initialize()
        .apply_if(violate, lambda t: t.send_call("_a", AGENT, notify=True))
        .send_initialize_result()
    ),
)
add_v2_case(
    "init.repeat",
    lambda t, violate: (
        t.add_handshake()
        .apply_if(not violate, lambda t: t.add_handshake())
        .create_session()
        .apply_if(violate, lambda t: t.send_initialize())
    ),
    side=CLIENT,
)
add_v2_case(
    "init.repeat:rejected",
    lambda t, violate: (
        t.open_session()
        .send_initialize()
        .apply_if(violate, lambda t: t.send_initialize_result())
        .apply_if(not violate, lambda t: t.send_error(-32600))
    ),
    provoked=True,
)
add_v2_case(
    "init.repeat:early",
    lambda t, violate: (
        t.add_handshake()
        .send_initialize()
        .apply_if(violate, lambda t: t.send_error(-32600))
        .apply_if(not violate, lambda t: t.send_initialize_result())
    ),
    partial=True,
)
add_v2_case(
    "init.bad-version",
    lambda t, violate: (
        t.send_initialize(0)
        .apply_if(violate, lambda t: t.send_error(-32602))
        .apply_if(not violate, lambda t: t.send_error(-32022, requested=0, supported=[2]))
    ),
)
add_v2_case(
    "init.bad-version:data",
    lambda t, violate: t.send_initialize(0).send_error(
        -32022, requested=int(violate), supported=[2]
    ),
)
add_v2_case(
    "init.bad-version:malformed",
    lambda t, violate: t.send_initialize("2").send_error(-32603 if violate else -32602),
    provoked=True,
    partial=True,
)
add_v2_case(
    "error.relative-path",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(cwd="a")
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    provoked=True,
)
add_v2_case(
    "error.relative-path:root",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(additionalDirectories=["a"])
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "error.relative-path:command",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(mcpServers=[SERVER | {"command": "m"}])
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "error.relative-path:list",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list", cwd="a")
        .send_error_or_result(not violate and -32602, sessions=[])
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "error.unknown-session",
    lambda t, violate: (
        t.open_session()
        .send_in_session("session/delete")
        .send_result()
        .send_resume()
        .send_error(-32603 if violate else -32002, sessionId="s")
    ),
)
add_v2_case(
    "mcp.unique-names",
    lambda t, violate: t.add_handshake().send_new_session(
        mcpServers=[SERVER, SERVER if violate else HTTP_SERVER]
    ),
    side=CLIENT,
)
add_v2_case(
    "mcp.rejects",
    lambda t, violate: (
        t.add_handshake(agent=NO_HTTP)
        .send_new_session(mcpServers=[HTTP_SERVER])
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    provoked=True,
)
add_v2_case(
    "mcp.rejects:duplicate-name",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(mcpServers=[SERVER, SERVER])
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "cap.mcp-transport",
    lambda t, violate: t.add_handshake(agent=NO_HTTP).send_new_session(
        mcpServers=[HTTP_SERVER if violate else SERVER]
    ),
    side=CLIENT,
)
add_v2_case(
    "cap.agent-method",
    lambda t, violate: (
        t.send_initialize()
        .send_result(protocolVersion=2, info=INFO, capabilities={} if violate else {"session": {}})
        .send_new_session()
    ),
    side=CLIENT,
)
add_v2_case(
    "cap.agent-method:auth",
    lambda t, violate: (
        t.add_handshake(authMethods=[] if violate else LOGIN)
        .send_call("auth/logout")
        .send_error(-32601 if violate else -32000)
    ),
    side=CLIENT,
    partial=True,
)
add_v2_case(
    "prompt.not-empty",
    lambda t, violate: t.open_session().send_in_session(
        "session/prompt", prompt=[] if violate else [LINK]
    ),
    side=CLIENT,
)
add_v2_case(
    "prompt.rejects-content",
    lambda t, violate: (
        t.open_session(agent={"promptCapabilities": {}})
        .send_prompt(build_image(""))
        .apply_if(violate, lambda t: t.accept_prompt())
        .apply_if(not violate, lambda t: t.send_error(-32602))
    ),
    provoked=True,
)
add_v2_case(
    "sysprompt.rejects:code",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(systemPrompt=build_system_prompt(LINK))
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "auth.unknown-method",
    lambda t, violate: (
        t.add_handshake(authMethods=LOGIN)
        .send_call("auth/login", methodId="z")
        .send_error_or_result(not violate and -32602)
    ),
    provoked=True,
)
add_v2_case(
    "auth.logout",
    lambda t, violate: (
        t.add_handshake(authMethods=LOGIN)
        .send_call("auth/logout")
        .send_error_or_result(violate and -32601)
    ),
)
add_v2_case(
    "auth.logout:repeated",
    lambda t, violate: (
        t.add_handshake(authMethods=LOGIN)
        .send_call("auth/logout")
        .send_result()
        .send_call("auth/logout")
        .send_error_or_result(violate and -32603)
    ),
)
add_v2_case(
    "auth.methods-usable:no-method",
    lambda t, violate: (
        t.add_handshake(authMethods=[] if violate else LOGIN).send_new_session().send_error(-32000)
    ),
)
add_v2_case(
    "auth.methods-usable:terminal-env",
    lambda t, violate: t.add_handshake(
        authMethods=[BY_TERMINAL[0] | {"env": [{"name": "API_KEY", "value": "x" * 20 * violate}]}]
    ),
)
add_v2_case(
    "elicit.scope",
    lambda t, violate: request_scoped_url(
        start_login(t), requestId=9, **{"sessionId": "s"} if violate else {}
    ),
)
add_v2_case(
    "elicit.scope",
    lambda t, violate: request_scoped_url(
        start_login(t), requestId=9, **{"toolCallId": "t"} if violate else {}
    ),
)
add_v2_case(
    "elicit.scope:request-id",
    lambda t, violate: request_scoped_url(start_login(t), requestId="9" if violate else 9),
)
add_v2_case(
    "elicit.scope:withdrawn",
    lambda t, violate: (
        request_scoped_url(start_login(t), requestId=9)
        .apply_if(not violate, lambda t: t.withdraw_request())
        .send_result(0)
    ),
)
add_v2_case(
    "ext.meta-keys",
    lambda t, violate: t.start_turn().send_chunk(
        _meta={"quota" if violate else "com.example/quota": 1, "baggage": "a=b"}
    ),
)
add_v2_case(
    "ext.open-values", lambda t, violate: t.start_turn().end_turn("done" if violate else "_done")
)
add_v2_case(
    "ext.open-values",
    lambda t, violate: t.start_turn().send_update(
        "weather_update" if violate else "_weather_update"
    ),
)
add_v2_case(
    "ext.open-values",
    lambda t, violate: t.start_turn().send_tool_call(
        content=[{"type": "content", "content": {"type": "video" if violate else "_video"}}]
    ),
)
add_v2_case(
    "ext.open-values",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .send_result(outcome={"outcome": "maybe" if violate else "_maybe"})
    ),
    side=CLIENT,
)
add_v2_case(
    "commands.names",
    lambda t, violate: t.open_session(
        availableCommands=[build_command("a"), build_command("a" if violate else "b")]
    ),
)
add_v2_case(
    "commands.names",
    lambda t, violate: t.open_session().send_update(
        "available_commands_update", availableCommands=[build_command("a b" if violate else "a")]
    ),
)
add_v2_case(
    "config.current-valid:unlisted-value",
    lambda t, violate: t.open_session(
        configOptions=[build_select(values="aa" if violate else "ab")]
    ),
)
add_v2_case(
    "config.current-valid:group-id",
    lambda t, violate: t.open_session(
        configOptions=[build_grouped_select(("g", "a"), ("g" if violate else "h", "b"))]
    ),
)
add_v2_case(
    "schema.valid",
    lambda t, violate: t.open_session(
        configOptions=[build_grouped_select(("g", "a"), ("h", "" if violate else "b"))]
    ),
)
add_v2_case(
    "config.set-rejected",
    lambda t, violate: (
        t.open_session(configOptions=[build_select()])
        .set_option("z")
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
)
add_v2_case(
    "config.set-complete:adjusted",
    lambda t, violate: (
        t.open_session(configOptions=[build_select()])
        .set_option()
        .send_result(configOptions=[build_select(current="a" if violate else "b")])
    ),
)
add_v2_case(
    "update.on-change",
    lambda t, violate: (
        t.open_session(configOptions=[build_select()])
        .set_option()
        .apply_if(
            not violate,
            lambda t: t.send_update(
                "config_option_update", configOptions=[build_select(current="b")]
            ),
        )
        .send_bare_result(configOptions=[build_select(current="b")])
    ),
)
add_v2_case(
    "update.on-change:title",
    lambda t, violate: (
        t.open_session()
        .send_in_session("session/set_title", title="A")
        .apply_if(not violate, lambda t: t.send_update("session_info_update", title="A"))
        .send_result(title="A")
    ),
    partial=True,
)
add_v2_case(
    "list.succeeds:order",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list")
        .send_result(
            sessions=[
                {"sessionId": day, "cwd": "/", "updatedAt": f"2027-01-0{day}T00:00:00Z"}
                for day in ("12" if violate else "21")
            ]
        )
    ),
)
add_v2_case(
    "session.known-id:early-request",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session()
        .apply_if(violate, lambda t: t.request_permission())
        .send_result(0, sessionId="s")
        .apply_if(not violate, lambda t: t.request_permission())
    ),
)
add_v2_case(
    "unstable.initial-config",
    lambda t, violate: (
        t.add_handshake(agent=OPTIONS_AGENT)
        .send_new_session(configOptions=[{"configId": "a", "type": "_custom", "value": "b"}])
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
)


add_v2_case(
    "init.version-refused",
    lambda t, violate: (
        t.send_initialize()
        .send_initialize_result(99)
        .apply_if(violate, lambda t: t.send_new_session())
        .add_event(CLIENT, Eof())
    ),
    side=CLIENT,
    provoked=True,
)
add_v2_case(
    "cap.session-fields:config-options",
    lambda t, violate: t.add_handshake(agent=None if violate else OPTIONS_AGENT).send_new_session(
        configOptions=INITIAL_VALUES
    ),
    side=CLIENT,
    partial=True,
)
add_v2_case(
    "unstable.initial-config:result",
    lambda t, violate: (
        t.add_handshake(agent=OPTIONS_AGENT)
        .send_new_session(configOptions=INITIAL_VALUES)
        .send_result(sessionId="s", **{} if violate else {"configOptions": [build_select()]})
    ),
    partial=True,
)


add_v2_case(
    "init.version-echo",
    lambda t, violate: t.send_initialize().send_error(
        -32022, requested=2, supported=[2 if violate else 3]
    ),
    partial=True,
)
add_v2_case(
    "config.set-valid",
    lambda t, violate: t.open_session(configOptions=[build_select()]).set_option(
        type="_custom" if violate else "id"
    ),
    side=CLIENT,
)
add_v2_case(
    "unstable.initial-config:unknown-duplicate",
    lambda t, violate: (
        t.add_handshake(agent=OPTIONS_AGENT)
        .send_new_session(configOptions=[INITIAL_VALUES[0] | {"configId": "acp-no-such"}] * 2)
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    partial=True,
)
for _build_property in (
    lambda name: {"type": name},
    lambda name: {"type": "string", "format": name},
    lambda name: {"type": "array", "items": {"type": name}},
):
    add_v2_case(
        "ext.open-values",
        lambda t, violate, build=_build_property: t.start_turn().request_form(
            colour=build("rgb" if violate else "_rgb")
        ),
    )
add_v2_case(
    "ext.open-values",
    lambda t, violate: t.start_turn().send_update(
        "cursor_update",
        cursorId="k",
        anchor={"type": "user_message", "messageId": "u", "position": "in" if violate else "after"},
    ),
)
