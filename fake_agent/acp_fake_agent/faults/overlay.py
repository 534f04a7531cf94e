"""Middleware between stdio and the fake's behaviour, and the lookup of `--fault NAME`."""

from collections.abc import Iterable
from typing import Any

from acp_fake_agent.runtime.stdio import StdioConnection
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message, Side


class Overlay:
    """Intercepts traffic. Each hook returns the items to forward: none, one or several.

    An instance serves one process, so its attributes are the fault's state. Hooks may modify the
    message that they receive. `link` provides timers, stderr and exit.
    """

    link: StdioConnection

    def __init__(self) -> None:
        self._requests: DuplexRequestTracker[Message] = DuplexRequestTracker()

    def start(self) -> None:
        """Called once, with `link` set, before any traffic."""

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        """Filter one read from stdin, before framing."""
        return (data,)

    def handle_invalid_line(self, junk: Junk) -> Iterable[Message | Junk]:
        """Filter a line from the client that contains no JSON object."""
        return (junk,)

    def incoming(self, message: Message, request: Message | None) -> Iterable[Message | Junk]:
        """Filter a message from the client. For a response, `request` is what it answers."""
        return (message,)

    def outgoing(self, message: Message, request: Message | None) -> Iterable[Message | bytes]:
        """Filter a message to the client. For a response, `request` is what it answers.

        Bytes are written unchanged, so they need their own newline.
        """
        return (message,)

    def handle_output_bytes(self, data: bytes) -> Iterable[bytes | float]:
        """Filter an encoded line. A number in the result is a pause, in seconds, between writes."""
        return (data,)

    def handle_eof(self) -> bool:
        """Called when stdin closes. Returning False hides the EOF, so the process keeps running."""
        return True

    def send(self, message: Message) -> None:
        """Send `message` to the client, bypassing this overlay's hooks."""
        self.link.send_message(message, past=self)

    def deliver(self, message: Message) -> None:
        """Pass `message` to the behaviour as if the client had sent it."""
        self._track_message(CLIENT, message)
        self.link.deliver_input(message, past=self)

    def filter_input(self, item: Message | Junk) -> Iterable[Message | Junk]:
        if isinstance(item, Junk):
            return self.handle_invalid_line(item)
        return self.incoming(item, self._track_message(CLIENT, item))

    def filter_output(self, item: Message | bytes) -> Iterable[Message | bytes]:
        if isinstance(item, bytes):
            return (item,)
        # Copied because the behaviour may retain parts of the message, which hooks modify.
        return self.outgoing(_copy_json(item), self._track_message(AGENT, item))

    def filter_output_bytes(self, piece: bytes | float) -> Iterable[bytes | float]:
        return self.handle_output_bytes(piece) if isinstance(piece, bytes) else (piece,)

    def _track_message(self, sender: Side, message: Message) -> Message | None:
        """Return the request of a response. A request is copied, since hooks may modify it."""
        is_request = get_message_kind(message) == "request"
        return self._requests.track_message(
            sender, message, _copy_json(message) if is_request else message
        )


def _copy_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_json(item) for key, item in value.items()}
    return [_copy_json(item) for item in value] if isinstance(value, list) else value
