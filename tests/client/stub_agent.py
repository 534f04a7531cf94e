"""A minimal agent that is scripted in Python, for tests that need exact bytes or message order.

`python stub_agent.py FILE` executes FILE in this module. A function named after a method, such as
`session_prompt(call)`, handles it. Its return value is the result, unless it is `DEFERRED`.
"""

import itertools
import json
import os
import sys
import threading
import time  # noqa: F401  Scripts use it.

DEFERRED = object()
END = {"stopReason": "end_turn"}
CANCELLED = {"stopReason": "cancelled"}
OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "never", "name": "Never", "kind": "reject_always"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]
capabilities = {"mcpCapabilities": {"http": True}}
auth_methods = []
setup = {}
ids = itertools.count()
sessions = itertools.count(1)
responses = {}
write_lock = threading.Lock()
out = os.fdopen(1, "wb", closefd=False)


class RpcError(Exception):
    """Raise it with a code, a message and optional data to send an error response."""


def encode(**message):
    text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
    return text.encode() + b"\n"


def write(*lines):
    with write_lock:
        out.write(b"".join(lines))
        out.flush()


def encode_update(kind, session="s1", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    return encode(method="session/update", params=params)


def encode_chunk(text, session="s1"):
    return encode_update("agent_message_chunk", session, content={"type": "text", "text": text})


def encode_result(call, value):
    return encode(id=call["id"], result=value)


def report_json(value):
    """Send `value` as JSON text, and return the result that ends the turn."""
    write(encode_chunk(json.dumps(value)))
    return END


def send_request(method, id=None, **params):
    id = next(ids) if id is None else id
    write(encode(id=id, method=method, params={"sessionId": "s1", **params}))
    return id


def send_permission(**params):
    defaults = {"toolCall": {"toolCallId": "t1"}, "options": OPTIONS, **params}
    return send_request("session/request_permission", **defaults)


def read_result(id):
    """Return the result or the error code of the request `id`."""
    while id not in responses:
        serve_message()
    response = responses.pop(id)
    return response["result"] if "result" in response else response["error"]["code"]


def call_client(method, **params):
    return read_result(send_request(method, **params))


def read_call(method):
    """Serve messages until a call of `method` arrives, and return it without responding."""
    while (call := serve_message(method)) is None:
        pass
    return call


def serve_message(expected_method=None):
    call = json.loads(sys.stdin.buffer.readline() or sys.exit())
    if "method" not in call:
        responses[call["id"]] = call
    elif call["method"] == expected_method:
        return call
    else:
        dispatch_call(call)
    return None


def dispatch_call(call):
    handler = globals().get(call["method"].replace("/", "_"), lambda _: {})
    try:
        value = handler(call)
    except RpcError as rpc_error:
        error = dict(zip(("code", "message", "data"), rpc_error.args, strict=False))
        write(encode(id=call["id"], error=error))
    else:
        if "id" in call and value is not DEFERRED:
            write(encode_result(call, value))


def initialize(call):
    return {
        "protocolVersion": 1,
        "agentCapabilities": capabilities,
        "authMethods": auth_methods,
        "agentInfo": {"name": "stub", "version": "1"},
    }


def session_new(call):
    return {"sessionId": f"s{next(sessions)}", **setup}


def session_prompt(call):
    write(encode_chunk(call["params"]["prompt"][0].get("text", ""), call["params"]["sessionId"]))
    return END


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as script:
        exec(script.read(), globals())
    while True:
        serve_message()
