"""The scripted fake: the default agent, or Cursor's command line, driven by a scenario."""

from acp_fake_agent.launch import serve_stdio
from acp_fake_agent.options import Options
from acp_fake_agent.scenario_context import ScenarioContext


def main(options: Options) -> int:
    """Return the exit status."""
    script = ScenarioContext(options)
    if signals := [name for name in script.scenario.ignore if name != "eof"]:
        import signal

        for name in signals:
            signal.signal(signal.Signals[name.upper()], signal.SIG_IGN)
    if options.rest == ["acp"] and script.profile is None:
        from acp_fake_agent.agent.default import DefaultAgent

        return serve_stdio(DefaultAgent(script), options)
    from acp_fake_agent.cursor import commands

    return commands.main(script, options)
