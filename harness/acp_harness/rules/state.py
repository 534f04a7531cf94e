"""The state that checks share: the calls, sessions, handshake and findings of one connection.

A transcript is recorded at one end. Each side's messages are in the order of writing, and a message
cannot be a reaction to a later one. It need not be a reaction to an earlier one either, since the
two may have crossed. Only a response proves that its sender has read the request and everything
before it.
"""

from collections import Counter
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeVar

from acp_harness.protocol import V1, ProtocolVersion, Turn
from acp_harness.protocol.version import has_capability
from acp_harness.rules.clauses import Level
from acp_harness.rules.model import Finding, Rule
from acp_harness.wire.json_access import get_integer, get_object
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, REQUEST_CANCELLED
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side

MAX_FINDINGS: Final = 10
"""For each rule, side and level."""

INITIALIZE_METHODS: Final = ("initialize", "proxy/initialize")
CREATE_METHODS: Final = ("session/new", "session/fork")
RESTORE_METHODS: Final = ("session/load", "session/resume")
SETUP_METHODS: Final = (*CREATE_METHODS, *RESTORE_METHODS)
CHUNK_KINDS: Final = ("user_message_chunk", "agent_message_chunk", "agent_thought_chunk")
AGENT_CHUNK_KINDS: Final = CHUNK_KINDS[1:]
TOOL_UPDATE_KINDS: Final = ("tool_call", "tool_call_update")
HISTORY_KINDS: Final = (*CHUNK_KINDS, *TOOL_UPDATE_KINDS)
ITEM_CANCEL_METHODS: Final = ("tool_call/cancel", "terminal/cancel")
PERMISSION_METHOD: Final = "session/request_permission"

T = TypeVar("T")


class CheckState(dict[type, Any]):
    """The private state of checks: one instance of each class, created on first use."""

    if TYPE_CHECKING:

        def get_instance(self, kind: type[T]) -> T:
            """Returns the instance of `kind`."""

    else:
        get_instance = dict.__getitem__  # Saves a Python call in almost every check.

    def __missing__(self, kind: type) -> Any:
        return self.setdefault(kind, kind())


class Session:
    """The state of one session id, whether or not such a session exists."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.is_known = False
        """The client used the id, or the agent returned or announced it."""
        self.opened_index: int | None = None
        """The index of the entry that first created, restored or announced it."""
        self.active = False
        """It was set up, and the client has not asked to end it since."""
        self.ended = False
        """The agent confirmed its end, and the client has not asked for it since."""
        self.is_deleted = False
        self.restore_request: Call | None = None
        self.replayed_request: Call | None = None
        """The last v2 resume for which the session has no more history to send."""
        self.was_restored = False
        """It was loaded, resumed or forked, so the transcript may lack its history."""
        self.turns: list[Call] = []
        self.parent: Session | None = None
        self.has_children = False
        self.has_checked_update = False
        """An update passed the checks unsuppressed while the session was known."""
        self.state_unknown = False
        """An earlier violation made its state undefined, so its traffic is not checked."""
        self.check_state = CheckState()

    @property
    def root(self) -> "Session":
        """The ancestor that the client set up; itself unless it is a child."""
        session = self
        while session.parent:
            session = session.parent
        return session

    @property
    def is_replaying(self) -> bool:
        """Whether a load or resume of its root is pending, so that updates may be history."""
        request = (self.root if self.parent else self).restore_request
        if request is None or request is self.replayed_request:
            return False
        return self.root.replayed_request is not request or bool(request.params.get("replayFrom"))


class ExpectedError(NamedTuple):
    """An error that a request must get, and the rule that requires it."""

    rule: Rule
    code: int | None
    """None if any code is acceptable."""
    cause: str
    is_certain: bool = True
    """If false, `code` passes the rule and any other response is not checked."""
    clause: str = ""
    on_success: tuple[Rule, str] | None = None
    """The rule and clause that a successful response violates instead."""


class Call:
    """A request or notification. Defaults are class attributes, to keep construction cheap."""

    session: Session | None = None
    is_invalid = False
    """The sender violated a rule in it, so only the response's shape and code are checked."""
    envelope_invalid = False
    """Its framing or envelope is invalid, so no particular response is required."""
    ambiguous_id = False
    """A response with its id may belong to another call, so none is checked."""
    withdrawn = False
    """Its sender sent `$/cancel_request` for it."""
    overlapped = False
    """A prompt that shared its session with another. v1 leaves the result undefined."""
    turn: Turn | None = None
    """The turn that a prompt started."""
    session_was_active = False
    """Its session was active when it was sent."""
    expected_errors: tuple[ExpectedError, ...] = ()
    _check_state: CheckState | None = None

    def __init__(self, index: int, at: float, sender: Side, message: Message) -> None:
        self.index = index
        self.at = at
        self.sender = sender
        self.receiver: Side = AGENT if sender == CLIENT else CLIENT
        self.method: str = message["method"]
        self.is_request = "id" in message
        self.id = message.get("id")
        params = message.get("params")
        self.params: Message = params if isinstance(params, dict) else {}

    @property
    def check_state(self) -> CheckState:
        """State that checks store at the call and read at its response."""
        if self._check_state is None:
            self._check_state = CheckState()
        return self._check_state

    def expect_error(
        self,
        rule: Rule,
        code: int | None,
        cause: str,
        *,
        is_certain: bool = True,
        clause: str = "",
        on_success: tuple[Rule, str] | None = None,
    ) -> None:
        """Adds an `ExpectedError` for the response."""
        self.expected_errors += (ExpectedError(rule, code, cause, is_certain, clause, on_success),)

    def expects_error_under(self, rule: Rule) -> bool:
        """Whether `rule` expects an error."""
        return any(expected_error.rule is rule for expected_error in self.expected_errors)


