"""The per-user token that every route except `/health` requires."""

import fcntl
import hmac
import os
import secrets
import stat
from pathlib import Path

from acp_harness.bridge.errors import BridgeError
from acp_harness.settings.bridge import BridgeSettings


def get_token_path(settings: BridgeSettings) -> Path:
    """Return the default path of the token file."""
    return settings.config_home / "cursor-bridge" / "token"


def ensure_token(path: Path) -> str:
    """Return the token in `path`, creating it if necessary and narrowing its mode to 0600.

    Raises `OSError`, or `BridgeError` if the file's content is not a token.
    """
    if not path.exists() or not _read_token(path):
        _create_token(path)
    if (mode := stat.S_IMODE(path.stat().st_mode)) & ~0o600:
        path.chmod(mode & 0o600)
    return _read_token(path)


def compute_proof(token: str, port: int, challenge: str) -> str:
    """Return an HMAC which proves that the server on `port` has `token`."""
    message = f"{port} {challenge}".encode(errors="replace")
    return hmac.new(token.encode(), message, "sha256").hexdigest()


def _read_token(path: Path) -> str:
    if not path.is_file():
        raise BridgeError(f"the token file {path} is not a regular file")
    token = path.read_text("utf-8-sig", errors="replace").strip()
    if not (token.isascii() and token.isprintable()):
        raise BridgeError(f"the token in {path} must be one line of ASCII text")
    return token


def _create_token(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Concurrent servers must get the same token.
        if not _read_token(path):
            os.fchmod(file.fileno(), 0o600)
            file.write(secrets.token_hex(32) + "\n")
