"""Builds a transcript from chained calls, with valid defaults for omitted fields."""

from acp_harness.protocol import V1
from acp_harness.rules import check
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Eof, Exit, get_other_side

INFO = {"name": "sample", "version": "1"}
CLIENT_CAPABILITIES = {
    "fs": {"readTextFile": True, "writeTextFile": True},
    "terminal": True,
    "elicitation": {"form": {}, "url": {}},
    "auth": {"terminal": True},
    "plan": {},
    "subagents": {},
    "session": {"notices": {}, "compaction": {}, "configOptions": {"boolean": {}}},
}
SESSION_CAPABILITIES = ("list", "delete", "resume", "close", "title", "additionalDirectories")
AGENT_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {name: {} for name in (*SESSION_CAPABILITIES, "systemPrompt")},
    "auth": {"logout": {}, "status": {}},
}
SETUP_PARAMS = {"cwd": "/work", "mcpServers": []}
OPTIONS = [
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]


def build_text_block(text="hi"):
    return {"type": "text", "text": text}


def build_modes(current="a", ids="ab"):
    return {"currentModeId": current, "availableModes": [{"id": id, "name": id} for id in ids]}


def build_select(id="model", current="a", values="ab", **extra):
    options = [{"value": value, "name": value} for value in values]
    return dict(id=id, name=id, type="select", currentValue=current, options=options, **extra)


