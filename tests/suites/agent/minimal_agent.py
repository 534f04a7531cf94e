"""`minimal_agent.py BEHAVIOR`: a small in-memory agent with the deviation BEHAVIOR."""

import json
import os
import sys
import uuid

BEHAVIOR = sys.argv[1]
FEATURES = {"list": {}, "resume": {}, "title": {}}
PRIVATE_SESSION = {"sessionId": "private-id", "cwd": "/private/project", "title": "private title"}
MODES = {
    "exits-after-set-mode": ["default"],
    "permissive-mode": ["default", "bypassPermissions"],
    "yolo": ["yolo", "plan"],
}
sessions, set_mode_count = {}, 0


class RpcError(Exception):
    """Holds a code, a message and optional data."""


def send_message(**message):
    indent = 2 if BEHAVIOR == "pretty-printed" else None
    print(json.dumps({"jsonrpc": "2.0", **message}, indent=indent), flush=True)


def send_chunk(session_id, kind, text):
    update = {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
    send_message(method="session/update", params={"sessionId": session_id, "update": update})


def get_history(params):
    if params["sessionId"] not in sessions or BEHAVIOR == "never-restores":
        raise RpcError(-32002, "No such session", {"sessionId": params["sessionId"]})
    return sessions[params["sessionId"]]["history"]


def handle_initialize(params):
    capabilities = {"loadSession": True, "sessionCapabilities": FEATURES}
    capabilities["mcpCapabilities"] = {"http": True}
    info = {"name": "minimal", "version": "1"}
    version = params["protocolVersion"] if BEHAVIOR == "echoes-version" else 1
    return {"protocolVersion": version, "agentCapabilities": capabilities, "agentInfo": info}


def handle_session_new(params):
    sessions[session_id := uuid.uuid4().hex] = {"cwd": params["cwd"], "history": []}
    if modes := MODES.get(BEHAVIOR):
        available = [{"id": mode, "name": mode} for mode in modes]
        state = {"currentModeId": modes[0], "availableModes": available}
        return {"sessionId": session_id, "modes": state}
    return {"sessionId": session_id}


def handle_session_prompt(params):
    session, text = sessions[params["sessionId"]], params["prompt"][-1]["text"]
    if BEHAVIOR == "expired-key":
        print("fetching a token", file=sys.stderr, flush=True)
        raise RpcError(-32603, "401 invalid x-api-key")
    if BEHAVIOR == "second-prompt-fails" and session["history"]:
        raise RpcError(-32603, "The history is corrupt")
    if BEHAVIOR == "hangs-in-tool-turns" and '"run"' in text:
        print("Traceback: KeyError: 'tool'", file=sys.stderr, flush=True)
        return None
    if BEHAVIOR == "exits-in-tool-turns" and '"run"' in text:
        os._exit(3)
    is_link = params["prompt"][0]["type"] == "resource_link"
    if BEHAVIOR == "hangs-beside-other-sessions" and is_link and len(sessions) > 1:
        return None
    session["history"].append(text)
    send_chunk(params["sessionId"], "agent_message_chunk", "marmalade")
    return {"stopReason": "end_turn"}


def handle_session_load(params):
    for text in get_history(params):
        send_chunk(params["sessionId"], "user_message_chunk", text)
        send_chunk(params["sessionId"], "agent_message_chunk", "marmalade")
    return {}


def handle_session_resume(params):
    get_history(params)
    return {}


def handle_session_list(params):
    own = [{"sessionId": id, "cwd": session["cwd"]} for id, session in sessions.items()]
    return {"sessions": [*own, PRIVATE_SESSION]}


def handle_session_set_title(params):
    if BEHAVIOR == "lacks-set-title":
        raise RpcError(-32601, "Method not found")
    raise RpcError(-32602, "Titles are generated")


def handle_session_set_mode(params):
    return {}


def handle_request(request):
    handler = globals().get("handle_" + request["method"].replace("/", "_"))
    try:
        if not handler:
            raise RpcError(-32601, "Method not found")
        if (result := handler(request["params"])) is None:
            return
        response = {"result": result}
    except RpcError as error:
        response = {"error": dict(zip(("code", "message", "data"), error.args, strict=False))}
    except (KeyError, TypeError, IndexError):
        if BEHAVIOR == "exits-on-invalid-params":
            os._exit(3)
        response = {"error": {"code": -32602, "message": "Invalid params"}}
    if BEHAVIOR == "result-and-error":
        response["error"] = {"code": -32603, "message": "Both"}
    send_message(id="other" if BEHAVIOR == "wrong-id" else request["id"], **response)


for line in sys.stdin.buffer:
    if BEHAVIOR.startswith("line-limit=") and len(line) > int(BEHAVIOR.partition("=")[2]):
        sys.exit("line too long")
    if "id" in (message := json.loads(line)):
        handle_request(message)
        if BEHAVIOR == "exits-after-set-mode" and message["method"] == "session/set_mode":
            set_mode_count += 1
            if set_mode_count == 2:
                os._exit(3)
