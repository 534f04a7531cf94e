"""Finds the text that a whole-message upsert adds to the chunks that were already delivered."""

import zlib

MAX_MESSAGES = 1000


class MessageDeltas:
    """Stores only the length and checksum of each message's text, so memory use is constant."""

    def __init__(self) -> None:
        self._digests: dict[str, tuple[int, int]] = {}

    def append_text(self, message_id: str, text: str) -> None:
        """Record that `text` was appended to a message."""
        length, checksum = self._digests.get(message_id, (0, 0))
        self._digests[message_id] = length + len(text), zlib.crc32(text.encode(), checksum)
        if len(self._digests) > MAX_MESSAGES:
            del self._digests[next(iter(self._digests))]

    def replace_text(self, message_id: str, text: str) -> str:
        """Record a replacement. Return what `text` adds to the old text, or all if it differs."""
        length, checksum = self._digests.pop(message_id, (0, 0))
        self.append_text(message_id, text)
        is_extension = len(text) >= length and zlib.crc32(text[:length].encode()) == checksum
        return text[length:] if is_extension else text
