"""The turn interface. Every backend produces ACP session updates through it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

Update: TypeAlias = dict[str, Any]
"""The `update` of a `session/update`. A `tool_call` carries Cursor's tool name as `name` and its
arguments as `rawInput`; cost arrives as a `usage_update`."""

Listener: TypeAlias = Callable[[list[Update]], Awaitable[None]]
"""Receives the updates of one read, in order; reading pauses until it returns.

An empty list means that the agent sent some other message.
"""

PermissionHandler: TypeAlias = Callable[[dict[str, Any]], Awaitable[str | None]]
"""Receives the params of a permission request and returns an `optionId`, or None for `cancelled`.

It is called after the listener has received all earlier updates.
"""


class Image(NamedTuple):
    """An image in a prompt. `data` is base64."""

    mime_type: str
    data: str


@dataclass(frozen=True)
class Failure:
    """Why a turn, or the start of a conversation, failed."""

    text: str
    """The backend's complete error text."""
    code: int | str | None = None
    """A JSON-RPC error code, an SDK error code, or an SDK run status (`error`, `expired`)."""
    exceptions: tuple[str, ...] = ()
    """The names of an SDK exception's class and its bases."""
    http_status: int | None = None
    retry_after: Any = None
    """The backend's value, unparsed."""
    exit_status: int | None = None
    """Set if the failure is that the agent's process ended."""
    gone: bool = False
    """The agent failed to start or has exited: the conversation accepts no more turns."""


IMAGES_UNSUPPORTED = Failure("The agent does not accept images.")


class BackendError(Exception):
    """A conversation could not be opened."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.text)
        self.failure = failure


@dataclass(frozen=True)
class Outcome:
    """How a turn ended."""

    stop_reason: str | None = None
    """An ACP stop reason, or None if the backend reported none."""
    usage: dict[str, Any] | None = None
    """Token counts under the backend's own names."""
    failure: Failure | None = None


class Conversation(Protocol):
    """One session with an agent; one turn at a time."""

    resumed: bool
    """Whether it continues an earlier one. Agents reuse ids, so the id does not show this."""
    may_report_cost: bool
    """False if the agent is known never to send a cost."""

    @property
    def session_id(self) -> str | None:
        """The id that resumes this conversation, once the agent has sent it."""

    async def send_prompt(
        self,
        prompt: str,
        listener: Listener,
        handle_permission: PermissionHandler,
        *,
        images: Sequence[Image] = (),
    ) -> Outcome:
        """Run one turn. A failure is part of the outcome; only the callbacks' errors are raised.

        Updates that arrive after the turn go to the same listener, until the next turn. A backend
        that cannot deliver `images` fails with `IMAGES_UNSUPPORTED`.
        """

    def cancel_turn(self) -> None:
        """Request cancellation of the open turn without waiting. Safe inside the callbacks.

        `send_prompt` then returns within `GRACE_SECONDS`: an unresponsive agent is terminated.
        """

    async def close(self) -> None:
        """Cancel an open turn and release the conversation's resources."""


class Backend(Protocol):
    """A connection method to an agent, in one workspace."""

    async def open_conversation(
        self, *, model: str | None = None, resume: str | None = None
    ) -> Conversation:
        """Start a conversation, or continue the one with the id `resume` if the agent can.

        Raises `BackendError`, with the code -32602 if the agent rejects `model`.
        """

    async def close(self) -> None:
        """Terminate every process that the backend started."""
