"""Creates the fault that a `--fault` option names."""

from collections.abc import Callable, Mapping

from acp_fake_agent.faults.overlay import Overlay
from acp_fake_agent.runtime.errors import UsageError, format_suggestion


def get_builtin_faults() -> Mapping[str, Callable[[], Overlay]]:
    """Return the factory of every built-in fault, by name."""
    from acp_fake_agent.faults.registry import FAULTS

    return FAULTS


def create_fault(name: str) -> Overlay:
    """Return a new instance of the built-in fault `name`, or of a user's `FILE.py:Class`."""
    file, _, attribute = name.rpartition(":")
    if file.endswith(".py"):
        from runpy import run_path

        faults, name = run_path(file), attribute
    else:
        faults = dict(get_builtin_faults())
    if name not in faults:
        raise UsageError(f"there is no fault {name!r}{format_suggestion(name, faults)}")
    overlay: Overlay = faults[name]()
    return overlay
