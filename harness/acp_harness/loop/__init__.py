"""`cursorloop`: runs a plan unattended on any ACP agent, within limits."""
