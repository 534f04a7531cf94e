"""Rules and checks that apply only to ACP v1, one module for each section."""

from importlib import import_module

# Importing a module registers it. This is the order of the manual and of the checks.
for _name in (
    "capabilities",
    "messages",
    "session_restore",
    "tools",
    "cancellation",
    "files",
    "terminals",
    "modes",
    "config",
):
    import_module(f"{__name__}.{_name}")
