"""Errors that a command reports in one line."""


class CommandError(Exception):
    """The command failed."""

    exit_code = 1


class UsageError(CommandError):
    """A setting, the plan or the run id is invalid. No prompt was sent."""

    exit_code = 2


class InterruptedCommandError(CommandError):
    """A signal ended the command."""

    exit_code = 130
