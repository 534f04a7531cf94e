"""One agent process. Several cases may use it at once, each through its own connection."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, Protocol

from acp_conformance.peer import Call, Handler, Peer
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import format_output_tails
from acp_conformance.peer.permission_policy import CANCELLED_OUTCOME
from acp_conformance.peer.results import Violation
from acp_conformance.peer.services import build_service_handlers
from acp_harness.client.terminals import Terminals
from acp_harness.protocol import ProtocolVersion, Turn
from acp_harness.rules import Finding
from acp_harness.wire.json_access import get_nested, get_object, get_text
from acp_harness.wire.jsonrpc import NOT_FOUND, RpcError, get_message_kind
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import AGENT, Message, Side, Stderr

PERMISSION: Final = "session/request_permission"
EXIT_TIMEOUT_SECONDS: Final = 5.0
_NEGOTIATION_RULES: Final = ("init.version-", "init.bad-version")
_UNCHECKED_EXIT_SECONDS: Final = 0.2
_MAX_EXCERPT_STDERR_ENTRIES: Final = 20


class SessionHandlers(Protocol):
    """Serves the agent's requests about one session and its subagents."""

    on_permission: Handler
    on_elicitation: Handler
    is_cancelled: bool

    def get_allowed_roots(self, request: Message) -> Sequence[Path]: ...


