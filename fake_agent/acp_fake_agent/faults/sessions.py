"""Faults in setting up and closing a session."""

import os
import shlex

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    add_error_fault,
    on_request,
    on_result,
    on_update,
)
from acp_harness.wire.json_access import get_array, get_objects
from acp_harness.wire.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    RpcError,
    build_notification,
)


def _add_setup_rejection_fault(name: str, key: str) -> None:
    add_error_fault(
        name, "session/new", INVALID_PARAMS, lambda intercepted: intercepted.params.get(key)
    )


_add_setup_rejection_fault("roots.accepted", "additionalDirectories")
_add_setup_rejection_fault("mcp.stdio", "mcpServers")
_add_setup_rejection_fault("sysprompt.append", "systemPrompt")
add_error_fault("session.new/unknown", "session/new", METHOD_NOT_FOUND)
add_error_fault("close.succeeds", "session/close", INTERNAL_ERROR)


@on_result("session.new/no-id", "session/new")
def _rename_session_id_key(intercepted: InterceptedMessage) -> None:
    intercepted.result["session_id"] = intercepted.result.pop("sessionId", None)


@on_result("session.id-unique", "session/new")
def _reuse_session_id(intercepted: InterceptedMessage) -> None:
    intercepted.result["sessionId"] = intercepted.fault_state.setdefault(
        "first", intercepted.result.get("sessionId")
    )


@on_update("session.known-id", "agent_message_chunk")
def _send_unknown_session_id(intercepted: InterceptedMessage) -> None:
    intercepted.params["sessionId"] = "default"


@on_request("session.cwd", "session/new")
def _use_process_cwd(intercepted: InterceptedMessage) -> None:
    intercepted.params["cwd"] = os.getcwd()


@on_request("mcp.connects/ignored", "session/new")
def _ignore_mcp_servers(intercepted: InterceptedMessage) -> None:
    intercepted.params["mcpServers"] = []


@on_request("mcp.connects/shell", "session/new")
def _start_mcp_server_in_shell(intercepted: InterceptedMessage) -> None:
    for server in intercepted.params.get("mcpServers") or ():
        if "command" in server:
            line = " ".join(
                [shlex.quote(server["command"]), *map(_quote_incompletely, server["args"])]
            )
            server |= {"command": "/bin/sh", "args": ["-c", line]}


def _quote_incompletely(argument: str) -> str:
    return '"' + argument.replace('"', '\\"') + '"'


@on_request("mcp.secrets", "session/new")
def _log_mcp_secrets(intercepted: InterceptedMessage) -> None:
    intercepted.fault.link.queue_stderr(f"debug: starting {intercepted.params.get('mcpServers')}\n")


@on_request("sysprompt.rejects", "session/new")
def _ignore_system_prompt(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("systemPrompt", None)


@on_request("close.succeeds/second", "session/close")
def _reject_second_close(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.send_error(INTERNAL_ERROR)
    intercepted.fault_state[intercepted.session_id] = "closed"


@on_request("close.cancels", "session/close")
def _record_close(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "closed"


@on_result("close.cancels", "session/prompt")
def _fail_turn_of_closed_session(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.replace_response(RpcError(INTERNAL_ERROR, "The session is closed"))


@on_request("mcp.connects/environment", "session/new")
def _drop_mcp_environment(intercepted: InterceptedMessage) -> None:
    for server in get_array(intercepted.params, "mcpServers"):
        if "env" in server:
            server["env"] = []


@on_result("ext.advertise", "session/new")
def _send_custom_notification(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.append(build_notification("_org.example/ready", {}))


@on_update("session.cwd/diff", "tool_call", "tool_call_update")
def _resolve_diff_in_process_directory(intercepted: InterceptedMessage) -> None:
    for diff in get_objects(intercepted.update, "content"):
        if diff.get("type") == "diff":
            diff["path"] = os.path.abspath(os.path.basename(diff["path"]))
