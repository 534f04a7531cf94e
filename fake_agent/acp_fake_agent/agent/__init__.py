"""The scripted agent's protocol handling. `dialects/` holds what differs between ACP versions."""
