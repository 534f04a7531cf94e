"""The ACP versions, each as one value: methods, capabilities, builders, schemas and turn tracking.

The fake agent imports this package at start-up, so schemas and their validator load on first use.
"""

from typing import Final

from acp_harness.protocol.methods import Method
from acp_harness.protocol.turns import Turn, TurnTracker
from acp_harness.protocol.v1 import V1
from acp_harness.protocol.v2 import V2
from acp_harness.protocol.version import ProtocolVersion

__all__ = ["V1", "V2", "VERSIONS", "Method", "ProtocolVersion", "Turn", "TurnTracker"]

VERSIONS: Final[dict[int, ProtocolVersion]] = {version.number: version for version in (V1, V2)}
"""The supported versions by `protocolVersion`, in ascending order."""
