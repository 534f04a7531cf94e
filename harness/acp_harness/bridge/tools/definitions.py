"""The names, descriptions and schemas of the local tools."""

from acp_harness.bridge.policy.tools import Tool, Tools

_TYPES = {"offset": "integer", "limit": "integer", "force": "boolean"}


def _define_tool(name: str, parameters: str, description: str) -> Tool:
    """Build a tool. `parameters` are strings unless `_TYPES` differs; `?` marks optional ones."""
    keys = [parameter.removesuffix("?") for parameter in parameters.split()]
    schema = {
        "type": "object",
        "properties": {key: {"type": _TYPES.get(key, "string")} for key in keys},
        "required": [parameter for parameter in parameters.split() if not parameter.endswith("?")],
    }
    return Tool(name, description, schema)


LOCAL_TOOLS: Tools = {
    tool.name: tool
    for tool in (
        _define_tool("oc_bash", "command cwd?", "Run a shell command."),
        _define_tool(
            "oc_read",
            "path offset? limit?",
            "Read a file, or `limit` lines from line `offset` (0 is the first).",
        ),
        _define_tool(
            "oc_write",
            "path content force?",
            "Write a whole file. Shrinking one sharply needs `force`.",
        ),
        _define_tool(
            "oc_edit",
            "path old_string new_string",
            "Replace a text that occurs exactly once in a file.",
        ),
        _define_tool(
            "oc_grep",
            "pattern path include?",
            "Find lines by a regular expression; `include` is a file name pattern.",
        ),
        _define_tool("oc_glob", "pattern path?", "Find paths by a pattern such as `**/*.py`."),
        _define_tool("oc_ls", "path", "List a directory."),
        _define_tool("oc_mkdir", "path", "Create a directory and its parents."),
        _define_tool("oc_stat", "path", "Show a path's type, size and time of change."),
        _define_tool("oc_rm", "path force?", "Remove a file, or with `force` a directory."),
    )
}
