"""A session and its stored fields."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from acp_fake_agent.state import StateStore, generate_uuid
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.steps.mcp import McpServer

CHILD_ID_INFIX = ".child-"
_STORED_FIELDS = ("id", "cwd", "roots", "title", "updated", "archived", "settings", "counter")


class BackgroundWork(NamedTuple):
    """A terminal or tool call that runs on after its turn."""

    reference: Message
    """Its element of a `background` list."""
    update: Message
    """The update that describes its current state."""
    cancel: Callable[[], object]


class Session:
    """A session, or a subagent's session, which shares its root's history and counter."""

    def __init__(self, cwd: str, settings: dict[str, Any]) -> None:
        self.id = generate_uuid()
        self.cwd = cwd
        self.roots: list[str] = []
        self.title: str | None = None
        self.updated = time.time()
        self.archived = False
        self.settings = settings
        """The value of each config option, by id."""
        self.counter = 0
        self.servers: list[McpServer] = []
        self.root = self
        self.parent: Session | None = None
        self.state = "idle"
        self.background_work: dict[str, BackgroundWork] = {}
        """By terminal id or tool call id."""
        self._unsaved: list[Message] = []

    @classmethod
    def from_stored_info(cls, info: dict[str, Any]) -> "Session":
        session = cls(info["cwd"], {})
        vars(session).update(info)
        return session

    def create_child(self) -> "Session":
        child = Session(self.cwd, self.settings)
        child.id = self.generate_id(self.root.id + CHILD_ID_INFIX.rstrip("-"))
        child.root, child.roots, child.servers = self.root, self.roots, self.servers
        child.parent = self
        return child

    def generate_id(self, kind: str) -> str:
        """Return an id with the prefix `kind` that is unique in this session, also after a load."""
        self.root.counter += 1
        return f"{kind}-{self.root.counter}"

    def append_history(self, update: Message) -> None:
        self.root._unsaved.append({"sessionId": self.id, "update": update})

    def read_history(self, state: StateStore) -> list[Message]:
        """Return the params of every update so far, including those of subagents."""
        return [*state.read_history(self.id), *self._unsaved]

    def save_state(self, state: StateStore) -> None:
        self.updated = time.time()
        state.save_session({name: getattr(self, name) for name in _STORED_FIELDS}, self._unsaved)
        self._unsaved = []

    def to_list_entry(self) -> Message:
        """Return the session's element of a `session/list` result."""
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(self.updated))
        entry = {"sessionId": self.id, "cwd": self.cwd, "title": self.title}
        return entry | {"updatedAt": f"{timestamp}.{int(self.updated % 1 * 1000):03}Z"}

    def close_mcp_servers(self) -> None:
        while self.servers:
            self.servers.pop().close()


def is_subagent_update(params: Message) -> bool:
    """Return whether the `session/update` params belong to a child session or refer to one."""
    match params["update"]:
        case {"sessionUpdate": "subagent_update" | "session_message"}:
            return True
        case {"content": [{"type": "session"}]}:
            return True
    return CHILD_ID_INFIX in params["sessionId"]
