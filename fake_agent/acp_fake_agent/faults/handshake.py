"""Faults in versions, capabilities and the login."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    add_assumed_capability_fault,
    add_error_fault,
    on_request,
    on_result,
)
from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

add_assumed_capability_fault("cap.fs/read", fs={"readTextFile": True})
add_assumed_capability_fault("cap.terminal", terminal=True)
add_assumed_capability_fault("cap.elicitation/form", elicitation={"form": {}})
add_assumed_capability_fault("cap.boolean-config", session={"configOptions": {"boolean": {}}})
add_assumed_capability_fault("cap.terminal-auth", auth={"terminal": True})
add_assumed_capability_fault("cap.update-kind/notice", session={"notices": {}})
add_assumed_capability_fault("cap.update-kind/subagent", subagents={})
add_error_fault("auth.status", "auth/status", AUTH_REQUIRED)
add_error_fault("auth.logout/v2-no-login", "auth/login", METHOD_NOT_FOUND)
add_error_fault("auth.logout/error", "logout", INTERNAL_ERROR)
add_error_fault(
    "init.any-capabilities",
    "initialize",
    INVALID_PARAMS,
    lambda intercepted: not intercepted.params.get("clientCapabilities"),
)
add_error_fault(
    "init.version-fallback/error",
    "initialize",
    INVALID_PARAMS,
    lambda intercepted: intercepted.params.get("protocolVersion") != 1,
)
add_error_fault("init.response/error", "initialize", METHOD_NOT_FOUND)


def _add_implied_capability_fault(name: str, group: str, offered: str, assumed: str) -> None:
    @on_request(name, "initialize")
    def _copy_capability(intercepted: InterceptedMessage) -> None:
        match intercepted.params.get("clientCapabilities"):
            case dict(capabilities) if offered in (capabilities.get(group) or ()):
                capabilities[group][assumed] = capabilities[group][offered]


_add_implied_capability_fault("cap.fs/write", "fs", "readTextFile", "writeTextFile")
_add_implied_capability_fault("cap.fs/read-with-write", "fs", "writeTextFile", "readTextFile")
_add_implied_capability_fault("cap.elicitation/form-with-url", "elicitation", "url", "form")
_add_implied_capability_fault("cap.elicitation/url", "elicitation", "form", "url")


@on_result("init.response/version", "initialize")
def _send_version_as_string(intercepted: InterceptedMessage) -> None:
    intercepted.result["protocolVersion"] = "1.0"


@on_result("init.version-echo", "initialize")
def _send_version_2(intercepted: InterceptedMessage) -> None:
    intercepted.result["protocolVersion"] = 2


@on_result("init.version-fallback/echo", "initialize")
def _echo_version(intercepted: InterceptedMessage) -> None:
    intercepted.result["protocolVersion"] = intercepted.params.get("protocolVersion")


@on_result("init.version-kept", "session/prompt")
def _send_v2_update(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(0, intercepted.build_update("state_update", state="idle"))


@on_result("init.info", "initialize")
def _omit_agent_info(intercepted: InterceptedMessage) -> None:
    intercepted.result.pop("agentInfo", None)


@on_result("mcp.http", "initialize")
def _omit_mcp_capabilities(intercepted: InterceptedMessage) -> None:
    intercepted.result.get("agentCapabilities", {}).pop("mcpCapabilities", None)


@on_result("auth.methods-usable", "initialize")
def _duplicate_auth_methods(intercepted: InterceptedMessage) -> None:
    intercepted.result["authMethods"] = intercepted.result.get("authMethods", []) * 2


@on_result("auth.methods-usable/secret-in-env", "initialize")
def _add_secret_to_terminal_env(intercepted: InterceptedMessage) -> None:
    for method in intercepted.result.get("authMethods", ()):
        if method.get("type") == "terminal":
            method["env"] = {"API_KEY": "not-a-real-api-key"}


@on_request("auth.unlocks", "authenticate")
def _acknowledge_without_login(intercepted: InterceptedMessage) -> None:
    intercepted.send_result()


@on_result("auth.status-update", "initialize")
def _send_early_status_update(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(
        0, jsonrpc.build_notification("auth/status_update", {"state": "unknown"})
    )


@on_request(
    "auth.logout/no-effect", "authenticate", "logout", "auth/login", "auth/logout", "session/new"
)
def _require_login_only_once(intercepted: InterceptedMessage) -> None:
    """Requires a login once, and not again after a logout."""
    if intercepted.message["method"] != "session/new":
        intercepted.fault_state["logged in"] = True
        intercepted.send_result()
    elif "logged in" not in intercepted.fault_state:
        intercepted.send_error(AUTH_REQUIRED)


@on_result("auth.accounts-private", "auth/status")
def _add_token_to_account(intercepted: InterceptedMessage) -> None:
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    intercepted.result["accounts"] = [{"label": "API key", "description": token}]
