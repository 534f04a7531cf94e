"""A simulated installation of Cursor's CLI: its build, models and login state."""

import os
from typing import NamedTuple

from acp_fake_agent.cursor.arguments import Arguments, CliError
from acp_fake_agent.scenario_context import ScenarioContext
from acp_fake_agent.state import generate_uuid

EMAIL = "user@example.invalid"
LOGIN_REQUIRED_MESSAGE = (
    "Error: Authentication required. Run 'agent login', pass --api-key/--auth-token, "
    "or set CURSOR_API_KEY/CURSOR_AUTH_TOKEN."
)


class Profile(NamedTuple):
    """How one release differs from the others."""

    build: str
    uses_mcp: bool = True
    shell_input: bool = True
    """Whether a shell call's `rawInput` holds the command."""
    tool_details: bool = False
    """Whether reads, edits and MCP calls include their path or tool in `rawInput`."""
    force_skips_permission_requests: bool = False


PROFILES = {
    "2026.06": Profile("2026.06.04-0000000", uses_mcp=False, shell_input=False),
    "2026.08": Profile("2026.08.11-e8db854"),
    "2026.10": Profile(
        "2026.10.19-6bbf2c4", tool_details=True, force_skips_permission_requests=True
    ),
}
MODELS = {
    "auto": "Auto",
    "composer-2.5": "Composer 2.5",
    "gpt-5.4-mini": "GPT-5.4 Mini",
    "grok-4.6": "Grok 4.6",
}
PARAMETERS: dict[str, dict[str, tuple[str, ...]]] = {
    "composer-2.5": {"fast": ("true", "false")},
    "grok-4.6": {"effort": ("high", "medium", "low"), "fast": ("true", "false")},
}
"""The settings of some models, each with its default first."""


def format_acp_model_id(model: str, *, bare: bool = False) -> str:
    """Return the ACP id of the command-line id `model`; without parameters if `bare`."""
    name = "default" if model == "auto" else model
    pairs = (f"{key}={values[0]}" for key, values in PARAMETERS.get(model, {}).items())
    return name if bare else f"{name}[{','.join(pairs)}]"


def generate_tool_call_id(number: int) -> str:
    """Return a tool call id, which contains a newline as Cursor's do."""
    return f"call-{generate_uuid()}-{number}\nfc_{generate_uuid()}_0"


def generate_login_url() -> str:
    query = f"challenge={os.urandom(16).hex()}&uuid={generate_uuid()}&mode=login&redirectTarget=cli"
    return f"https://cursor.com/loginDeepControl?{query}"


class CursorInstallation:
    """The configuration of one run, from the command line, the environment and the scenario."""

    def __init__(self, script: ScenarioContext, arguments: Arguments) -> None:
        self.script = script
        self.arguments = arguments
        self.profile = PROFILES[script.profile or max(PROFILES)]
        self.models = MODELS if script.scenario.models is None else script.scenario.models
        flag = arguments.get("--api-key") or arguments.get("--auth-token")
        self._key = flag or os.environ.get("CURSOR_API_KEY") or os.environ.get("CURSOR_AUTH_TOKEN")
        self.key_source = "flag" if flag else "env" if self._key else "login"

    @property
    def is_authenticated(self) -> bool:
        return bool(self._key) or self.script.logged_in

    @property
    def is_key_invalid(self) -> bool:
        return bool(self._key) and self.script.scenario.api_key not in (None, self._key)

    @property
    def model(self) -> str:
        """The model that `--model` names, or else the first."""
        if not (requested := self.arguments.get("--model")):
            return next(iter(self.models), "auto")
        for model in self.models:
            if requested in (model, format_acp_model_id(model)):
                return model
        raise CliError(
            f"Cannot use this model: {requested}. Available models: {', '.join(self.models)}"
        )

    @property
    def mode(self) -> str:
        return "plan" if "--plan" in self.arguments else self.arguments.get("--mode") or "agent"