class Response:
    """A response. `result` and `error` are empty unless they are objects."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.value = message.get("result")
        self.ok = "result" in message and message.get("error") is None
        self.result: Message = self.value if isinstance(self.value, dict) else {}
        self.error = get_object(message, "error") if "error" in message else {}
        self.code = get_integer(self.error, "code") if self.error else None

    @property
    def failed(self) -> bool:
        """Whether it is an error other than -32000 (authentication) and -32800 (cancellation)."""
        return not self.ok and self.code not in (AUTH_REQUIRED, REQUEST_CANCELLED)


class Connection:
    """The state of one connection. A check sees it as it was before the current entry."""

    def __init__(self, protocol: ProtocolVersion = V1) -> None:
        self.findings: list[Finding] = []
        self.exercised: set[tuple[str, Side]] = set()
        self.unstable: set[str] = set()
        self.index = -1
        self.checks_suppressed = False
        """No findings are reported for the current entry. Checks still update their state."""
        self.is_entry_invalid = False
        """The current entry violates a MUST or an inferred clause, so its receiver is excused."""
        self.initialize_request: Call | None = None
        """The `initialize` request that is pending or succeeded."""
        self.initialize_result: Message | None = None
        """Its result."""
        self.handshake_indexes: tuple[int | None, int | None] = (None, None)
        """The indexes of the `initialize` request and response."""
        self.version = protocol.number
        """The negotiated protocol version, which may have no rules. Until then, the offered one."""
        self.first_request_index: int | None = None
        """The index of the client's first request other than `initialize`."""
        self.protocol = protocol
        """The version whose checks run: `version` if it has rules, else the previous one."""
        self.turn_tracker = protocol.create_turn_tracker()
        self.capabilities: dict[Side, Message | None] = {CLIENT: None, AGENT: None}
        self.sessions: dict[str, Session] = {}
        self.pending_requests: DuplexRequestTracker[Call] = DuplexRequestTracker()
        """Each side's unanswered requests, by id."""
        self.last_read_index: dict[Side, int] = {CLIENT: -1, AGENT: -1}
        """The index of the last entry that each side has provably read."""
        self.unreadable_counts: Counter[Side] = Counter()
        """How many unmatched error responses each side's unreadable messages may still cause."""
        self.last_notification_index: dict[Side, int] = {}
        self.client_disconnected = False
        """The client closed the connection before the agent did."""
        self.closed_while_idle = False
        """The client closed the connection with no request open."""
        self.agent_disconnected = False
        self.agent_exit: tuple[int, int] | None = None
        """The index and status of the agent's exit."""
        self.check_state = CheckState()
        self._reported: dict[tuple[str, Side, Level], set[tuple[str, str]]] = {}

    def mark_exercised(self, rule: Rule, side: Side) -> None:
        """Records evidence that `side` complies with `rule`, unless checks are suppressed."""
        if not self.checks_suppressed:
            self.exercised.add((rule.id, side))

    def report_violation(
        self,
        rule: Rule,
        side: Side,
        expected: str,
        got: str,
        *evidence_indexes: int | None,
        clause: str = "",
        offending_index: int | None = None,
    ) -> None:
        """Adds a finding for the current entry, or for `offending_index`. Repeats are merged.

        Does nothing if the connection's protocol version does not have `clause`.
        """
        version = self.protocol.number
        if self.checks_suppressed or not rule.has_clause(clause, version):
            return
        violated = rule.get_clause(clause, version)
        level = violated.level
        self.mark_exercised(rule, side)
        if offending_index is None:
            offending_index = self.index
            self.is_entry_invalid |= level == "MUST" or violated.basis == "inferred"
        reported = self._reported.setdefault((rule.id, side, level), set())
        if len(reported) < MAX_FINDINGS and (expected, got) not in reported:
            reported.add((expected, got))
            other_indexes = {index for index in evidence_indexes if index is not None}
            entries = (*sorted(other_indexes - {offending_index}), offending_index)
            self.findings.append(
                Finding(rule.id, side, expected, got, entries, level, clause, version)
            )

    def has_violated(self, rule: Rule, side: Side) -> bool:
        """Whether `side` violated `rule`, in which case the other side may be echoing the value."""
        return any((rule.id, side, level) in self._reported for level in ("MUST", "SHOULD"))

    def has_capability(self, side: Side, path: str) -> bool | None:
        """Whether `side` advertised the capability at the dotted `path`; None if unknown."""
        capabilities = self.capabilities[side]
        if capabilities is None:
            return None
        return has_capability(capabilities, path)

    def supports_feature(self, side: Side, name: str) -> bool:
        """Whether `side` is known to support the method or feature `name`."""
        capabilities = self.capabilities[side]
        return capabilities is not None and self.protocol.supports_feature(capabilities, name)

    @property
    def is_version_checked(self) -> bool:
        """Whether the negotiated protocol version has rules."""
        return self.version == self.protocol.number

    def is_rule_active(self, rule: Rule, clause: str = "") -> bool:
        """Whether the connection's protocol version has `clause` of `rule`."""
        return rule.has_clause(clause, self.protocol.number)

    def is_supported(self, side: Side, name: str) -> bool | None:
        """Like `supports_feature`, but None if the capabilities of `side` are unknown."""
        return None if self.capabilities[side] is None else self.supports_feature(side, name)

    def get_session(self, id: str) -> Session:
        """Returns the state of session `id`, and creates it on first use."""
        return self.sessions.get(id) or self.sessions.setdefault(id, Session(id))

    def get_pending_calls(self, sender: Side) -> list[Call]:
        """Returns the requests of `sender` that have no response yet."""
        return list(self.pending_requests[sender])

    def is_awaited(self, call: Call) -> bool:
        """Whether the request `call` is neither answered nor withdrawn."""
        return not call.withdrawn and call in self.pending_requests[call.sender].get_all(call.id)

    @property
    def ended_cleanly(self) -> bool:
        """Whether the client closed with no request pending, and the agent did not then fail."""
        return (
            self.closed_while_idle
            and self.agent_disconnected
            and not (self.agent_exit and self.agent_exit[1])
        )
