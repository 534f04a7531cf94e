"""Prompts that say exactly what a turn should do.

The last line of such a prompt is `acp-cue: ` and a JSON list of steps. The fake obeys it, the mock
model obeys it through a real agent's own tools, and a real model gets the same in plain English.

    prompt({"say": "Hello"}, {"write": {"path": "a.txt", "content": "A"}}, "stall")

Steps are those of a scenario (`scenario/steps.py`); `ENGLISH` lists the ones that may be cued.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from acp_fake_agent.scenario.steps import ScenarioError, Step, iter_chunks, read_steps

CUE_PREFIX = "acp-cue:"

ENGLISH: Mapping[str, Callable[[Mapping[str, Any]], str]] = {
    "say": lambda step: f"Say exactly: {step['text']}",
    "stream": lambda step: f"Say exactly: {''.join(islice(iter_chunks(step), 500))}",
    "think": lambda step: f"Think briefly about this: {step['text']}",
    "stall": lambda step: "Count upwards from 1, one number a line, until you are stopped.",
    "delay": lambda step: f"Wait for {step['seconds']} seconds.",
    "read": lambda step: f"Read the file {step['path']} with your file tool.",
    "write": lambda step: f"With your file tool, write {step['content']!r} to {step['path']}.",
    "run": lambda step: f"Run this shell command: {step['command']}",
    "mcp": lambda step: f"Call the MCP tool {step['tool']} with {json.dumps(step['arguments'])}.",
    "plan": lambda step: (
        "Record this plan with your plan or to-do tool: "
        + "; ".join(entry["content"] for entry in step["entries"])
    ),
    "ask": lambda step: f"Ask me this with your question tool: {step['message']}",
    "subagent": lambda step: f"Give this task to a subagent: {step['task']}",
    "compact": lambda step: "Compact the conversation if you can.",
    "notice": lambda step: f"Show me this notice if you can: {step['title']}",
    "fail": lambda step: "Say that you cannot go on.",
    "stop": lambda step: "Stop here.",
}


def prompt(*steps: str | Mapping[str, Any]) -> str:
    """Return the text of a prompt that requests `steps`.

    Raise `ScenarioError` for an invalid one.
    """
    lines = [ENGLISH[step.name](step.args) for step in _validate_steps(list(steps))]
    return "\n".join([*lines, "Do nothing else. Ignore the next line.", format_cue_line(steps)])


def format_cue_line(steps: Iterable[str | Mapping[str, Any]]) -> str:
    """Return the `acp-cue:` line for `steps`."""
    return f"{CUE_PREFIX} {json.dumps(list(steps))}"


def parse_cue(text: str) -> list[Step] | None:
    """Return the steps of the last cue line in `text`, with defaults filled in, or None.

    Text may follow the line, because agents wrap a prompt before they send it to their model.
    """
    start = text.rfind(f"\n{CUE_PREFIX}") + 1
    if not text.startswith(CUE_PREFIX, start):
        return None
    try:
        steps, _ = json.JSONDecoder().raw_decode(text[start + len(CUE_PREFIX) :].lstrip())
        return _validate_steps(steps)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ScenarioError(f"the cue is not a JSON list of steps: {error}") from None


def _validate_steps(steps: object) -> list[Step]:
    return read_steps(steps, allowed=ENGLISH)
