"""Clients whose behaviour is unusual but legal. Their names begin with `may.`."""

import itertools
import json
import os
import threading

from tests.suites.client.reference.client import CANCELLED, Client, RpcError, build_text_block
from tests.suites.client.reference.variants import declare_variant, replace_method


@replace_method("encode_message", "may.json-form")
def override_for_json_form(self, message):
    return b" " + json.dumps(message, sort_keys=True, separators=(" , ", " : ")).encode() + b"\r\n"


@replace_method("start_agent", "may.ids")
def override_for_ids(self):
    self.ids = itertools.cycle([0, "one", 1, "1"])
    Client.start_agent(self)


@replace_method("handle_request", "may.minimal", get_capabilities=lambda self: {})
def override_for_minimal(self, request):
    is_supported = request["method"] == "session/request_permission"
    self.start_thread(
        self.serve_request, request if is_supported else request | {"method": "unknown"}
    )


@replace_method("send_response", "may.answer-as-cancelled")
def override_for_answer_as_cancelled(self, request, response):
    cancelled = {"id": request["id"], "error": {"code": -32800, "message": "Cancelled"}}
    self.send_message(cancelled if request["id"] == self.cancelled_request_id else response)


@replace_method("send_prompt", "may.cancel-at-once")
def override_for_cancel_at_once(self):
    turn = self.send_request(
        "session/prompt", {"sessionId": self.session, "prompt": [build_text_block("Hi.")]}
    )
    self.cancel_turn()
    turn.wait_for_result()


@replace_method("send_prompt", "may.leave-at-once")
def override_for_leave_at_once(self):
    self.send_request(
        "session/prompt", {"sessionId": self.session, "prompt": [build_text_block("Hi.")]}
    )


@replace_method("request_permission", "may.cancel-when-asked")
def override_for_cancel_when_asked(self, params):
    params["options"]
    self.cancel_turn()
    return CANCELLED


@replace_method("cancel_turn", "may.leave-after-cancel", ask_user=lambda self, params: CANCELLED)
def override_for_leave_after_cancel(self):
    Client.cancel_turn(self)
    os._exit(130)


@replace_method("request_permission", "may.wait-for-its-user")
def override_for_wait_for_its_user(self, params):
    params["options"]
    return self.ask_user(params)


@replace_method(
    "send_response", "may.leave-after-refusing", ask_user=lambda self, params: CANCELLED
)
def override_for_leave_after_refusing(self, request, response):
    self.send_message(response)
    if "outcome" in response.get("result", ()):
        os._exit(0)


def deny_request(self, params):
    raise RpcError(-32603, "Denied by the user's settings")


declare_variant(
    "may.refuse",
    fs_write_text_file=deny_request,
    terminal_create=deny_request,
    request_permission=lambda self, params: deny_request(self, params["options"]),
    require_inside_cwd=lambda self, path: deny_request(self, os.fspath(path)),
)
declare_variant(
    "may.cancel-idle-sessions", prepare_prompt=Client.cancel_turn, finish_turn=Client.cancel_turn
)
declare_variant("may.stay", finish_turn=lambda self: threading.Event().wait())
declare_variant("may.send-no-prompt", send_prompt=lambda self: None)
declare_variant("may.ignore-errors", handle_prompt_error=lambda self, code, message: None)
declare_variant("may.ignore-ctrl-c", cancel_turn=lambda self: None)
declare_variant("may.show-its-stderr", stderr=None)
declare_variant(
    "may.keep-less",
    truncate_output=lambda self, data, limit: Client.truncate_output(self, data, limit - 9),
)


@replace_method("elicitation_create", "may.accept-without-content")
def override_for_accept_without_content(self, params):
    return Client.elicitation_create(self, params) and {"action": "accept"}


@replace_method("prepare_prompt", "may.need-a-mode")
def override_for_need_a_mode(self):
    self.call_session_method(
        "session/set_mode", modeId=self.setup["modes"]["availableModes"][1]["id"]
    )


@replace_method("terminal_create", "may.sandbox-commands")
def override_for_sandbox_commands(self, params):
    return Client.terminal_create(self, {"command": "false"})


@replace_method("initialize_agent", "may.unstable")
def override_for_unstable(self):
    self.get_capabilities = lambda: (
        Client.get_capabilities(self) | {"session": {"promptSuggestions": {}}}
    )
    return Client.initialize_agent(self)


@replace_method("check_version", "may.fall-back")
def override_for_fall_back(self):
    self.version = min(self.version, self.initialize_result["protocolVersion"])
    Client.check_version(self)


@replace_method("run_client", "may.start-two-agents")
def override_for_start_two_agents(self):
    first_client = Client(self.version)
    first_client.start_agent()
    first_client.initialize_agent()
    Client.run_client(self)


def write_to_buffer(self, params):
    self.buffers[self.require_inside_cwd(params["path"])] = params["content"]
    return {}


@replace_method(
    "fs_read_text_file", "may.keep-edits-unsaved", buffers={}, fs_write_text_file=write_to_buffer
)
def override_for_keep_edits_unsaved(self, params):
    if params["path"] in self.buffers:
        return {"content": self.buffers[params["path"]]}
    return Client.fs_read_text_file(self, params)
