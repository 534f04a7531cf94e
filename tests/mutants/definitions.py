"""The mutants: those of the TOML files, and one for each declared variable."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.cursor import CursorSettings
from acp_harness.settings.loop import LoopSettings


class Mutant(NamedTuple):
    """Replaces the text `old` with `new` in `file`. A test that covers `id` must then fail."""

    id: str
    file: str
    old: str
    new: str

    def __str__(self):
        return f"{self.id}  {self.file}: {self.old.strip()!r} -> {self.new.strip()!r}"


def iter_setting_mutants():
    """Yield, for each variable, a mutant that always uses its default."""
    tables = (BridgeSettings, LoopSettings, CursorSettings)
    variables = {
        setting.variable: setting.id for table in tables for setting in table.list_settings()
    }
    for variable, id in variables.items():
        condition = f"if not given or setting.variable == {variable!r}:"
        yield Mutant(id, "harness/acp_harness/settings/table.py", "if not given:", condition)


def load_mutants():
    mutants = list(iter_setting_mutants())
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        mutants += [Mutant(**entry) for entry in tomllib.loads(path.read_text())["mutant"]]
    return mutants
