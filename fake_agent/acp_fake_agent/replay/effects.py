"""Reproduces the recorded MCP calls and git commits of one agent process."""

import json
from collections.abc import Callable
from contextlib import suppress

from acp_fake_agent.replay import drift
from acp_fake_agent.replay.entry_queue import Step
from acp_fake_agent.replay.file_editor import describe_unresolved
from acp_fake_agent.replay.file_system import RefusedError
from acp_fake_agent.replay.git_commits import apply_commits
from acp_fake_agent.replay.git_repository import GitError
from acp_fake_agent.replay.mcp_calls import McpCaller, McpCallError
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_fake_agent.runtime.tasks import TaskGenerator
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import Effect

_ABBREVIATED_ID_LENGTHS = range(7, 13)


def start_mcp_servers(session: ReplaySession, caller: McpCaller) -> None:
    """Start the servers that the recording will call, since a client may wait for their start."""
    for step in session.queue.list_remaining():
        if type(step.event) is Effect and "method" in step.event.data:
            session_id = get_text(step.event.data, "sessionId")
            live_id = session.live_ids.get(("sessionId", session_id), session_id)
            with suppress(McpCallError):  # The call reports it, unless its session opens later.
                call = step.event.data | {"sessionId": live_id}
                caller.start_server(call, session.setup_params.get(session_id, {}))


def perform_effect(
    step: Step, session: ReplaySession, caller: McpCaller, is_temporary: Callable[[str], bool]
) -> TaskGenerator[str | None]:
    """Perform the `Effect` of `step`. Return a drift report, or None on success."""
    recorded, live = step.event, session.to_live_event(step)
    assert isinstance(live, Effect)
    try:
        if recorded.kind == "mcp" and "method" not in recorded.data:
            call, outcome = yield from caller.finish_call(live.data)
            expected = {k: v for k, v in recorded.data.items() if k in ("result", "error")}
            differences = session.compare_mcp_outcome(expected, outcome)
            if differences:
                return drift.format_mcp_mismatch(call, differences, session.bindings)
        elif placeholders := session.bindings.find_unresolved(json.dumps(recorded.data)):
            raise RefusedError(describe_unresolved(placeholders))
        elif recorded.kind == "mcp":
            setup_params = session.setup_params.get(get_text(recorded.data, "sessionId"), {})
            yield from caller.start_call(live.data, setup_params)
        else:
            for old_id, new_id in apply_commits(
                live.data, session.workspaces, is_temporary
            ).items():
                lengths = (*_ABBREVIATED_ID_LENGTHS, None) if old_id else ()
                session.bindings.masked_values |= {old_id[:n]: new_id[:n] for n in lengths}
    except (McpCallError, GitError, ValueError) as error:
        return drift.format_failed_effect(recorded, str(error))
    return None
