"""`session/resume` and replay in v2."""

from acp_harness.wire.transcript import CLIENT
from tests.rules.transcript_builder import build_select
from tests.rules.violations.table import add_v2_case

add_v2_case(
    "replay.complete",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(not violate, lambda t: t.send_marker())
        .send_state("idle")
        .send_bare_result()
    ),
)
add_v2_case(
    "replay.complete",
    lambda t, violate: (
        t.add_handshake().send_load().apply_if(violate, lambda t: t.send_marker()).send_result()
    ),
)
add_v2_case(
    "replay.complete:unrequested",
    lambda t, violate: (
        t.add_handshake().send_resume().apply_if(violate, lambda t: t.send_marker()).send_result()
    ),
    partial=True,
)
add_v2_case(
    "replay.complete:child",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .announce_child()
        .apply_if(not violate, lambda t: t.send_marker("c"))
        .send_result()
    ),
)
add_v2_case(
    "replay.history-only",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .send_message()
        .apply_if(violate, lambda t: t.send_state("idle"))
        .send_result()
    ),
)
add_v2_case(
    "replay.history-only:metadata",
    lambda t, violate: (
        t.start_turn()
        .send_update("usage_update", used=1)
        .end_turn()
        .send_load()
        .send_message()
        .apply_if(violate, lambda t: t.send_update("usage_update", used=1))
        .send_result()
    ),
)
add_v2_case(
    "replay.history-only:tool-status",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .send_tool_call(status="pending" if violate else "failed")
        .send_result()
    ),
)
add_v2_case(
    "replay.history-only:request",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(not violate, lambda t: t.send_marker())
        .request_form()
    ),
    partial=True,
)
add_v2_case(
    "replay.chunks-cleared",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(not violate, lambda t: t.send_update("agent_message", messageId="m", content=[]))
        .send_chunk()
    ),
)
add_v2_case(
    "replay.message-ids",
    lambda t, violate: (
        t.start_turn().end_turn().send_load().send_message(id="z" if violate else "u").send_result()
    ),
)
add_v2_case(
    "replay.one-at-a-time",
    lambda t, violate: (
        t.add_handshake().send_load().apply_if(not violate, lambda t: t.send_result()).send_load()
    ),
    side=CLIENT,
)
add_v2_case(
    "load.replays-all:notice",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(violate, lambda t: t.send_update("notice", severity="info", title="Old"))
        .send_result()
    ),
    partial=True,
)
add_v2_case(
    "load.replay-first",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(not violate, lambda t: t.send_message())
        .send_marker()
        .apply_if(violate, lambda t: t.send_message())
        .send_state("idle")
        .send_bare_result()
        .add_round_trip()
    ),
)
add_v2_case(
    "load.replay-first",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(not violate, lambda t: t.send_message())
        .send_result()
        .apply_if(violate, lambda t: t.send_message())
        .add_round_trip()
    ),
)
add_v2_case(
    "resume.no-replay",
    lambda t, violate: (
        t.start_turn()
        .end_turn()
        .close_session()
        .send_resume()
        .apply_if(violate, lambda t: t.send_message())
        .send_result()
    ),
)
add_v2_case(
    "resume.state",
    lambda t, violate: (
        t.add_handshake()
        .send_resume()
        .apply_if(not violate, lambda t: t.send_state("idle"))
        .send_bare_result()
    ),
)
add_v2_case(
    "resume.state:session-info",
    lambda t, violate: (
        t.open_session()
        .send_update("session_info_update", title="A")
        .send_resume()
        .apply_if(not violate, lambda t: t.send_update("session_info_update", title="A"))
        .send_result()
    ),
)
add_v2_case(
    "resume.bad-cursor",
    lambda t, violate: (
        t.open_session()
        .send_load(replayFrom={"type": "end"})
        .send_error_or_result(not violate and -32602)
    ),
    provoked=True,
)
add_v2_case(
    "resume.same-cwd",
    lambda t, violate: t.open_session().send_resume(cwd="/other" if violate else "/work/"),
    side=CLIENT,
)
add_v2_case(
    "resume.failure",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .send_error(-32603)
        .apply_if(violate, lambda t: t.send_message())
        .add_round_trip()
    ),
)
add_v2_case(
    "resume.failure:requests",
    lambda t, violate: (
        t.add_handshake()
        .send_resume()
        .request_form()
        .apply_if(not violate, lambda t: t.withdraw_request())
        .move_oldest_request_last()
        .send_error(-32603)
    ),
    partial=True,
)


add_v2_case(
    "subagent.replay:recorded-request",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .request_permission("c")
        .select_option()
        .end_turn()
        .close_session()
        .send_load()
        .announce_child()
        .apply_if(not violate, lambda t: t.send_marker("c"))
        .request_permission("c")
    ),
)
add_v2_case(
    "replay.complete:rejected",
    lambda t, violate: (
        t.open_session()
        .send_load(replayFrom={"type": "_custom"})
        .apply_if(violate, lambda t: t.send_marker())
        .send_error(-32602)
    ),
    partial=True,
)
add_v2_case(
    "replay.history-only:live",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_load()
        .apply_if(violate, lambda t: t.send_update("notice", severity="info", title="New"))
        .send_result()
    ),
    partial=True,
)
COMMANDS = [{"type": "command", "name": "a", "description": ""}]
add_v2_case(
    "session.initial-state",
    lambda t, violate: (
        t.open_session(availableCommands=COMMANDS)
        .send_resume()
        .send_result(availableCommands=[] if violate else COMMANDS)
    ),
)
add_v2_case(
    "session.initial-state",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session()
        .send_update("config_option_update", configOptions=[build_select()])
        .send_result(sessionId="s", configOptions=[] if violate else [build_select()])
    ),
)
add_v2_case(
    "subagent.replay",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_message("agent_message", "a", session="c")
        .send_message("agent_message", "b", session="c")
        .end_turn()
        .close_session()
        .send_load()
        .announce_child()
        .send_message("agent_message", "b" if violate else "a", session="c")
        .send_message("agent_message", "a" if violate else "b", session="c")
    ),
)
