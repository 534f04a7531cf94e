"""The subcommands of `cursor-bridge`, one per module."""
