"""The verdict on each call that Cursor starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from acp_harness.bridge.policy import notices
from acp_harness.bridge.policy.arguments import EDIT_KEYS, is_schemaless_edit, repair_arguments
from acp_harness.bridge.policy.fragments import Fragment, anchor_fragment, get_fragment
from acp_harness.bridge.policy.loop_guard import LoopGuard, LoopVerdict
from acp_harness.bridge.policy.mcp import has_unoffered_mcptool_call
from acp_harness.bridge.policy.request import ChatRequest
from acp_harness.bridge.policy.tools import (
    Call,
    McpTool,
    Tool,
    Tools,
    find_write_tool,
    is_edit,
    match_tool_name,
)
from acp_harness.bridge.policy.validation import ArgumentErrors, validate_arguments
from acp_harness.bridge.policy.values import Json, is_nonblank
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.wire.json_access import get_text


class ExistingFile(NamedTuple):
    """An absolute `path` and its `content`: empty if there is no file, None if it is unreadable."""

    path: str
    content: str | None


class Forward(NamedTuple):
    """The turn ends, and the client executes the call."""

    call: Call


class RunLocally(NamedTuple):
    """The bridge executes the call, and the turn continues. `raw_arguments` are not repaired."""

    call: Call
    raw_arguments: Json


@dataclass(frozen=True)
class Reject:
    """Nobody executes the call. The turn continues after `drop` and ends at `stop`."""

    action: Literal["drop", "stop"]
    notice: str


@dataclass(frozen=True)
class Retry:
    """The agent is stopped and prompted again, with `notice` as the result of `call`."""

    call: Call
    notice: str


Verdict: TypeAlias = Forward | RunLocally | Reject | Retry | None
"""None leaves the call to Cursor."""


class _PreparedCall(NamedTuple):
    call: Call
    errors: ArgumentErrors = ArgumentErrors()
    rejection_reason: str | None = None


def evaluate_local_call(tools: Tools, settings: BridgeSettings, call: Call) -> Verdict:
    """Return the verdict in `proxy-exec` mode, where `tools` are the bridge's own."""
    name = match_tool_name(call.name, tools)
    if name is None or not settings.forward_tool_calls:
        return None
    arguments = repair_arguments(tools[name], call.arguments, settings)
    return RunLocally(Call(call.id, name, arguments), call.arguments)


