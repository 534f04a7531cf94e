"""The error that a command reports in one line."""


class BridgeError(Exception):
    """An error that the user can fix. The message names the cause."""
