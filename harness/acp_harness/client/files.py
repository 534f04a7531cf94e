"""The `fs/*` methods, confined to a session's roots."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from acp_harness.atomic import write_atomically
from acp_harness.client.param_checks import resolve_within_roots, validate_params
from acp_harness.transport.process_group import StrPath
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, NOT_FOUND, RpcError

MAX_READ_BYTES = 32 * 1024 * 1024


class Files:
    """Reads and writes files without conversion. The methods block, and raise `RpcError`.

    An editor can override `read` to return unsaved changes.
    """

    def read(self, params: dict[str, Any], roots: Sequence[StrPath]) -> dict[str, Any]:
        """Return the result for `fs/read_text_file`."""
        validate_params("fs/read_text_file", params)
        with _resolve_regular_file(params["path"], roots) as path, path.open("rb") as file:
            data = _read_lines(file, int(params.get("line") or 1), params.get("limit"))
        error_data = {"path": params["path"]}
        if len(data) > MAX_READ_BYTES:
            limit = f"{MAX_READ_BYTES >> 20} MiB"
            raise RpcError(
                INVALID_PARAMS, f"The text is over {limit}; ask for fewer lines", error_data
            )
        try:
            return {"content": data.decode()}
        except UnicodeDecodeError:
            # Replacement characters would corrupt the file when the agent writes it back.
            raise RpcError(INVALID_PARAMS, "The file is not UTF-8 text", error_data) from None

    def write(self, params: dict[str, Any], roots: Sequence[StrPath]) -> dict[str, Any]:
        """Handle `fs/write_text_file` atomically, creating parent directories."""
        validate_params("fs/write_text_file", params)
        with _resolve_regular_file(params["path"], roots) as path:
            # A rename would ignore the file mode.
            if path.exists() and not os.access(path, os.W_OK):
                raise RpcError(INTERNAL_ERROR, "The file is read-only", {"path": params["path"]})
            write_atomically(path, params["content"].encode())
        return {}


@contextmanager
def _resolve_regular_file(name: str, roots: Sequence[StrPath]) -> Iterator[Path]:
    """Yield the resolved path of a regular or missing file. Converts `OSError` to `RpcError`."""
    try:
        path = resolve_within_roots(name, roots)
        if path.exists() and not path.is_file():  # Opening a FIFO would block indefinitely.
            raise RpcError(INVALID_PARAMS, "The path is not a regular file", {"path": name})
        yield path
    except (FileNotFoundError, NotADirectoryError):
        raise RpcError(NOT_FOUND, data={"path": name}) from None
    except OSError as error:
        raise RpcError(INTERNAL_ERROR, error.strerror, {"path": name}) from None


def _read_lines(file: BinaryIO, first_line: int, limit: int | None) -> bytes | bytearray:
    """Return up to `limit` lines from `first_line`, truncated to `MAX_READ_BYTES` + 1 bytes."""
    while first_line > 1 and (data_read := file.readline(MAX_READ_BYTES)):
        first_line -= data_read.endswith(b"\n")
    if limit is None:
        return file.read(MAX_READ_BYTES + 1)
    data = bytearray()
    while limit > 0 and (line := file.readline(MAX_READ_BYTES + 1 - len(data))):
        data += line
        limit -= 1
    return data
