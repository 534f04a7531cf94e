"""Opens sessions, and logs in on the way if the user named an authentication method."""

from pathlib import Path
from typing import Any, Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import SharedProcessConflictError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.session import Session
from acp_harness.printable import escape_text
from acp_harness.wire.json_access import get_object, get_objects, get_text
from acp_harness.wire.jsonrpc import AUTH_REQUIRED
from acp_harness.wire.transcript import Message

_MAX_CONCURRENT_SETUPS: Final = 3


def build_setup_params(cwd: Path, **params: Any) -> Message:
    """Return the params that `session/new`, `load`, `resume` and `fork` share."""
    return {"cwd": str(cwd), "mcpServers": []} | params


def adopt_session(agent: AgentConnection, call: Call, *roots: Path) -> Session | None:
    """Return the session that `call` created, if any. It is cleaned up at the end of the case."""
    session_id = get_text(call.result, "sessionId")
    if session_id in agent.process.sessions:
        raise SharedProcessConflictError("the agent gave two sessions the same id")
    return Session(agent, session_id, roots or [agent.cwd], call) if session_id else None


async def call_with_login(
    agent: AgentConnection, method: str, params: Message, expect: Expect = Expect.RESULT
) -> Call:
    """Call `method`, and log in if necessary. Logins may open a browser, so they are serialized."""
    call = await _call_throttled(agent, method, params, expect)
    if call.code != AUTH_REQUIRED:
        return call
    async with agent.pool.locks["login"]:
        call = await agent.call_method(method, params, expect)
        if call.code == AUTH_REQUIRED:
            await log_in(agent, agent.pool.config.auth_method)
            call = await agent.call_method(method, params, expect)
    if call.code == AUTH_REQUIRED:
        raise agent.process.build_fatal_error(
            f"after a successful login, the agent answered {method} with {describe_response(call)}"
        )
    return call


async def log_in(agent: AgentConnection, method_id: str | None) -> None:
    """Log in with `method_id`. Raises `SubjectUnavailableError` if that is impossible or fails."""
    method_ids, process = get_login_method_ids(agent), agent.process
    if method_id not in method_ids:
        listed = escape_text(", ".join(method_ids), limit=200)
        remedy = f", or pass --auth-method with one of: {listed}" if method_ids else ""
        unknown = f" and has no method {method_id!r}" if method_id else ""
        refusal = next((call for call in reversed(agent.calls) if call.code == AUTH_REQUIRED), None)
        quote = (
            f"; it answered {refusal.method} with {describe_response(refusal)}" if refusal else ""
        )
        message = f"the agent is not logged in{unknown}; log in first{remedy}{quote}"
        raise process.build_fatal_error(message)
    # A login may wait for a user, so a missing response is not a violation.
    call = agent.send_request(agent.protocol.login_method, {"methodId": method_id}, Expect.NOTHING)
    process.handshake.append(call)
    if not await agent.wait_optional(lambda: call.done, agent.timeouts.response):
        cause = agent.peer.close_reason or f"did not respond in {agent.timeouts.response:g} s"
        raise process.build_fatal_error(f"during {call.method}, the agent {cause}")
    if not call.ok:
        message = f"the agent answered {call.method} with {describe_response(call)}"
        raise process.build_fatal_error(message)


def get_login_method_ids(agent: AgentConnection) -> list[str]:
    """Return the ids of the authentication methods that the agent runs by itself."""
    methods = get_objects(agent.process.initialize_result, "authMethods")
    id_key = agent.protocol.auth_method_id_key
    return [get_text(method, id_key) for method in methods if method.get("type") in (None, "agent")]


async def _call_throttled(
    agent: AgentConnection, method: str, params: Message, expect: Expect
) -> Call:
    """An agent may guard `session/new` with an unfair lock, on which old requests would starve."""
    if method != "session/new":
        return await agent.call_method(method, params, expect)
    setups = agent.process.recent_setups
    async with agent.process.setup_lock:
        if len(setups) == _MAX_CONCURRENT_SETUPS:
            oldest = setups.popleft()
            await agent.wait_optional(lambda: oldest.done or agent.process.is_retired)
        setups.append(call := agent.send_request(method, params, expect))
    await agent.wait_for_response(call)
    await agent.wait_optional(lambda: find_unconfirmed_state(agent, call) is None)
    return call


def find_unconfirmed_state(agent: AgentConnection, setup: Call) -> int | None:
    """Return the index of a new session's last state, if it is active and precedes the response.

    The agent has to report a state again, and until then the session is not ready for a case.
    """
    for index in reversed(agent.process.get_session_indexes(get_text(setup.result, "sessionId"))):
        update = get_object(agent.peer.transcript[index].message, "params", "update")
        if update.get("sessionUpdate") == "state_update":
            return index if index < setup.response_index and update.get("state") != "idle" else None
    return None
