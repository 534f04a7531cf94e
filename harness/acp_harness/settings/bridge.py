"""The `CURSOR_ACP_*` variables of `cursor-bridge`.

The parsers differ in whitespace and case handling because open-cursor's do, and existing values
must keep their meaning.
"""

import math
import re
from collections.abc import Callable
from pathlib import Path

from acp_harness.settings.table import Setting, Table

PREFIX = "CURSOR_ACP_"

_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def _parse_on_unless_false(text: str) -> bool:
    return text != "false"


def _parse_one_or_true(text: str) -> bool:
    return text in ("1", "true")


def _parse_opt_in(text: str) -> bool:
    return text.lower() in ("1", "true", "on", "yes")


def _parse_exact_true(text: str) -> bool:
    return text == "true"


def _parse_opt_out(text: str) -> bool:
    return _normalize_text(text) not in ("0", "false", "off", "no", "disabled")


def _parse_refresh_mode(text: str) -> str:
    return {"false": "disabled", "compact": "compact"}.get(_normalize_text(text), "direct")


def _normalize_text(text: str) -> str:
    return text.strip().lower()


def _build_choice_parser(
    *choices: str, normalize: Callable[[str], str] = _normalize_text
) -> Callable[[str], str]:
    def parse_value(text: str) -> str:
        if normalize(text) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return normalize(text)

    return parse_value


def _build_number_parser(minimum: int) -> Callable[[str], int]:
    def parse_value(text: str) -> int:
        if not _DECIMAL.fullmatch(text.strip()) or not minimum <= float(text) < math.inf:
            raise ValueError(f"a number of {minimum} or more")
        return math.floor(float(text))

    return parse_value


