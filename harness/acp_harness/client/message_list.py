"""Groups the streamed text of one turn into messages."""

from acp_harness.client.results import AgentMessage


class MessageList:
    """The agent's messages, or its thoughts, in order of their first chunk."""

    def __init__(self, has_upserts: bool) -> None:
        """With `has_upserts`, a chunk may continue any message; otherwise only the last."""
        self.is_open = False
        """Whether a chunk without an id continues the last message."""
        self._has_upserts = has_upserts
        self._messages: list[tuple[str, list[str]]] = []
        self._by_id: dict[str, list[str]] = {}

    def append_text(self, message_id: str, text: str) -> None:
        """Append the `text` of a chunk."""
        if self._has_upserts:
            self._get_chunks(message_id).append(text)
        elif (
            self._messages and self._messages[-1][0] == message_id and (message_id or self.is_open)
        ):
            self._messages[-1][1].append(text)
        elif text:
            self._messages.append((message_id, [text]))
            self.is_open = True

    def replace_text(self, message_id: str, text: str) -> None:
        """Replace the text of a message, which keeps its position."""
        self._get_chunks(message_id)[:] = [text]

    def build_messages(self) -> tuple[AgentMessage, ...]:
        """Return the messages that have text."""
        messages = []
        for message_id, chunks in self._messages:
            if text := "".join(chunks):
                messages.append(AgentMessage(message_id, text))
        return tuple(messages)

    def _get_chunks(self, message_id: str) -> list[str]:
        if message_id not in self._by_id:
            self._by_id[message_id] = []
            self._messages.append((message_id, self._by_id[message_id]))
        return self._by_id[message_id]
