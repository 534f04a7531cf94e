"""Elicitation: requests for user input, by form or by URL."""

import re
from typing import Any, Final

from acp_harness.rules.assertions import is_standard_value
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Inferred, Spec
from acp_harness.rules.common.errors import ERROR_UNKNOWN_METHOD
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_integer,
    get_nested,
    get_object,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Elicitation")

ELICIT_FLAT_FORM = section.add_rule(
    "elicit.flat-form",
    "A form's schema is one object of primitive and enum fields, and SHOULD NOT contain links to "
    "click.",
    ("agent", "tool"),
    Spec("Property definitions (MUST be primitive types)."),
    Spec(
        "Agents SHOULD NOT include URLs intended to be clickable in any field of a form-mode "
        "request.",
        name="link",
        page="elicitation#url-security",
    ),
    page="schema#elicitationschema",
    required_capability="clientCapabilities.elicitation.form",
)
ELICIT_URL_IDS = section.add_rule(
    "elicit.url-ids",
    "Open URL elicitations have different ids, and `elicitation/complete` names one that this "
    "client was sent. The URL SHOULD use https.",
    ("agent", "tool"),
    Spec(
        "The Agent MUST keep each `elicitationId` unique among outstanding URL elicitations on "
        "that Agent-Client connection"
    ),
    Spec(
        "It MUST send that notification only to the same Client that received the original "
        "request and include the original `elicitationId`.",
        name="completion",
    ),
    Spec(
        "Agents … SHOULD use HTTPS outside development.",
        name="https",
        page="elicitation#url-security",
    ),
    page="elicitation#url-completion",
    required_capability="clientCapabilities.elicitation.url",
)
ELICIT_REFUSAL = section.add_rule(
    "elicit.refusal",
    "The agent deals safely with a declined, cancelled or failed elicitation, and SHOULD check "
    "content that was accepted.",
    ("agent", "tool"),
    Spec(
        "They MUST handle `decline`, `cancel`, and failures by safely falling back, retrying, or "
        "failing the originating operation as appropriate."
    ),
    page="elicitation#responses",
    required_capability="clientCapabilities.elicitation",
)
ELICIT_SECRETS = section.add_rule(
    "elicit.secrets",
    "No form asks for a secret. A secret is recognized by the name of its text field, such as "
    "`password` or `apiKey`.",
    ("agent", "tool"),
    Spec(
        "Form mode MUST NOT be used to request secrets or credentials that grant access or "
        "authorize transactions"
    ),
    page="elicitation#form-mode",
    required_capability="clientCapabilities.elicitation",
)
ELICIT_WRONG_MODE = section.add_rule(
    "elicit.wrong-mode",
    "An elicitation in a mode that the client did not advertise fails with -32602.",
    ("client", "probe"),
    Inferred(
        "Requests using a mode the Client has not advertised produce JSON-RPC `-32602` (Invalid "
        "params)."
    ),
    Inferred(
        "A Client that advertised `elicitation` but not the requested mode responds with "
        "`-32602` (Invalid params).",
        page="elicitation#checking-support",
        versions=(2,),
    ),
    page="elicitation#url-completion",
    required_capability="clientCapabilities.elicitation",
)
ELICIT_CONTENT_VALID = section.add_rule(
    "elicit.content-valid",
    "The content of an accepted form matches the schema that was sent.",
    ("client", "passive"),
    Spec("For an accepted form elicitation, `content` SHOULD conform to the requested schema."),
    page="elicitation#responses",
    required_capability="clientCapabilities.elicitation.form",
)
ELICIT_UNKNOWN_COMPLETE = section.add_rule(
    "elicit.unknown-complete",
    "The client reads nothing into an elicitation id, and ignores the completion of one that is "
    "unknown or already complete.",
    ("client", "probe"),
    Spec("Clients MUST ignore unknown or already-completed IDs."),
    page="elicitation#url-completion",
    required_capability="clientCapabilities.elicitation.url",
)
ELICIT_NO_PREFETCH = section.add_rule(
    "elicit.no-prefetch",
    "The client does not request an elicitation's URL until the user agrees.",
    ("client", "probe"),
    Spec("Clients MUST NOT prefetch the URL or open it without explicit user consent."),
    page="elicitation#url-security",
    required_capability="clientCapabilities.elicitation.url",
)
ELICIT_CONSENT = section.add_rule(
    "elicit.consent",
    "The client says which agent asks, lets the user review, decline or cancel, shows a URL in "
    "full and opens it where the model cannot look. It SHOULD show the message, defaults and "
    "warnings about the domain.",
    ("client", "no"),
    Spec(
        "Clients MUST clearly identify the Agent requesting information, respect user privacy, "
        "and provide clear decline and cancel controls."
    ),
    page="elicitation#user-interaction-requirements",
    required_capability="clientCapabilities.elicitation",
)


section.map_schema_errors(
    ELICIT_FLAT_FORM, r"requestedSchema\.(type|properties).*", "CreateElicitationRequest"
)

_LINK: Final = re.compile(r"\]\(https?://|<a\s+href=")
_SECRET_FIELD_NAME: Final = re.compile(
    r"(?i)pass(word|phrase)|((api|private)[-_ ]?key)|(access|refresh)[-_ ]?token"
    r"|recovery[-_ ]?code|card[-_ ]?number"
)
_LOCAL_OR_HTTPS: Final = re.compile(
    r"https:|http://(localhost|127\.[\d.]+|\[::1\])([:/?#]|$)", re.I
)
_TYPES: Final[dict[str, Any]] = {
    "string": str,
    "boolean": bool,
    "integer": int | float,
    "number": int | float,
    "array": list,
}
_BOUNDS: Final = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}