class BridgeSettings(Table):
    """An invalid value gives the default and a `problem`, so that OpenCode still starts."""

    strict = False

    log_level = Setting(
        "CFG-1",
        "CURSOR_ACP_LOG_LEVEL",
        _build_choice_parser("debug", "info", "warn", "error", normalize=str.lower),
        "info",
        "The lowest level that is logged.",
    )
    log_console = Setting(
        "CFG-2", "CURSOR_ACP_LOG_CONSOLE", _parse_one_or_true, False, "Log lines also go to stderr."
    )
    log_dir = Setting(
        "CFG-3",
        "CURSOR_ACP_LOG_DIR",
        str.strip,
        "~/.opencode-cursor",
        "The directory of plugin.log.",
    )
    log_silent = Setting(
        "CFG-4", "CURSOR_ACP_LOG_SILENT", _parse_one_or_true, False, "Nothing is logged anywhere."
    )
    timing = Setting(
        "CFG-5", "CURSOR_ACP_TIMING", _parse_opt_in, False, "Request timings are logged at info."
    )
    backend = Setting(
        "CFG-6",
        "CURSOR_ACP_BACKEND",
        _build_choice_parser("auto", "cursor-agent", "sdk"),
        "auto",
        "How Cursor is reached.",
    )
    reuse_existing_proxy = Setting(
        "CFG-7",
        "CURSOR_ACP_REUSE_EXISTING_PROXY",
        _parse_on_unless_false,
        True,
        "A running server for the same workspace is reused.",
    )
    force = Setting(
        "CFG-8",
        "CURSOR_ACP_FORCE",
        _parse_on_unless_false,
        True,
        "Cursor runs the tools that are not denied without asking.",
    )
    agent_pool = Setting(
        "CFG-9", "CURSOR_ACP_AGENT_POOL", _parse_opt_in, False, "Agent processes are kept warm."
    )
    agent_pool_idle_ms = Setting(
        "CFG-10",
        "CURSOR_ACP_AGENT_POOL_IDLE_MS",
        _build_number_parser(0),
        900_000,
        "How long a warm process may stay idle; 0 is for ever.",
    )
    session_resume = Setting(
        "CFG-11",
        "CURSOR_ACP_SESSION_RESUME",
        _parse_opt_in,
        False,
        "A follow-up resumes Cursor's chat and sends only what is new.",
    )
    model_auto_refresh = Setting(
        "CFG-12",
        "CURSOR_ACP_MODEL_AUTO_REFRESH",
        _parse_refresh_mode,
        "direct",
        "How new models are added to OpenCode's configuration at start.",
    )
    tool_loop_mode = Setting(
        "CFG-13",
        "CURSOR_ACP_TOOL_LOOP_MODE",
        _build_choice_parser("opencode", "proxy-exec", "off"),
        "opencode",
        "Who runs tool calls.",
    )
    tool_loop_max_repeat = Setting(
        "CFG-14",
        "CURSOR_ACP_TOOL_LOOP_MAX_REPEAT",
        _build_number_parser(1),
        2,
        "How often a call may repeat before the loop guard acts.",
    )
    provider_boundary = Setting(
        "CFG-15",
        "CURSOR_ACP_PROVIDER_BOUNDARY",
        _build_choice_parser("v1", "legacy"),
        "v1",
        "Whether an edit with a wrong type is checked (v1) or passed on (legacy).",
    )
    provider_boundary_autofallback = Setting(
        "CFG-16",
        "CURSOR_ACP_PROVIDER_BOUNDARY_AUTOFALLBACK",
        _parse_on_unless_false,
        True,
        "A call that v1 cannot take is handled as legacy.",
    )
    bridge_json = Setting(
        "CFG-17",
        "CURSOR_ACP_BRIDGE_JSON",
        _parse_opt_out,
        True,
        "A JSON envelope in the reply becomes a tool call.",
    )
    emit_tool_updates = Setting(
        "CFG-18",
        "CURSOR_ACP_EMIT_TOOL_UPDATES",
        _parse_exact_true,
        False,
        "In proxy-exec, tool progress goes out as tool_update events.",
    )
    forward_tool_calls = Setting(
        "CFG-19",
        "CURSOR_ACP_FORWARD_TOOL_CALLS",
        _parse_on_unless_false,
        True,
        "In proxy-exec, the bridge runs the calls to its tools.",
    )
    edit_compat_repair = Setting(
        "CFG-20",
        "CURSOR_ACP_EDIT_COMPAT_REPAIR",
        _parse_on_unless_false,
        True,
        "Cursor's edit arguments are repaired.",
    )
    question_compat_repair = Setting(
        "CFG-21",
        "CURSOR_ACP_QUESTION_COMPAT_REPAIR",
        _parse_on_unless_false,
        True,
        "Cursor's question arguments are repaired.",
    )
    write_overwrite_guard = Setting(
        "CFG-22",
        "CURSOR_ACP_WRITE_OVERWRITE_GUARD",
        _parse_on_unless_false,
        True,
        "A fragment may not replace a whole file.",
    )
    mcp_bridge = Setting(
        "CFG-23",
        "CURSOR_ACP_MCP_BRIDGE",
        _parse_on_unless_false,
        True,
        "The tools of OpenCode's MCP servers are offered to Cursor.",
    )
    enable_opencode_tools = Setting(
        "CFG-24",
        "CURSOR_ACP_ENABLE_OPENCODE_TOOLS",
        _parse_on_unless_false,
        True,
        "Tools are listed, forwarded and run; without them replies are text only.",
    )
    tool_executor = Setting(
        "CFG-25",
        "CURSOR_ACP_TOOL_EXECUTOR",
        _build_choice_parser("auto", "sdk", "cli", normalize=str),
        "auto",
        "In proxy-exec, where the list of OpenCode's tools comes from.",
    )
    tool_cache_ttl_ms = Setting(
        "CFG-26",
        "CURSOR_ACP_TOOL_CACHE_TTL_MS",
        _build_number_parser(0),
        60_000,
        "How long that list is kept; 0 asks for it each time.",
    )
    tool_timeout_ms = Setting(
        "CFG-27",
        "CURSOR_ACP_TOOL_TIMEOUT_MS",
        _build_number_parser(0),
        30_000,
        "In proxy-exec, the limit on each tool run; 0 is none.",
    )
    workspace: Setting[str | None] = Setting(
        "CFG-28", "CURSOR_ACP_WORKSPACE", str, None, "The directory that agents and tools run in."
    )
    home_dir: Setting[str | None] = Setting(
        "CFG-29",
        "CURSOR_ACP_HOME_DIR",
        str,
        None,
        "The home directory that contains Cursor's login.",
    )
    node_bin = Setting(
        "CFG-30", "CURSOR_ACP_NODE_BIN", str, "node", "The program that runs a JavaScript runner."
    )
    cursor_agent_runner_path: Setting[str | None] = Setting(
        "CFG-31",
        "CURSOR_ACP_CURSOR_AGENT_RUNNER_PATH",
        str.strip,
        None,
        "An ACP agent to start in place of cursor-agent.",
    )
    sdk_runner_path: Setting[str | None] = Setting(
        "CFG-32",
        "CURSOR_ACP_SDK_RUNNER_PATH",
        str.strip,
        None,
        "An ACP agent to start in place of Cursor's SDK.",
    )

    @property
    def home(self) -> Path:
        """The user's home directory."""
        return Path(self.environ.get("HOME") or Path.home())

    @property
    def config_home(self) -> Path:
        """The directory that contains OpenCode's configuration and the bridge's token."""
        return Path(self.environ.get("XDG_CONFIG_HOME") or self.home / ".config")

    def expand_home(self, path: str) -> Path:
        """Return `path` with a leading `~` replaced by the home directory."""
        return self.home / path[2:] if path == "~" or path.startswith("~/") else Path(path)
