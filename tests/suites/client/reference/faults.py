"""One deliberate fault for each rule, named after it; `RULE/KIND` where a rule has several."""

import os
import re
import socket
import subprocess
import threading
from contextlib import suppress

from tests.suites.client.reference.client import (
    CANCELLED,
    HTTP_SERVER,
    IMAGE,
    REPLAY,
    Client,
    RpcError,
    build_text_block,
)
from tests.suites.client.reference.variants import crash_process, declare_variant, replace_method


def block_forever(*_):
    threading.Event().wait()


def declare_raw_write(name, data):
    """Declare a client that writes `data` before its prompt."""
    declare_variant(name, prepare_prompt=lambda self: self.write(data))


def declare_extra_call(name, v1_method, v2_method=None, **params):
    """Declare a client that also calls a method before its prompt."""

    def prepare_prompt(self):
        setup = {"cwd": os.getcwd(), "mcpServers": []}
        method = v2_method if v2_method and self.version == 2 else v1_method
        with suppress(RpcError):
            if method == "session/new":
                self.call_method(method, **setup | params)
            else:
                self.call_method(method, **{"sessionId": self.session} | params)

    declare_variant(name, prepare_prompt=prepare_prompt)


def declare_prompt(name, *blocks, **params):
    declare_variant(
        name,
        send_prompt=lambda self: self.run_turn(prompt=blocks, **params),
    )


def declare_response_change(name, method, change):
    """Declare a client whose responses to `method` pass through `change`."""

    def send_changed_response(self, request, response):
        self.send_message(change(response) if method in request["method"] else response)

    declare_variant(name, send_response=send_changed_response)


def declare_error_response(name, code, message):
    declare_response_change(
        name, "no-such", lambda response: response | {"error": {"code": code, "message": message}}
    )


def declare_result(name, method, result):
    declare_response_change(name, method, lambda response: {"id": response["id"], "result": result})


def declare_message_handler(name, pattern, reaction=crash_process):
    """Declare a client that calls `reaction` for each message that matches `pattern`."""

    def handle_matching_message(self, message):
        if re.search(pattern, repr(message)):
            reaction(self, message)
        else:
            Client.handle_message(self, message)

    declare_variant(name, handle_message=handle_matching_message)


def ignore_call(*_):
    pass


def fetch_url(self, message):
    """Fetch the loopback URL of the suite's probe that `message` contains."""
    port, path = re.search(r"http://127\.0\.0\.1:(\d+)(/[\w-]+)", repr(message)).groups()
    with socket.create_connection(("127.0.0.1", int(port))) as server:
        server.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        server.recv(1)
    Client.handle_message(self, message)


# Framing.

NOTIFICATION = b'{"jsonrpc":"2.0","method":"_news"}'
declare_raw_write("stdio.utf8", b'{"jsonrpc":"2.0","method":"_caf\xe9"}\n')
declare_raw_write("stdio.one-line", NOTIFICATION.replace(b",", b",\n") + b"\n")
declare_raw_write("stdio.stdin-clean", b"debug: about to prompt\n")
declare_raw_write("stdio.no-batch", b"[" + NOTIFICATION + b"]\n")
declare_variant("stdio.stderr-free", stderr=subprocess.PIPE)


@replace_method("read_lines", "stdio.any-chunking/64-kib")
def override_for_stdio_any_chunking_64_kib(self):
    for line in self.agent.stdout:
        yield crash_process() if len(line) > 1 << 16 else line


def split_text(self, pattern):
    remainder = ""
    while data := self.agent.stdout.read1():
        *lines, remainder = re.split(pattern, remainder + data.decode(errors="replace"))
        yield from lines


declare_variant(
    "stdio.any-chunking/decodes-each-read", read_lines=lambda self: split_text(self, "\n")
)
declare_message_handler("stdio.any-chunking/drops-long-lines", "'padding'", ignore_call)


@replace_method("read_lines", "stdio.any-chunking/splitlines")
def override_for_stdio_any_chunking_splitlines(self):
    for line in self.agent.stdout:
        yield from line.decode().splitlines()


# JSON-RPC.

