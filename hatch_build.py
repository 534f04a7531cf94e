"""The build hook that writes the ACP JSON Schemas into the package. See `build_support/`."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SchemaHook(BuildHookInterface[Any]):
    """Writes a stable and an unstable schema for each protocol version."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        sys.path[:0] = [str(root), str(root / "harness")]
        from build_support.schemas import write_schemas

        write_schemas(root / "harness/acp_harness/protocol/schemas")
