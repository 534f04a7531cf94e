"""Makes ids the same from one recording to the next, so that a diff shows only real changes."""

import re
import string
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby

import orjson

from acp_harness.cassette.chunks import AnyRun, Run, unpack_matching_runs
from acp_harness.cassette.match import mask_mcp_ports
from acp_harness.cassette.packed import PackedRun, join_envelopes, split_pages
from acp_harness.cassette.rewrite import iterate_strings, map_event, replace_nested
from acp_harness.redaction.spans import Span
from acp_harness.wire.json_access import collect_strings, get_array, get_nested, get_string
from acp_harness.wire.jsonrpc import get_message_kind, make_id_key
from acp_harness.wire.transcript import AGENT, CLIENT, Effect, Message, Side, get_other_side

ID_FIELDS = frozenset(
    {"sessionId", "toolCallId", "messageId", "elicitationId", "agentId", "cursorId"}
    | {"session_id", "call_id", "model_call_id", "request_id"}
)
_RANDOM_PART = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![A-Za-z0-9])(?=[a-z]*+[0-9A-Z])[A-Za-z0-9]{16,}+"
)
# `_RANDOM_PART` is slow, so it runs only where a mask of the text has 16 such characters in a row.
_ID_CHARACTERS = (string.ascii_letters + string.digits + "-").encode()
_MASK_TABLE = bytes(byte in _ID_CHARACTERS for byte in range(256))
_MASKED_CANDIDATE = re.compile(b"\1" * 16 + b"\1*")
# The value of an id field in compact JSON. The literal start lets `re` skip ahead.
_AFTER_ID_FIELD = "|".join(f'(?<=[{{,]"{field}":)' for field in sorted(ID_FIELDS))
_ID_LITERAL = re.compile(rf'd":(?:{_AFTER_ID_FIELD})("(?:[^"\\]++|\\.)*+")'.encode())
_COMMIT_ID = re.compile(r"(?<![A-Za-z0-9])[0-9a-f]{7,64}(?![A-Za-z0-9])")


class StableIds:
    """Replaces the random parts of the agent's session, message and tool call ids with counters.

    An id keeps its format, because clients depend on it: a UUID stays one, and Cursor's newline
    stays. An id that the client sent first is not replaced.
    """

    def __init__(self) -> None:
        self._counters: dict[str, str] = {}
        self._client_parts: set[str] = set()

    def collect_ids(
        self, argv: list[str], runs: list[AnyRun], replace_text: Callable[[str], str]
    ) -> None:
        """Number the ids of a process. `replace_text` is pending for its packed envelopes."""
        self._client_parts.update(_RANDOM_PART.findall(" ".join(argv)))
        runs = unpack_matching_runs(runs, lambda data: b'd":[' in data)  # A list of ids.
        for run_type, group in groupby(runs, type):
            if run_type is not PackedRun:
                for run in group:
                    if isinstance(run.envelope, dict):
                        self._collect_message_ids(run.sender, run.envelope)
                continue
            for page in split_pages(list(group)):
                for literal in dict.fromkeys(_ID_LITERAL.findall(join_envelopes(page))):
                    self._add_agent_id(replace_text(orjson.loads(literal)))

    def __bool__(self) -> bool:
        return bool(self._counters)

    def find_spans(self, text: str) -> list[Span]:
        if len(text) < 16:
            return []
        mask = text.encode("ascii", "replace").translate(_MASK_TABLE)
        return [
            (*match.span(), self._counters[match[0]])
            for candidate in _MASKED_CANDIDATE.finditer(mask)
            for match in _RANDOM_PART.finditer(text, *candidate.span())
            if match[0] in self._counters
        ]

    def _collect_message_ids(self, sender: Side, message: Message) -> None:
        for key, text in iterate_strings(message):
            if sender == CLIENT:
                self._client_parts.update(_RANDOM_PART.findall(text))
            elif key in ID_FIELDS:
                self._add_agent_id(text)

    def _add_agent_id(self, text: str) -> None:
        for part in () if text in self._counters else _RANDOM_PART.findall(text):
            if part not in self._client_parts and part not in self._counters:
                self._counters[part] = _format_counter(part, len(self._counters) + 1)


