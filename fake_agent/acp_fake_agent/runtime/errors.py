"""Usage errors, which are printed as one line without a traceback."""

from collections.abc import Iterable


class UsageError(ValueError):
    """The fake's arguments or files are invalid. The message names the cause."""


def format_suggestion(word: object, choices: Iterable[str]) -> str:
    """Return a suffix for an error message: the closest match for `word`, or up to 40 `choices`."""
    from difflib import get_close_matches

    names = list(choices)
    if matches := get_close_matches(str(word).lower(), names, n=1):
        return f"; did you mean {matches[0]!r}?"
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 40 else ""