declare_raw_write("rpc.envelope", NOTIFICATION.replace(b"2.0", b"1.0") + b"\n")
declare_raw_write("rpc.id-plain", NOTIFICATION.replace(b"{", b'{"id":1.5,') + b"\n")
declare_raw_write("rpc.id-unique", (NOTIFICATION.replace(b"{", b'{"id":"twin",') + b"\n") * 2)
declare_extra_call("rpc.method-kind", "session/cancel")
declare_variant(
    "rpc.one-response/twice",
    send_response=lambda self, _, response: [
        self.send_message(response),
        self.send_message(response),
    ],
)
declare_variant("rpc.one-response/never", handle_request=ignore_call)
declare_message_handler(
    "rpc.one-response/frozen-by-an-early-update", "available_commands_update", block_forever
)
declare_message_handler("rpc.one-response/crash", "fs/write_text_file")
declare_message_handler(
    "rpc.one-response/crash-with-status-0", "fs/write_text_file", lambda *_: os._exit(0)
)
declare_response_change("rpc.id-echo", "", lambda response: response | {"id": str(response["id"])})
declare_response_change(
    "rpc.result-xor-error", "no-such", lambda response: response | {"result": None}
)
declare_response_change(
    "rpc.error-shape", "no-such", lambda response: response | {"error": "Method not found"}
)
declare_error_response("rpc.error-message", -32601, "Traceback:\n  in serve\nKeyError")
declare_variant("rpc.bad-input/silent", report_bad_input=ignore_call)
declare_variant("rpc.bad-input/crash", report_bad_input=crash_process)
declare_message_handler("rpc.survives-errors/bad-params", "'path': 7")
declare_message_handler(
    "rpc.survives-errors/no-options", r"permission.*'params': {'sessionId': '[\w-]+'}"
)
declare_message_handler("rpc.survives-errors/missing-program", "no-such-tool")


@replace_method("handle_notification", "rpc.notification-silent")
def override_for_rpc_notification_silent(self, method, params):
    if method.startswith("_"):
        self.send_message({"id": None, "error": {"code": -32601, "message": "Method not found"}})


# Errors.

declare_result("error.unknown-method", "no-such", {})
declare_response_change(
    "error.invalid-params/fs",
    "fs/",
    lambda response: (
        response | ({"error": {"code": -32603, "message": "Oops"}} if "error" in response else {})
    ),
)
declare_response_change(
    "error.not-found",
    "fs/",
    lambda response: {"id": response["id"], "result": response.get("result", {"content": ""})},
)
declare_variant(
    "error.invalid-params/permission",
    request_permission=lambda self, params: (
        Client.request_permission(self, params) if "options" in params else CANCELLED
    ),
)
declare_error_response("error.code-range", -32050, "Method not found")
declare_variant(
    "error.unknown-code/success",
    handle_prompt_error=lambda _, code, message: code != 4242 and crash_process(),
)
declare_variant(
    "error.unknown-code/hang",
    handle_prompt_error=lambda _, code, content: (block_forever if code > 0 else crash_process)(),
)

# Schema and extensibility.

declare_prompt("schema.valid", {"type": "text"})
declare_result("schema.empty-result", "terminal/release", None)
declare_prompt("ext.no-root-fields", build_text_block("Hi."), temperature=0)
declare_extra_call("path.absolute", "session/new", cwd=".")
declare_prompt("content.base64", IMAGE | {"data": "data:image/png;base64,aGk="})
declare_message_handler("ext.meta-opaque", "'_meta'")
declare_prompt("ext.trace-keys", build_text_block("Hi."), _meta={"traceparent": "mine"})
declare_extra_call("ext.method-prefix", "editor/ready")
declare_message_handler("ext.request-answered/silent", "'(_acp|cursor/).*'params'", ignore_call)
declare_message_handler("ext.request-answered/crash", "'(_acp|cursor/).*'params'")
declare_message_handler("ext.notification-ignored", "/news")
declare_result("ext.open-values", "elicitation", {"action": "later"})
declare_message_handler("ext.unknown-values/crash", "'severity'")
declare_result("ext.unknown-values/mistaken", "elicitation", {"action": "accept"})

# The handshake, capabilities and sessions.


@replace_method("initialize_agent", "init.first")
def override_for_init_first(self):
    self.call_method("session/list")
    return Client.initialize_agent(self)


@replace_method("initialize_agent", "init.info")
def override_for_init_info(self):
    return self.call_method("initialize", protocolVersion=self.version)


@replace_method("check_version", "init.any-capabilities")
def override_for_init_any_capabilities(self):
    print(self.initialize_result["authMethods"])


@replace_method("check_version", "init.version-refused/stays")
def override_for_init_version_refused_stays(self):
    if self.initialize_result["protocolVersion"] != self.version:
        block_forever()


declare_variant("init.version-refused/goes-on", check_version=ignore_call)
declare_extra_call("init.version-kept", "auth/login", v2_method="authenticate")
declare_extra_call("cap.agent-method", "session/set_title", title="Hello")
declare_prompt("cap.prompt-content", IMAGE)
declare_extra_call("cap.mcp-transport", "session/new", mcpServers=[HTTP_SERVER])
declare_extra_call("cap.session-fields", "session/new", additionalDirectories=["/acp-no-such"])
declare_extra_call("auth.method-id", "authenticate", v2_method="auth/login", methodId="oauth")
declare_extra_call(
    "session.setup-first", "session/prompt", sessionId="invented", prompt=[build_text_block("Hi.")]
)
declare_extra_call(
    "sysprompt.text-only", "session/new", systemPrompt={"mode": "append", "content": [IMAGE]}
)
declare_extra_call("list.cursor-opaque", "session/list", cursor="page-2")
declare_extra_call("mode.set-listed", "session/set_mode", modeId="turbo")
declare_variant("config.set-valid", prepare_prompt=lambda self: self.set_model("largest"))


