"""Authentication: login, logout and status."""

from typing import Final

from acp_harness.protocol import V1, V2
from acp_harness.redaction.names import is_secret_name
from acp_harness.redaction.tokens import find_tokens
from acp_harness.rules.assertions import check_success, describe_response
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.capabilities import CAP_AGENT_METHOD
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_object,
    get_objects,
    get_text,
)
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Authentication")

AUTH_METHOD_ID = section.add_rule(
    "auth.method-id",
    "`authenticate` picks one of the agent's methods, and not one of type `terminal`.",
    ("client", "passive"),
    Spec("Clients MUST NOT pass a `terminal` method."),
    Inferred(
        "the Client calls `authenticate` with the advertised authentication method ID",
        name="unlisted",
        summary="The method id is one that the agent advertised.",
    ),
    Spec(
        "Clients MUST NOT pass a `terminal` method.",
        page="authentication#agent-handled-authentication",
        summary="`auth/login` picks one of the agent's methods, and not one of type `terminal`.",
        versions=(2,),
    ),
    Inferred(
        "The ID of an advertised authentication method whose type defines the `auth/login` flow.",
        page="authentication#agent-handled-authentication",
        name="unlisted",
        versions=(2,),
    ),
    page="authentication#protocol-driven-authentication",
    required_capability="authMethods",
)
AUTH_METHODS_USABLE = section.add_rule(
    "auth.methods-usable",
    "Auth methods have different ids, and an agent that demands a login (-32000) offers at least "
    "one. A terminal method has no secret in its `env`.",
    ("agent", "passive"),
    Inferred(
        "Agents advertise authentication options in the `authMethods` field of the `initialize` "
        "response."
    ),
    Spec(
        "`env` values SHOULD NOT contain secrets.",
        name="terminal-env",
        summary="The `env` of a terminal method contains no secret.",
        page="authentication#launch-safety",
    ),
    Spec(
        "Each `methodId` MUST be unique within the list.",
        page="authentication#advertising-authentication",
        versions=(2,),
    ),
    Inferred(
        "Agents advertise authentication options in the `authMethods` field of the `initialize` "
        "response.",
        page="authentication#advertising-authentication",
        name="no-method",
        summary="An agent that demands a login offers an auth method.",
        versions=(2,),
    ),
    page="authentication#advertising-authentication",
)
AUTH_UNLOCKS = section.add_rule(
    "auth.unlocks",
    "Once `authenticate` has succeeded, `session/new` stops failing with -32000.",
    ("agent", "probe"),
    Functional(
        "After successful authentication, the Client can create new sessions without receiving "
        "an `auth_required` error for authentication-gated requests."
    ),
    Functional(
        "After successful authentication, the Client can create new sessions without receiving "
        "a `-32000` error for authentication-gated requests.",
        page="authentication#agent-handled-authentication",
        summary="Once `auth/login` has succeeded, `session/new` stops failing with -32000.",
        versions=(2,),
    ),
    page="authentication#protocol-driven-authentication",
    required_capability="authMethods",
)
AUTH_LOGOUT = section.add_rule(
    "auth.logout",
    "`logout` succeeds, and what needed a login needs one again. It ends a real login, so it is "
    "tried only on request.",
    ("agent", "probe"),
    Functional(summary="An advertised `logout` succeeds."),
    Inferred(
        "After a successful `logout`, new sessions that require authentication will require the "
        "user to complete one of the advertised authentication flows again.",
        name="no-effect",
    ),
    Spec(
        "An Agent that does so MUST implement both `auth/login` and `auth/logout`.",
        page="authentication#advertising-authentication",
        summary="An agent with auth methods implements `auth/login` and `auth/logout`.",
        versions=(2,),
    ),
    Inferred(
        "After a successful `auth/logout`, authentication-gated requests will require the user "
        "to complete one of the advertised authentication flows again.",
        page="authentication#logging-out",
        name="no-effect",
        versions=(2,),
    ),
    Spec(
        "If there is no authenticated state to end, for example because the Client already "
        "logged out, the Agent SHOULD respond with the same empty result.",
        page="authentication#logging-out",
        name="repeated",
        versions=(2,),
    ),
    page="authentication#logging-out",
    required_capability="agentCapabilities.auth.logout",
)
AUTH_AFTER_LOGOUT = section.add_rule(
    "auth.after-logout",
    "The client handles auth errors from sessions that were open at logout.",
    ("client", "probe"),
    Spec(
        "Clients SHOULD be prepared for active session operations to fail with "
        "authentication-related errors after logout"
    ),
    page="authentication#active-sessions",
    required_capability="agentCapabilities.auth.logout",
)
AUTH_TERMINAL_FLOW = section.add_rule(
    "auth.terminal-flow",
    "For a terminal login the client starts its usual agent command with the method's args and "
    "env, and reconnects after exit status 0. With those args the agent logs in and exits.",
    ("both", "no"),
    Spec(
        "Agents SHOULD provide arguments that enter a login-only flow and exit when it completes."
    ),
    page="authentication#terminal-authentication",
    required_capability="clientCapabilities.auth.terminal",
)
AUTH_STATUS = section.add_rule(
    "auth.status",
    "`auth/status` works with or without a login, never fails with -32000, and has no effect.",
    ("agent", "probe"),
    Spec(
        "Agents that advertise `agentCapabilities.auth.status` MUST accept `auth/status` at any "
        "time after `initialize`."
    ),
    Spec(
        "The Agent MUST NOT reject the request with `-32000` (Authentication required)",
        name="auth-required",
    ),
    Spec(
        "Agents that advertise `capabilities.auth.status` MUST accept `auth/status` at any time "
        "after `initialize`.",
        page="authentication#querying-the-status",
        versions=(2,),
    ),
    page="authentication#querying-the-status",
    required_capability="agentCapabilities.auth.status",
    recent=True,
)
AUTH_STATUS_UPDATE = section.add_rule(
    "auth.status-update",
    "The agent sends `auth/status_update` only if it advertised auth status, and only after "
    "`initialize`.",
    ("agent", "passive"),
    Inferred(
        "Agents that advertise `agentCapabilities.auth.status` MAY send `auth/status_update` at "
        "any time after `initialize`."
    ),
    Spec(
        "If the Agent omits `capabilities.auth.status` or sets it to `null`, the Client MUST "
        "NOT call `auth/status` and the Agent MUST NOT send `auth/status_update`.",
        page="authentication#authentication-status",
        versions=(2,),
    ),
    page="authentication#status-updates",
    required_capability="agentCapabilities.auth.status",
    recent=True,
)
AUTH_ACCOUNTS_PRIVATE = section.add_rule(
    "auth.accounts-private",
    "No field of an account contains a secret. Secrets are recognized by the token formats of "
    "their issuers.",
    ("agent", "passive"),
    Spec("Agents MUST NOT put secrets, such as API keys or tokens, in any field."),
    page="authentication#accounts",
    required_capability="agentCapabilities.auth.status",
    recent=True,
)


