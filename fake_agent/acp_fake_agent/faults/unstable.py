"""Faults for the `unstable.*` rules: draft features, and options before setup."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    add_assumed_capability_fault,
    add_error_fault,
    on_error,
    on_request,
    on_result,
    on_update,
)
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

add_assumed_capability_fault("unstable.update-gates", session={"promptSuggestions": {}})


@on_update("unstable.suggestions", "prompt_suggestions_update")
@on_update("unstable.suggestions/v2", "prompt_suggestions_update")
def _send_blank_suggestion(intercepted: InterceptedMessage) -> None:
    intercepted.update["suggestions"] = [{"prompt": [{"type": "text", "text": " "}]}]


@on_update("unstable.cursors/no-anchor", "cursor_update")
def _omit_anchor(intercepted: InterceptedMessage) -> None:
    intercepted.update.pop("anchor", None)


@on_request("unstable.cursors/fork", "session/fork")
@on_request("unstable.cursors/v2-fork", "session/fork")
def _ignore_fork_cursor(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("cursorId", None)


@on_request("unstable.archive", "session/archive")
@on_request("unstable.archive/v2", "session/archive")
@on_request("unstable.advertised/lost-archive", "session/archive")
def _unarchive_instead(intercepted: InterceptedMessage) -> None:
    intercepted.message["method"] = "session/unarchive"


@on_request("unstable.advertised", "session/fork")
def _fork_unknown_session(intercepted: InterceptedMessage) -> None:
    intercepted.params["sessionId"] = "lost"


@on_error("unstable.advertised/code", "session/fork")
def _send_invalid_params(intercepted: InterceptedMessage) -> None:
    intercepted.error["code"] = INVALID_PARAMS


@on_request("unstable.options", "session/options")
def _create_session_for_options(intercepted: InterceptedMessage) -> None:
    if "sessionId" not in intercepted.params:
        intercepted.message["method"] = "session/new"
        intercepted.params["mcpServers"] = []


@on_request("unstable.initial-config", "session/new")
def _ignore_initial_options(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("configOptions", None)


@on_error("unstable.options/code", "session/options")
@on_error("unstable.initial-config/code", "session/new")
def _send_internal_error(intercepted: InterceptedMessage) -> None:
    intercepted.error["code"] = INTERNAL_ERROR


@on_result("unstable.initial-config/no-values", "session/new")
def _omit_resulting_values(intercepted: InterceptedMessage) -> None:
    if intercepted.params.get("configOptions"):
        intercepted.result.pop("configOptions", None)


add_error_fault("unstable.options/missing", "session/options", METHOD_NOT_FOUND)


add_error_fault(
    "unstable.initial-config/rejects",
    "session/new",
    INVALID_PARAMS,
    lambda intercepted: intercepted.params.get("configOptions"),
)