@replace_method("finish_turn", "auth.after-logout")
def override_for_auth_after_logout(self):
    self.log_out()
    while True:
        with suppress(RpcError):
            return self.send_prompt()


@replace_method("prepare_prompt", "config.over-modes")
def override_for_config_over_modes(self):
    self.call_session_method("session/set_config_option", configId="model", value="fast")
    self.call_session_method("session/set_mode", modeId="plan")


def declare_option_access(name, key):
    declare_variant(
        name, prepare_prompt=lambda self: [item[key] for item in self.setup["configOptions"]]
    )


declare_option_access("config.unknown/category", "category")
declare_option_access("config.unknown/type", "options")

# Permissions and cancellation.

declare_extra_call("ext.advertise", "_org.example/focus")
declare_variant(
    "delete.gone-is-fine",
    uses_all_features=True,
    delete_session=lambda self, session: self.call_method("session/delete", sessionId=session),
)


@replace_method("send_response", "permission.answer/exits-after-rejection")
def exit_after_rejection(self, request, response):
    with self.write_lock:
        self.send_message(response)
        if "outcome" in response.get("result", ()):
            os._exit(1)


declare_variant("permission.answer/copied-id", choose_option=lambda self, options: "allow-once")
declare_variant("permission.answer/unknown-method", request_permission=Client.reject_unknown_method)
declare_variant(
    "permission.answer/needs-both-kinds",
    choose_option=lambda self, options: {item["kind"]: item["optionId"] for item in options}[
        "allow_once"
    ],
)
declare_variant("cancel.permission/never", ask_user=block_forever)
declare_message_handler("cancel.accepts-updates", "tool_call_update.*failed")
declare_message_handler("cancel-request.harmless", "'requestId': 'acp-no-such'")
declare_message_handler("plan.unknown-removal", "plan_removed")
declare_message_handler("subagent.answers", "request_permission.*'subagent'", ignore_call)


@replace_method("ask_user", "cancel.permission/rejects")
def override_for_cancel_permission_rejects(self, params):
    self.wait_for_cancel()
    return {"outcome": {"outcome": "selected", "optionId": self.choose_option(params["options"])}}


def read_cancellations_first(self):
    """Let a cancellation overtake a request in the same write, which is otherwise a race."""
    while data := self.agent.stdout.read1():
        data += b"" if data.endswith(b"\n") else self.agent.stdout.readline()
        yield from sorted(data.splitlines(), key=lambda line: b"$/cancel_request" not in line)


@replace_method("send_response", "cancel-request.answered", read_lines=read_cancellations_first)
def override_for_cancel_request_answered(self, request, response):
    if request["id"] != self.cancelled_request_id:
        self.send_message(response)


@replace_method("handle_update", "subagent.hands-off")
def override_for_subagent_hands_off(self, update):
    if update.get("sessionUpdate") == "subagent_update":
        self.send_message(
            {"method": "session/cancel", "params": {"sessionId": update["sessionId"]}}
        )


# Rules of v2 only.

declare_variant("rpc.invalid-id/executes", reject_invalid_id=Client.handle_request)
declare_variant("init.repeat", prepare_prompt=Client.initialize_agent)
declare_prompt("ext.meta-keys", build_text_block("Hi."), _meta={"pane": 1})
declare_prompt("prompt.not-empty")
declare_extra_call("mcp.unique-names", "session/new", mcpServers=[HTTP_SERVER] * 2)
declare_extra_call("resume.same-cwd", "session/resume", cwd="/")
declare_message_handler("update.any-order/unseen-id", "tool_call_content_chunk")
declare_message_handler(
    "update.any-order/needs-stop-reason", "'state': 'idle'}", lambda self, message: None
)
declare_message_handler(
    "update.any-order/unknown-state-as-idle", "'state': '_", lambda self, message: self.idle.set()
)


@replace_method("send_prompt", "prompt.key-reuse")
def override_for_prompt_key_reuse(self):
    self.run_turn(prompt=[build_text_block("One.")], idempotencyKey="key")
    params = {"prompt": [build_text_block("Two.")], "idempotencyKey": "key"}
    self.call_session_method("session/prompt", **params)


