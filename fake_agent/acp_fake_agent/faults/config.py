"""Faults in modes and config options."""

from acp_fake_agent.faults.hooks import InterceptedMessage, add_error_fault, on_request, on_result
from acp_harness.wire.jsonrpc import INTERNAL_ERROR

SET = "session/set_config_option"

add_error_fault("mode.set", "session/set_mode", INTERNAL_ERROR)
add_error_fault("config.set-complete/error", SET, INTERNAL_ERROR)


@on_result("mode.current-listed", "session/new")
def _set_unlisted_mode(intercepted: InterceptedMessage) -> None:
    intercepted.result.get("modes", {})["currentModeId"] = "default"


@on_result("config.current-valid", "session/new")
def _set_unlisted_value(intercepted: InterceptedMessage) -> None:
    for option in intercepted.result.get("configOptions", [])[:1]:
        option["currentValue"] = "default"


@on_result("config.set-complete/partial", SET)
def _return_only_changed_option(intercepted: InterceptedMessage) -> None:
    options = intercepted.result.get("configOptions", ())
    intercepted.result["configOptions"] = [
        option for option in options if option["id"] == intercepted.params["configId"]
    ]


@on_request("config.modes-in-sync", "session/set_mode")
def _acknowledge_without_changing_mode(intercepted: InterceptedMessage) -> None:
    """Leaves the config option of category `mode` unchanged."""
    intercepted.send_result()


@on_request("config.set-complete/not-stored", SET)
def _confirm_without_storing(intercepted: InterceptedMessage) -> None:
    """Only the first option, the mode, is affected."""
    if intercepted.params["configId"] == "mode":
        intercepted.params["value"] = "agent"


@on_result("config.set-complete/not-stored", SET)
def _echo_requested_value(intercepted: InterceptedMessage) -> None:
    if intercepted.params["configId"] == "mode":
        intercepted.result["configOptions"][0]["currentValue"] = intercepted.params["value"]
