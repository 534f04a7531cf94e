"""Default handlers of the `cursor/*` methods, for a client without a user.

Cursor documents three of them as notifications but sends all five as requests, and the turn blocks
until they have a response. The handlers accept both forms.
"""

from collections.abc import Callable
from typing import Any

from acp_harness.client.results import JsonView
from acp_harness.wire.json_access import get_nested, get_text


class CursorExtensions:
    """Accepts Cursor's reports and plans, and skips its questions."""

    def __init__(self) -> None:
        self.todos: list[JsonView] = []
        """Cursor's to-do list. Its requests have no session id, so the connection has one list."""

    def get_handlers(self) -> dict[str, Callable[[Any], dict[str, Any]]]:
        """Return the handlers by method."""
        return {
            "cursor/ask_question": lambda _: _build_outcome(
                "skipped", reason="Nobody is there to ask"
            ),
            "cursor/create_plan": lambda _: _build_outcome("accepted"),
            "cursor/update_todos": self._update_todos,
            "cursor/task": lambda params: _build_echo_outcome(
                "completed", params, "agentId", "durationMs"
            ),
            "cursor/generate_image": _generate_image,
        }

    def _update_todos(self, params: Any) -> dict[str, Any]:
        existing = self.todos if get_nested(params, "merge") else []
        by_id = {
            get_text(todo, "id"): todo
            for todo in existing + JsonView.wrap_all(get_nested(params, "todos"))
        }
        self.todos = list(by_id.values())
        return _build_outcome("accepted", todos=self.todos)


def _generate_image(params: Any) -> dict[str, Any]:
    if get_nested(params, "filePath"):
        return _build_echo_outcome("generated", params, "filePath")
    return _build_outcome("rejected", reason="This client makes no images")


def _build_echo_outcome(name: str, params: Any, *keys: str) -> dict[str, Any]:
    return _build_outcome(
        name, **{key: params[key] for key in keys if get_nested(params, key) is not None}
    )


def _build_outcome(name: str, **details: Any) -> dict[str, Any]:
    return {"outcome": {"outcome": name, **details}}