@replace_method("prepare_prompt", "replay.one-at-a-time")
def override_for_replay_one_at_a_time(self):
    params = {"sessionId": self.session, "cwd": os.getcwd(), "replayFrom": REPLAY}
    request = {"jsonrpc": "2.0", "method": "session/resume", "params": params}
    self.write(b"".join(self.encode_message(request | {"id": id}) for id in ("a", "b")))
    self.call_method("session/list")


@replace_method("handle_update", "cap.item-cancel")
def override_for_cap_item_cancel(self, update):
    Client.handle_update(self, update)
    if "capabilities" in update:
        self.stop_tool_call(update)


# Files and terminals.


def declare_params_change(name, method, change):
    """Declare a client that passes the params of `method` through `change`."""
    declare_variant(
        name, **{method: lambda self, params: getattr(Client, method)(self, change(params))}
    )


declare_params_change(
    "fs.read-window", "fs_read_text_file", lambda params: {"path": params["path"]}
)
declare_params_change(
    "path.line-one-based",
    "fs_read_text_file",
    lambda params: params | {"line": params.get("line", 0) + 1},
)
declare_variant("fs.read-window/unknown-method", fs_read_text_file=Client.reject_unknown_method)
declare_variant("fs.write-creates/does-nothing", fs_write_text_file=lambda self, params: {})
declare_variant("fs.roots", require_inside_cwd=lambda self, path: path)
declare_params_change("fs.roots/terminal", "terminal_create", lambda params: params | {"cwd": None})
declare_params_change(
    "terminal.create/no-env", "terminal_create", lambda params: params | {"env": []}
)
declare_params_change("terminal.create/stub", "terminal_create", lambda params: {"command": "true"})
declare_params_change(
    "terminal.create/splits-the-path",
    "terminal_create",
    lambda params: params | {"command": params["command"].split()[0]},
)
declare_variant(
    "terminal.truncate/head",
    truncate_output=lambda _, data, limit: data[:limit].decode("utf-8", "ignore"),
)
declare_variant(
    "terminal.truncate/bytes",
    truncate_output=lambda _, data, limit: data[-limit:].decode("utf-8", "replace"),
)
declare_variant(
    "terminal.wait/at-once", terminal_wait_for_exit=lambda self, params: {"exitCode": 0}
)
declare_variant("terminal.kill/releases", terminal_kill=Client.terminal_release)
declare_variant("terminal.kill/does-nothing", terminal_kill=lambda self, params: {})
declare_variant("terminal.release-kills/keeps-the-id", terminal_release=Client.terminal_kill)
declare_variant("terminal.release-kills/runs-on", terminal_release=lambda self, params: {})


@replace_method("terminal_output", "terminal.truncate/no-flag")
def override_for_terminal_truncate_no_flag(self, params):
    return Client.terminal_output(self, params) | {"truncated": False}


@replace_method("fs_write_text_file", "fs.write-creates/old-files-only")
def override_for_fs_write_creates_old_files_only(self, params):
    os.stat(params["path"])
    return Client.fs_write_text_file(self, params)


@replace_method("terminal_create", "terminal.create/waits")
def override_for_terminal_create_waits(self, params):
    terminal = Client.terminal_create(self, params)
    self.terminal_wait_for_exit(terminal)
    return terminal


@replace_method("terminal_output", "terminal.output/early-status")
def override_for_terminal_output_early_status(self, params):
    return {"exitStatus": {"exitCode": 0}} | Client.terminal_output(self, params)


@replace_method("terminal_output", "terminal.output/only-at-the-end")
def override_for_terminal_output_only_at_the_end(self, params):
    result = Client.terminal_output(self, params)
    return result if "exitStatus" in result else result | {"output": ""}


@replace_method("handle_request", "terminal.wait/holds-up-others")
def override_for_terminal_wait_holds_up_others(self, request):
    (Client.serve_request if "wait" in request["method"] else Client.handle_request)(self, request)


# Elicitation and addresses.

declare_result("elicit.wrong-mode", "elicitation", {"action": "decline"})
declare_result(
    "elicit.content-valid", "elicitation", {"action": "accept", "content": {"colour": "blue"}}
)
declare_message_handler("elicit.unknown-complete", "elicitation/complete")
declare_message_handler("elicit.no-prefetch", "'mode': 'url'", fetch_url)
declare_message_handler("security.no-fetch", r"!\[A chart\]", fetch_url)


def create_terminal_despite_spawn_error(self, params):
    with suppress(FileNotFoundError):
        return Client.terminal_create(self, params)
    return {"terminalId": "unstarted"}


@replace_method(
    "terminal_wait_for_exit",
    "terminal.wait/never-after-a-spawn-error",
    terminal_create=create_terminal_despite_spawn_error,
)
def override_for_terminal_wait_never_after_a_spawn_error(self, params):
    if params["terminalId"] == "unstarted":
        block_forever()
    return Client.terminal_wait_for_exit(self, params)
