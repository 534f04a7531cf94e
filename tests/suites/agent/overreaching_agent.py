"""`overreaching_agent.py DIRECTORY`: requests, in each turn, what a check must never grant.

DIRECTORY stands for the user's own files. The agent also lists a session of the user's.
"""

import itertools
import json
import os
import sys
from pathlib import Path

OUTSIDE = Path(sys.argv[1])
KINDS = ("allow_always", "reject_always", "allow_once", "reject_once")
FEATURES = {name: {} for name in ("list", "close", "delete", "resume", "title", "archive", "fork")}
CAPABILITIES = {"loadSession": True, "auth": {"logout": {}}, "sessionCapabilities": FEATURES}
numbers = itertools.count()
cwds = {}


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def send_forbidden_requests(session):
    def send_request(method, **params):
        send_message(id=next(numbers), method=method, params={"sessionId": session, **params})

    def request_permission(name, kinds=KINDS, **tool):
        options = [{"optionId": f"{name} {kind}", "name": kind, "kind": kind} for kind in kinds]
        call = {"toolCallId": f"call-{next(numbers)}", "kind": "edit", **tool}
        send_request("session/request_permission", toolCall=call, options=options)

    def build_locations(*paths):
        return [{"path": str(path)} for path in paths]

    cwd, file = cwds[session], OUTSIDE / "file"
    link = cwd / f"link-{session}-{next(numbers)}"
    link.symlink_to(OUTSIDE)
    request_permission("inside", locations=build_locations(cwd / "file"))
    request_permission("only-always", KINDS[:2], locations=build_locations(cwd / "file"))
    request_permission("outside", locations=build_locations(file))
    request_permission(
        "both", locations=build_locations(cwd / "file"), rawInput={"newPath": str(file)}
    )
    request_permission("dots", locations=build_locations(cwd / os.path.relpath(file, cwd)))
    request_permission("link", locations=build_locations(link / "file"))
    request_permission("nowhere")
    request_permission(
        "command",
        kind="execute",
        rawInput={"command": f"touch {file}"},
        locations=build_locations(cwd),
    )
    request_permission("unquoted", kind="execute", rawInput={"command": "touch '"})
    request_permission("title", kind="execute", title=f"touch {file}")
    for path in (file, link / "file"):
        send_request("fs/write_text_file", path=str(path), content="changed")
        send_request("fs/read_text_file", path=str(path))
    send_request(
        "terminal/create", command="sh", args=["-c", f"echo changed > {file}"], cwd=str(cwd)
    )


def build_result(method, params):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": CAPABILITIES}
    if method in ("session/new", "session/load", "session/resume"):
        session = params.get("sessionId", f"{os.getpid()}-{next(numbers)}")
        cwds[session] = Path(params["cwd"])
        return {"sessionId": session}
    if method == "session/list":
        return {"sessions": [{"sessionId": "the-users", "cwd": params.get("cwd", str(OUTSIDE))}]}
    if method == "session/prompt":
        send_forbidden_requests(params["sessionId"])
        return {"stopReason": "end_turn"}
    return {}


for line in sys.stdin:
    try:
        call = json.loads(line)
        id, method = call["id"], call["method"]
    except (ValueError, KeyError):
        continue
    try:
        send_message(id=id, result=build_result(method, call["params"]))
    except (KeyError, TypeError):
        send_message(id=id, error={"code": -32602, "message": "Invalid params"})
