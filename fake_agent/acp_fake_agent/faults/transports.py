"""Faults of framing, in the reader and in the writer."""

import json
from collections.abc import Iterable

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    on_result,
    register_overlay,
)
from acp_fake_agent.faults.overlay import Overlay
from acp_harness.wire.lazy_codec import encode
from acp_harness.wire.transcript import Message

LINE_LIMIT = 64 * 1024


@register_overlay("stdio.any-chunking/long-line")
class LineLimitFault(Overlay):
    """Exits on a line above `LINE_LIMIT`, like asyncio's reader with its default limit."""

    _partial_line_length = 0

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        lengths = [len(line) for line in data.split(b"\n")]
        lengths[0] += self._partial_line_length
        self._partial_line_length = lengths[-1]
        if max(lengths) <= LINE_LIMIT:
            return (data,)
        self.link.queue_stderr("ValueError: a line is longer than the limit\n")
        self.link.queue_exit(1)
        return ()


@register_overlay("stdio.any-chunking/decode-each-read")
class PerReadDecodeFault(Overlay):
    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        return (data.decode(errors="replace").encode(),)


@register_overlay("stdio.any-chunking/unicode-line-breaks")
class UnicodeLineBreakFault(Overlay):
    """Splits lines at Unicode line breaks, like `str.splitlines`."""

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        for mark in "\u2028\u2029\x85":
            data = data.replace(mark.encode(), b"\n")
        return (data,)


@register_overlay("stdio.any-chunking/one-message-a-read")
class OneMessagePerReadFault(Overlay):
    """Parses all the lines of a read as one."""

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        return (data.replace(b"\n", b" ", max(data.count(b"\n") - 1, 0)),)


@register_overlay("stdio.any-chunking/crlf")
class CarriageReturnFault(Overlay):
    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        return (data.replace(b"\r", b"\\r"),)


@register_overlay("stdio.stdout-clean")
class StartupBannerFault(Overlay):
    def start(self) -> None:
        self.link.write(b"Migrating the database...\n")


@register_overlay("stdio.exit-on-eof")
class IgnoredEofFault(Overlay):
    def handle_eof(self) -> bool:
        return False


@register_overlay("rpc.bad-input")
class SilentParseErrorFault(Overlay):
    def outgoing(self, message: Message, request: Message | None) -> Iterable[Message]:
        return () if message.get("id", 0) is None else (message,)


@on_result("stdio.utf8", "session/prompt")
def _send_latin_1(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(
        0, encode(intercepted.build_text_chunk("café")).decode().encode("latin-1", "replace")
    )


@on_result("stdio.one-line", "session/prompt")
def _send_indented_json(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(
        0, json.dumps(intercepted.build_text_chunk("."), indent=2).encode() + b"\n"
    )


@on_result("stdio.no-batch", "session/prompt")
def _send_batch(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(
        0, encode([intercepted.build_text_chunk("."), intercepted.build_text_chunk(".")])
    )
