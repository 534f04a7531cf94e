"""One turn as a state machine: ACP session updates in, the events of an OpenAI reply out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import methodcaller
from typing import Literal, NamedTuple, TypeAlias

from acp_harness.backends.interface import Update
from acp_harness.bridge.policy.denials import Restriction, is_denied_call, was_executed
from acp_harness.bridge.policy.envelope import EnvelopeScanner
from acp_harness.bridge.policy.tool_calls import Forward, Reject, Retry, RunLocally, Verdict
from acp_harness.bridge.policy.tools import Call, Tools
from acp_harness.bridge.policy.values import Json, find_string
from acp_harness.wire.json_access import get_object, get_objects, get_string

_GET_KIND = methodcaller("get", "sessionUpdate")
_NAMES_BY_KIND = {"execute": "shell", "search": "grep", "fetch": "webfetch"}
_READ_ONLY_KINDS = ("read", "search", "fetch", "think")
_FINAL_STATUSES = ("completed", "failed")


class TextDelta(NamedTuple):
    """Consecutive chunks for one field of the reply. Batching keeps the cost per chunk low."""

    field: Literal["content", "reasoning_content"]
    texts: list[str]


class Progress(NamedTuple):
    """A call has reached `status`."""

    call_id: str
    status: str


ReplyEvent: TypeAlias = TextDelta | Progress | Forward | RunLocally


@dataclass(frozen=True)
class ReplyPolicy:
    """How a mode treats calls. The default leaves every call to Cursor."""

    evaluate_call: Callable[[Call], Verdict] = lambda call: None
    envelope_tools: Tools | None = None
    reports_progress: bool = False
    restriction: Restriction = Restriction.NONE


class Reply:
    """The reply to one turn. `feed` takes updates, and `drain_events` returns what to send."""

    def __init__(self, policy: ReplyPolicy) -> None:
        self.is_finished = False
        """The bridge has ended the turn, and discards later text and calls."""
        self.has_text = False
        """The agent has sent text or reasoning."""
        self.last_text = ""
        """The agent's last chunk of reply text."""
        self.cost: Json = {}
        self.retry: Retry | None = None
        self.executed_denied_tool: str | None = None
        """The name of a denied tool that Cursor executed anyway."""
        self._policy = policy
        self._events: list[ReplyEvent] = []
        self._needs_separator = False
        self._call_states: dict[str, Json] = {}
        self._denied_call_ids: set[str] = set()
        self._verdicts: dict[str, Verdict] = {}
        self._held_call_id: str | None = None
        self._scanner = EnvelopeScanner(policy.envelope_tools) if policy.envelope_tools else None

    @property
    def is_empty(self) -> bool:
        """Whether the agent has sent neither text nor a call."""
        return not (self.has_text or self._call_states)

    @property
    def is_awaiting_denial(self) -> bool:
        """Whether a verdict is held until Cursor shows that it did not execute the call."""
        return self._held_call_id is not None

    @property
    def _accepts_output(self) -> bool:
        return not (self.is_finished or self.is_awaiting_denial)

    def process_updates(self, updates: list[Update]) -> None:
        """Process the next updates of the turn."""
        for kind, group in groupby(updates, _GET_KIND):
            if kind in ("tool_call", "tool_call_update"):
                for update in group:
                    self._handle_tool_update(update)
            elif not self._accepts_output:
                continue
            elif kind == "agent_message_chunk":
                self._handle_texts(self._extract_texts(group))
            elif kind == "agent_thought_chunk" and (texts := self._extract_texts(group)):
                self._events.append(TextDelta("reasoning_content", texts))
            elif kind == "usage_update":
                for cost in get_objects([update.get("cost") for update in group]):
                    is_in_dollars = cost.get("currency") == "USD"
                    self.cost = {"cost": cost.get("amount")} if is_in_dollars else {}

    def select_permission_option(self, params: Json, force: bool) -> str | None:
        """Return the id of the option that answers a permission request, or None if none fits."""
        tool_call = get_object(params, "toolCall")
        call_id = get_string(tool_call, "toolCallId") or ""
        self._handle_tool_update(tool_call)  # Some agents show a call's input only here.
        if call_id == self._held_call_id:
            self.release_held_call()
        is_allowed = force and self._accepts_output and self._may_cursor_execute(call_id)
        # Never an "always" option: Cursor would write it into its configuration.
        kind = "allow_once" if is_allowed else "reject_once"
        options = (entry for entry in get_objects(params, "options") if entry.get("kind") == kind)
        return get_string(next(options, None), "optionId")

    def release_held_call(self) -> None:
        """Apply the held verdict, if there is one."""
        if (call_id := self._held_call_id) is not None:
            self._held_call_id = None
            self._apply_verdict(self._verdicts[call_id])

    def finish_turn(self, notice: str | None = None) -> None:
        """End the turn, with `notice` as its last text."""
        self._flush_scanner()
        self.is_finished, self._held_call_id = True, None
        if notice:
            self._add_notice(notice)

    def drain_events(self) -> list[ReplyEvent]:
        """Return the events that have become ready since the last call."""
        events, self._events = self._events, []
        return events

    def drain_text(self) -> list[TextDelta]:
        """Like `drain_events`, but return nothing unless the turn is open and has only text."""
        deltas = [event for event in self._events if type(event) is TextDelta]
        if len(deltas) < len(self._events) or not self._accepts_output:
            return []
        self._events = []
        return deltas

    def _may_cursor_execute(self, call_id: str) -> bool:
        if self._verdicts.get(call_id) is not None or call_id in self._denied_call_ids:
            return False
        if self._policy.restriction is Restriction.READ_ONLY:
            return self._call_states.get(call_id, {}).get("kind") in _READ_ONLY_KINDS
        return self._policy.restriction is Restriction.NONE

    def _extract_texts(self, chunks: Iterable[Update]) -> list[str]:
        texts = [
            text
            for chunk in chunks
            if type(content := chunk.get("content")) is dict
            and type(text := content.get("text")) is str
            and text
        ]
        self.has_text = self.has_text or bool(texts)
        return texts

    def _handle_texts(self, texts: list[str]) -> None:
        self.last_text = texts[-1] if texts else self.last_text
        if not self._scanner or self._scanner.skip_plain_text("".join(texts)):
            self._add_texts(texts)
            return
        for text in texts:
            for result in self._scanner.feed_text(text):
                if isinstance(result, str):
                    self._add_texts([result])
                    continue
                self._apply_verdict(self._policy.evaluate_call(result))
                if self.is_finished:
                    self._scanner.flush()
                    return

    def _handle_tool_update(self, update: Update) -> None:
        call_id = get_string(update, "toolCallId")
        previous = self._call_states.get(call_id or "", {})
        if call_id is None or previous.get("status") in _FINAL_STATUSES:
            return
        self._flush_scanner()
        state = previous | {key: value for key, value in update.items() if value is not None}
        if self._policy.restriction is not Restriction.NONE and is_denied_call(state):
            self._denied_call_ids.add(call_id)
        if state.get("status") in _FINAL_STATUSES:
            self._call_states[call_id] = {"status": state["status"]}
            self._handle_final_state(call_id, state)
            return
        self._call_states[call_id] = state
        if not previous:
            self._add_progress(call_id, "pending", "in_progress")
        self._evaluate_call(call_id, state)

    def _handle_final_state(self, call_id: str, state: Json) -> None:
        if call_id not in self._denied_call_ids:
            if not isinstance(self._verdicts.get(call_id), RunLocally):
                self._add_progress(call_id, state["status"])
        elif was_executed(state):
            self.executed_denied_tool = find_string(state, "name", "kind") or "tool"
            self.is_finished, self._held_call_id, self.retry = True, None, None
            self._events = [event for event in self._events if not isinstance(event, Forward)]
        else:
            if state["status"] == "failed":  # The denial may be the call's only event.
                self._evaluate_call(call_id, state)
            if call_id == self._held_call_id:
                self.release_held_call()

    def _evaluate_call(self, call_id: str, state: Json) -> None:
        if call_id in self._verdicts or not self._accepts_output:
            return
        if call := _build_call(call_id, state):
            verdict = self._verdicts[call_id] = self._policy.evaluate_call(call)
            if call_id in self._denied_call_ids and isinstance(verdict, Forward | Retry):
                self._held_call_id = call_id
            else:
                self._apply_verdict(verdict)

    def _apply_verdict(self, verdict: Verdict) -> None:
        if isinstance(verdict, Reject):
            self.is_finished = verdict.action == "stop"
            self._add_notice(verdict.notice)
        elif isinstance(verdict, Retry):
            self._add_notice(verdict.notice)
            self.is_finished, self.retry = True, verdict
        elif verdict is not None:
            self.is_finished = isinstance(verdict, Forward)
            self._events.append(verdict)

    def _add_progress(self, call_id: str, *statuses: str) -> None:
        if self._policy.reports_progress:
            self._events += [Progress(call_id, status) for status in statuses]

    def _add_notice(self, notice: str) -> None:
        separator = "\n\n"
        prefix, suffix = separator * self._needs_separator, separator * (not self.is_finished)
        self._add_texts([prefix + notice + suffix])
        self._needs_separator = False

    def _add_texts(self, texts: list[str]) -> None:
        if texts:
            self._events.append(TextDelta("content", texts))
            self._needs_separator = True

    def _flush_scanner(self) -> None:
        if self._scanner and (text := self._scanner.flush()):
            self._add_texts([text])


def _build_call(call_id: str, state: Json) -> Call | None:
    """Return the call, or None while the agent has not shown its arguments."""
    if (raw_input := state.get("rawInput")) is None:
        return None
    arguments = raw_input if isinstance(raw_input, dict) else {"value": raw_input}
    if name := get_string(state, "name"):
        return Call(call_id, name, arguments)
    # Over ACP Cursor starts a call with `{}`, and shows only the path of an edit.
    kind = get_string(state, "kind") or "other"
    if not arguments or (kind == "edit" and arguments.keys() == {"path"}):
        return None
    return Call(call_id, _NAMES_BY_KIND.get(kind, kind), arguments)
