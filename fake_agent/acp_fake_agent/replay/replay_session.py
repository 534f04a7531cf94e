"""Matches a live client's messages to one recorded process, and translates ids and placeholders."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from acp_fake_agent.replay.entry_queue import EntryQueue, Lane, Step
from acp_fake_agent.replay.turn_state import TurnState
from acp_harness.cassette.match import Difference, Matcher, mask_mcp_ports
from acp_harness.cassette.placeholders import (
    SETUP_METHODS,
    WORKSPACE,
    Bindings,
    Root,
    get_command_workspace,
    list_system_roots,
    list_workspaces,
    may_have_placeholders,
)
from acp_harness.cassette.rewrite import Change, map_event, map_strings, replace_nested
from acp_harness.protocol import V1
from acp_harness.wire.json_access import get_nested, get_string, get_text
from acp_harness.wire.jsonrpc import IdKey, make_id_key
from acp_harness.wire.lazy_codec import encode
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import CLIENT, Entry, Event, Exit, Junk, Message

_CANCEL = "$/cancel_request"
_KEY_FIELD = "idempotencyKey"
_ECHOED_ID_FIELDS = frozenset({"id", "sessionId", "toolCallId", "optionId", "terminalId"})


class ReplaySession:
    """The recording at `index` of a cassette, with the live values of its ids and placeholders."""

    def __init__(
        self,
        index: int,
        entries: Iterator[Entry | bytes],
        matcher: Matcher,
        roots: Iterable[Root],
        environ: Mapping[str, str],
        cwd: str,
    ) -> None:
        self.index = index
        self.queue = EntryQueue(entries)
        self.bindings = Bindings([*roots, *list_system_roots(environ, cwd)], self._find_secret)
        self.workspaces: list[str] = []
        """The directories that the live client named. Replay writes nowhere else."""
        self.pending_requests: RequestTracker[Step] = RequestTracker()
        """The client's pending requests, by live id."""
        self.live_ids: dict[tuple[str, str], str] = {}
        """The live id of each session, terminal and prompt, by field name and recorded id."""
        self.setup_params: dict[str, Message] = {}
        """The live params of the request that opened each session, by recorded session id."""
        self.received: list[int] = []
        """The entry indexes of the steps that the client has sent."""
        self.is_command = False
        self.turns = TurnState()
        """Fed with the recorded messages as they are played."""
        self._matcher, self._environ, self._cwd = matcher, environ, cwd
        self._client_bindings: dict[str, str] = {}
        self._recorded_ids: dict[IdKey, Any] = {}

    def accepts_arguments(self, recorded: list[str], live: list[str]) -> bool:
        self.is_command = bool(live) and "acp" not in live and not self.uses_acp()
        if self.is_command:
            self.workspaces.append(get_command_workspace(live, self._cwd))
            self.bindings.store_bindings({f"/~{WORKSPACE}~": self.workspaces[0]})
        new_bindings: dict[str, str] = {}
        if self._matcher.compare_values(
            {"argv": recorded}, {"argv": live}, "", self.bindings, new_bindings
        ):
            return False
        self.bindings.store_bindings(new_bindings)
        return True

    def inherit_state(self, previous: "ReplaySession") -> None:
        """Continue the process of `previous`, with its workspaces, ids and placeholder values."""
        self.turns = TurnState(previous.turns.version)
        self.workspaces += previous.workspaces
        self.live_ids |= previous.live_ids
        self.setup_params |= previous.setup_params
        self.bindings.store_bindings(previous._client_bindings)

    def list_waiting_lanes(self) -> set[Lane]:
        """Return the lanes in which the client awaits a response or the end of a turn."""
        lanes = {request.lane for request in self.pending_requests}
        return lanes | {turn.session_id for turn in self.turns.get_open_turns()}

    def can_send_raw_updates(self) -> bool:
        """Return whether updates need no parsing: no id is renamed, and none can end a turn."""
        return not (self.live_ids or self.bindings.masked_values) and self.turns.version is V1

    def uses_acp(self) -> bool:
        first = self.queue.find_first_awaited()
        return first is not None and first.kind == "request"

    def reads_input(self) -> bool:
        """Return whether to read stdin.

        A command that was recorded without input must not block.
        """
        return not self.is_command or bool(self.received or self.queue.find_first_awaited())

    def find_step(self, item: Message | Junk) -> tuple[Step, dict[str, str]] | None:
        """Return the step that the client's `item` matches, and the placeholder values it binds."""
        item = self.to_recorded_message(item)
        for step in self.queue.iter_candidates(item):
            new_bindings: dict[str, str] = {}
            if not self.find_differences(step, item, new_bindings):
                return step, new_bindings
        return None

    def accept_step(self, item: Any, step: Step, new_bindings: dict[str, str]) -> None:
        step.received = True
        if isinstance(step.event, dict):
            self.turns.track_message(CLIENT, step.event)
        self.received.append(step.entry_index)
        self._client_bindings |= new_bindings
        self.bindings.store_bindings(new_bindings)
        if step.kind == "request":
            step.live_id = item["id"]
            self.pending_requests.add(item["id"], step)
            self._recorded_ids[make_id_key(item["id"])] = step.event["id"]
            self.workspaces += list_workspaces([item])
            if step.method in SETUP_METHODS:
                step.live_params = item.get("params")
            if key := get_string(step.event, "params", _KEY_FIELD):
                self.live_ids[_KEY_FIELD, key] = get_text(item, "params", _KEY_FIELD)
        elif terminal_id := _get_created_terminal_id(step.event):
            self.live_ids["terminalId", terminal_id] = _get_created_terminal_id(item) or terminal_id

    def fast_forward(
        self, history: list[Message | Junk], sessions: list[str], pending_ids: Container[Any]
    ) -> bool:
        """Apply `history` without emitting output, and return whether all of it matches.

        `sessions` are the session ids already sent to the client, and `pending_ids` its pending
        requests.
        """
        session_ids = iter(sessions)
        for item in history:
            if (match := self.find_step(item)) is None:
                return False
            self.accept_step(item, *match)
            while (step := self.queue.peek_step()) and not step.is_awaited:
                is_due = step.request is not None and step.request.live_id in pending_ids
                if is_due or isinstance(step.event, Exit):
                    break
                self.queue.mark_played(step)
                if step.sender != CLIENT and not step.is_file_event:
                    self.to_live_event(step)
                if isinstance(session_id := get_nested(step.event, "result", "sessionId"), str):
                    self.live_ids["sessionId", session_id] = next(session_ids, session_id)
        return True

    def find_differences(
        self, step: Step, item: Any, new_bindings: dict[str, str]
    ) -> list[Difference]:
        recorded, live = _mask_ids(step.event), _mask_ids(item)
        if step.has_volatile_result and "result" in live:
            live["result"] = recorded["result"]
        keys = [get_string(message, "params", _KEY_FIELD) for message in (recorded, live)]
        # A new key matches a new key. A retry must repeat the key that it did in the recording.
        if all(key and (_KEY_FIELD, key) not in self.live_ids for key in keys):
            live = replace_nested(live, ("params", _KEY_FIELD), keys[0])
        return self._matcher.compare_values(
            recorded, live, step.method, self.bindings, new_bindings
        )

    def compare_mcp_outcome(self, recorded: Message, live: Message) -> list[Difference]:
        """Return the differences between two outcomes of an MCP call, and bind the live values."""
        new_bindings: dict[str, str] = {}
        differences = self._matcher.compare_values(
            recorded, live, "mcp", self.bindings, new_bindings
        )
        self.bindings.store_bindings(new_bindings)
        return differences

    def to_recorded_message(self, item: Any) -> Any:
        """Return the client's `item` with live ids replaced by recorded ids."""
        if isinstance(item, Junk):
            return item
        if item.get("method") == _CANCEL:
            key = make_id_key(get_nested(item, "params", "requestId"))
            if key in self._recorded_ids:
                item = item | {"params": item["params"] | {"requestId": self._recorded_ids[key]}}
        names = {(key, live): name for (key, name), live in self.live_ids.items()}
        if live_key := get_string(item, "params", _KEY_FIELD):  # It may equal another recorded key.
            names.setdefault((_KEY_FIELD, live_key), "(new key)")
        return map_strings(item, _build_id_mapper(names)) if names else item

    def to_live_event(self, step: Step) -> Event:
        """Return the event of an agent `step` with live ids and placeholder values."""
        event: Any = step.event
        if type(event) is dict:
            self.turns.track_message(step.sender, event)
        if self.bindings.masked_values:
            event = map_event(event, self._replace_masked)
        if type(event) is not dict or may_have_placeholders(encode(event)):
            event = map_event(event, lambda text, _: self.bindings.fill_placeholders(text))
        if self.live_ids:
            event = map_event(event, _build_id_mapper(self.live_ids))
        if step.request is not None and step.request.sender == CLIENT:
            if step.request.live_params is not None:
                session_id = get_text(step.event, "result", "sessionId")
                session_id = session_id or get_text(step.request.event, "params", "sessionId")
                self.setup_params[session_id] = step.request.live_params
            event = event | {"id": step.request.live_id}
            self.pending_requests.remove(step.request.live_id, step.request)
        live: Event = event
        return live

    def _replace_masked(self, text: str, key: str) -> str:
        """Leave the ids that the client echoes as they are, even if a masked value is in one."""
        return text if key in _ECHOED_ID_FIELDS else self.bindings.replace_masked(text)

    def _find_secret(self, name: str) -> str | None:
        from acp_fake_agent.replay.live_secrets import find_live_secret

        return find_live_secret(name, self.workspaces, self._environ)


def _build_id_mapper(names: dict[tuple[str, str], str]) -> Change:
    return lambda text, key: names.get((key, text), text)


def _get_created_terminal_id(event: Any) -> str | None:
    terminal_id = get_nested(event, "result", "terminalId")
    return terminal_id if isinstance(terminal_id, str) else None


def _mask_ids(event: Any) -> Message:
    """Return `event` for comparison, without the ids that its sender may choose."""
    if isinstance(event, Junk):
        return {"stdin": event.data.decode(errors="surrogateescape")}
    event = mask_mcp_ports(event)
    if _get_created_terminal_id(event):
        event = event | {"result": event["result"] | {"terminalId": "(any)"}}
    return event | {"id": "(any)"} if "id" in event and "method" in event else dict(event)
