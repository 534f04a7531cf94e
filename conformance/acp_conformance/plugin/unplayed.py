"""Finds recorded processes and client messages that a replayed test omitted."""

from acp_fake_agent.replay import drift
from acp_fake_agent.replay.recording_selector import RawProcess
from acp_fake_agent.replay.shared_state import STARTED
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import AGENT, Junk, Message


def find_first_unplayed(
    processes: list[RawProcess], sent: set[tuple[int, ...]], *, is_shared: bool = False
) -> str | None:
    """Return a drift report for the first process or client message that is not in `sent`.

    After the agent's last message only requests are required: a replay that is killed at that point
    may not have read a notification or response. If `is_shared`, processes with equal traffic all
    replay the first such recording, so one that was not started is not reported.
    """
    for index, (argv, entries) in enumerate(processes):
        if (index, STARTED) not in sent:
            if is_shared:
                continue
            return drift.format_missing_process(argv)
        omitted: Message | Junk | None = None
        for entry_index, item in enumerate(entries):
            if isinstance(item, bytes):
                is_required = True
            elif not isinstance(event := item.message, dict | Junk):
                continue
            elif not (is_required := item.sender == AGENT) and (index, entry_index) not in sent:
                is_required = isinstance(event, dict) and get_message_kind(event) == "request"
                omitted = event if omitted is None else omitted
            if is_required and omitted is not None:
                return drift.format_missing_message(None, omitted, closed=True)
    return None
