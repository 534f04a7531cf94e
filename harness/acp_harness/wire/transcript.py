"""The transcript: all events between one client and one agent process, in order.

The client, the recorder, the fuzzer and the suites all produce this list, the checker reads it,
and a cassette stores it. The fake imports this module at start-up, so it must not use dataclasses.
"""

from typing import Any, Final, Literal, NamedTuple, TypeAlias

Side: TypeAlias = Literal["client", "agent"]
CLIENT: Final = "client"
AGENT: Final = "agent"

Message: TypeAlias = dict[str, Any]
"""A line that held one JSON object. It need not be valid JSON-RPC."""

JunkReason: TypeAlias = Literal["blank", "not-utf8", "not-json", "not-object", "batch", "unended"]


class Junk(NamedTuple):
    """A line that is not a JSON object, or (`unended`) the bytes between the last LF and EOF."""

    data: bytes
    reason: JunkReason


class Stderr(NamedTuple):
    """Text that the sender wrote to its standard error."""

    text: str


class Eof(NamedTuple):
    """The sender closed its end of the connection."""


class Exit(NamedTuple):
    """The sender's process ended. A negative status is the signal that ended it."""

    status: int


FileState: TypeAlias = str | dict[str, Any]
"""Identifies the content of a file at one time. It is stored in a cassette as it is."""


class Hunk(NamedTuple):
    """Replaces `removed` lines, from the zero-based `line` of the prior content, with `added`."""

    line: int
    removed: int
    added: bytes


class FileChange(NamedTuple):
    """The agent changed a file by itself. `path` is relative to the workspace; None deletes."""

    path: str
    content: bytes | None
    executable: bool = False
    before: FileState | None = None
    """The state that the change applies to. Version 1 cassettes have none."""
    patch: tuple[Hunk, ...] | None = None
    """The change as edits to the prior content. `content` is then empty."""
    after: FileState | None = None
    """The state that `patch` produces."""


class FileRead(NamedTuple):
    """The agent read a file by itself, whose state was `digest`."""

    path: str
    digest: FileState


EffectKind: TypeAlias = Literal["mcp", "git"]


class Effect(NamedTuple):
    """The agent called an MCP server of the client's, or made git commits."""

    kind: EffectKind
    data: Message
    """The fields that docs/cassette-format.md lists for `kind`."""


Event: TypeAlias = Message | Junk | Stderr | Eof | Exit | FileChange | FileRead | Effect


class Entry(NamedTuple):
    """One event and its sender."""

    sender: Side
    message: Event
    at: float = 0.0
    """Seconds since the agent process started."""
    writes: tuple[bytes, ...] | None = None
    """The exact bytes, write by write, if serialization or write boundaries matter. A write may
    contain later entries too, which then have an empty tuple."""


Transcript: TypeAlias = list[Entry]


def get_other_side(side: Side) -> Side:
    """Return the peer of `side`."""
    return AGENT if side == CLIENT else CLIENT
