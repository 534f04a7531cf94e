"""Groups transcript entries into the items of the conversation view, for ACP v1 and v2.

Every entry belongs to exactly one item, so that every finding has a position in the view.
"""

import base64
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from acp_conformance.viewer.content import (
    Section,
    build_raw_sections,
    build_tool_section,
    format_content,
)
from acp_conformance.viewer.exchanges import Exchanges, get_update_kind
from acp_conformance.viewer.rows import Row, truncate_text
from acp_harness.wire.json_access import get_array, get_nested, get_object, get_objects, get_text
from acp_harness.wire.transcript import Event, Message, Stderr

_ROLES = {"user_message": "user", "agent_message": "agent", "agent_thought": "thought"}
_REPLAYING_METHODS = frozenset({"session/load", "session/resume"})
_FINAL_STATUSES = ("completed", "failed")
_PLAN_MARKERS = {"completed": "☑", "in_progress": "◩", "cancelled": "☒"}
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)")


@dataclass(slots=True)
class Item:
    """`type` is a role of `_ROLES`, `tool`, `terminal`, `permission`, `plan`, `end` or `event`."""

    type: str
    title: str = ""
    status: str = ""
    detail: str = ""
    entries: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    tool_call: Message = field(default_factory=dict)
    output: bytearray = field(default_factory=bytearray)
    """The output of a terminal. A chunk may end inside a UTF-8 sequence."""
    is_prompt: bool = False

    def to_json(self) -> dict[str, Any]:
        sections = list(map(build_tool_section, get_array(self.tool_call, "content")))
        if self.output:
            output = _ESCAPE_SEQUENCE.sub("", self.output.decode(errors="replace"))
            sections.append(Section("text", "", output))
        return {
            "type": self.type,
            "title": truncate_text(get_text(self.tool_call, "title") or self.title),
            "status": self.status or get_text(self.tool_call, "status"),
            "detail": self.detail or get_text(self.tool_call, "kind"),
            "entries": self.entries,
            "text": "".join(map(truncate_text, self.texts)),
            "sections": [
                section._replace(text=truncate_text(section.text))
                for section in sections + build_raw_sections(self.tool_call)
            ],
        }


@dataclass
class _Session:
    by_id: dict[tuple[str, str], Item] = field(default_factory=dict)
    """Items by type and protocol id."""
    notifications: dict[str, Item] = field(default_factory=dict)
    """The item for each label of the current turn's other notifications."""
    latest: Item | None = None
    """The last item that is not an event. A chunk without a `messageId` may continue it."""


