"""The text of `--help` and `--list-faults`."""

from acp_fake_agent.options import OPTIONS

_HEAD = """\
Usage: acp-fake-agent [OPTIONS] acp
       acp-fake-agent [OPTIONS] [CURSOR'S OPTIONS] [COMMAND | -p PROMPT]
       acp-fake-agent --record FILE -- AGENT...
       acp-fake-agent [--record FILE] --url URL
       acp-fake-agent [OPTIONS] --listen PORT
       acp-fake-agent --verify [-- AGENT...]

Stands in for an ACP agent, or for Cursor's `agent`, with no account or network.
With no option it is a conformant agent that echoes each prompt.

Commands: acp, models, status, about, login, logout, create-chat, --version

Options, which come before all else:"""


def format_help() -> str:
    rows = {f"{name} {value}": meaning for name, (value, meaning) in OPTIONS.items()}
    width = max(map(len, rows))
    return "\n".join([_HEAD, *(f"  {left:{width}}  {right}" for left, right in rows.items())])


def format_fault_list() -> str:
    from acp_fake_agent.faults.loader import get_builtin_faults

    return "\n".join(sorted(get_builtin_faults()))
