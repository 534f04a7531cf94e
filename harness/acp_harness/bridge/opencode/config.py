"""Locates, parses and saves OpenCode's configuration file."""

import errno
import json
import os
import re
import stat
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from acp_harness.atomic import write_atomically
from acp_harness.bridge.errors import BridgeError
from acp_harness.bridge.opencode.jsonc import Document
from acp_harness.bridge.opencode.provider_format import convert_from_native, update_native_provider
from acp_harness.bridge.policy.request import PROVIDER
from acp_harness.bridge.policy.values import Json, omit_keys
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.wire.json_access import get_object, get_string

MAX_BYTES = 4 * 1024 * 1024

PLUGIN_LIST_KEYS = ("plugin", "plugins")

_V1_KEY, _NATIVE_KEY = "provider", "providers"
_REFERENCE = re.compile(rb"\{(env|file):([^}\n]+)\}")


def get_config_path(settings: BridgeSettings) -> Path:
    """Return the user-level configuration file with the highest precedence."""
    if configured_path := settings.environ.get("OPENCODE_CONFIG"):
        return Path(configured_path)
    jsonc_path = settings.config_home / "opencode" / "opencode.jsonc"
    return jsonc_path if os.path.exists(jsonc_path) else jsonc_path.with_suffix(".json")


def build_backup_path(path: Path) -> Path:
    """Return a timestamped path next to `path` that OpenCode does not load."""
    return path.with_name(f"{path.name}.bak.{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")


class Config:
    """The saved file and a draft with pending changes. A missing file counts as empty.

    Methods raise `BridgeError` or `OSError`.
    """

    def __init__(self, settings: BridgeSettings, path: Path | None = None) -> None:
        self.path = path or get_config_path(settings)
        self._settings = settings
        self._saved = self._draft = self._parse_document(_read_file(self.path))

    @property
    def value(self) -> Json:
        """The draft, with references such as `{env:NAME}` unexpanded. Do not mutate it."""
        return self._draft.value

    @property
    def is_changed(self) -> bool:
        """Whether `save_file` has anything to write."""
        return self._draft.data != self._saved.data

    @property
    def has_provider(self) -> bool:
        """Whether the bridge is among the providers."""
        return PROVIDER in get_object(self.value, self._provider_key)

    def expand_references(self) -> Json:
        """Return the draft with each `{env:NAME}` and `{file:PATH}` expanded."""
        value = self._parse_document(_REFERENCE.sub(self._expand_reference, self._draft.data)).value
        # Remove unset variables last, because an unquoted one would leave invalid JSON.
        return self._parse_document(_REFERENCE.sub(b"", json.dumps(value).encode())).value

    def get_stored_api_key(self) -> str | None:
        """Return the API key in the provider's options, or None."""
        options_key = "settings" if self._provider_key == _NATIVE_KEY else "options"
        return get_string(
            self.expand_references(), self._provider_key, PROVIDER, options_key, "apiKey"
        )

    def get_provider_section(self, *keys: str) -> Json:
        """Return the object at `keys` of the provider, in version 1's format.

        Raises `BridgeError` for a value that is not an object, because an update would lose it.
        """
        value, path = self.value, (self._provider_key, PROVIDER, *keys)
        for depth, key in enumerate(path, 1):
            if not isinstance(value := value.get(key, {}), dict):
                raise BridgeError(f"{self.path}: `{'.'.join(path[:depth])}` must be an object")
            if path[:depth] == (_NATIVE_KEY, PROVIDER):
                value = convert_from_native(value)
        return value

    def update_provider(self, **changes: Any) -> None:
        """Set keys of the provider in the draft. `changes` are in version 1's format."""
        key, provider = self._provider_key, self.get_provider_section() | changes
        if key == _NATIVE_KEY:
            provider = update_native_provider(get_object(self.value, key, PROVIDER), changes)
        self._set_draft(self.value | {key: get_object(self.value, key) | {PROVIDER: provider}})

    def remove_provider(self) -> None:
        """Remove the provider from the draft, in both formats, and its name from the plugins."""
        for key in PLUGIN_LIST_KEYS:
            if isinstance(plugins := self.value.get(key), list):
                self._set_draft(
                    self.value | {key: [entry for entry in plugins if entry != PROVIDER]}
                )
        for key in (_V1_KEY, _NATIVE_KEY):
            if PROVIDER in get_object(self.value, key):
                others = omit_keys(self.value[key], PROVIDER)
                self._set_draft(self.value | {key: others})
                if not others and not self._draft.has_comments(key):
                    self._set_draft(omit_keys(self.value, key))

    def check_writable(self) -> None:
        """Raise `PermissionError` for a read-only file, which an atomic rename would replace."""
        if self.is_changed and self.path.exists() and not self.path.stat().st_mode & stat.S_IWUSR:
            raise PermissionError(errno.EACCES, "The file is read-only", str(self.path))

    def save_file(self, *, backup: bool) -> Path | None:
        """Write the draft if it changed. Return the backup's path, if one was made."""
        if not self.is_changed:
            return None
        self.check_writable()
        if _read_file(self.path) != self._saved.data:
            raise BridgeError(f"{self.path} was changed by another program; try again")
        backup_path = build_backup_path(self.path) if backup and self.path.exists() else None
        if backup_path:
            write_atomically(
                backup_path, self._saved.data, mode=stat.S_IMODE(self.path.stat().st_mode)
            )
        write_atomically(self.path, self._draft.data)
        self._saved = self._draft
        return backup_path

    @property
    def _provider_key(self) -> str:
        """OpenCode 2 prefers the native entry if there are both."""
        return _NATIVE_KEY if PROVIDER in get_object(self.value, _NATIVE_KEY) else _V1_KEY

    def _set_draft(self, value: Json) -> None:
        try:
            self._draft = self._draft.replace_value(value)
        except ValueError as error:
            raise BridgeError(f"{self.path}: {error}") from None

    def _parse_document(self, data: bytes) -> Document:
        try:
            return Document(data)
        except ValueError as error:
            raise BridgeError(f"{self.path}: {error}") from None

    def _expand_reference(self, reference: re.Match[bytes]) -> bytes:
        name = os.fsdecode(reference[2])
        if reference[1] == b"env":
            text = self._settings.environ.get(name) or os.fsdecode(reference[0])
        else:
            try:
                data = _read_file(self.path.parent / self._settings.expand_home(name))
            except (OSError, ValueError, BridgeError):
                data = b""  # The reference may be inside a comment.
            text = data.decode("utf-8-sig", "replace").strip()
        return json.dumps(text)[1:-1].encode()


def _read_file(path: Path) -> bytes:
    try:
        status = path.stat()
    except FileNotFoundError:
        return b""
    if not stat.S_ISREG(status.st_mode):
        raise BridgeError(f"{path} is not a regular file")
    if status.st_size > MAX_BYTES:
        raise BridgeError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    return path.read_bytes()
