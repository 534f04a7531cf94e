"""Invariants of a sequence of requests. Only a case that knows each turn's script can test them."""

from acp_harness.rules.clauses import Functional, Inferred
from acp_harness.rules.section import Section

section = Section("Sequences of requests")

section.add_rule(
    "session.usable",
    "After any valid sequence of requests, an active session completes a plain prompt.",
    ("agent", "probe"),
    Functional(),
    Inferred(
        name="unconfirmed",
        summary="A plain prompt completes, although the cause may be the model, or a restore that "
        "the specification leaves undefined.",
    ),
    Inferred(name="restore", summary="A closed session with a completed turn can be restored."),
    page="session-setup#session-id",
)
section.add_rule(
    "session.independent",
    "A session receives no content of another session, and a request about one session does not "
    "end the turn of another.",
    ("agent", "probe"),
    Functional(
        "Each session has its own context, conversation history, and state, so one Agent can run "
        "several independent sessions."
    ),
    Inferred(name="blocked", summary="A request does not wait for the turn of another session."),
    Inferred(name="metadata", summary="A title or other metadata is not that of another session."),
    Inferred(name="config", summary="Setting an option changes only the session that it names."),
    page="session-setup",
)
section.add_rule(
    "session.history",
    "A replay has each completed turn once, in the original order, and a restored session keeps "
    "them as context.",
    ("agent", "probe"),
    Inferred(),
    Inferred(
        name="context", summary="After a load or resume, the model receives the earlier turns."
    ),
    page="session-setup",
)
