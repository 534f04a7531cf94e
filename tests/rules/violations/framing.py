"""Transports and JSON-RPC."""

from acp_harness.wire.transcript import AGENT, CLIENT, Junk
from tests.rules.violations.table import add_agent_case, add_client_case, build_framing_case

add_agent_case("stdio.utf8", build_framing_case(lambda line: line.replace(b"sample", b"s\xe9")))
add_agent_case(
    "stdio.one-line",
    build_framing_case(lambda line: line.replace(b'{"jsonrpc"', b'{\n  "jsonrpc"')[:-1] + b"\n}"),
)
add_agent_case(
    "stdio.one-line", build_framing_case(lambda line: line.replace(b"sample", b"two\nlines"))
)
add_agent_case(
    "stdio.one-line",
    lambda t, violate: (
        t.start_turn().send_chunk().rewrite_last_line(lambda line: line * (1 + violate)).end_turn()
    ),
)
add_agent_case(
    "stdio.one-line",
    lambda t, violate: t.open_session().apply_if(
        violate, lambda t: t.add_event(AGENT, Junk(b'{"jsonrpc":"2.0","method":"_a"}', "unended"))
    ),
)
add_agent_case("stdio.no-batch", build_framing_case(lambda line: b"[" + line + b"]"))
add_agent_case(
    "stdio.stdout-clean",
    build_framing_case(lambda line: b"hello\n42\n[1]\n" + b'{"id":0,"level":"info"}\n' + line),
)
add_agent_case("stdio.stdout-clean", build_framing_case(lambda line: b"Ready! " + line))
add_agent_case(
    "stdio.stdout-clean", build_framing_case(lambda line: b"sending " + line + b"\n" + line)
)
add_agent_case("stdio.stdout-clean", build_framing_case(lambda line: b"{\n  a: 1\n" + line))
add_agent_case(
    "stdio.stdout-clean",
    build_framing_case(lambda line: b'{"level":"info","method":"GET"}\n' + line),
)
add_agent_case(
    "stdio.stdout-clean", build_framing_case(lambda line: b"\n" + line), clause="blank-line"
)
add_agent_case(
    "stdio.stdout-clean",
    lambda t, violate: t.open_session().add_lines(AGENT, *[b"{ half"] * violate),
)
add_client_case(
    "stdio.stdin-clean", lambda t, violate: t.open_session().add_lines(CLIENT, *[b"exit"] * violate)
)
add_agent_case(
    "rpc.envelope",
    lambda t, violate: t.add_handshake().edit_last_message(*["jsonrpc"] * violate).create_session(),
)
add_client_case(
    "rpc.envelope",
    lambda t, violate: (
        t.open_session().send_cancel().edit_last_message(jsonrpc="1.0" if violate else "2.0")
    ),
)
add_client_case(
    "rpc.envelope",
    lambda t, violate: t.open_session().send_cancel().edit_last_message(*["jsonrpc"] * violate),
)
add_client_case(
    "rpc.envelope",
    lambda t, violate: (
        t.open_session()
        .send_call("_a", notify=True)
        .edit_last_message(method=5 if violate else "_a")
    ),
    clause="method",
)
add_client_case(
    "rpc.envelope",
    lambda t, violate: (
        t.open_session()
        .send_call("_a")
        .edit_last_message(params="x" if violate else [])
        .send_result()
    ),
    clause="params",
    versions=(1,),
)
add_client_case(
    "rpc.envelope",
    lambda t, violate: t.open_session().send_call("_a", id=True if violate else 9),
    clause="id",
)
add_client_case(
    "rpc.envelope",
    lambda t, violate: t.open_session().apply_if(
        violate, lambda t: t.add_event(CLIENT, {"jsonrpc": "2.0"})
    ),
    clause="method",
)
add_client_case(
    "rpc.id-plain",
    lambda t, violate: t.add_handshake().send_call("_a", id=1.5 if violate else 2.0).send_result(),
    versions=(1,),
)
add_client_case(
    "rpc.id-plain",
    lambda t, violate: (
        t.add_handshake().send_call("_a", id=None if violate else "").send_error(-32600)
    ),
)
add_client_case(
    "rpc.id-unique",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(id=7)
        .send_call("session/list", id=7 if violate else 8)
        .send_session_list()
        .send_result(sessionId="s")
    ),
)
add_agent_case(
    "rpc.one-response",
    lambda t, violate: t.open_session().apply_if(
        violate, lambda t: t.add_event(*t.entries[-1][:2])
    ),
)
add_agent_case(
    "rpc.id-echo",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(id=7)
        .send_result(sessionId="s")
        .edit_last_message(id="7" if violate else 7)
        .send_prompt()
        .end_turn()
    ),
)
add_agent_case(
    "rpc.id-echo",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(id=7)
        .send_result(sessionId="s")
        .edit_last_message(id=8 if violate else 7)
        .send_prompt()
        .end_turn()
    ),
)
add_agent_case(
    "rpc.id-echo",
    lambda t, violate: (
        t.add_handshake().send_call("_a").send_error(-32601).edit_last_message(*["id"] * violate)
    ),
)
add_agent_case(
    "rpc.result-xor-error",
    lambda t, violate: (
        t.open_session()
        .apply_if(violate, lambda t: t.edit_last_message(error=None))
        .send_prompt()
        .end_turn()
    ),
)
add_agent_case(
    "rpc.result-xor-error",
    lambda t, violate: t.open_session().edit_last_message(*["result"] * violate),
)
add_agent_case(
    "rpc.error-shape",
    lambda t, violate: t.add_handshake().send_new_session().send_error("E" if violate else -32603),
)
add_agent_case(
    "rpc.error-message",
    lambda t, violate: (
        t.add_handshake().send_new_session().send_error(-32603, "Oops" + "\n at a.js" * violate)
    ),
)
add_agent_case(
    "rpc.notification-silent",
    lambda t, violate: (
        t.open_session()
        .send_cancel()
        .apply_if(
            violate, lambda t: t.add_event(AGENT, {"jsonrpc": "2.0", "id": None, "result": {}})
        )
        .add_round_trip()
    ),
)
add_client_case(
    "rpc.method-kind",
    lambda t, violate: t.open_session().send_in_session("session/cancel", notify=not violate),
)
add_client_case(
    "rpc.method-kind",
    lambda t, violate: t.open_session().send_call("logout", notify=violate),
    versions=(1,),
)
add_agent_case(
    "rpc.method-kind",
    lambda t, violate: (
        t.start_turn()
        .send_chunk()
        .apply_if(violate, lambda t: t.send_call("logout", AGENT).send_error(-32601))
    ),
)
add_agent_case(
    "rpc.bad-input",
    lambda t, violate: (
        t.add_handshake()
        .add_lines(CLIENT, b"x")
        .add_event(
            AGENT,
            {
                "jsonrpc": "2.0",
                "id": None,
                "error": {"code": -32603 if violate else -32700, "message": "No"},
            },
        )
    ),
    provoked=True,
)
add_agent_case(
    "rpc.id-echo",
    lambda t, violate: (
        t.add_handshake()
        .send_call("_a", id=2**53 + 1)
        .send_result()
        .edit_last_message(id=2**53 + (not violate))
    ),
    clause="large-id",
    versions=(1,),
)