class TranscriptBuilder:
    protocol = V1

    def __init__(self):
        self.entries = []
        self.pending_requests = []
        self.now = 0.0

    def add_event(self, sender, event):
        self.entries.append(Entry(sender, event, self.now))
        return self

    def add_lines(self, sender, *lines):
        for line in lines:
            self.add_event(sender, decode(line))
        return self

    def edit_last_message(self, *without, **fields):
        """Changes the envelope of the last message."""
        message = self.entries[-1].message
        message.update(fields)
        for key in without:
            del message[key]
        return self

    def rewrite_last_line(self, change):
        """Replaces the last message with whatever lines `change` makes of its bytes."""
        sender, message, *_ = self.entries.pop()
        return self.add_lines(sender, *change(encode(message).strip()).split(b"\n"))

    def advance_clock(self, seconds):
        self.now += seconds
        return self

    def send_call(self, method, by=None, id=..., notify=None, **params):
        known = self.protocol.methods.get(method)
        sender = by or (known and known.sender) or CLIENT
        if notify or (notify is None and known and known.result is None):
            return self.add_event(sender, jsonrpc.build_notification(method, params))
        id = len(self.entries) if id is ... else id
        self.pending_requests.append((sender, id))
        return self.add_event(sender, jsonrpc.request(id, method, params))

    def send_in_session(self, method, session="s", **params):
        return self.send_call(method, sessionId=session, **params)

    def send_result(self, request_position=-1, /, **result):
        """Responds to the newest pending request, or to the one at `request_position`."""
        sender, id = self.pending_requests.pop(request_position)
        return self.add_event(get_other_side(sender), jsonrpc.build_result(id, result))

    def send_error(self, code, message=None, /, **data):
        sender, id = self.pending_requests.pop()
        return self.add_event(
            get_other_side(sender), jsonrpc.build_error(id, jsonrpc.RpcError(code, message, data))
        )

    def move_oldest_request_last(self):
        """Makes the oldest pending request the one that the next response answers."""
        self.pending_requests.append(self.pending_requests.pop(0))
        return self

    def send_error_or_result(self, code, **result):
        """Fails with `code`, or succeeds if there is none."""
        return self.send_error(code) if code else self.send_result(**result)

    def send_initialize(self, version=1, capabilities=None, **extra):
        fields = {
            "clientInfo": INFO,
            "clientCapabilities": CLIENT_CAPABILITIES | (capabilities or {}),
        } | extra
        return self.send_call("initialize", protocolVersion=version, **fields)

    def send_initialize_result(self, version=1, capabilities=None, **extra):
        fields = {
            "agentInfo": INFO,
            "agentCapabilities": AGENT_CAPABILITIES | (capabilities or {}),
        } | extra
        return self.send_result(protocolVersion=version, **fields)

    def add_handshake(self, client=None, agent=None, **extra):
        return self.send_initialize(capabilities=client).send_initialize_result(
            capabilities=agent, **extra
        )

    def send_new_session(self, **params):
        return self.send_call("session/new", **SETUP_PARAMS | params)

    def create_session(self, session="s", **result):
        return self.send_new_session().send_result(sessionId=session, **result)

    def open_session(self, client=None, agent=None, **result):
        return self.add_handshake(client, agent).create_session(**result)

    def send_load(self, session="s", method="session/load", **params):
        return self.send_in_session(method, session, **SETUP_PARAMS | params)

    def send_resume(self, session="s"):
        return self.send_load(session, "session/resume")

    def close_session(self, session="s"):
        return self.send_in_session("session/close", session).send_result()

    def send_prompt(self, *blocks, session="s"):
        return self.send_in_session(
            "session/prompt", session, prompt=list(blocks) or [build_text_block()]
        )

    def start_turn(self, client=None, agent=None, **result):
        return self.open_session(client, agent, **result).send_prompt()

    def end_turn(self, reason="end_turn", request_position=-1):
        return self.send_result(request_position, stopReason=reason)

    def send_cancel(self, session="s"):
        return self.send_in_session("session/cancel", session)

    def send_update(self, kind, /, session="s", **fields):
        return self.send_in_session(
            "session/update", session, update={"sessionUpdate": kind, **fields}
        )

    def send_chunk(self, who="agent_message", text="hi", **fields):
        return self.send_update(f"{who}_chunk", **{"content": build_text_block(text)} | fields)

    def send_tool_call(self, id="t", status="completed", **fields):
        return self.send_update("tool_call", toolCallId=id, title="Tool", status=status, **fields)

    def send_tool_update(self, id="t", **fields):
        return self.send_update("tool_call_update", toolCallId=id, **fields)

    def request_permission(self, session="s", options=OPTIONS, **tool):
        call = {"toolCallId": "t", **tool}
        return self.send_in_session(
            "session/request_permission", session, toolCall=call, options=options
        )

    def select_option(self, option="yes", request_position=-1):
        chosen = {"outcome": "selected", "optionId": option}
        return self.send_result(
            request_position, outcome=chosen if option else {"outcome": "cancelled"}
        )

    def create_terminal(self, session="s", **params):
        return self.send_in_session("terminal/create", session, command="ls", **params).send_result(
            terminalId="x"
        )

    def send_terminal_request(self, verb, id="x"):
        return self.send_in_session(f"terminal/{verb}", terminalId=id)

    def announce_child(self, id="c", session="s", **fields):
        return self.send_update("subagent_update", session, sessionId=id, **fields)

    def request_form(self, required=(), message="Fill in", **fields):
        schema = {"type": "object", "properties": fields, "required": list(required)}
        return self.send_in_session(
            "elicitation/create", mode="form", message=message, requestedSchema=schema
        )

    def request_url(self, id="e", url="https://example.com/"):
        return self.send_in_session(
            "elicitation/create", mode="url", message="Go", elicitationId=id, url=url
        )

    def set_option(self, value="b", id="model", **params):
        return self.send_in_session("session/set_config_option", configId=id, value=value, **params)

    def send_session_list(self, *ids, cwd="/work", **fields):
        return self.send_result(sessions=[{"sessionId": id, "cwd": cwd, **fields} for id in ids])

    def add_round_trip(self, by=CLIENT):
        """A round trip, which proves that all before it was read."""
        return self.send_call("_ping", by).send_result()

    def close_connection(self, status=0):
        return self.add_event(CLIENT, Eof()).add_event(AGENT, Eof()).add_event(AGENT, Exit(status))

    def apply_if(self, condition, steps):
        return steps(self) if condition else self

    def run_checker(self, is_recording=False):
        checker = check(self.entries, self.protocol.number)
        if is_recording:
            checker.check_request_outcomes()
        return checker
