"""A fake ACP agent that runs a scenario, replays a cassette or records a real agent."""
