"""The objects through which a project's case talks to the agent or client under test."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from acp_conformance.peer import Expect
from acp_conformance.peer.connection import CaseConnection
from acp_conformance.peer.errors import NotApplicableError
from acp_conformance.peer.formatting import describe_response
from acp_harness.rules import Rule
from acp_harness.wire.json_access import get_nested, get_object


class Response(NamedTuple):
    """A JSON-RPC response."""

    result: dict[str, Any]
    """The result; empty for an error, or if the result is not an object."""
    error_code: int | None
    message: dict[str, Any]
    """The whole message."""


class Subject:
    """An initialized agent or client with one open session. A hang or an exit violates the rule."""

    def __init__(
        self, rule: Rule, connection: CaseConnection, session_id: str, capabilities: dict[str, Any]
    ) -> None:
        self.session_id = session_id
        self.capabilities = capabilities
        """The capabilities that the subject advertised, including their `_meta`."""
        self._rule_id = rule.id
        self._connection = connection
        self._search_index = connection.next_index
        self._evidence: tuple[int, ...] = ()
        self._evidence_text = "no message"

    async def send_request(self, method: str, params: Mapping[str, Any] | None = None) -> Response:
        """Send a request and return its response, which may be an error."""
        connection, expected = self._connection, f"a response to {method}"
        with connection.attribute_failure_to(self._rule_id, expected, exercises=False):
            call = await connection.call_method(method, dict(params or {}), Expect.ANY_RESPONSE)
        self._evidence = call.index, call.response_index
        self._evidence_text = describe_response(call)
        return Response(call.result, call.code, call.response or {})

    def send_notification(self, method: str, params: Mapping[str, Any] | None = None) -> None:
        """Send a notification."""
        self._connection.send_notification(method, dict(params or {}))

    async def wait_for_notification(self, method: str) -> dict[str, Any]:
        """Return the params of the subject's next notification `method`, even if it has arrived."""
        connection, peer = self._connection, self._connection.peer

        def has_arrived() -> bool:
            while self._search_index < connection.next_index:
                sender, message, *_ = peer.transcript[self._search_index]
                if sender == peer.subject_side and get_nested(message, "method") == method:
                    return True
                self._search_index += 1
            return False

        expected = f"the notification {method}"
        with connection.attribute_failure_to(
            self._rule_id, expected, connection.next_index - 1, exercises=False
        ):
            await connection.wait_until(has_arrived, expected)
        index, self._search_index = self._search_index, self._search_index + 1
        self._evidence, self._evidence_text = (index,), expected
        return get_object(peer.transcript[index].message, "params")

    def check_rule(self, holds: object, expected: str, got: str | None = None) -> None:
        """Exercise the case's rule, and report a violation unless `holds` is true.

        The report cites the last response or notification, which is also the default for `got`.
        """
        self._connection.exercised.add(self._rule_id)
        if not holds:
            got = self._evidence_text if got is None else got
            self._connection.report_violation(self._rule_id, expected, got, *self._evidence)

    def skip_case(self, reason: str) -> NoReturn:
        """End the case because its rule does not apply to this subject."""
        raise NotApplicableError(reason)


class Agent(Subject):
    """An agent, in a process that no other case uses."""

    def __init__(self, *arguments: Any, run_turn: Callable[[str], Awaitable[str]]) -> None:
        super().__init__(*arguments)
        self._run_turn = run_turn

    async def send_prompt(self, text: str) -> str:
        """Run a turn and return the agent's text. Permission requests are rejected."""
        start_index = self._connection.next_index
        reply = await self._run_turn(text)
        self._evidence = start_index, self._connection.next_index - 1
        self._evidence_text = f"the reply {reply!r}"
        return reply
