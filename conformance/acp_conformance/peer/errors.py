"""The exceptions that end a case, or a whole run, early."""

from acp_conformance.peer.results import SkipReason


class SubjectUnavailableError(Exception):
    """The subject is missing, unresponsive or logged out, so the run has no complete verdict."""


class CaseSkippedError(Exception):
    """The case cannot continue, so its remaining rules could not be tested."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.skip_reason = SkipReason(not isinstance(self, NotApplicableError), reason, remedy)


class NotApplicableError(CaseSkippedError):
    """The subject does not advertise the feature that the case tests."""


class SharedProcessConflictError(CaseSkippedError):
    """The case cannot continue, possibly only because other cases use the same process."""


class SubjectFailureError(CaseSkippedError):
    """A required event did not occur. `description` names it, as in `a response to initialize`."""

    def __init__(self, reason: str, description: str) -> None:
        super().__init__(reason, "fix the hang or crash that this run reports")
        self.description = description


class ProcessExitedError(SubjectFailureError):
    """The subject exited or closed the connection."""


class ResponseTimeoutError(SubjectFailureError):
    """The timeout expired."""
