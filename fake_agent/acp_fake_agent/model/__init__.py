"""A mock model on loopback, so that a real agent runs its turns with no key and no cost."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from acp_fake_agent.model.environment import redirect_to_mock, replace_home, substitute_url
from acp_fake_agent.model.presets import Preset, find_preset, is_builtin_preset, load_preset
from acp_fake_agent.model.server import ModelServer, append_to_log, validate_tool_names

__all__ = ["Mocked", "ModelServer", "mock_model"]


class Mocked(NamedTuple):
    """The command and environment with which an agent uses `server`."""

    command: list[str]
    env: dict[str, str]
    server: ModelServer


@contextmanager
def mock_model(
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    preset: str | os.PathLike[str] | None = None,
    tools: Mapping[str, str] | None = None,
    keep_home: bool = False,
    log: str | os.PathLike[str] | None = None,
    extra_env: Mapping[str, str] | None = None,
) -> Iterator[Mocked]:
    """Serve a model for the agent `command` while the block runs.

    `preset` is a built-in name or a file; by default the command selects it. `tools` names the
    agent's tool for a step. With `keep_home` the agent gets the real home directory, and the
    preset's files are not written. `log` is a file that receives each request as a line of JSON.
    The variables in `extra_env` are set last, so none is withheld or replaced.
    Raises `UsageError` for an invalid `preset` or `tools`.
    """
    selected = find_preset(command) if preset is None else load_preset(preset)
    setup = selected or Preset()
    tool_names = {**setup.tools, **(tools or {})}
    # The agent of a user's preset may have no tools, and then no request is auxiliary.
    uses_tools = selected is not None and (preset is None or is_builtin_preset(preset))
    with (
        tempfile.TemporaryDirectory(prefix="acp-home-", ignore_cleanup_errors=True) as home,
        ModelServer(
            uses_tools=uses_tools,
            tool_names=tool_names,
            log=log,
            dispatchers=setup.dispatchers,
        ) as server,
    ):
        server.absent_tools = setup.absent_tools
        agent_env = redirect_to_mock(os.environ if env is None else env, server.url, setup.env)
        if not keep_home:
            agent_env = replace_home(agent_env, home)
            for relative_path, content in setup.files.items():
                path = Path(home, relative_path)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(substitute_url(content, server.url), "utf-8")
        for name, value in (extra_env or {}).items():
            agent_env[name] = substitute_url(value, server.url)
        argv = [
            substitute_url(item, server.url) for item in _append_options(command, setup.options)
        ]
        yield Mocked(argv, agent_env, server)


def validate_options(preset: str | None, tools: Mapping[str, str], log: str | None) -> None:
    """Raise the `UsageError` or `OSError` that `mock_model` would, without starting a server."""
    validate_tool_names({**(load_preset(preset).tools if preset else {}), **tools})
    append_to_log(log, b"")


def _append_options(command: Sequence[str], options: Mapping[str, str]) -> list[str]:
    present = {argument.partition("=")[0] for argument in command}
    missing = [(name, value) for name, value in options.items() if name not in present]
    return [*command, *(argument for option in missing for argument in option if argument)]
