"""Runs a `Behavior` on the stdio loop, with the faults and the journal of the options."""

from acp_fake_agent.options import Options
from acp_fake_agent.runtime.stdio import Behavior, StdioConnection


def serve_stdio(behavior: Behavior, options: Options, *, read: bool = True) -> int:
    """Return the exit status, negative for a signal. Without `read`, stdin is not read."""
    overlays = []
    if "--fault" in options:
        from acp_fake_agent.faults.loader import create_fault

        overlays = [create_fault(name) for name in options.get_all("--fault")]
    journal = None
    if path := options.get("--journal"):
        from acp_fake_agent.runtime.journal import Journal, RedactedJournal

        journal = (Journal if "--journal-secrets" in options else RedactedJournal)(
            path, options.rest
        )
    return StdioConnection(behavior, overlays, journal).run_loop(read=read)