class StableCommitIds:
    """Replaces the ids of the agent's git commits, also abbreviated, with `c000001...`."""

    def __init__(self, processes: Iterable[list[AnyRun]]) -> None:
        events = (run.envelope for runs in processes for run in runs)
        effects = (event.data for event in events if isinstance(event, Effect))
        commits = (commit for data in effects for commit in get_array(data, "commits"))
        self._commits = {
            commit_id[:7]: (commit_id, f"c{number:06}".ljust(len(commit_id), "0"))
            for number, commit_id in enumerate(collect_strings(commits, "id"), 1)
        }

    def __bool__(self) -> bool:
        return bool(self._commits)

    def find_spans(self, text: str) -> Iterator[Span]:
        for match in _COMMIT_ID.finditer(text):
            commit_id, stable_id = self._commits.get(match[0][:7], ("", ""))
            if commit_id.startswith(match[0]):
                yield *match.span(), stable_id[: len(match[0])]


def normalize_client_values(runs: list[AnyRun]) -> list[AnyRun]:
    """Number the client's idempotency keys, and zero the ports of its MCP servers."""
    keys: dict[str, str] = {}
    normalized = []
    for run in runs:
        if (
            isinstance(run, Run)
            and run.sender == CLIENT
            and isinstance(message := run.envelope, dict)
        ):
            if key := get_string(message, "params", "idempotencyKey"):
                stable_key = keys.setdefault(key, f"key-{len(keys) + 1}")
                message = replace_nested(message, ("params", "idempotencyKey"), stable_key)
            run = run._replace(envelope=mask_mcp_ports(message))
        normalized.append(run)
    return normalized


def _format_counter(part: str, number: int) -> str:
    return f"00000000-0000-4000-8000-{number:012}" if "-" in part else str(number).zfill(len(part))


def renumber_requests(runs: list[AnyRun]) -> list[AnyRun]:
    """Number the client's requests from 1, the agent's from 0, and terminals from 1.

    A response without a request is a fault that new numbers could hide, so then nothing changes.
    """
    new_ids: dict[Side, dict[Hashable, int | str]] = {CLIENT: {}, AGENT: {}}
    terminal_ids: dict[str, str] = {}

    def rename_terminal(text: str, key: str) -> str:
        return terminal_ids.get(text, text) if key == "terminalId" else text

    results = (run.envelope for run in runs if isinstance(run, Run) and run.sender == CLIENT)
    if collect_strings(results, "result", "terminalId"):
        runs = unpack_matching_runs(runs, lambda data: b'"terminalId":' in data)
    renumbered = []
    for run in runs:
        if isinstance(run, Run) and isinstance(message := run.envelope, dict):
            created = get_string(message, "result", "terminalId")
            if run.sender == CLIENT and created is not None:
                terminal_ids.setdefault(created, f"terminal-{len(terminal_ids) + 1}")
            try:
                message = _renumber_message(message, run.sender, new_ids)
            except KeyError:
                return runs
            event = map_event(message, rename_terminal) if terminal_ids else message
            run = run if event is run.envelope else run._replace(envelope=event)
        renumbered.append(run)
    return renumbered


def _renumber_message(
    message: Message, sender: Side, new_ids: dict[Side, dict[Hashable, int | str]]
) -> Message:
    kind, sender_ids = get_message_kind(message), new_ids[sender]
    if type(message.get("id")) not in (int, str) or kind == "other":
        if message.get("method") != "$/cancel_request":
            return message
        new_id = sender_ids.get(make_id_key(get_nested(message, "params", "requestId")))
        if new_id is None:
            return message
        return message | {"params": message["params"] | {"requestId": new_id}}
    key = make_id_key(message["id"])
    if kind == "response":
        return message | {"id": new_ids[get_other_side(sender)][key]}
    number = len(sender_ids) + (sender == CLIENT)
    return message | {"id": sender_ids.setdefault(key, type(message["id"])(number))}
