"""Refuses to start on a system without POSIX process groups and file locks, that is, Windows."""

import os
import sys

UNSUPPORTED_EXIT_CODE = 2


def is_posix() -> bool:
    """Return whether the system has the calls with which we start and stop subjects."""
    return hasattr(os, "killpg")


def require_posix(program: str) -> None:
    """Exit with a one-line message unless `is_posix`. Call it before any POSIX-only import."""
    if not is_posix():
        print(f"{program} needs Linux or macOS; on Windows, run it in WSL.", file=sys.stderr)
        sys.exit(UNSUPPORTED_EXIT_CODE)
