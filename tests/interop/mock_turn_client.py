"""Cues each tool step on the agent in the arguments, and prints the results as JSON."""

import asyncio
import json
import sys
from pathlib import Path

from acp_fake_agent import cues
from acp_fake_agent.model import mock_model
from acp_harness import Client
from tests.fake.mcp_server import build_server_config


async def run_steps(command):
    workspace = Path.cwd()
    (workspace / "input.txt").write_text("marker-in-file\n")
    steps = {
        "read": {"path": f"{workspace}/input.txt"},
        "write": {"path": f"{workspace}/written.txt", "content": "written\n"},
        "run": {"command": f"touch {workspace}/touched.txt"},
        "plan": ["First", "Second"],
        "subagent": {"steps": [{"say": "From the subagent."}]},
        "mcp": {"server": "tools", "tool": "echo", "arguments": {"text": "hello"}},
    }
    with mock_model(command, log=workspace / "model.jsonl") as mocked:
        async with Client(mocked.command, env=mocked.env, permissions="allow") as client:
            session = await client.new_session(
                mcp_servers=[build_server_config(workspace / "mcp.pid")]
            )
            prompt = cues.prompt(*({name: value} for name, value in steps.items()), {"say": "End."})
            result = await session.prompt(prompt, timeout=120)
        calls = [entry["reply"]["call"] for entry in mocked.server.requests]
        return {
            "text": result.text,
            "tools": [call["name"] for call in calls if call],
            "statuses": [call.status for call in result.tool_calls],
            "missing": mocked.server.missing_tools,
            "absent": mocked.server.absent_tools,
            "has_read": "marker-in-file" in (workspace / "model.jsonl").read_text(),
        }


print(json.dumps(asyncio.run(run_steps(sys.argv[1:]))))
