"""An MCP server whose tool `elicit` asks the user, run as a script: `mcp_elicitation.py DIRECTORY`.

A call creates a file in DIRECTORY that is named after its `mode`. It sends `elicitation/create`
only if the agent declared that mode. Like `mcp_probe`, it runs without site-packages.
"""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

TOOL_NAME = "elicit"
_TOOL_SCHEMA = {"type": "object", "properties": {"mode": {"type": "string"}}, "required": ["mode"]}
_FORM_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}


def _send_message(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _send_tool_result(call_id: object) -> None:
    _send_message(id=call_id, result={"content": [{"type": "text", "text": "Done."}]})


def _build_elicitation(mode: str, elicitation_id: str) -> dict[str, object]:
    if mode == "form":
        return {"mode": mode, "message": "What is your name?", "requestedSchema": _FORM_SCHEMA}
    url = "https://example.invalid/login"
    return {"mode": mode, "message": "Log in.", "url": url, "elicitationId": elicitation_id}


def _serve_requests(directory: Path) -> None:
    modes: dict[str, Any] = {}
    pending_call_ids: dict[str, object] = {}
    request_ids = (f"{directory.parent.name}-{number}" for number in itertools.count())
    for message in map(json.loads, filter(bytes.strip, sys.stdin.buffer)):
        match message:
            case {"id": id, "method": "initialize", "params": params}:
                if (declared := params.get("capabilities", {}).get("elicitation")) is not None:
                    modes = declared or {"form": {}}
                result = {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "a", "version": "1"},
                }
                _send_message(id=id, result=result | {"protocolVersion": params["protocolVersion"]})
            case {"id": id, "method": "tools/list"}:
                tool = {"name": TOOL_NAME, "description": "Elicits.", "inputSchema": _TOOL_SCHEMA}
                _send_message(id=id, result={"tools": [tool]})
            case {"id": id, "method": "tools/call", "params": {"arguments": {"mode": mode}}}:
                (directory / mode).touch()
                if mode in modes:
                    pending_call_ids[request_id := next(request_ids)] = id
                    params = _build_elicitation(mode, request_id)
                    _send_message(id=request_id, method="elicitation/create", params=params)
                else:
                    _send_tool_result(id)
            case {"id": id, "method": _}:
                _send_message(id=id, error={"code": -32601, "message": "Method not found"})
            case {"id": id} if id in pending_call_ids:
                _send_tool_result(pending_call_ids.pop(id))


if __name__ == "__main__":
    _serve_requests(Path(sys.argv[1]))
