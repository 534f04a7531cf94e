"""Detects that a test failed before one of its `redact()` calls, so its secrets are unknown."""

import dis
import inspect
from types import CodeType, FrameType, FunctionType
from typing import Any


class RedactCalls:
    """The call sites of `redact()` that have run."""

    def __init__(self) -> None:
        self._sites: set[tuple[CodeType, int]] = set()

    def add_call(self, caller: FrameType) -> None:
        self._sites.add((caller.f_code, caller.f_lasti))

    def has_pending_call(self, test_function: Any) -> bool:
        """Return whether the test, or a function that it names, has a call that did not run."""
        function = inspect.unwrap(getattr(test_function, "__func__", test_function))
        if not isinstance(function, FunctionType):
            return False
        pending = [(function.__code__, function.__globals__)]
        visited: set[CodeType] = set()
        for code, namespace in pending:
            if code in visited:
                continue
            visited.add(code)
            instructions = dis.get_instructions(code) if "redact" in code.co_names else ()
            site_count = sum(
                item.argval == "redact" and item.opname in ("LOAD_ATTR", "LOAD_METHOD")
                for item in instructions
            )
            if site_count > sum(caller is code for caller, _ in self._sites):
                return True
            pending += [(item, namespace) for item in code.co_consts if isinstance(item, CodeType)]
            named = (namespace.get(name) for name in code.co_names)
            pending += [(f.__code__, f.__globals__) for f in named if isinstance(f, FunctionType)]
        return False
