"""An MCP server without tools, run as `mcp_probe.py SITE_DIRECTORY REPORT_PATH [ARGUMENT...]`.

It writes to REPORT_PATH how it was started, and whether an ancestor process has its secret on the
command line (null if that cannot be determined). It runs with `-S` for a fast start, and imports
psutil from SITE_DIRECTORY.
"""

import json
import os
import sys
from pathlib import Path

SECRET_VARIABLE = "ACP_PROBE_SECRET"


def _is_in_ancestor_argv(secret: str) -> bool | None:
    import psutil

    probe = psutil.Process()
    for depth, process in enumerate([probe, *probe.parents()]):
        try:
            if any(secret in argument for argument in process.cmdline()):
                return True
        except psutil.Error:
            # A distant ancestor may belong to another user, or have exited.
            return None if depth <= 1 else False
    return False


def _write_report(path: str, arguments: list[str]) -> None:
    secret = os.getenv(SECRET_VARIABLE, "")
    report = {
        "args": arguments,
        "has_secret": bool(secret),
        "is_secret_in_argv": bool(secret) and _is_in_ancestor_argv(secret),
    }
    Path(f"{path}.{os.getpid()}").write_text(json.dumps(report))
    os.replace(f"{path}.{os.getpid()}", path)


def _serve_requests() -> None:
    for message in map(json.loads, filter(bytes.strip, sys.stdin.buffer)):
        if "id" not in message or "method" not in message:
            continue
        response: dict[str, object] = {"error": {"code": -32601, "message": "Method not found"}}
        if message["method"] == "initialize":
            version = {"protocolVersion": message["params"]["protocolVersion"]}
            info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "probe", "version": "1"}}
            response = {"result": version | info}
        elif message["method"] == "tools/list":
            response = {"result": {"tools": []}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}), flush=True)


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    _write_report(sys.argv[2], sys.argv[3:])
    _serve_requests()
