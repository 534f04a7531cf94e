"""The capability gates on each path, and advertised methods that fail."""

from acp_harness.wire.transcript import CLIENT
from tests.rules.transcript_builder import build_select
from tests.rules.violations.table import ARCHIVE, SWITCH, add_agent_case, add_client_case, select_if

NOTHING = {"loadSession": False, "sessionCapabilities": {}, "auth": {}}
PARAMS_BY_METHOD = {
    "session/resume": {"sessionId": "s", "cwd": "/work"},
    "session/list": {},
    "session/close": {"sessionId": "s"},
    "session/delete": {"sessionId": "s"},
    "session/set_title": {"sessionId": "s", "title": "A"},
    "logout": {},
    "auth/status": {},
}
UPDATES_BY_CLAUSE = {
    "notices": ("notice", {"severity": "info", "title": "A"}),
    "compaction": ("compaction_update", {"compactionId": "k", "status": "completed"}),
}
PLAIN_CLIENT = {"session": {}}

for method, params in PARAMS_BY_METHOD.items():
    add_client_case(
        "cap.agent-method",
        lambda t, violate, method=method, params=params: t.open_session(agent=NOTHING).apply_if(
            violate, lambda t: t.send_call(method, **params)
        ),
        clause=method,
    )
for clause, (kind, fields) in UPDATES_BY_CLAUSE.items():
    add_agent_case(
        "cap.update-kind",
        lambda t, violate, kind=kind, fields=fields: (
            t.start_turn(PLAIN_CLIENT)
            .apply_if(violate, lambda t: t.send_update(kind, **fields))
            .end_turn()
        ),
        clause=clause,
    )
for send_request in (
    lambda t: t.add_handshake(PLAIN_CLIENT).send_load(),
    lambda t: t.add_handshake(PLAIN_CLIENT).send_resume(),
    lambda t: t.add_handshake(PLAIN_CLIENT, ARCHIVE).send_call("session/options", cwd="/work"),
    lambda t: t.open_session(PLAIN_CLIENT, configOptions=[build_select()]).set_option("a"),
):
    add_agent_case(
        "cap.boolean-config",
        lambda t, violate, send_request=send_request: send_request(t).send_result(
            configOptions=[build_select(), *[SWITCH] * violate]
        ),
    )
add_agent_case(
    "unstable.update-gates",
    lambda t, violate: (
        t.start_turn()
        .send_chunk(messageId="m")
        .apply_if(
            violate,
            lambda t: t.send_update(
                "cursor_update",
                cursorId="c",
                anchor={"type": "agent_message", "messageId": "m", "position": "after"},
            ),
        )
        .end_turn()
    ),
    versions=(1,),
)
add_agent_case(
    "cap.elicitation",
    lambda t, violate: (
        t.start_turn({"elicitation": {"form": {}}})
        .send_tool_call()
        .apply_if(violate, lambda t: t.request_url())
    ),
)
add_client_case(
    "cap.session-fields",
    lambda t, violate: t.add_handshake(
        agent=NOTHING | {"sessionCapabilities": {"options": {}}}
    ).send_call("session/options", cwd="/work", sessionId="s" if violate else None),
    clause="options-session",
)
add_client_case(
    "cap.session-fields",
    lambda t, violate: t.add_handshake(select_if(violate, PLAIN_CLIENT), ARCHIVE).send_new_session(
        configOptions=[{"configId": "fast", "type": "boolean", "value": True}]
    ),
    clause="boolean",
    partial=True,
)
add_client_case(
    "stdio.stdin-clean",
    lambda t, violate: t.add_handshake().add_lines(CLIENT, *[b""] * violate),
    clause="blank-line",
)
add_agent_case(
    "auth.status",
    lambda t, violate: (
        t.add_handshake()
        .send_call("auth/status")
        .send_error_or_result(violate and -32603, state="unknown")
    ),
)
add_agent_case(
    "title.set",
    lambda t, violate: (
        t.add_handshake()
        .send_in_session("session/set_title", title="A")
        .send_error_or_result(violate and -32601, title="A")
    ),
)
add_agent_case(
    "unstable.options",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_in_session("session/options", cwd="/work")
        .apply_if(violate, lambda t: t.send_update("session_info_update"))
    ),
    clause="side-effect",
    partial=True,
)
