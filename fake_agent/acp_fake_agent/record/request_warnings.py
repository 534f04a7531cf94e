"""Names the recorded requests that a replay without `trusted` changes or refuses."""

from collections.abc import Iterator

from acp_fake_agent.replay.file_system import (
    EFFECT_METHODS,
    TERMINAL_METHOD,
    TRUST_OPTION,
    is_inside_workspaces,
)
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.packed import list_unpacked_entries
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import AGENT, Message


def iter_request_warnings(recording: Recording) -> Iterator[str]:
    """Yield a warning for each terminal and for each rejected write outside the workspaces."""
    requests: RequestTracker[Message] = RequestTracker()
    for sender, event, _, _ in list_unpacked_entries(recording.process.transcript):
        if not isinstance(event, dict) or "id" not in event:
            continue
        if sender == AGENT:
            if event.get("method") in EFFECT_METHODS:
                requests.add(event["id"], event)
        elif "method" not in event and (request := requests.pop(event["id"])):
            yield from _describe_exchange(request, event, recording)


def _describe_exchange(request: Message, response: Message, recording: Recording) -> Iterator[str]:
    path, is_terminal = get_text(request, "params", "path"), request["method"] == TERMINAL_METHOD
    refusal = f"replay will fail without {TRUST_OPTION}: the client rejected"
    if "error" not in response:
        if is_terminal:
            yield (
                "replay gives the client's terminal a stub that prints the recorded output, and "
                "applies the command's file changes. If the client or the test checks the "
                f"command, pass {TRUST_OPTION}"
            )
    elif is_terminal:
        if get_nested(response, "error", "code") != METHOD_NOT_FOUND:
            yield f"{refusal} a terminal command"
    elif not is_inside_workspaces(path, recording.workspaces):
        yield f"{refusal} a write to {path}, which is outside the workspace"
