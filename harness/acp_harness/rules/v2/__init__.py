"""Rules and checks that apply only to ACP v2, one module for each section."""

from importlib import import_module

# Importing a module registers it. This is the order of the manual and of the checks.
for _name in (
    "foreground",
    "requests",
    "prompts",
    "tools",
    "diffs",
    "lifecycle",
    "cancellation",
    "resume",
    "setup",
    "background",
    "changes",
    "values",
):
    import_module(f"{__name__}.{_name}")