class ConversationBuilder:
    """Takes the entries of `exchanges` in order, and groups them into `items`."""

    def __init__(self, exchanges: Exchanges) -> None:
        self.items: list[Item] = []
        self._exchanges = exchanges
        self._sessions: dict[str, _Session] = defaultdict(_Session)
        self._session = _Session()
        self._request_items: dict[int, Item] = {}
        self._turns_by_end = {turn.end: turn for turn in exchanges.turns}

    def add_entry(self, index: int, row: Row, event: Event) -> None:
        self._session = self._sessions[row.session]
        if isinstance(event, Stderr):
            is_continued = self.items and self.items[-1].title == row.label
            item = self.items[-1] if is_continued else self._create_item("event", row.label)
            item.texts.append(event.text)
        elif not isinstance(event, dict):
            item = self._create_item("event", row.label, detail=row.summary)
        else:
            item = self._handle_turn_end(index, event) or self._handle_message(index, row, event)
        item.entries.append(index)
        if row.kind == "request":
            self._request_items[index] = item

    def _create_item(self, item_type: str, title: str = "", **fields: Any) -> Item:
        self.items.append(item := Item(item_type, title, **fields))
        if item_type != "event":
            self._session.latest = item
        return item

    def _get_or_create_item(self, item_type: str, item_id: str, title: str = "") -> Item:
        if (item_type, item_id) not in self._session.by_id:
            self._session.by_id[item_type, item_id] = self._create_item(item_type, title)
        return self._session.by_id[item_type, item_id]

    def _handle_turn_end(self, index: int, message: Message) -> Item | None:
        outcome = get_object(message, "result") or get_object(message, "params", "update")
        stop_reason = get_text(outcome, "stopReason")
        # In a one-sided log or an excerpt, a stop reason is the only sign of a turn.
        if index not in self._turns_by_end and (not stop_reason or self._exchanges.turns):
            return None
        error = get_object(message, "error") or get_object(outcome, "error")
        status = "error" if error else stop_reason
        return self._create_item(
            "end", "turn ended", status=status, detail=get_text(error, "message")
        )

    def _handle_message(self, index: int, row: Row, message: Message) -> Item:
        if (request := self._exchanges.requests.get(index)) is not None:
            return self._handle_response(self._request_items.pop(request), row, message)
        params, response = get_object(message, "params"), self._exchanges.get_response(index)
        if get_update_kind(message) and (item := self._handle_update(params["update"])):
            return item
        if row.label == "session/prompt":
            return self._handle_prompt(params, get_text(response, "result", "messageId"))
        if row.label == "session/request_permission":
            return self._handle_permission(params, get_object(response, "result", "outcome"))
        if row.label.startswith("terminal/"):
            return self._handle_terminal_request(params, get_object(response, "result"))
        if row.label in _REPLAYING_METHODS:  # The replayed items are displayed again.
            self._sessions[row.session] = _Session()
        if row.kind != "notification" or row.label == "session/cancel":
            status = "error" if row.kind == "error" else ""
            return self._create_item("event", row.label, detail=row.summary, status=status)
        if row.label not in self._session.notifications:
            self._session.notifications[row.label] = self._create_item("event", row.label)
        item = self._session.notifications[row.label]
        item.detail = row.summary
        return item

    def _handle_response(self, item: Item, row: Row, response: Message) -> Item:
        if row.kind == "error":
            item.status = "error"
            item.texts.append("\n" * bool(item.texts) + get_text(response, "error", "message"))
        return item

    def _handle_prompt(self, params: Message, message_id: str) -> Item:
        text = "\n".join(map(format_content, get_array(params, "prompt")))
        item = self._create_item("user", texts=[text], is_prompt=True)
        self._session.notifications.clear()
        if message_id:
            self._session.by_id["user", message_id] = item
        return item

    def _handle_update(self, update: Message) -> Item | None:
        kind = update["sessionUpdate"]
        if role := _ROLES.get(kind.removesuffix("_chunk")):
            return self._handle_message_update(role, update, is_chunk=kind.endswith("_chunk"))
        if kind in ("tool_call", "tool_call_update", "tool_call_content_chunk"):
            return self._handle_tool_update(kind, update)
        if kind in ("plan", "plan_update"):
            return self._handle_plan(get_object(update, "plan") or update)
        if kind in ("terminal_update", "terminal_output_chunk"):
            return self._handle_terminal_update(update)
        return None

    def _handle_message_update(self, role: str, update: Message, *, is_chunk: bool) -> Item:
        latest = self._session.latest
        if message_id := get_text(update, "messageId"):
            item = self._get_or_create_item(role, message_id)
        elif is_chunk and latest and latest.type == role and not latest.is_prompt:
            item = latest
        else:
            item = self._create_item(role)
        if item.is_prompt:  # The agent echoes the prompt, which is already displayed.
            return item
        if is_chunk:
            item.texts.append(format_content(update.get("content")))
        elif "content" in update:
            item.texts = list(map(format_content, get_array(update, "content")))
        return item

    def _handle_tool_update(self, kind: str, update: Message) -> Item:
        tool_call_id = get_text(update, "toolCallId")
        previous = self._session.by_id.get(("tool", tool_call_id))
        if kind == "tool_call" and previous and previous.tool_call.get("status") in _FINAL_STATUSES:
            del self._session.by_id["tool", tool_call_id]  # The agent reuses the id.
        item = self._get_or_create_item("tool", tool_call_id, tool_call_id)
        content = get_array(item.tool_call, "content")
        if kind == "tool_call_content_chunk":
            content.append(update.get("content"))
            item.tool_call["content"] = content
            return item
        # A null field means "unchanged" in v1, and clears the field in v2.
        clears_fields = self._exchanges.version.number > 1
        for key, value in update.items():
            if value is not None or clears_fields:
                item.tool_call[key] = list(value) if isinstance(value, list) else value
        return item

    def _handle_plan(self, plan: Message) -> Item:
        lines = [
            f"{_PLAN_MARKERS.get(get_text(entry, 'status'), '☐')} {get_text(entry, 'content')}"
            for entry in get_objects(plan, "entries")
        ]
        return self._create_item("plan", texts=["\n".join(lines) or get_text(plan, "content")])

    def _handle_permission(self, params: Message, outcome: Message) -> Item:
        tool_call = get_object(params, "toolCall") or get_object(params, "subject", "toolCall")
        announced = self._session.by_id.get(("tool", get_text(tool_call, "toolCallId")))
        names = {
            get_text(option, "optionId"): get_text(option, "name")
            for option in get_objects(params, "options")
        }
        choice = get_text(outcome, "optionId")
        return self._create_item(
            "permission",
            get_text(params, "title") or get_text(announced and announced.tool_call, "title"),
            status=names.get(choice) or choice or get_text(outcome, "outcome") or "no response",
            detail=" / ".join(names.values()),
            texts=[get_text(params, "subject", "command")],
            tool_call=tool_call,
        )

    def _handle_terminal_request(self, params: Message, result: Message) -> Item:
        terminal_id = get_text(params, "terminalId") or get_text(result, "terminalId")
        item = self._get_or_create_item("terminal", terminal_id, terminal_id)
        if command := get_text(params, "command"):
            item.title = " ".join([command, *map(str, get_array(params, "args"))])
        if output := get_text(result, "output"):
            item.output = bytearray(output.encode(errors="replace"))
        item.status = _describe_exit_status(result.get("exitStatus", result)) or item.status
        return item

    def _handle_terminal_update(self, update: Message) -> Item:
        terminal_id = get_text(update, "terminalId")
        item = self._get_or_create_item("terminal", terminal_id, terminal_id)
        item.title = get_text(update, "command") or item.title
        if "output" in update:
            item.output.clear()
        with suppress(ValueError):  # The checker reports invalid base64.
            item.output += base64.b64decode(get_text(update.get("output", update), "data"))
        item.status = _describe_exit_status(update.get("exitStatus")) or item.status
        return item


def _describe_exit_status(status: Any) -> str:
    exit_code = get_nested(status, "exitCode")
    return get_text(status, "signal") if exit_code is None else f"exit {exit_code}"
