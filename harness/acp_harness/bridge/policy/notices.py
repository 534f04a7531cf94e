"""The text that the bridge itself adds to a reply about a call."""

from acp_harness.bridge.policy.validation import ArgumentErrors

RESEND_EDIT = (
    "has no old text, and its position in the file is ambiguous. Resend it as an edit with the "
    "exact old text and the new text, or as a write of the complete file"
)


def format_malformed_call(tool: str, errors: ArgumentErrors) -> str:
    """Return the notice for an edit that lacks a required argument."""
    return f"cursor-acp: Skipped a malformed call to {tool}: {errors}."


def format_invalid_call_stop(tool: str, errors: ArgumentErrors) -> str:
    """Return the notice for an edit whose argument of a wrong type ends the turn."""
    return f"cursor-acp: Stopped at an invalid call to {tool}: {errors}."


def format_rejected_call(tool: str, reason: str) -> str:
    """Return the notice for a call that the model is asked to replace. The model reads it too."""
    return f"cursor-acp: Rejected a call to {tool}, which {reason}."


def format_loop_warning(tool: str, reason: str) -> str:
    """Return the notice for a call that the loop guard drops."""
    return f"cursor-acp: Skipped a repeated call to {tool}, which {reason}. Try another way."


def format_loop_stop(tool: str, reason: str) -> str:
    """Return the notice for a call at which the loop guard ends the turn."""
    return f"cursor-acp: Stopped a loop at a call to {tool}, which {reason}."
