"""A minimal agent. Each argument names a defect to enable."""

import codecs
import json
import os
import sys
import uuid
from pathlib import Path

DEFECTS = set(sys.argv[1:])
CAPABILITIES = {"sessionCapabilities": {"close": {}}} if "exits-on-close" in DEFECTS else {}
V2_RESULTS = {
    "initialize": {
        "protocolVersion": 2,
        "capabilities": {"session": {}},
        "info": {"name": "stub", "version": "1"},
    },
    "session/prompt": {"messageId": "user"},
    "session/close": {},
}
MAX_LINE_LENGTH = 1_000_000 if "drops-over-1-mb" in DEFECTS else sys.maxsize


def send_turn_updates(params):
    error = {"code": -32603, "message": "tools are broken"}
    updates = [
        {"sessionUpdate": "user_message", "messageId": "user", "content": params["prompt"]},
        {"sessionUpdate": "state_update", "state": "running"},
        {"sessionUpdate": "state_update", "state": "idle", "stopReason": "error", "error": error},
    ]
    for update in updates[: 2 if "never-idle" in DEFECTS else 3]:
        notification = {"sessionId": params["sessionId"], "update": update}
        print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": notification}))


def build_response(request):
    method, params = request["method"], request.get("params")
    if f"exits-on-{method.rpartition('/')[2]}" in DEFECTS:
        sys.exit(f"cannot handle {method}")
    if "exits-once" in DEFECTS and request["id"] == 0 and not Path("exited").exists():
        Path("exited").touch()
        sys.exit("rare race")
    if f"ignores-{method.rpartition('/')[2]}" in DEFECTS:
        return None
    if f"rejects-{method.rpartition('/')[2]}" in DEFECTS:
        return {"error": {"code": -32603, "message": "401 invalid key"}}
    if "v2" in DEFECTS and method in V2_RESULTS:
        if method == "session/prompt":
            send_turn_updates(params)
        return {"result": V2_RESULTS[method]}
    if method == "initialize":
        error = {"error": {"code": 1, "message": "no"}} if "result-and-error" in DEFECTS else {}
        return {"result": {"protocolVersion": 1, "agentCapabilities": CAPABILITIES}} | error
    if method == "session/new" and not params and "malformed-error" in DEFECTS:
        return {"error": "no params"}
    if method == "session/new":
        return {"result": {"sessionId": str(uuid.uuid4())}}
    if method == "session/prompt" and "rejects-tools" in DEFECTS and '"run' in str(params):
        return {"error": {"code": -32603, "message": "tools are broken"}}
    if method == "session/prompt":
        return {"result": {"stopReason": "end_turn"}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def handle_line(line):
    try:
        request = json.loads(line)
        if request["method"].endswith("/note") and "exits-on-notification" in DEFECTS:
            sys.exit(3)
        response = build_response(request) if "id" in request else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        request, response = {"id": None}, {"error": {"code": -32700, "message": "Parse error"}}
    if response:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | response), flush=True)


def main():
    decoder, pending = codecs.getincrementaldecoder("utf-8")("replace"), [""]
    while data := os.read(0, 1 << 20):
        first, *others = decoder.decode(data, final="decodes-each-read" in DEFECTS).split("\n")
        pending.append(first)
        for text in others:
            line, pending = "".join(pending), [text]
            if len(line) <= MAX_LINE_LENGTH:
                handle_line(line)


main()
