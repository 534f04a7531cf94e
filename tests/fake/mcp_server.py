"""An MCP server with one tool. On stdio it writes its pid to the file named by MARK."""

import json
import os
import sys
from pathlib import Path


def build_response(request):
    if request["method"] == "initialize":
        result = {
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
        }
        body = {"result": result | {"serverInfo": {"name": "tools", "version": "1"}}}
    elif request["method"] == "tools/list":
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        body = {
            "result": {"tools": [{"name": "echo", "description": "Echo", "inputSchema": schema}]}
        }
    elif request["method"] != "tools/call":
        body = {"result": {}}
    elif request["params"]["name"] == "echo":
        body = {"result": {"content": [], "structuredContent": request["params"]["arguments"]}}
    else:
        body = {"error": {"code": -32602, "message": "no such tool"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}) if "id" in request else ""


def build_server_config(mark):
    env = [{"name": "MARK", "value": str(mark)}]
    return {"name": "tools", "command": sys.executable, "args": ["-IS", __file__], "env": env}


if __name__ == "__main__":
    Path(os.environ["MARK"]).write_text(str(os.getpid()))
    for line in sys.stdin:
        if response := build_response(json.loads(line)):
            print(response, flush=True)