MIN_SECRET_LENGTH: Final = 12
"""A shorter value, as in `AUTH=browser`, is taken to be a setting."""


class _Login:
    login_index: int | None = None
    """The index of the `authenticate` response that is still in effect."""
    is_logged_out = False
    was_required = False
    """A `session/new` has failed with -32000."""


def _has_no_login(conn: Connection) -> bool:
    """Whether a v2 agent withheld `auth/login` and `auth/logout` by listing no auth method."""
    is_known = conn.protocol is V2 and conn.capabilities[AGENT] is not None
    return is_known and not get_array(conn.initialize_result, "authMethods")


@section.on_call("authenticate", "auth/login")
def _check_method_id(conn: Connection, call: Call) -> None:
    if conn.capabilities[AGENT] is None or _has_no_login(conn):
        return
    conn.mark_exercised(AUTH_METHOD_ID, CLIENT)
    id = call.params.get("methodId")
    methods = get_array(conn.initialize_result, "authMethods")
    usable = collect_strings(
        (method for method in methods if get_nested(method, "type") != "terminal"),
        conn.protocol.auth_method_id_key,
    )
    if id not in usable:
        clause = (
            "" if id in collect_strings(methods, conn.protocol.auth_method_id_key) else "unlisted"
        )
        conn.report_violation(
            AUTH_METHOD_ID,
            CLIENT,
            f"one of {format_value(usable)}",
            format_value(id),
            conn.handshake_indexes[1],
            clause=clause,
        )


@section.on_response("initialize")
def _check_method_ids_unique(conn: Connection, call: Call, response: Response) -> None:
    if ids := collect_strings(
        get_array(response.result, "authMethods"), conn.protocol.auth_method_id_key
    ):
        conn.mark_exercised(AUTH_METHODS_USABLE, AGENT)
    if (id := find_duplicate(ids)) is not None:
        conn.report_violation(
            AUTH_METHODS_USABLE, AGENT, "distinct method ids", f"{format_value(id)} twice"
        )


@section.on_response("initialize")
def _check_terminal_env(conn: Connection, call: Call, response: Response) -> None:
    for method in get_array(response.result, "authMethods"):
        entries = get_array(method, "env")  # v2 has a list where v1 has an object.
        variables = {get_text(entry, "name"): get_nested(entry, "value") for entry in entries}
        for name, value in (variables | get_object(method, "env")).items():
            if is_secret_name(name) and isinstance(value, str) and len(value) >= MIN_SECRET_LENGTH:
                expected, got = "no secret in env", f"a value for {format_value(name)}"
                conn.report_violation(
                    AUTH_METHODS_USABLE, AGENT, expected, got, clause="terminal-env"
                )


