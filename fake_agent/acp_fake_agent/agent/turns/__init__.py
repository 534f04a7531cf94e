"""ACP turns: how each step is reported as session updates and requests to the client."""
