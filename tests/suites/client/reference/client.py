"""A one-shot client that advertises everything and breaks no rule.

It shares no code with the product, and needs only the standard library, so that it starts fast.
Each step is a method, for a variant to replace.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
IMAGE = {"type": "image", "mimeType": "image/png", "data": "aGk="}
HTTP_SERVER = {"type": "http", "name": "docs", "url": "https://mcp.invalid/", "headers": []}
REPLAY = {"type": "start"}
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class RpcError(Exception):
    """An error response in either direction. Holds its code and message."""


class PendingCall:
    """A minimal future: importing `concurrent.futures` would slow down each start by a fifth."""

    def __init__(self):
        self.answered = threading.Event()

    def set_response(self, response):
        self.response = response
        self.answered.set()

    def wait_for_result(self):
        self.answered.wait()
        if error := self.response.get("error"):
            raise RpcError(error["code"], error["message"])
        return self.response["result"]


def build_text_block(content):
    return {"type": "text", "text": content}


class Terminal:
    def __init__(self, process, limit):
        self.process, self.limit, self.data = process, limit, b""
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        while data := self.process.stdout.read1():
            self.data += data
        self.process.wait()

    def get_exit_status(self):
        code = self.process.returncode
        return {"exitCode": code} if code >= 0 else {"signal": signal.Signals(-code).name}


def is_valid_id(id):
    return isinstance(id, str) or (isinstance(id, int) and abs(id) < 2**53)


class Client:
    uses_all_features = False
    """Whether it uses all that the agent offers."""
    stderr = subprocess.DEVNULL

    def __init__(self, version=1):
        self.version = version
        self.idle, self.withdrawn = threading.Event(), threading.Event()
        self.ids, self.terminal_ids = itertools.count(1), itertools.count(1)
        self.pending_calls, self.terminals = {}, {}
        self.session = self.cancelled_request_id = None
        self.write_lock = threading.RLock()
        self.cancelled = threading.Event()

    # The session lifecycle.

    def run_client(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        self.start_thread(self.watch_ctrl_c)
        self.start_agent()
        self.initialize_result = self.initialize_agent()
        self.check_version()
        self.uses_optional_features = (
            self.uses_all_features and "authMethods" in self.initialize_result
        )
        self.open_session()
        self.prepare_prompt()
        try:
            self.send_prompt()
        except RpcError as error:
            self.handle_prompt_error(*error.args)
        self.finish_turn()

    def start_agent(self):
        pipe = subprocess.PIPE
        self.agent = subprocess.Popen(["agent", "acp"], stdin=pipe, stdout=pipe, stderr=self.stderr)
        self.start_thread(self.read_messages)

    def get_capabilities(self):
        return {
            "fs": {"readTextFile": True, "writeTextFile": True},
            "terminal": True,
            "plan": {},
            "subagents": {},
            "session": {"notices": {}, "compaction": {}},
            "elicitation": {"form": {}, "url": {}},
        }

    def initialize_agent(self):
        info = {"name": "reference", "version": "1"}
        capabilities = self.get_capabilities()
        if self.version == 2:
            capabilities = {key: capabilities[key] for key in capabilities if key == "elicitation"}
        if self.uses_all_features:
            capabilities["_meta"] = {"org.example/focus": True}
        if self.version == 2:
            return self.call_method(
                "initialize", protocolVersion=2, capabilities=capabilities, info=info
            )
        return self.call_method(
            "initialize", protocolVersion=1, clientCapabilities=capabilities, clientInfo=info
        )

    def check_version(self):
        if self.initialize_result["protocolVersion"] != self.version:
            sys.exit("The agent speaks another version.")

    def open_session(self):
        setup = {"cwd": os.getcwd(), "mcpServers": []}
        if self.uses_optional_features:
            self.log_in()
            self.call_method("session/list", cursor=self.call_method("session/list")["nextCursor"])
            self.delete_session("stored-2")
            if self.version == 1:
                self.call_method("session/load", sessionId="stored-1", **setup)
                self.call_method("session/set_mode", sessionId="stored-1", modeId="plan")
            setup["mcpServers"] = [HTTP_SERVER, HTTP_SERVER | {"name": "more"}]
            setup["systemPrompt"] = {"mode": "append", "content": [build_text_block("Be brief.")]}
        self.setup_params = setup
        self.setup = self.call_method("session/new", **setup)
        self.session = self.setup["sessionId"]

    def delete_session(self, session):
        with suppress(RpcError):
            self.call_method("session/delete", sessionId=session)

    def log_in(self):
        method, id_key = ("authenticate", "id") if self.version == 1 else ("auth/login", "methodId")
        self.call_method(method, methodId=self.initialize_result["authMethods"][0][id_key])

    def log_out(self):
        self.call_method("logout" if self.version == 1 else "auth/logout")

    def prepare_prompt(self):
        if self.uses_optional_features:
            self.send_message({"method": "_org.example/focus", "params": {}})
            self.set_model("fast")
            if self.version == 2:
                self.call_session_method("session/resume", **self.setup_params, replayFrom=REPLAY)

    def set_model(self, value):
        params = {"configId": "model", "value": value} | (
            {"type": "id"} if self.version == 2 else {}
        )
        self.call_session_method("session/set_config_option", **params)

    def send_prompt(self):
        blocks = [build_text_block("Say hello."), *[IMAGE] * self.uses_optional_features]
        key = {"idempotencyKey": os.urandom(16).hex()} if self.version == 2 else {}
        self.run_turn(prompt=blocks, _meta={"traceparent": TRACE, "example.org/pane": 1}, **key)

    def run_turn(self, **params):
        self.idle.clear()
        self.call_session_method("session/prompt", **params)
        if self.version == 2:
            self.idle.wait()

    def handle_prompt_error(self, code, message):
        sys.exit(message)

    def finish_turn(self):
        if self.uses_optional_features:
            self.log_out()
            try:
                self.send_prompt()
            except RpcError:
                self.log_in()

    def watch_ctrl_c(self):
        """A handler would not run if the signal reached any thread but the waiting main one."""
        while signal.sigwait([signal.SIGINT]):
            self.start_thread(self.cancel_turn)

    def cancel_turn(self):
        self.send_message({"method": "session/cancel", "params": {"sessionId": self.session}})
        self.cancelled.set()

    # JSON-RPC.

    def start_thread(self, work, *arguments):
        threading.Thread(target=work, args=arguments, daemon=True).start()

    def write(self, data):
        with self.write_lock, suppress(BrokenPipeError):
            self.agent.stdin.write(data)
            self.agent.stdin.flush()

    def encode_message(self, message):
        return json.dumps(message).encode() + b"\n"

    def send_message(self, message):
        self.write(self.encode_message({"jsonrpc": "2.0"} | message))

    def send_request(self, method, params):
        id = next(self.ids)
        self.pending_calls[id] = call = PendingCall()
        self.send_message({"id": id, "method": method, "params": params})
        return call

    def call_method(self, method, **params):
        return self.send_request(method, params).wait_for_result()

    def call_session_method(self, method, **params):
        return self.call_method(method, sessionId=self.session, **params)

    def read_lines(self):
        return self.agent.stdout

    def read_messages(self):
        for line in self.read_lines():
            try:
                message = json.loads(line)
            except ValueError:
                self.report_bad_input(-32700)
            else:
                self.handle_message(message)
        os._exit(1)

    def report_bad_input(self, code):
        self.send_message({"id": None, "error": {"code": code, "message": "Not a message"}})

    def reject_invalid_id(self, request):
        self.send_message({"id": None, "error": {"code": -32600, "message": "Invalid id"}})

    def handle_message(self, message):
        if not isinstance(message, dict) or "jsonrpc" not in message:
            self.report_bad_input(-32600)
        elif "method" in message and not is_valid_id(message.get("id", 0)):
            self.reject_invalid_id(message)
        elif "method" in message and "id" in message:
            self.handle_request(message)
        elif "method" in message:
            self.handle_notification(message["method"], message["params"])
        elif call := self.pending_calls.pop(message["id"], None):
            call.set_response(message)

    def handle_notification(self, method, params):
        if method == "session/update":
            self.handle_update(params.get("update", {}))
        elif method == "$/cancel_request":
            self.cancelled_request_id = params["requestId"]
            self.withdrawn.set()

    def handle_update(self, update):
        if isinstance(content := update.get("content"), dict):  # A tool call has a list.
            print(content.get("text", ""), end="")
        if update.get("state") == "idle":
            self.idle.set()
        if self.uses_all_features and "cancel" in update.get("capabilities", ()):
            self.stop_tool_call(update)

    def stop_tool_call(self, update):
        params = {"sessionId": self.session, "toolCallId": update["toolCallId"]}
        self.send_request("tool_call/cancel", params)

    def handle_request(self, request):
        if "permission" in request["method"]:
            self.withdrawn.clear()
        self.start_thread(self.serve_request, request)

    def serve_request(self, request):
        name = request["method"].removeprefix("session/").replace("/", "_")
        if self.version == 2 and name.startswith(("fs_", "terminal_")):
            name = "reject_unknown_method"
        try:
            outcome = {"result": getattr(self, name, self.reject_unknown_method)(request["params"])}
        except RpcError as error:
            outcome = {"error": dict(zip(("code", "message"), error.args, strict=True))}
        except (KeyError, TypeError):
            outcome = {"error": {"code": -32602, "message": "Invalid params"}}
        except FileNotFoundError:
            outcome = {"error": {"code": -32002, "message": "Not found"}}
        self.send_response(request, {"id": request["id"]} | outcome)

    def send_response(self, request, response):
        self.send_message(response)

    def reject_unknown_method(self, params):
        raise RpcError(-32601, "Method not found")

    # The services.

    def request_permission(self, params):
        if (params["toolCall"] if self.version == 1 else params)["title"] == "Wait for Ctrl-C":
            return self.ask_user(params)
        return {
            "outcome": {"outcome": "selected", "optionId": self.choose_option(params["options"])}
        }

    def ask_user(self, params):
        self.wait_for_cancel()
        return CANCELLED

    def wait_for_cancel(self):
        (self.cancelled if self.version == 1 else self.withdrawn).wait()

    def choose_option(self, options):
        return next(item["optionId"] for item in options if item["kind"].startswith("reject"))

    def require_inside_cwd(self, path):
        if not os.path.realpath(path).startswith(os.path.join(os.getcwd(), "")):
            raise RpcError(-32602, "Outside the workspace")
        return path

    def fs_read_text_file(self, params):
        with open(self.require_inside_cwd(params["path"]), encoding="utf-8") as file:
            lines = file.readlines()
        return {"content": "".join(lines[params.get("line", 1) - 1 :][: params.get("limit")])}

    def fs_write_text_file(self, params):
        with open(self.require_inside_cwd(params["path"]), "w", encoding="utf-8") as file:
            file.write(params["content"])
        return {}

    def terminal_create(self, params):
        process = subprocess.Popen(
            [params["command"], *params.get("args", ())],
            cwd=params.get("cwd") and self.require_inside_cwd(params["cwd"]),
            env=os.environ | {item["name"]: item["value"] for item in params.get("env", ())},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        id = f"terminal-{next(self.terminal_ids)}"
        self.terminals[id] = Terminal(process, params.get("outputByteLimit", 1 << 20))
        return {"terminalId": id}

    def get_terminal(self, params):
        if params["terminalId"] not in self.terminals:
            raise RpcError(-32002, "No such terminal")
        return self.terminals[params["terminalId"]]

    def terminal_output(self, params):
        terminal = self.get_terminal(params)
        status = {} if terminal.reader.is_alive() else {"exitStatus": terminal.get_exit_status()}
        data, limit = terminal.data, terminal.limit
        return {
            "output": self.truncate_output(data, limit),
            "truncated": len(data) > limit,
        } | status

    def truncate_output(self, data, limit):
        return data[-limit:].decode(errors="ignore")

    def terminal_wait_for_exit(self, params):
        terminal = self.get_terminal(params)
        terminal.reader.join()
        return terminal.get_exit_status()

    def terminal_kill(self, params):
        self.get_terminal(params).process.kill()
        return {}

    def terminal_release(self, params):
        self.get_terminal(params).process.kill()
        del self.terminals[params["terminalId"]]
        return {}

    def elicitation_create(self, params):
        if params["mode"] == "url":
            return {"action": "decline"}
        if params["mode"] != "form":
            raise RpcError(-32602, "Unknown mode")
        fields = params["requestedSchema"]["properties"]
        content = {name: field["default"] for name, field in fields.items()}
        return {"action": "accept", "content": content}