@section.on_response(*SETUP_METHODS, "session/list", "session/prompt")
def _check_auth_method_offered(conn: Connection, call: Call, response: Response) -> None:
    # An agent whose only login is by terminal has nothing to offer to a client without one.
    could_offer = (
        conn.has_capability(CLIENT, "auth.terminal") and conn.capabilities[AGENT] is not None
    )
    if (
        response.code == AUTH_REQUIRED
        and could_offer
        and not get_array(conn.initialize_result, "authMethods")
    ):
        got = "error -32000 and no auth method"
        conn.report_violation(
            AUTH_METHODS_USABLE,
            AGENT,
            "a way to log in",
            got,
            conn.handshake_indexes[1],
            call.index,
            clause="" if conn.protocol is V1 else "no-method",
        )


@section.on_response("authenticate", "auth/login")
def _record_login(conn: Connection, call: Call, response: Response) -> None:
    conn.check_state.get_instance(_Login).is_logged_out &= not response.ok
    is_logged_in = response.ok and not any(
        pending.method == conn.protocol.logout_method for pending in conn.get_pending_calls(CLIENT)
    )
    conn.check_state.get_instance(_Login).login_index = (
        conn.index if is_logged_in and not conn.checks_suppressed else None
    )


@section.on_call("logout", "authenticate", "auth/logout", "auth/login")
def _clear_login(conn: Connection, call: Call) -> None:
    conn.check_state.get_instance(_Login).login_index = None


@section.on_response("session/new")
def _check_session_after_login(conn: Connection, call: Call, response: Response) -> None:
    login = conn.check_state.get_instance(_Login)
    login_index = login.login_index
    login.was_required |= response.code == AUTH_REQUIRED
    if login_index is not None and login_index < call.index:
        if response.ok and login.was_required:
            conn.mark_exercised(AUTH_UNLOCKS, AGENT)
        if response.code == AUTH_REQUIRED:
            conn.report_violation(
                AUTH_UNLOCKS,
                AGENT,
                "a session",
                describe_response(response),
                login_index,
                call.index,
            )


@section.on_call("auth/login", "auth/logout")
def _check_login_advertised(conn: Connection, call: Call) -> None:
    if _has_no_login(conn):
        expected = f"no {call.method} without authMethods"
        conn.report_violation(
            CAP_AGENT_METHOD,
            CLIENT,
            expected,
            call.method,
            conn.handshake_indexes[1],
            clause="auth",
        )


@section.on_response("logout", "auth/logout", "auth/login")
def _check_logout_result(conn: Connection, call: Call, response: Response) -> None:
    is_required = call.method != "auth/login" or response.code == METHOD_NOT_FOUND
    if is_required and conn.supports_feature(AGENT, call.method) and not _has_no_login(conn):
        login = conn.check_state.get_instance(_Login)
        is_repeat = login.is_logged_out and call.method == "auth/logout"
        check_success(conn, AUTH_LOGOUT, call, response, "repeated" * is_repeat)
        login.is_logged_out |= response.ok


@section.on_response("auth/status")
def _check_status_result(conn: Connection, call: Call, response: Response) -> None:
    if conn.has_capability(AGENT, "auth.status"):
        check_success(conn, AUTH_STATUS, call, response)
        _check_accounts(conn, response.result)
        if response.code == AUTH_REQUIRED:
            conn.report_violation(
                AUTH_STATUS,
                AGENT,
                "the status",
                describe_response(response),
                call.index,
                clause="auth-required",
            )


@section.on_call("auth/status_update")
def _check_status_update(conn: Connection, call: Call) -> None:
    conn.mark_exercised(AUTH_STATUS_UPDATE, AGENT)
    _check_accounts(conn, call.params)
    if conn.initialize_result is None:
        conn.report_violation(
            AUTH_STATUS_UPDATE, AGENT, "the answer to initialize first", call.method
        )
    elif conn.has_capability(AGENT, "auth.status") is False:
        expected = "no status update without the auth.status capability"
        conn.report_violation(
            AUTH_STATUS_UPDATE, AGENT, expected, call.method, conn.handshake_indexes[1]
        )


def _check_accounts(conn: Connection, status: Message) -> None:
    for account in get_objects(status, "accounts"):
        conn.mark_exercised(AUTH_ACCOUNTS_PRIVATE, AGENT)
        for key, value in account.items():
            if any(find_tokens(str(value))):
                got = f"a token in {format_value(key)}"
                conn.report_violation(AUTH_ACCOUNTS_PRIVATE, AGENT, "no secret in an account", got)
