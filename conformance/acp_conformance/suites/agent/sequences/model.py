"""The actions on an agent's sessions, and the record of what has happened in each session."""

import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from acp_conformance.suites.agent.support.session import Session, Turn
from acp_conformance.suites.sequences import TransitionTable

ABSENT, IDLE, STREAMING, BLOCKED, CLOSED = "absent", "idle", "streaming", "blocked", "closed"
ACTIVE_STATES: Final = (IDLE, STREAMING, BLOCKED)

TABLE: Final = TransitionTable(
    targets=("A", "B", "C"),
    initial_state=ABSENT,
    transitions={
        "new": {ABSENT: IDLE},
        "prompt": {IDLE: IDLE},
        "abort": {IDLE: IDLE},
        "stream": {IDLE: STREAMING},
        "tool": {IDLE: BLOCKED},
        "approve": {BLOCKED: IDLE},
        "reject": {BLOCKED: IDLE},
        "cancel": dict.fromkeys(ACTIVE_STATES, IDLE),
        "close": dict.fromkeys(ACTIVE_STATES, CLOSED),
        "load": {IDLE: IDLE, CLOSED: IDLE},
        "resume": {IDLE: IDLE, CLOSED: IDLE},
        "configure": {state: state for state in ACTIVE_STATES},
    },
    global_verbs=("list", "prompt-all"),
    final_verbs={
        IDLE: ("prompt",),
        STREAMING: ("cancel", "prompt"),
        BLOCKED: ("approve", "prompt"),
        CLOSED: ("load", "prompt"),
    },
)

FIXED_SEQUENCES: Final = {
    "idle-cancel": "new A, cancel A, prompt A, cancel A, prompt A",
    "after-cancel": "new A, prompt A, stream A, cancel A, prompt A",
    "other-session": "new A, new B, stream A, cancel B, stream B, cancel B, configure B, close B",
    "permissions": "new A, new B, tool A, cancel B, tool B, approve A, reject B",
    "restore": (
        "new A, new B, prompt A, prompt B, close A, resume A, prompt A, close A, load A, list"
    ),
}

TAG_PATTERNS: Final = {
    "user": re.compile("ask[0-9a-f]{10}"),
    "agent": re.compile("say[0-9a-f]{10}"),
}
"""By the role of the message that has the tag."""


class Tags:
    """The strings that identify one turn. They are short, because agents truncate titles."""

    def __init__(self) -> None:
        self.id = secrets.token_hex(5)
        self.prompt = f"ask{self.id}"
        self.reply = f"say{self.id}"
        self.file_name = f"run{self.id}"


@dataclass
class TaggedTurn:
    """A turn, and the tags in its prompt."""

    turn: Turn
    tags: Tags
    marker_file: Path | None = None
    """The file that its command creates."""
    is_endless: bool = False
    """Whether it is certain not to end until the client acts on it."""

    @property
    def is_completed(self) -> bool:
        """Whether it ended normally, with the scripted reply."""
        return self.turn.stop_reason == "end_turn" and self.tags.reply in self.turn.get_text()

    def has_reply(self, *, is_scripted: bool) -> bool:
        """Return whether the cued reply, or any text of a real model, has arrived, even late."""
        text = self.turn.get_text(late=True)
        return self.tags.reply in text if is_scripted else bool(text)


@dataclass(eq=False)
class SessionModel:
    """One session of a sequence. `state` follows the agent, and so can differ from the table's."""

    name: str
    session: Session
    state: str = IDLE
    turns: list[TaggedTurn] = field(default_factory=list)
    unapproved_turns: list[TaggedTurn] = field(default_factory=list)
    """The turns that requested permission for their command, and have not received it."""
    last_call_index: int = -1
    """The transcript index of our latest request or notification about it."""
    is_undefined: bool = False
    """Whether a restore has left it in a state that the specification does not define."""

    @property
    def has_open_turn(self) -> bool:
        """Whether its latest turn was left open."""
        return self.state in (STREAMING, BLOCKED)
