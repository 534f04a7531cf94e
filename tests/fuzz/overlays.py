"""Faults of the fake for the tests of sequences, on v1: `--fault overlays.py:CLASS`."""

from acp_fake_agent.faults.overlay import Overlay
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError, build_error


def is_prompt(message):
    return (message or {}).get("method") == "session/prompt"


class FailsLastPrompt(Overlay):
    """Fails the last prompt of the fixed sequences. No sequence shows it on a new process."""

    failing_number = 13
    prompt_count = 0

    def incoming(self, message, request):
        self.prompt_count += is_prompt(message)
        if is_prompt(message) and self.prompt_count == self.failing_number:
            self.send(build_error(message["id"], RpcError(INTERNAL_ERROR)))
            return ()
        return (message,)


class FailsSecondPrompt(FailsLastPrompt):
    """No sequence shows it on a reused process."""

    failing_number = 2


class DropsCloseDuringPermissionRequest(Overlay):
    is_blocked = False

    def outgoing(self, message, request):
        self.is_blocked |= message.get("method") == "session/request_permission"
        return (message,)

    def incoming(self, message, request):
        self.is_blocked &= "method" in message
        return () if self.is_blocked and message["method"] == "session/close" else (message,)
