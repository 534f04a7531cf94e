"""Turn tracking for ACP v1."""

from collections.abc import Sequence

from acp_harness.protocol.turns import Turn, TurnTracker
from acp_harness.wire.transcript import Message


class V1TurnTracker(TurnTracker):
    """A turn ends with the response to its prompt request."""

    def _handle_result(self, turn: Turn, result: Message) -> Sequence[Turn]:
        return (self._end_turn(turn, result),)
