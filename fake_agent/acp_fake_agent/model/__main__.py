"""`python -m acp_fake_agent.model AGENT...`: runs a real agent on the mock model, on our stdio."""

import signal
import subprocess
import sys
from argparse import REMAINDER, ArgumentParser

from acp_fake_agent.model import Mocked, mock_model
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.platform_support import require_posix


def run_agent(mocked: Mocked) -> int:
    """Run the agent, forward termination signals to it, and return its exit status."""
    try:
        agent = subprocess.Popen(mocked.command, env=mocked.env)
    except OSError as error:
        raise UsageError(f"cannot start {mocked.command[0]}: {error.strerror}") from None
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: agent.send_signal(number))
    status = agent.wait()
    return status if status >= 0 else 128 - status


def main() -> int:
    require_posix("The mock model")
    parser = ArgumentParser("python -m acp_fake_agent.model")
    parser.add_argument("--preset", help="a built-in preset's name, or a TOML file")
    parser.add_argument("--tool", action="append", default=[], metavar="STEP=NAME")
    parser.add_argument("--keep-home", action="store_true", help="use the real home directory")
    parser.add_argument("--model-log", metavar="FILE", help="append each model request to FILE")
    parser.add_argument("command", nargs=REMAINDER, metavar="AGENT...")
    options = parser.parse_args()
    if not (command := options.command[options.command[:1] == ["--"] :]):
        parser.error("the agent's command is missing")
    tools = dict(value.partition("=")[::2] for value in options.tool)
    try:
        with mock_model(
            command,
            preset=options.preset,
            tools=tools,
            keep_home=options.keep_home,
            log=options.model_log,
        ) as mocked:
            return run_agent(mocked)
    except (UsageError, OSError) as error:
        print(error, file=sys.stderr)
        return 2


sys.exit(main())
