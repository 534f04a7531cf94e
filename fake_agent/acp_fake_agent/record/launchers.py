"""Recognizes an ACP agent behind a launcher, such as `npx` or `python`."""

import os
import re
import shlex
from collections.abc import Sequence
from functools import cache

KNOWN_AGENTS = (
    *("auggie", "claude-agent-acp", "claude-code-acp", "codex-acp", "copilot", "fast-agent-acp"),
    *("gemini", "kilo", "kimi", "opencode", "qwen", "vibe-acp"),
)
_NPM_PACKAGES = (
    *("@agentclientprotocol/claude-agent-acp", "@agentclientprotocol/codex-acp"),
    *("@zed-industries/claude-agent-acp", "@zed-industries/claude-code-acp"),
    *("@zed-industries/codex-acp", "@augmentcode/auggie", "@github/copilot"),
    *("@google/gemini-cli", "@kilocode/cli", "@moonshot-ai/kimi-code", "@qwen-code/qwen-code"),
    "opencode-ai",
)
_PYTHON_PACKAGES = ("fast-agent-acp", "kimi-cli", "mistral-vibe")
# The known packages of each package runner, and the subcommands with which it runs one.
PACKAGE_RUNNERS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys(("npx", "bunx", "pnpx"), (_NPM_PACKAGES, ())),
    "npm": (_NPM_PACKAGES, ("exec", "x")),
    **dict.fromkeys(("pnpm", "yarn"), (_NPM_PACKAGES, ("dlx", "exec"))),
    "bun": (_NPM_PACKAGES, ("x",)),
    "uvx": (_PYTHON_PACKAGES, ()),
    **dict.fromkeys(("uv", "pipx"), (_PYTHON_PACKAGES, ("run",))),
}
_LAUNCHER = re.compile(
    r"npx|bunx|pnpx|uvx|npm|pnpm|yarn|uv|pipx|poetry|python[\d.]*|node|tsx|deno|bun|ruby|java"
    r"|go|cargo|dotnet|docker|podman|ssh|env|sh|bash"
)
_LAUNCHER_SUBCOMMANDS = frozenset({"run", "exec", "dlx", "tool", "x"})
# Options of package runners. Any other may take no value, or a value that is the package.
_FLAGS = (
    *("-y", "--yes", "-q", "--quiet", "--silent", "--bun", "--offline", "--isolated"),
    *("--frozen", "--locked", "--no-sync", "--no-dev", "--no-install", "--all-extras"),
)
_NON_PACKAGE_OPTIONS = (
    *("--extra", "--group", "--with", "--env-file", "--directory", "--project"),
    *("--dir", "-C", "--cwd", "--prefix", "--filter", "-F", "--workspace"),
)


def is_launcher(program: str) -> bool:
    """Return whether `program` runs other programs, so that only some invocations are an agent."""
    return _LAUNCHER.fullmatch(program) is not None


def build_launcher_script(
    name: str, targets: Sequence[str], agent_script: str, executable: str | None
) -> str:
    """Return shell code that runs `agent_script` if the launcher `name` is to start an agent.

    It is if any argument is one of `targets`, or if the package that it runs is a known agent.
    Otherwise the code runs `executable`, the real launcher.
    """
    lines = [f"start_agent() {{ {agent_script}; }}"]
    if targets:
        case = f'case $argument in {_build_patterns(targets)}) start_agent "$@";; esac'
        lines.append(f"for argument do {case}; done")
    if name in PACKAGE_RUNNERS:
        lines.append(_build_package_check(name))
    if executable:
        return "\n".join([*lines, f'exec {shlex.quote(os.path.abspath(executable))} "$@"'])
    return "\n".join([*lines, f"echo {name}: not found >&2; exit 127"])


@cache
def _build_package_check(runner: str) -> str:
    """Return a shell loop over the arguments up to the package, the first positional argument."""
    packages, subcommands = PACKAGE_RUNNERS[runner]
    return f"""_runs={"" if subcommands else 1} _may_be_value= _is_value=
for argument do test -z "$_is_value" || {{ _is_value=; continue; }}; case $argument in
{"|".join(_NON_PACKAGE_OPTIONS)}) _is_value=1 _may_be_value=;;
{"|".join(f"{option}=*" for option in _NON_PACKAGE_OPTIONS)}) _may_be_value=;;
{"|".join(subcommands or ["--"])}) _runs=1 _may_be_value=;;
{_build_patterns([*packages, *KNOWN_AGENTS])}) test -z "$_runs" || start_agent "$@";;
{"|".join(_FLAGS)}|--|--*=*|tool) _may_be_value=;;
-*) _may_be_value=1;;
*) test -n "$_may_be_value" || break; _may_be_value=;;
esac; done"""


def _build_patterns(targets: Sequence[str]) -> str:
    """Return the shell patterns of an argument that names one of `targets`."""
    return "|".join(
        f"{target}|{target}@*|{target}==*|*/{target}|--*={target}|--*={target}@*"
        for target in map(shlex.quote, targets)
    )


def find_launch_target(arguments: Sequence[str]) -> str | None:
    """Return the package (without version) or script (without directory) that a launcher runs."""
    for argument in arguments:
        target = re.sub(r"(?<=.)(?:@|==)[^/]*$", "", argument)
        if (
            target
            and target[0] != "-"
            and "=" not in target
            and target not in _LAUNCHER_SUBCOMMANDS
        ):
            return target if target[0] == "@" else os.path.basename(target) or target
    return None
