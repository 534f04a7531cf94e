"""Tracks prompt turns on a connection whose protocol version is not known in advance."""

from collections.abc import Sequence

from acp_harness.protocol import V1, VERSIONS, ProtocolVersion, Turn
from acp_harness.wire.json_access import get_integer
from acp_harness.wire.transcript import AGENT, Message, Side


class TurnState:
    """Uses the turn rules of `version` until an `initialize` result selects another."""

    def __init__(self, version: ProtocolVersion = V1) -> None:
        self.version = version
        self._tracker = version.create_turn_tracker()

    def track_message(self, sender: Side, message: Message) -> Sequence[Turn]:
        """Process the next message, and return the turns that it ends."""
        if sender == AGENT and "result" in message and not self.get_open_turns():
            version = VERSIONS.get(get_integer(message, "result", "protocolVersion") or 0)
            if version is not None:
                self.version, self._tracker = version, version.create_turn_tracker()
        return self._tracker.track_message(sender, message)

    def get_open_turns(self) -> list[Turn]:
        return self._tracker.get_open_turns()
