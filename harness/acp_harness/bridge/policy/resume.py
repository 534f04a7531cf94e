"""Finding the Cursor chat that a request continues.

An OpenAI request has no session id, so a chat is identified by a hash of its messages.
"""

import hashlib
import re
from typing import NamedTuple

from acp_harness.bridge.policy.request import (
    ChatRequest,
    get_calls,
    get_parts,
    get_role,
    get_tool_call_id,
    join_text_parts,
)
from acp_harness.bridge.policy.values import Json
from acp_harness.wire.framing import encode

MAX_ENTRIES = 64
TTL_SECONDS = 3600

_CHAT = "(session|chat|conversation|thread)"
_CHAT_NOT_FOUND = re.compile(
    rf"\b{_CHAT}( id)?( is| was| has| has been)? "
    "(not found|expired|deleted|missing|invalid|no longer exists)"
    rf"|\b(invalid|no such|no active) {_CHAT}"
    r"|\b(failed to|unable to|could not|cannot) resume"
    r"|\bresume (failed|error)"
    rf"|\b{_CHAT} cannot be resumed"
)
_TRANSIENT_CAUSE = re.compile(
    "auth|token|credential|password|secret|api key|network|connection|offline|quota|usage"
    "|fetch failed|econnrefused|timeout|timed out"
)
_PERMANENT_CAUSE = re.compile(
    "inactiv|idle|policy|retention|archive|purged|deleted|removed|expired"
)


class Chat(NamedTuple):
    """One of Cursor's chats, and when its last turn ended."""

    key: bytes
    session_id: str
    stored_at: float


class ChatStore:
    """The chats that can be resumed."""

    def __init__(self) -> None:
        self._chats: dict[bytes, Chat] = {}

    def store_chat(self, chat: Chat) -> None:
        """Store `chat`, evicting the oldest entry if the store is full."""
        self._chats[chat.key] = chat
        if len(self._chats) > MAX_ENTRIES:
            del self._chats[min(self._chats.values(), key=lambda entry: entry.stored_at).key]

    def pop_chat(self, key: bytes, now: float) -> Chat | None:
        """Remove and return a chat, so that two branches of a conversation never share it."""
        chat = self._chats.pop(key, None)
        return chat if chat and now - chat.stored_at <= TTL_SECONDS else None


def compute_chat_key(workspace: str, request: ChatRequest, messages: list[Json]) -> bytes:
    """Hash `messages`, ignoring the fields that a client may change when it resends them."""
    tools = [[tool.name, tool.description, tool.schema] for tool in request.tools.values()]
    digest = hashlib.sha256(encode([workspace, request.model, tools]))
    for message in messages:
        if get_role(message) != "system":
            other_parts = [part for part in get_parts(message) if not isinstance(part, str)]
            ids = [get_tool_call_id(message), *(call.id for call in get_calls(message))]
            digest.update(
                encode([get_role(message), join_text_parts(message, "").strip(), other_parts, ids])
            )
    return digest.digest()


def is_chat_lost(failure: str) -> bool:
    """Return whether `failure` says that the chat is permanently lost."""
    text = " ".join(failure.lower().split())
    ends = (match.end() for match in _CHAT_NOT_FOUND.finditer(text))
    return any(
        _PERMANENT_CAUSE.search(text, end) or not _TRANSIENT_CAUSE.search(text, end) for end in ends
    )
