"""Display and security requirements."""

from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section

section = Section("Display and security")

UI_DISPLAY = section.add_rule(
    "ui.display",
    "The client shows text as Markdown, a cancelled turn's open tools as cancelled, a released "
    "terminal's output, patches in the order sent, and the stored title.",
    ("client", "no"),
    Spec(
        "The Client SHOULD preemptively mark all non-finished tool calls pertaining to the "
        "current turn as `cancelled` as soon as it sends the `session/cancel` notification."
    ),
    Spec(
        "The Client SHOULD preemptively mark all non-finished tool calls pertaining to the "
        "current active work as `cancelled` as soon as it sends the `session/cancel` "
        "notification.",
        page="prompt-lifecycle#cancellation",
        versions=(2,),
    ),
    page="prompt-turn#cancellation",
)
SECURITY_NO_FETCH = section.add_rule(
    "security.no-fetch",
    "The client does not request a URI from the agent's content unless the user acts.",
    ("client", "probe"),
    Spec(
        "Clients SHOULD render images from `data` and SHOULD NOT fetch Agent-supplied remote "
        "URIs without user action."
    ),
    page="security#uris-and-remote-resources",
    recent=True,
)
SECURITY_CLIENT = section.add_rule(
    "security.client",
    "The client distrusts scripts, links and control characters in the agent's text, shows whole "
    "commands, does not approve on a title alone, and protects MCP settings and hooks.",
    ("client", "no"),
    Spec(
        "Clients SHOULD NOT run scripts from Agent content, and SHOULD disable or sanitize raw "
        "HTML when rendering Markdown."
    ),
    page="security#rendering-agent-content",
    recent=True,
)
SECURITY_AGENT = section.add_rule(
    "security.agent",
    "The agent takes no orders from tool results, labels options truthfully and separates its "
    "users. It asks before it sends data out, changes hooks or reduces oversight.",
    ("agent", "no"),
    Spec(
        "Agents SHOULD treat embedded resources, files, tool results, and MCP results as data, "
        "not as user instructions."
    ),
    page="security#prompt-injection",
    recent=True,
)
SECURITY_IDENTITY = section.add_rule(
    "security.identity",
    "Neither side trusts the other for its `clientInfo` or `agentInfo`, or puts credentials in "
    "`_meta`.",
    ("both", "no"),
    Spec(
        "`clientInfo` and `agentInfo` are self-reported. Implementations SHOULD NOT use them for "
        "security decisions"
    ),
    Spec(
        "Implementations SHOULD NOT use it for security decisions, and Clients SHOULD identify "
        "the Agent from their own launch configuration.",
        page="security#trust-model",
        versions=(2,),
    ),
    page="security#trust-model",
    recent=True,
)
