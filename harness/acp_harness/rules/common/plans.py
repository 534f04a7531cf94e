"""The agent's plan for a turn."""

from acp_harness.protocol import V2
from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Connection, Session
from acp_harness.wire.transcript import AGENT, Message

section = Section("Plans")

PLAN_REPORTED = section.add_rule(
    "plan.reported",
    "The agent reports the model's plan as it changes. To a client with the `plan` capability it "
    "uses `plan_update`, and `plan_removed` for a plan that was dropped.",
    ("agent", "tool"),
    Spec(
        "When the language model creates an execution plan, the Agent SHOULD report it to the "
        "Client"
    ),
    page="agent-plan#creating-plans",
)
PLAN_WHOLE = section.add_rule(
    "plan.whole",
    "A plan update lists every entry of the model's plan, not only those that changed.",
    ("agent", "tool"),
    Spec(
        "the Agent MUST send the complete list of entries and their current status in each "
        "update. The Client MUST replace the current checklist completely."
    ),
    Spec(
        "For item-based plans, the Agent MUST send a complete list of all plan entries in each "
        "update and their current status.",
        page="agent-plan#updating-plans",
        versions=(2,),
    ),
    page="agent-plan#updating-plans",
)
PLAN_UNKNOWN_REMOVAL = section.add_rule(
    "plan.unknown-removal",
    "The client ignores `plan_removed` for a plan that it does not know.",
    ("client", "probe"),
    Spec("Clients MUST ignore `plan_removed` for a `planId` they don't know."),
    page="agent-plan#removing-plans",
    required_capability="clientCapabilities.plan",
    recent=True,
)


@section.on_update("plan", "plan_update")
def _record_plan(conn: Connection, session: Session, update: Message) -> None:
    if conn.protocol is V2 and not session.is_replaying:  # In v1 the update kind matters too.
        conn.mark_exercised(PLAN_REPORTED, AGENT)
