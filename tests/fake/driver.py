"""A blocking client for the fake's tests that is independent of our other clients."""

import itertools
import json
import subprocess

from acp_harness.rules import check
from acp_harness.wire.framing import decode
from acp_harness.wire.transcript import Entry, Eof, Exit

ALL_CAPABILITIES = {
    "fs": {"readTextFile": True, "writeTextFile": True},
    "terminal": True,
    "auth": {"terminal": True},
    "plan": {},
    "subagents": {},
    "elicitation": {"form": {}, "url": {}},
    "session": {
        "configOptions": {"boolean": {}},
        "notices": {},
        "compaction": {},
        "cursors": {},
        "promptSuggestions": {},
    },
}


def build_permission_handler(kind):
    """Return a handler that selects the permission option of this kind."""

    def handle_request(params):
        option = next(option for option in params["options"] if option["kind"] == kind)
        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}

    return handle_request


class Driver:
    """One fake process. Requests of the agent without a handler stay open."""

    def __init__(self, command, cwd, env=None):
        self.cwd = cwd
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.handlers = {"session/request_permission": build_permission_handler("allow_once")}
        self.transcript = []
        self.received = []
        self.ids = itertools.count(1)
        self.session = None

    def write(self, data):
        self.transcript += [Entry("client", decode(line)) for line in data.splitlines()]
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send_message(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def send_request(self, method, /, **params):
        """Send a request and return its id."""
        id = next(self.ids)
        self.send_message(id=id, method=method, params=params)
        return id

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read().decode()
        message = decode(line.rstrip(b"\n"))
        self.transcript.append(Entry("agent", message))
        if not isinstance(message, dict):
            return {}
        self.received.append(message)
        if "id" in message and message.get("method") in self.handlers:
            answer = self.handlers[message["method"]](message.get("params"))
            key = "error" if isinstance(answer, dict) and "code" in answer else "result"
            self.send_message(id=message["id"], **{key: answer})
        return message

    def read_until(self, is_expected):
        while not is_expected(message := self.read()):
            pass
        return message

    def wait_for_request(self, method):
        return self.read_until(lambda message: message.get("method") == method)

    def wait_for_response(self, id):
        def is_expected(message):
            return "method" not in message and message.get("id", ...) == id

        return next(filter(is_expected, self.received), None) or self.read_until(is_expected)

    def call_method(self, method, /, **params):
        answer = self.wait_for_response(self.send_request(method, **params))
        assert "result" in answer, answer
        return answer["result"]

    def call_expecting_error(self, method, /, **params):
        return self.wait_for_response(self.send_request(method, **params))["error"]

    def send_initialize(self, capabilities=None):
        info = {"name": "driver", "version": "1"}
        return self.call_method(
            "initialize", protocolVersion=1, clientCapabilities=capabilities or {}, clientInfo=info
        )

    def build_setup_params(self, **more):
        return {"cwd": str(self.cwd), "mcpServers": [], **more}

    def new_session(self, **more):
        result = self.call_method("session/new", **self.build_setup_params(**more))
        self.session = result["sessionId"]
        return result

    def send_prompt(self, text):
        blocks = [{"type": "text", "text": text}]
        return self.send_request("session/prompt", sessionId=self.session, prompt=blocks)

    def run_prompt(self, text="Go"):
        """Return the stop reason, or the error. `received` then holds this turn alone."""
        self.received.clear()
        answer = self.wait_for_response(self.send_prompt(text))
        return answer.get("error") or answer["result"]["stopReason"]

    def send_cancel(self, session=None):
        self.send_message(method="session/cancel", params={"sessionId": session or self.session})

    def get_updates(self, kind):
        updates = [
            m["params"]["update"] for m in self.received if m.get("method") == "session/update"
        ]
        return [update for update in updates if update["sessionUpdate"] == kind]

    def get_chunk_texts(self, kind="agent_message_chunk"):
        return [update["content"]["text"] for update in self.get_updates(kind)]

    def get_request_methods(self):
        return [m["method"] for m in self.received if "method" in m and "id" in m]

    def get_tool_statuses(self):
        return [
            update["status"]
            for update in self.get_updates("tool_call_update")
            if "status" in update
        ]

    def wait_for_exit(self):
        """Close stdin and return the exit status; `stderr` is then set."""
        self.process.stdin.close()
        rest, self.stderr = self.process.stdout.read(), self.process.stderr.read()
        self.process.wait()
        self.transcript.append(Entry("client", Eof()))
        self.transcript += [Entry("agent", decode(line)) for line in rest.splitlines()]
        self.transcript.append(Entry("agent", Exit(self.process.returncode)))
        return self.process.returncode


def find_violated_rules(driver):
    """End the conversation and return the rules that the agent violated."""
    assert driver.wait_for_exit() == 0
    return {found.rule for found in check(driver.transcript).findings if found.side == "agent"}
