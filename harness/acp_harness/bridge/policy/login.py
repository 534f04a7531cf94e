"""The files in which Cursor's CLI stores its login."""

from pathlib import Path

from acp_harness.settings.bridge import BridgeSettings


def list_login_paths(settings: BridgeSettings, platform: str) -> list[Path]:
    """Return the paths whose existence indicates a login."""
    home = settings.expand_home(settings.home_dir) if settings.home_dir else settings.home
    xdg = settings.environ.get("XDG_CONFIG_HOME")
    directories = [home / ".config" / "cursor", *([Path(xdg, "cursor")] if xdg else [])]
    directories.insert(0 if platform == "darwin" else len(directories), home / ".cursor")
    names = ("cli-config.json", "auth.json")
    return [directory / name for directory in dict.fromkeys(directories) for name in names]