class CallPolicy:
    """The verdicts of one request in `opencode` mode.

    A call is first prepared, which changes no state and can be repeated, and only then counted.
    A fallback to `legacy` therefore cannot count a call twice or undo a guard's verdict.

    `mcp_tools` can be called through `mcptool`. None means that the client offers its MCP tools
    itself, so that one which the request omits is denied.
    """

    def __init__(
        self,
        request: ChatRequest,
        settings: BridgeSettings,
        read_file: Callable[[str], ExistingFile],
        warn: Callable[[str], None],
        mcp_tools: Sequence[McpTool] | None = (),
    ) -> None:
        self._tools = request.tools
        self._settings = settings
        self._read_file = read_file
        self._warn = warn
        self._mcp_tools = {tool.full_name: tool for tool in mcp_tools or ()}
        self._client_offers_mcp = mcp_tools is None
        self._shell_name = match_tool_name("bash", request.tools)
        self._guard = LoopGuard(request.messages, settings.tool_loop_max_repeat)
        self._is_strict = settings.provider_boundary == "v1"

    def evaluate_call(self, call: Call) -> Verdict:
        """Return the verdict on a call that Cursor has started or sent as an envelope."""
        try:
            prepared = self._prepare_call(call)
        except Exception as error:
            if not self._fall_back_to_legacy(f"handling {call.name} raised {type(error).__name__}"):
                raise
            prepared = self._prepare_call(call)
        if prepared is None:
            return None
        call, errors, rejection_reason = prepared
        if rejection_reason:
            return self._request_retry(call, rejection_reason)
        if errors and (rejection := self._reject_invalid_call(call.name, errors)):
            return rejection
        verdict = self._guard.count_call(call.name, call.arguments)
        return self._reject_repeated_call(call.name, verdict) or Forward(call)

    def _prepare_call(self, call: Call) -> _PreparedCall | None:
        name = match_tool_name(call.name, self._tools)
        if name is None:
            if call.name not in self._mcp_tools or not self._shell_name:
                return None
            command = self._mcp_tools[call.name].build_command(call.arguments)
            return _PreparedCall(Call(call.id, self._shell_name, {"command": command}))
        tool = self._tools[name]
        repaired = Call(call.id, name, repair_arguments(tool, call.arguments, self._settings))
        if name == self._shell_name and self._client_offers_mcp:
            command = get_text(repaired.arguments, "command")
            if has_unoffered_mcptool_call(command, self._tools):
                reason = "runs an MCP tool that OpenCode does not allow here"
                return _PreparedCall(repaired, rejection_reason=reason)
        if is_edit(name) and self._settings.edit_compat_repair:
            fragment = get_fragment(call.arguments, repaired.arguments)
            if fragment and (prepared := self._prepare_fragment(repaired, tool, fragment)):
                return prepared
            if is_schemaless_edit(tool):
                return _PreparedCall(repaired, _validate_schemaless_edit(repaired.arguments))
        return _PreparedCall(repaired, validate_arguments(tool, repaired.arguments))

    def _prepare_fragment(self, edit: Call, tool: Tool, fragment: Fragment) -> _PreparedCall | None:
        path, content = self._read_file(fragment.path)
        if content and (replacement := anchor_fragment(content, fragment.text)):
            arguments = dict(zip(EDIT_KEYS, (fragment.path, *replacement), strict=True))
            arguments = repair_arguments(tool, arguments, self._settings)
            return _PreparedCall(Call(edit.id, edit.name, arguments))
        if content != "" and self._settings.write_overwrite_guard:
            return _PreparedCall(edit, rejection_reason=notices.RESEND_EDIT)
        if not (writer := find_write_tool(self._tools)):
            return None
        key = "filePath" if writer.name == "write" and not writer.schema else writer.path_key
        # The absolute path makes the client write the file that was checked, wherever it runs.
        return _PreparedCall(Call(edit.id, writer.name, {key: path, "content": fragment.text}))

    def _request_retry(self, call: Call, reason: str) -> Retry | Reject:
        self._warn(f"Rejected a call to {call.name}, which {reason}")
        if self._guard.count_rejection(call.name, reason).action == "allow":
            return Retry(call, notices.format_rejected_call(call.name, reason))
        return Reject("stop", notices.format_loop_stop(call.name, reason))

    def _reject_invalid_call(self, name: str, errors: ArgumentErrors) -> Reject | None:
        verdict = self._guard.count_rejection(name, f"keeps being invalid ({errors})")
        rejection = self._reject_repeated_call(name, verdict)
        if rejection or not is_edit(name):
            return rejection
        if errors.wrong_type:
            if self._is_strict and not self._fall_back_to_legacy(f"{name} has a {errors}"):
                return Reject("stop", notices.format_invalid_call_stop(name, errors))
        elif not {*EDIT_KEYS, *EDIT_KEYS.values()}.isdisjoint(errors.missing):
            return Reject("drop", notices.format_malformed_call(name, errors))
        return None

    def _reject_repeated_call(self, name: str, verdict: LoopVerdict) -> Reject | None:
        if verdict.action == "allow":
            return None
        self._warn(f"The loop guard's verdict on {name} is {verdict.action}: it {verdict.reason}")
        if verdict.action == "warn":
            return Reject("drop", notices.format_loop_warning(name, verdict.reason))
        return Reject("stop", notices.format_loop_stop(name, verdict.reason))

    def _fall_back_to_legacy(self, cause: str) -> bool:
        """Use the `legacy` boundary for the rest of the request. Return False if not allowed."""
        if not (self._is_strict and self._settings.provider_boundary_autofallback):
            return False
        self._warn(f"Falling back to the legacy boundary: {cause}")
        self._is_strict = False
        return True


def _validate_schemaless_edit(edit: Json) -> ArgumentErrors:
    missing = [key for key in ("oldString", "newString") if not isinstance(edit.get(key), str)]
    has_path = is_nonblank(edit.get("filePath"))
    return ArgumentErrors(tuple(missing if has_path else ["filePath", *missing]))
