"""Finds the agent's tool for a cued step, by its name, its description and its schema."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from acp_fake_agent.model.chat import Tool

PATH = "filepath path absolutepath filename file targetfile"
CONTENT = "content filetext contents text newcontent body"
COMMAND = "command cmd commandline shellcommand script"
PLAN_ENTRIES = "todos plan items tasks steps entries"
TASK = "prompt message task instructions"
_EDIT = "oldstring oldstr oldtext search pattern query"


class ToolPattern(NamedTuple):
    """How to recognize one kind of tool. Names are normalized and separated by spaces."""

    names: str
    """Well-known tool names, which match without further evidence."""
    keywords: str
    """Words of a tool name."""
    description: str
    """A regular expression for the start of the description."""
    parameters: tuple[str, ...]
    """The tool must have one parameter from each of these groups."""
    excluded_parameters: str = ""


PATTERNS: Mapping[str, ToolPattern] = {
    "read": ToolPattern(
        "read readfile",
        "read view cat open",
        r"\b(read|view|open|show|display|return|get)\w*\b.{0,60}\bfiles?\b",
        (PATH,),
        f"{CONTENT} {COMMAND} {_EDIT}",
    ),
    "write": ToolPattern(
        "write writefile",
        "write create save",
        r"\b(writ|creat|sav|overwrit)\w*\b.{0,60}\bfiles?\b",
        (PATH, CONTENT),
        _EDIT,
    ),
    "run": ToolPattern(
        "bash shell runshellcommand execcommand shellcommand",
        "bash shell sh exec execute run terminal",
        r"\b(run|execut)\w*\b.{0,60}\b(commands?|shell|bash)\b",
        (COMMAND,),
        CONTENT,
    ),
    "plan": ToolPattern(
        "todowrite writetodos updateplan",
        "todo todos plan checklist",
        r"\b(to-?do|task|check) ?lists?\b|\bplan\b",
        (PLAN_ENTRIES,),
    ),
    "ask": ToolPattern(
        "question askuserquestion askuser requestuserinput",
        "ask question clarify",
        r"\bask\w*\b.{0,40}\buser\b",
        ("questions question",),
    ),
    "subagent": ToolPattern(
        "task agent",
        "subagent delegate spawn",
        r"\bsub-?agent|\b(launch|spawn|start)\w*\b.{0,40}\bagent\b",
        (TASK,),
    ),
}
_DESCRIPTION_PREFIX_LENGTH = 200
_UNRELATED_WORDS = {"image", "media", "pdf", "notebook", "mode", "memory"}
"""Words in the names of tools that have a similar schema but another purpose."""


def normalize_name(name: str) -> str:
    """Return `name` in lower case without separators, so that `filePath` equals `file_path`."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def find_tool(step_name: str, tools: Sequence[Tool]) -> Tool | None:
    """Return the tool that best matches the pattern of `step_name`, the first one if several do."""
    scores = [_score_tool(PATTERNS[step_name], tool) for tool in tools]
    return tools[scores.index(max(scores))] if any(scores) else None


def find_mcp_tool(server: str | None, name: str, tools: Sequence[Tool]) -> Tool | None:
    """Return the MCP tool `name`. Agents prefix it with the server's name, each in its own way."""
    suffix = re.compile(rf"(^|[\W_]){re.sub(r'[^A-Za-z0-9]', '.', name)}$")
    candidates = [tool for tool in tools if suffix.search(tool.name)]

    def mentions_server(tool: Tool) -> bool:
        return normalize_name(server or "") in normalize_name(f"{tool.namespace or ''}{tool.name}")

    # The longest name has a server prefix, which a built-in tool of the same name lacks.
    return max(candidates, key=lambda tool: (mentions_server(tool), len(tool.name)), default=None)


def _score_tool(pattern: ToolPattern, tool: Tool) -> int:
    parameters = set(map(normalize_name, tool.schema.get("properties") or ()))
    fits_schema = parameters.isdisjoint(pattern.excluded_parameters.split()) and all(
        parameters.intersection(group.split()) for group in pattern.parameters
    )
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", tool.name)}
    description = " ".join(tool.description[:_DESCRIPTION_PREFIX_LENGTH].lower().split())
    fits_schema = fits_schema and words.isdisjoint(_UNRELATED_WORDS)
    has_keyword = not words.isdisjoint(pattern.keywords.split())
    evidence = 2 * has_keyword + bool(re.search(pattern.description, description))
    return 4 * (normalize_name(tool.name) in pattern.names.split()) + fits_schema * evidence
