"""Modes, options and elicitation."""

from tests.rules.transcript_builder import build_modes, build_select, build_text_block
from tests.rules.violations.table import (
    BOTH,
    MODE_OPTION,
    ONE_OK,
    SWITCH,
    add_agent_case,
    add_client_case,
    select_if,
)

add_agent_case(
    "mode.current-listed",
    lambda t, violate: t.open_session(modes=build_modes("z" if violate else "a")),
)
add_agent_case(
    "mode.current-listed",
    lambda t, violate: t.open_session(modes=build_modes(ids="aa" if violate else "ab")),
)
add_agent_case(
    "mode.current-listed",
    lambda t, violate: t.open_session(modes=build_modes()).send_update(
        "current_mode_update", currentModeId="z" if violate else "b"
    ),
)
add_agent_case(
    "mode.set",
    lambda t, violate: (
        t.start_turn(modes=build_modes())
        .send_in_session("session/set_mode", modeId="b")
        .send_error_or_result(violate and -32603)
    ),
    clause="refused",
)
add_client_case(
    "mode.set-listed",
    lambda t, violate: (
        t.open_session(modes=select_if(not violate, build_modes()))
        .send_in_session("session/set_mode", modeId="b")
        .send_error_or_result(violate and -32601)
    ),
)
add_agent_case(
    "config.current-valid",
    lambda t, violate: t.open_session(
        configOptions=[build_select(current="z" if violate else "a")]
    ),
    clause="unlisted-value",
)
add_agent_case(
    "config.current-valid",
    lambda t, violate: t.open_session(
        configOptions=[build_select(current=None if violate else "a")]
    ),
)
add_agent_case(
    "config.current-valid",
    lambda t, violate: t.open_session().send_update(
        "config_option_update", configOptions=[build_select()] * (1 + violate)
    ),
    clause="duplicate-id",
)
add_agent_case(
    "config.set-complete",
    lambda t, violate: (
        t.open_session(configOptions=[build_select()])
        .set_option()
        .send_result(configOptions=[build_select(current="a" if violate else "b")])
    ),
    versions=(1,),
)
add_agent_case(
    "config.set-complete",
    lambda t, violate: (
        t.open_session(configOptions=[build_select(), SWITCH])
        .set_option("a")
        .send_result(configOptions=[build_select(), SWITCH][: 2 - violate])
    ),
    versions=(1,),
)
add_agent_case(
    "config.set-complete",
    lambda t, violate: (
        t.start_turn(configOptions=[SWITCH])
        .set_option(True, "fast", type="boolean")
        .send_error_or_result(violate and -32602, configOptions=[SWITCH | {"currentValue": True}])
    ),
)
add_client_case(
    "config.set-valid",
    lambda t, violate: t.open_session(configOptions=[build_select()]).set_option(
        id="other" if violate else "model"
    ),
    clause="unknown-option",
)
add_client_case(
    "config.set-valid",
    lambda t, violate: t.open_session(configOptions=[build_select(), SWITCH]).set_option(
        "true" if violate else "a", "fast" if violate else "model"
    ),
)
add_agent_case(
    "config.modes-in-sync",
    lambda t, violate: t.open_session(
        modes=build_modes("b" if violate else "a"), configOptions=[build_select("any")]
    ),
)
add_agent_case(
    "config.modes-in-sync",
    lambda t, violate: t.open_session(
        modes=select_if(not violate, build_modes()), configOptions=[MODE_OPTION]
    ),
)
add_client_case(
    "config.over-modes",
    lambda t, violate: (
        t.open_session(**BOTH)
        .set_option("b", "mode")
        .apply_if(violate, lambda t: t.send_in_session("session/set_mode", modeId="a"))
    ),
)
add_agent_case(
    "elicit.flat-form",
    lambda t, violate: t.start_turn().request_form(a={"type": "object" if violate else "string"}),
)
add_agent_case(
    "elicit.flat-form",
    lambda t, violate: t.start_turn().request_form(
        message="See [this](https://a.example)" if violate else "Name?"
    ),
    clause="link",
)
add_agent_case(
    "elicit.secrets",
    lambda t, violate: t.start_turn().request_form(
        api_key={"type": "string"} | ({} if violate else {"enum": ["work", "personal"]}),
        password={"type": "boolean"},
        password_length={"type": "string"},
    ),
)
add_agent_case(
    "elicit.url-ids",
    lambda t, violate: (
        t.start_turn()
        .request_url()
        .apply_if(not violate, lambda t: t.send_result(action="decline"))
        .request_url()
    ),
)
add_agent_case(
    "elicit.url-ids",
    lambda t, violate: (
        t.start_turn()
        .request_url()
        .send_result(action="accept")
        .send_call("elicitation/complete", elicitationId="z" if violate else "e")
    ),
    clause="completion",
)
add_agent_case(
    "elicit.url-ids",
    lambda t, violate: t.start_turn().request_url(
        url="http://a.example/" if violate else "http://127.0.0.1:80/"
    ),
    clause="https",
)
add_client_case(
    "elicit.wrong-mode",
    lambda t, violate: (
        t.start_turn({"elicitation": {"form": {}}})
        .request_url()
        .send_error_or_result(not violate and -32602, action="decline")
    ),
    provoked=True,
)
add_client_case(
    "elicit.content-valid",
    lambda t, violate: (
        t.start_turn()
        .request_form(["ok"], **ONE_OK)
        .send_result(action="accept", content={"no" if violate else "ok": True})
    ),
)
for field, wrong, right in [
    ({"type": "boolean"}, "yes", True),
    ({"type": "integer"}, True, 1),
    ({"type": "integer"}, 1.5, 2.0),
    ({"type": "number", "minimum": 1}, 0.5, 1.5),
    ({"type": "string", "maxLength": 1}, "ab", "é"),
    ({"type": "string", "oneOf": [{"const": "a", "title": "A"}]}, "A", "a"),
    ({"type": "array", "items": {"type": "string", "enum": ["a"]}}, ["b"], ["a"]),
]:
    add_client_case(
        "elicit.content-valid",
        lambda t, violate, field=field, values=(right, wrong): (
            t.start_turn()
            .request_form(a=field)
            .send_result(action="accept", content={"a": values[violate]})
        ),
    )
add_agent_case(
    "compaction.lifecycle",
    lambda t, violate: (
        t.start_turn()
        .send_update("compaction_update", compactionId="k", status="completed")
        .send_update(
            "compaction_update", compactionId="k" if violate else "l", status="in_progress"
        )
    ),
)
add_agent_case(
    "compaction.lifecycle",
    lambda t, violate: (
        t.start_turn()
        .send_update("compaction_summary_chunk", compactionId="k", content=build_text_block())
        .send_update(
            "compaction_update", compactionId="k", status="in_progress" if violate else "failed"
        )
        .end_turn()
        .close_connection()
    ),
    clause="terminal-status",
)