class _UrlIds(BoundedDict[str, int]):
    """The index of the last request with each elicitation id."""


@section.on_call("elicitation/create")
def _expect_unsupported_mode_error(conn: Connection, call: Call) -> None:
    mode = get_text(call.params, "mode")
    if conn.has_capability(CLIENT, f"elicitation.{mode}") is not False:
        return
    is_certain = is_standard_value(mode)
    if conn.has_capability(CLIENT, "elicitation"):
        call.expect_error(
            ELICIT_WRONG_MODE, INVALID_PARAMS, "a mode that it lacks", is_certain=is_certain
        )
        call.expect_error(ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "elicitation", is_certain=False)
    else:
        call.expect_error(
            ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "a method that it did not advertise"
        )
        call.expect_error(
            ELICIT_WRONG_MODE, INVALID_PARAMS, "a mode that it lacks", is_certain=False
        )


@section.on_call("elicitation/create")
def _check_form_schema(conn: Connection, call: Call) -> None:
    if call.params.get("mode") != "form":
        return
    conn.mark_exercised(ELICIT_FLAT_FORM, AGENT)
    conn.mark_exercised(ELICIT_SECRETS, AGENT)
    form = get_object(call.params, "requestedSchema")
    fields = get_object(form, "properties")
    for name, field in fields.items():
        is_choice = get_array(field, "enum") or get_array(field, "oneOf")
        is_free_text = get_nested(field, "type") == "string" and not is_choice
        if is_free_text and _SECRET_FIELD_NAME.fullmatch(name):
            got = f"the form field {format_value(name)}"
            conn.report_violation(ELICIT_SECRETS, AGENT, "URL mode for a secret", got)
        if get_nested(field, "type") == "object" or get_nested(field, "items", "type") in (
            "object",
            "array",
        ):
            conn.report_violation(
                ELICIT_FLAT_FORM, AGENT, "primitives and enums", f"nesting in {format_value(name)}"
            )
    payloads = (call.params, form, *fields.values())
    for text in (
        *collect_strings(payloads, "message"),
        *collect_strings(payloads, "title"),
        *collect_strings(payloads, "description"),
    ):
        if _LINK.search(text):
            conn.report_violation(
                ELICIT_FLAT_FORM, AGENT, "no link in a form", format_value(text), clause="link"
            )


@section.on_call("elicitation/create")
def _check_url_request(conn: Connection, call: Call) -> None:
    id, url = get_string(call.params, "elicitationId"), get_text(call.params, "url")
    if id is None or call.params.get("mode") != "url":
        return
    conn.mark_exercised(ELICIT_URL_IDS, AGENT)
    ids = conn.check_state.get_instance(_UrlIds)
    # Completion need not be reported, so only an unanswered request is surely outstanding.
    if any(
        pending.index == ids.get(id) and not pending.withdrawn
        for pending in conn.get_pending_calls(AGENT)
    ):
        conn.report_violation(
            ELICIT_URL_IDS, AGENT, "an id that is not in use", format_value(id), ids.get(id)
        )
    if not _LOCAL_OR_HTTPS.match(url):
        conn.report_violation(
            ELICIT_URL_IDS, AGENT, "an https URL", format_value(url), clause="https"
        )
    ids[id] = call.index


@section.on_call("elicitation/complete")
def _check_completion_id(conn: Connection, call: Call) -> None:
    id, ids = get_text(call.params, "elicitationId"), conn.check_state.get_instance(_UrlIds)
    if id not in ids and not ids.has_evicted:
        conn.report_violation(
            ELICIT_URL_IDS,
            AGENT,
            "the id of a URL elicitation",
            format_value(id),
            clause="completion",
        )


@section.on_response("elicitation/create")
def _check_accepted_content(conn: Connection, call: Call, response: Response) -> None:
    form, content = get_object(call.params, "requestedSchema"), response.result.get("content")
    if response.result.get("action") != "accept" or not form or not isinstance(content, dict):
        return
    conn.mark_exercised(ELICIT_CONTENT_VALID, CLIENT)
    for name in collect_strings(get_array(form, "required")):
        if name not in content:
            conn.report_violation(
                ELICIT_CONTENT_VALID, CLIENT, f"the field {format_value(name)}", "none", call.index
            )
    for name, value in content.items():
        if not _matches_field_schema(get_object(form, "properties", name), value):
            expected = (
                f"{format_value(name)} to fit {format_value(get_nested(form, 'properties', name))}"
            )
            conn.report_violation(
                ELICIT_CONTENT_VALID, CLIENT, expected, format_value(value), call.index
            )


def _matches_field_schema(field: Message, value: Any) -> bool:
    """Validates type, enum and bounds. The `pattern` of `field` is untrusted and is not run."""
    kind = get_text(field, "type")
    if kind not in _TYPES:
        return True
    if not isinstance(value, _TYPES[kind]) or isinstance(value, bool) != (kind == "boolean"):
        return False
    if kind == "integer" and get_integer(value) is None:
        return False
    payload = get_object(field, "items") if kind == "array" else field
    allowed = get_array(payload, "enum") or collect_strings(
        get_array(payload, "oneOf") + get_array(payload, "anyOf"), "const"
    )
    if allowed and any(
        element not in allowed for element in (value if kind == "array" else [value])
    ):
        return False
    size = len(value) if kind in _BOUNDS else value
    low, high = (field.get(key) for key in _BOUNDS.get(kind, ("minimum", "maximum")))
    too_low = isinstance(low, int | float) and size < low
    return not too_low and not (isinstance(high, int | float) and size > high)
