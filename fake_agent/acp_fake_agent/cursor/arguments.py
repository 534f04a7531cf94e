"""Cursor's command line: `agent [options] [command] [prompt...]`, and the errors that it gives."""

from collections.abc import Sequence

COMMANDS = (
    *("acp", "login", "logout", "status", "whoami", "about", "models", "create-chat"),
    *("mcp", "ls", "resume", "update"),
)
_ALIASES = {
    "-v": "--version",
    "-p": "--print",
    "-f": "--force",
    "--yolo": "--force",
    "-e": "--endpoint",
    "-H": "--header",
    "-k": "--insecure",
}
_FLAGS = (
    *("--version", "--print", "--force", "--insecure", "--stream-partial-output", "--plan"),
    *("--list-models", "--continue", "--approve-mcps", "--trust", "--login"),
    "--disable-project-configs",
)
_VALUE_OPTIONS: dict[str, tuple[str, ...]] = {
    "--api-key": (),
    "--auth-token": (),
    "--endpoint": (),
    "--header": (),
    "--model": (),
    "--workspace": (),
    "--output-format": ("text", "json", "stream-json"),
    "--format": ("text", "json"),
    "--mode": ("plan", "ask"),
    "--sandbox": ("enabled", "disabled"),
}


class CliError(Exception):
    """An error that Cursor writes to stderr before it exits with status 1."""


class Arguments:
    """A parsed command line. A flag's value is the empty string."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.options: dict[str, str] = {}
        self.command: str | None = None
        self.operands: list[str] = []
        remaining = list(argv)
        while remaining:
            argument = remaining.pop(0)
            if argument == "--":
                self.operands += remaining
                break
            if argument.startswith("-") and argument != "-":
                self._parse_option(argument, remaining)
            elif argument in COMMANDS and not (self.command or self.operands):
                self.command = argument
            else:
                self.operands.append(argument)

    def __contains__(self, name: str) -> bool:
        return name in self.options

    def get(self, name: str) -> str:
        return self.options.get(name, "")

    def _parse_option(self, argument: str, remaining: list[str]) -> None:
        option, equals, value = argument.partition("=")
        name = _ALIASES.get(option, option)
        if name == "--resume":
            if not equals and remaining and not remaining[0].startswith("-"):
                value = remaining.pop(0)
        elif name in _VALUE_OPTIONS:
            if not (equals or remaining):
                raise CliError(f"error: option '{option} <value>' argument missing")
            value = value if equals else remaining.pop(0)
            if _VALUE_OPTIONS[name] and value not in _VALUE_OPTIONS[name]:
                raise CliError(
                    f"error: option '{option} <value>' argument '{value}' is invalid. "
                    f"Allowed choices are {', '.join(_VALUE_OPTIONS[name])}."
                )
        elif name not in _FLAGS or equals:
            raise CliError(f"error: unknown option '{argument}'")
        self.options[name] = value
