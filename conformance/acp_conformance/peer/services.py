"""The client's file and terminal services, as handlers for a `Peer`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from acp_conformance.peer.driver import Handler
from acp_harness.client.files import Files
from acp_harness.client.terminals import Terminals
from acp_harness.wire.transcript import Message


def build_service_handlers(
    terminals: Terminals, get_roots: Callable[[Message], Sequence[Path]]
) -> dict[str, Handler]:
    """Return handlers for `fs/*` and `terminal/*`. The caller closes `terminals`.

    `get_roots` returns the directories that a request may access, or raises `RpcError`.
    """
    files = Files()

    def wrap_with_roots(serve: Callable[[Any, Sequence[Path]], Any]) -> Handler:
        return lambda request: serve(request.get("params"), get_roots(request))

    def wrap_with_params(serve: Callable[[Any], Any]) -> Handler:
        return lambda request: serve(request.get("params"))

    return {
        "fs/read_text_file": wrap_with_roots(files.read),
        "fs/write_text_file": wrap_with_roots(files.write),
        "terminal/create": wrap_with_roots(terminals.handle_create),
        "terminal/output": wrap_with_params(terminals.handle_output),
        "terminal/wait_for_exit": wrap_with_params(terminals.handle_wait_for_exit),
        "terminal/kill": wrap_with_params(terminals.handle_kill),
        "terminal/release": wrap_with_params(terminals.handle_release),
    }