class AgentProcess:
    """Routes the agent's requests to sessions, and indexes its messages by session."""

    def __init__(
        self, peer: Peer, protocol: ProtocolVersion, environment: dict[str, str], cwd: Path
    ) -> None:
        self.peer = peer
        self.protocol = protocol
        self.cwd = cwd
        """The cwd of its sessions. Some agents take a second to index each new directory."""
        self.initialize_result: Message = {}
        self.handshake: list[Call] = []
        """The calls that every excerpt includes: `initialize` and the login."""
        self.sessions: dict[str, SessionHandlers] = {}
        self.setup_lock = asyncio.Lock()
        self.recent_setups: deque[Call] = deque()
        self.turn_tracker = protocol.create_turn_tracker()
        self.turn_end_indexes: dict[Turn, int] = {}
        self.index_getters: list[Callable[[], set[int]]] = []
        """For each case that has used the process, returns the indexes of its traffic."""
        self.is_retired = False
        """Set when it has hung or may be corrupted, so that further cases get a new process."""
        self.is_closed = False
        """Set when we end it, after which an exit is expected."""
        self.has_confirmed_failure = False
        """A case that failed here also failed alone, which explains the other cases' failures."""
        self._claimed_findings: set[Finding] = set()
        self._session_indexes: dict[str, list[int]] = defaultdict(list)
        self._pending_session_ids: RequestTracker[str] = RequestTracker()
        self._parent_ids: dict[str, str] = {}
        self._is_checked_at_exit = False
        self._terminals = Terminals(environment)
        peer.assume_version(protocol.number)
        peer.on_message = self._index_message
        peer.handlers = build_service_handlers(self._terminals, self._get_allowed_roots) | {
            PERMISSION: self._handle_permission,
            "elicitation/create": self._handle_elicitation,
        }

    def get_session_indexes(self, session_id: str) -> list[int]:
        """Return the indexes of the agent's messages about a session, and of our responses."""
        return self._session_indexes[session_id]

    def get_subagent_ids(self, session_id: str) -> list[str]:
        """Return the session ids of all descendants of a session."""
        return [child for child in self._parent_ids if self._get_root_id(child) == session_id]

    def claim_violations(
        self, should_claim: Callable[[Finding, bool], bool], indexes: set[int]
    ) -> list[Violation]:
        """Return, once each, the checker's findings at `indexes` or that `should_claim` accepts.

        `should_claim` also takes whether the offending entry belongs to the traffic of any case.
        """
        findings = [
            finding
            for finding in self.peer.checker.findings
            if finding.side == AGENT
            and finding not in self._claimed_findings
            and self._is_in_scope(finding)
        ]
        index_sets = [get_indexes() for get_indexes in self.index_getters] if findings else []
        violations = []
        for finding in findings:
            offending_index = finding.entries[-1] if finding.entries else None
            owner = next((owned for owned in index_sets if offending_index in owned), set())
            if offending_index in indexes or should_claim(finding, bool(owner)):
                self._claimed_findings.add(finding)
                violations.append(self.build_violation(finding, owner))
        return violations

    def build_violation(self, finding: Finding, indexes: Iterable[int] = ()) -> Violation:
        """Return `finding` with an excerpt: the handshake, `indexes` and the end of stderr."""
        transcript = self.peer.transcript
        stderr = [i for i, entry in enumerate(transcript) if isinstance(entry.message, Stderr)]
        included = {*self._get_handshake_indexes(), *indexes, *finding.entries}
        order = sorted(included.union(stderr[-_MAX_EXCERPT_STDERR_ENTRIES:]))
        new_indexes = {old: new for new, old in enumerate(order)}
        entries = tuple(new_indexes[old] for old in finding.entries)
        return Violation(replace(finding, entries=entries), [transcript[index] for index in order])

    def build_fatal_error(self, message: str) -> SubjectUnavailableError:
        """Return an error with `message` and the end of the agent's output."""
        is_quoted = "; its stderr ends: " in message
        return SubjectUnavailableError(
            message + ("" if is_quoted else format_output_tails(self.peer))
        )

    async def close(self, *, force: bool = False, graceful: bool = False) -> None:
        """Terminate the process. Its own exit is awaited if `graceful` or if a rule needs it."""
        self.is_closed = True
        awaits_exit = graceful or self._is_checked_at_exit
        grace = 0 if force else EXIT_TIMEOUT_SECONDS if awaits_exit else _UNCHECKED_EXIT_SECONDS
        await asyncio.gather(self.peer.close(eof_grace=grace), self._terminals.close())

    def _is_in_scope(self, finding: Finding) -> bool:
        """A case may negotiate another version, whose rules are left to that version's run."""
        is_negotiation = finding.rule.startswith(_NEGOTIATION_RULES)
        return finding.version == self.protocol.number or bool(self.handshake) or is_negotiation

    def _get_handshake_indexes(self) -> list[int]:
        indexes = (index for call in self.handshake for index in (call.index, call.response_index))
        return [index for index in indexes if 0 <= index < len(self.peer.transcript)]

    def _index_message(self, index: int, sender: Side, message: Message) -> None:
        for turn in self.turn_tracker.track_message(sender, message):
            self.turn_end_indexes[turn] = index
        kind = get_message_kind(message)
        if sender != AGENT:
            if kind == "response":
                session_id = self._pending_session_ids.pop(message["id"]) or ""
                self._session_indexes[session_id].append(index)
            return
        session_id = get_text(message, "params", "sessionId")
        self._session_indexes[session_id].append(index)
        if kind == "request":
            self._pending_session_ids.add(message["id"], session_id)
        update = get_object(message, "params", "update")
        update_kind = update.get("sessionUpdate")
        if update_kind == "subagent_update" and (child_id := get_text(update, "sessionId")):
            if child_id not in self.sessions:
                self._parent_ids.setdefault(child_id, session_id)
        elif update_kind == "compaction_update" or message.get("method") == "terminal/create":
            self._is_checked_at_exit = True

    def is_own_session(self, session_id: str) -> bool:
        """Return whether a case opened the session on this process, or it is a subagent."""
        return session_id in self.sessions or session_id in self._parent_ids

    def _get_root_id(self, session_id: str) -> str:
        for _ in self._parent_ids:  # Bounded, because a faulty agent may announce a cycle.
            session_id = self._parent_ids.get(session_id, session_id)
        return session_id

    def _find_session(self, request: Message) -> SessionHandlers | None:
        return self.sessions.get(self._get_root_id(get_text(request, "params", "sessionId")))

    def _get_allowed_roots(self, request: Message) -> Sequence[Path]:
        if session := self._find_session(request):
            return session.get_allowed_roots(request)
        raise RpcError(NOT_FOUND, data={"sessionId": get_nested(request, "params", "sessionId")})

    def _handle_permission(self, request: Message) -> Any:
        session = self._find_session(request)
        is_active = session and not session.is_cancelled
        return session.on_permission(request) if session and is_active else CANCELLED_OUTCOME

    def _handle_elicitation(self, request: Message) -> Any:
        session = self._find_session(request)
        return session.on_elicitation(request) if session else {"action": "decline"}
