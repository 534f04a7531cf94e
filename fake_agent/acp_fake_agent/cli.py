"""`acp-fake-agent`: selects the mode, and imports only that mode's modules."""

import gc
import os
import sys
from collections.abc import Sequence

from acp_fake_agent.options import Options
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.platform_support import require_posix


def main(argv: Sequence[str] | None = None) -> int:
    """Run the fake and return its exit status."""
    require_posix("acp-fake-agent")
    try:
        status = _dispatch_command(Options(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return 130
    except (UsageError, OSError) as error:
        return _report_error(error)
    if status < 0:
        _raise_signal(-status)
    gc.freeze()  # The interpreter's final collections would only delay the exit.
    return status


def _dispatch_command(options: Options) -> int:
    if "--list-faults" in options or options.rest in (["--help"], ["-h"]):
        from acp_fake_agent import usage

        print(usage.format_fault_list() if "--list-faults" in options else usage.format_help())
        return 0
    if "--listen" in options:
        from acp_fake_agent.remote import listen

        return listen.main(options)
    if "--record" in options:
        from acp_fake_agent import record

        return record.main(options)
    if "--url" in options:
        from acp_fake_agent.remote import relay

        return relay.main(options)
    if "--replay" in options:
        from acp_fake_agent import replay

        return replay.main(options)
    if "--verify" in options:
        from acp_fake_agent.cursor import verify

        return verify.main(options)
    from acp_fake_agent import scenario_main

    return scenario_main.main(options)


def _report_error(error: Exception) -> int:
    from acp_harness.printable import escape_text

    cause = str(error)
    if isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    print(f"acp-fake-agent: {escape_text(cause)}", file=sys.stderr)
    return 2


def _raise_signal(signal_number: int) -> None:
    import signal

    if signal_number != signal.SIGKILL:
        signal.signal(signal_number, signal.SIG_DFL)
    os.kill(os.getpid(), signal_number)
