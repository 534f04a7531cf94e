"""Tools, tool calls, and matching Cursor's tool names to the offered ones."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from acp_harness.bridge.policy.values import Json, normalize_name, serialize_json


@dataclass(frozen=True)
class Tool:
    """A tool that the model may call."""

    name: str
    description: str = ""
    schema: Json | None = None

    @property
    def declared(self) -> Json:
        """The schema of each parameter, by name."""
        properties = (self.schema or {}).get("properties")
        return properties if isinstance(properties, dict) else {}

    @property
    def required(self) -> list[str]:
        """The names of the required parameters."""
        keys = (self.schema or {}).get("required")
        return [key for key in keys if isinstance(key, str)] if isinstance(keys, list) else []

    @property
    def path_key(self) -> str:
        """The parameter under which a write tool takes its path."""
        only_declared = "filePath" in self.declared and "path" not in self.declared
        return "filePath" if "filePath" in self.required or only_declared else "path"


Tools: TypeAlias = Mapping[str, Tool]


@dataclass(frozen=True)
class Call:
    """One call of a tool."""

    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class McpTool:
    """A tool of an MCP server, which the model reaches through the `mcptool` command."""

    server: str
    name: str
    full_name: str
    description: str = ""
    schema: Json | None = None

    def build_command(self, arguments: Json) -> str:
        """Return the shell command that calls this tool with `arguments`."""
        return shlex.join(["mcptool", "call", self.server, self.name, serialize_json(arguments)])


def build_alias_table(table: Mapping[str, str]) -> dict[str, str]:
    """Convert `{name: "alias alias"}` to `{alias: name}`."""
    return {alias: name for name, aliases in table.items() for alias in aliases.split()}


_ALIASES = build_alias_table(
    {
        "bash": "shell terminal runcommand executecommand runterminalcommand terminalcommand "
        "shellcommand bashcommand runbash executebash",
        "edit": "ocedit strreplace",
        "write": "ocwrite writefile",
        "read": "ocread",
        "grep": "ocgrep",
        "oc_edit": "edit",
        "oc_write": "write",
        "oc_read": "read",
        "glob": "findfiles searchfiles globfiles fileglob matchfiles",
        "mkdir": "createdirectory makedirectory mkdirp createdir makefolder",
        "rm": "delete deletefile deletepath deletedirectory remove removefile removepath unlink "
        "rmdir",
        "stat": "getfileinfo fileinfo filestat pathinfo",
        "ls": "listdirectory listfiles listdir readdir",
        "todowrite": "updatetodos writetodos todowritefn",
        "todoread": "readtodos",
        "task": "delegatetask delegate runtask subagent",
        "call_omo_agent": "callagent invokeagent",
        "skill": "useskill invokeskill runskill",
        "skill_mcp": "runmcpskill invokeskillmcp",
        "question": "askquestion askquestions askuser askuserquestion promptuser",
    }
)


_OPENCODE_2_NAMES = {"shell": "bash", "subagent": "task"}
_SIDE_EFFECT_TOOLS = {"bash", "edit", "write", "rm", "mkdir", "applyagentdiff", "writeshellstdin"}


def match_tool_name(name: str, offered: Collection[str]) -> str | None:
    """Return the offered name that equals `name`, differs only in spelling, or is an alias."""
    if name.lower() == "mcp":  # Cursor's wrapper for its own MCP servers.
        return None
    if name in offered:
        return name
    normalized = normalize_name(name.removeprefix("mcp__"))  # OpenCode names it SERVER_TOOL.
    alias = _ALIASES.get(normalized, normalized)
    candidates = filter(None, (normalized, normalize_name(alias)))
    matches = [other for key in candidates for other in offered if normalize_name(other) == key]
    matches += [other for other in offered if _OPENCODE_2_NAMES.get(other) == alias]
    return next(iter(matches), None)


def has_side_effects(name: str) -> bool:
    """Return whether Cursor's tool `name` runs a command, changes a file or calls an MCP tool."""
    normalized = normalize_name(name)
    names = {normalized, _ALIASES.get(normalized)}
    return normalized.startswith("mcp") or not names.isdisjoint(_SIDE_EFFECT_TOOLS)


def is_edit(name: str) -> bool:
    """Return whether the tool `name` replaces part of a file."""
    return normalize_name(name) in ("edit", "ocedit")


def is_write(name: str) -> bool:
    """Return whether the tool `name` replaces a whole file."""
    return normalize_name(name) in ("write", "ocwrite")


def find_write_tool(tools: Tools) -> Tool | None:
    """Return the offered tool that writes a whole file, or None."""
    return tools.get("write") or tools.get("oc_write")
