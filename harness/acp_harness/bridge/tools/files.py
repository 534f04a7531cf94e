"""The local file tools. As a program, reads one job from stdin and runs it in the cwd."""

import fnmatch
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from acp_harness.atomic import write_atomically
from acp_harness.bridge.policy.fragments import anchor_fragment, is_much_smaller
from acp_harness.bridge.policy.notices import RESEND_EDIT

_MAX_LINES = 10_000  # More than a result can show.


class FileTools:
    """The tools, by name. They raise `ValueError` or `OSError`.

    With `is_guarded`, a fragment cannot replace a whole file.
    """

    def __init__(self, workspace: Path, is_guarded: bool) -> None:
        self._root = workspace.resolve()
        self._is_guarded = is_guarded

    def read(self, path: str, offset: int = 0, limit: int = _MAX_LINES) -> str:
        if offset < 0 or limit < 0:
            raise ValueError("offset and limit cannot be negative")
        with self._resolve_regular_file(path).open("rb") as file:
            return _decode_text(b"".join(islice(file, int(offset), int(offset + limit))))

    def write(self, path: str, content: str, force: bool = False) -> str:
        if self._resolve_path(path).exists():
            existing = _decode_text(self._resolve_regular_file(path).read_bytes())
            if self._is_guarded and not force and is_much_smaller(existing, content):
                raise ValueError(
                    f"refused a partial overwrite of {path}: the text is much smaller than the "
                    "file. Edit the file, or pass force."
                )
        write_atomically(self._resolve_path(path), content.encode())
        return f"Wrote {path}"

    def edit(self, path: str, old_string: str, new_string: str) -> str:
        file = self._resolve_regular_file(path)
        data, old = file.read_bytes(), old_string.encode()
        first = data.find(old)
        if first < 0:
            raise ValueError(f"old_string was not found in {path}")
        if data.find(old, first + 1) >= 0:
            raise ValueError(f"old_string occurs more than once in {path}")
        write_atomically(file, data.replace(old, new_string.encode(), 1))
        return f"Edited {path}"

    def apply_fragment(self, path: str, text: str) -> str:
        exists = self._resolve_path(path).exists()
        content = _decode_text(self._resolve_regular_file(path).read_bytes()) if exists else ""
        if replacement := anchor_fragment(content.removeprefix("\ufeff"), text):
            return self.edit(path, *replacement)
        if content and self._is_guarded:
            raise ValueError(f"the edit of {path} {RESEND_EDIT}.")
        return self.write(path, text)

    def grep(self, pattern: str, path: str, include: str = "*") -> str:
        return _format_lines(
            self._find_matches(re.compile(pattern), self._resolve_path(path), include)
        )

    def glob(self, pattern: str, path: str = ".") -> str:
        if os.path.isabs(pattern) or ".." in Path(pattern).parts:
            raise ValueError("the pattern must be relative, and cannot lead outside the workspace")
        paths = filter(self._is_in_workspace, sorted(self._resolve_path(path).glob(pattern)))
        return _format_lines(map(self._format_path, paths))

    def ls(self, path: str) -> str:
        entries = sorted(self._resolve_path(path).iterdir())
        return _format_lines(entry.name + "/" * entry.is_dir() for entry in entries)

    def mkdir(self, path: str) -> str:
        self._resolve_path(path).mkdir(parents=True, exist_ok=True)
        return f"Created {path}"

    def stat(self, path: str) -> str:
        target = self._resolve_path(path)
        status = target.stat()
        kind = "directory" if target.is_dir() else "file"
        modified = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="seconds")
        return json.dumps({"type": kind, "size": status.st_size, "modified": modified})

    def rm(self, path: str, force: bool = False) -> str:
        if self._resolve_path(path) == self._root:
            raise ValueError("the workspace itself cannot be removed")
        entry = self._root / path
        if entry.is_symlink() or not entry.is_dir():  # Remove a symlink, not its target.
            (self._resolve_path(str(entry.parent)) / entry.name).unlink()
        elif force:
            shutil.rmtree(entry)
        else:
            raise ValueError(f"{path} is a directory; pass force to remove it")
        return f"Removed {path}"

    def _find_matches(self, pattern: re.Pattern[str], start: Path, include: str) -> Iterator[str]:
        start.stat()
        for file in _walk_files(start) if start.is_dir() else [start]:
            if (
                fnmatch.fnmatch(file.name, include)
                and file.is_file()
                and self._is_in_workspace(file)
            ):
                with file.open("rb") as lines:
                    for number, line in enumerate(map(_decode_text, lines), 1):
                        if "\0" in line:
                            break
                        if pattern.search(line := line.rstrip("\r\n")):
                            yield f"{self._format_path(file)}:{number}:{line}"

    def _is_in_workspace(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._root)

    def _resolve_path(self, path: str) -> Path:
        if not self._is_in_workspace(self._root / path):
            raise ValueError(f"{path} is outside the workspace")
        return Path(os.path.realpath(self._root / path))

    def _resolve_regular_file(self, path: str) -> Path:
        file = self._resolve_path(path)
        file.stat()
        if not file.is_file():
            raise ValueError(f"{path} is not a regular file")
        return file

    def _format_path(self, path: Path) -> str:
        return str(path.relative_to(self._root))


def _walk_files(start: Path) -> Iterator[Path]:
    for directory, subdirectories, names in os.walk(start):
        subdirectories[:] = sorted(name for name in subdirectories if name != ".git")
        yield from (Path(directory, name) for name in sorted(names))


def _decode_text(data: bytes) -> str:
    return data.decode(errors="replace")


def _format_lines(lines: Iterator[str]) -> str:
    return "\n".join(islice(lines, _MAX_LINES)) or "Nothing was found."


def _main() -> int:
    job = json.load(sys.stdin.buffer)
    tool = getattr(FileTools(Path.cwd(), job["is_guarded"]), job["tool"])
    try:
        text, status = tool(**job["arguments"]), 0
    except (OSError, ValueError, re.error) as error:
        text, status = f"Error: {error}", 1
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return status


if __name__ == "__main__":
    sys.exit(_main())
