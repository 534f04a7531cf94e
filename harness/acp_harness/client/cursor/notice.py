"""Cursor reports a failed turn as a final text chunk, followed by `end_turn`."""

from typing import Final

NOTICE_SENTENCES: Final = frozenset(
    {
        "Upgrade your plan to continue",
        "Add a payment method to continue",
        "Please sign in to continue",
        "Check your settings to continue",
    }
)


def find_failure_notice(last_chunk: str) -> str | None:
    """Return the failure notice if `last_chunk` is one, else None.

    The whole chunk must match, because a successful reply may quote a notice.
    """
    text = last_chunk[2:].rstrip()
    if last_chunk.startswith("\n\n") and (text.startswith("Error:") or text in NOTICE_SENTENCES):
        return text
    return None
