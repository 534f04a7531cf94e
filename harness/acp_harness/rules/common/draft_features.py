"""Draft methods that an agent advertises. Only the cases can show that they work."""

from acp_harness.rules.clauses import Functional, Inferred
from acp_harness.rules.section import Section

section = Section("Draft features")

UNSTABLE_ADVERTISED = section.add_rule(
    "unstable.advertised",
    "A draft feature that the agent advertises works: forks, archiving, rewinds, status and quota "
    "queries, and MCP over ACP.",
    ("agent", "probe"),
    Functional(),
    Inferred(name="detail", summary="The feature behaves as its draft describes."),
    page="draft/initialization",
)
